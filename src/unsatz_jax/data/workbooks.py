"""The table in an Excel workbook."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

import pandas as pd
lazy from openpyxl.cell.read_only import EMPTY_CELL  # type: ignore[import-untyped]

from unsatz_jax.data.files import PathLike, decoding, naming
from unsatz_jax.data.layout import DATE, NUMBER, Record, table_from_records
from unsatz_jax.errors import DataError

#: The key in a table's `attrs` of each column's first line that has a formula with no saved value.
UNCOMPUTED = "uncomputed"
RECOMPUTE = "Open the file in a spreadsheet program, and save it."


def table_from_workbook(path: PathLike) -> pd.DataFrame:
    """From the one visible sheet that holds a table. The others may be empty, or hold notes and settings."""
    with decoding(path, "tables"):
        saved = _cells(path, data_only=True)
        uncomputed = _uncomputed(path, saved)
    # pandas would read an error such as #DIV/0! as an empty cell.
    sheets = {name: _records([cell.value for cell in row] for row in rows) for name, rows in saved.items()}
    try:
        name = _data_sheet(path, sheets)
        with naming(f"{path}, sheet {name!r}" if len(sheets) > 1 else path):
            table = table_from_records(sheets[name])
    except DataError as error:
        if any(uncomputed.values()):
            raise DataError(f"{error}\nThe cause may be its formulas with no saved value. {RECOMPUTE}") from None
        raise
    header = max(line for line, _ in sheets[name] if line < table.index.min()) if len(table) else 0
    columns = table.columns.tolist()
    if lines := {columns[i]: line for line, i in uncomputed[name][::-1] if line > header and i < len(columns)}:
        table.attrs[UNCOMPUTED] = lines
    return table


def _data_sheet(path: PathLike, sheets: dict[str, list[Record]]) -> str:
    merits = {name: max(map(_merit, records)) for name, records in sheets.items() if records}
    if not merits:
        raise DataError(f"{path}: every visible sheet is empty")
    name, *others = (name for name, merit in merits.items() if merit == max(merits.values()))
    if others:
        raise DataError(
            f"{path}: the sheets {', '.join(map(repr, [name, *others]))} each hold a table. "
            "Hide all but the one to read, or save that one as CSV."
        )
    return name


def _uncomputed(path: PathLike, saved: dict[str, list[Any]]) -> dict[str, list[tuple[int, int]]]:
    """Each sheet's formulas with no saved value, by line and column. One that gave empty text has another type."""

    def blank(rows: list[Any]) -> list[tuple[int, int]]:
        cells = ((line, i, cell) for line, row in enumerate(rows, 1) for i, cell in enumerate(row))
        stored = ((line, i, cell) for line, i, cell in cells if cell is not EMPTY_CELL)  # the rest only pad a row
        return [(line, i) for line, i, cell in stored if cell.value is None and cell.data_type == "n"]

    blanks = {name: blank(rows) for name, rows in saved.items()}
    typed = _cells(path, data_only=False) if any(blanks.values()) else {}
    return {
        name: [(line, i) for line, i in cells if typed[name][line - 1][i].data_type == "f"]
        for name, cells in blanks.items()
    }


def _cells(path: PathLike, data_only: bool) -> dict[str, list[Any]]:
    import openpyxl  # type: ignore[import-untyped]

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # some programs store a wrong size
        return {sheet.title: list(sheet.rows) for sheet in visible}


def _records(rows: Iterable[Iterable[object]]) -> list[Record]:
    """The rows that hold something, as text and of one length."""
    texts = (["" if cell is None else str(cell).strip() for cell in row] for row in rows)
    records = [Record(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
    width = max((record.width for record in records), default=0)
    return [Record(line, (cells + [""] * width)[:width]) for line, cells in records]


def _merit(record: Record) -> int:
    """How much a row looks like data: 0 for words, 1 for a setting, and 2 for several values."""
    return min(sum(bool(NUMBER.fullmatch(cell) or DATE.fullmatch(cell)) for cell in record.cells), 2)
