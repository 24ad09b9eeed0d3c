from zipfile import ZipFile

import numpy as np
import openpyxl
import pytest

from unsatz_jax import DataError
from unsatz_jax.data.tables import labels, load_table, numbers

DATA = [["Decay"], [], ["t", "x"], [0, 0.1], [1.5, "#N/A"], [3, -2e-3]]
OTHER = [["t", "x"], [0, 7], [1, 8]]
NOTES = [["Measured in spring"], ["Operator", "Ann"], ["Wavelength", 600], ["Date", "2024-01-31"]]


def read(tmp_path, hidden=(), **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    return numbers(load_table(tmp_path / "book.xlsx"), "x")


@pytest.mark.parametrize(
    "sheets",
    [{"Data": DATA}, {"Notes": NOTES, "Data": DATA}, {"Data": DATA, "Notes": NOTES}, {"Old": OTHER, "Data": DATA}],
)
def test_the_one_visible_sheet_with_a_table_is_read(tmp_path, sheets):
    np.testing.assert_equal(read(tmp_path, hidden=["Old"], **sheets), [0.1, np.nan, -2e-3])


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ({"June": DATA, "Notes": NOTES, "July": OTHER}, "the sheets 'June', 'July' each hold a table. Hide all but"),
        ({"June": [*OTHER, ["Total", 15]], "Notes": NOTES}, "sheet 'June': line 4 looks like a summary"),
        ({"June": [*DATA, [4, "#DIV/0!"]]}, "line 7, column x: '#DIV/0!'"),
        ({}, "every visible sheet is empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, sheets, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, **sheets)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[0, 1], [1, "=B2/2"], [2, "=B3/2"]], "line 3, column x: a formula has no saved value"),
        ([["=0", "=1"], [1, 2], [2, 3]], "line 2, column x: a formula has no saved value"),
        ([["=0", "=1"], ["=1", "=2"]], "no rows of data.*\n.*formulas with no saved value"),
    ],
)
def test_a_formula_that_was_never_computed_is_named_where_its_column_is_used(tmp_path, rows, cause):
    with pytest.raises(DataError, match=cause + ". Open the file"):
        read(tmp_path, Data=[["t", "x"], *rows])


def test_such_formulas_do_no_harm_elsewhere(tmp_path):
    rows = [[None, "=NOW()"], ["t", "x", "twice"], [0, 1, "=2*B3", None, "=SUM(B:B)"], [1, 3], [None, None, "=2*B5"]]
    assert read(tmp_path, Data=rows).tolist() == [1, 3]


@pytest.mark.parametrize(("cell", "cause"), [("=C2", "no saved value"), ("#REF!", "line 3 has the error #REF!")])
def test_a_formula_without_a_value_names_no_run(tmp_path, cell, cause):
    read(tmp_path, Data=[["t", "x", "run"], [0, 1, "a"], [1, 2, cell]])
    with pytest.raises(DataError, match=cause):
        labels(load_table(tmp_path / "book.xlsx"), "run")


def test_a_formula_that_gave_empty_text_is_a_gap(tmp_path):
    read(tmp_path, Data=[["t", "x", "y"], [0, 1, 1], [1, 2, '=""'], [2, 3, 3]])
    with ZipFile(tmp_path / "book.xlsx") as book, ZipFile(tmp_path / "computed.xlsx", "w") as computed:
        for name in book.namelist():
            computed.writestr(name, book.read(name).replace(b'<c r="C3">', b'<c r="C3" t="str">'))
    np.testing.assert_array_equal(numbers(load_table(tmp_path / "computed.xlsx"), "y"), [1, np.nan, 3])
