"""Tables as people save them, and tables of results."""

import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.data.files import PathLike, read_text, replacing, reporting
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.errors import DataError

TableLike = pd.DataFrame | PathLike

_MISSING = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-", "--", "–", "—", ".", "?")
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?")
_DECIMAL_COMMA = r"[-+−]?\d*,\d+(?:[eE][-+−]?\d+)?"
_DECIMAL_POINT = r"[-+−]?\d*\.\d+(?:[eE][-+−]?\d+)?"
_THOUSANDS = r"[-+−]?[1-9]\d{0,2},\d{3}"
_LINE = "line"  # the name of the index of a table that came from a file
_HEAD = 60  # the lines that decide the delimiter and the header


def load_table(table: TableLike) -> pd.DataFrame:
    """A table whose index says where each row came from. A text file's cells stay text until they are used."""
    if isinstance(table, pd.DataFrame):
        return _with_named_columns(table)
    suffix = Path(table).suffix.lower()
    if suffix not in (".parquet", ".xlsx"):
        return _from_text(read_text(table), table)
    try:
        with reporting("read", table):
            if suffix == ".parquet":
                return _with_named_columns(pd.read_parquet(Path(table)))
            cells = pd.read_excel(table, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
    except ImportError:
        raise DataError(f'reading {table} needs an extra: in the checkout, run pip install ".[tables]"') from None
    except DataError:
        raise
    except Exception as error:  # each of those libraries has errors of its own for a damaged file
        raise DataError(f"cannot read {table}: {error}") from None
    return _from_records(list(enumerate(cells.to_numpy().tolist(), start=1)), table)


def _with_named_columns(frame: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in frame.index.names if name not in (None, _LINE) and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    return frame.rename(columns=lambda name: str(name).strip())


def _from_text(text: str, source: PathLike) -> pd.DataFrame:
    head = [line for line in text.split("\n", _HEAD)[:_HEAD] if line.strip() and not line.startswith("#")]
    # A semicolon or a tab beats the commas that may be decimal marks beside it.
    delimiter = next((sign for sign in "\t;,|" if 2 * sum(sign in line for line in head) > len(head)), " ")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=False)
    try:
        records = [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise DataError(f"cannot read {source}, line {reader.line_num}: {error}") from None
    frame = _from_records(records, source)
    if any("," in cell for _, cells in records for cell in cells):
        return _with_decimal_points(frame, delimiter)
    return frame


def _from_records(records: list[tuple[int, list[str]]], source: PathLike) -> pd.DataFrame:
    records = [(line, [cell.strip() for cell in cells]) for line, cells in records]
    records = [(line, cells) for line, cells in records if any(cells) and not re.match(r"#(?!N/A|\d)", cells[0])]
    if len(records) < 2:
        raise DataError(f"{source} has no rows of data under a header")
    # The header is the fullest of the lines above the data; the others there are titles or units.
    usual = Counter(len(cells) for _, cells in records[:_HEAD]).most_common(1)[0][0]
    is_data = [2 * len(cells) > usual and any(map(_NUMBER.fullmatch, cells)) for _, cells in records[:_HEAD]]
    first = is_data.index(True) if any(is_data) else 1
    if first == 0:
        raise DataError(f"{source}, line {records[0][0]}: the first row holds numbers. Add a header of column names.")
    names = [sum(bool(cell) and cell[0] not in "([" and cell.lower() not in _MISSING for cell in cells)
             for _, cells in records[:first]]  # fmt: skip
    position = max(range(first), key=lambda i: (names[i], i))
    header = records[position][1]
    body = [row for row in records[position + 1 : first] if not any(c[:1] in ("(", "[") for c in row[1])]
    body = [row for row in body + records[first:] if row[1] != header]
    width = max(i + 1 for i, name in enumerate(header) if name)
    for line, cells in body:
        if any(cells[width:]):
            raise DataError(
                f"{source}, line {line}: there are more cells than the header's {width}. "
                "Name every column, and write decimals with a point."
            )
        if "\n" in "".join(cells) and any(cell.count("\n") > 20 for cell in cells):
            raise DataError(f"{source}: a quotation mark before line {line} is never closed")
    return pd.DataFrame(
        [cells[:width] + [""] * (width - len(cells)) for _, cells in body],
        pd.Index([line for line, _ in body], name=_LINE),
        header[:width],
        dtype=object,
    )


def _with_decimal_points(frame: pd.DataFrame, delimiter: str) -> pd.DataFrame:
    cells = pd.Series(frame.to_numpy().ravel(), frame.index.repeat(frame.shape[1]))
    commas = cells[cells.str.fullmatch(_DECIMAL_COMMA)]
    if commas.empty:
        return frame
    mixed = cells.str.fullmatch(_DECIMAL_POINT).any()
    if mixed or (delimiter != ";" and commas.str.fullmatch(_THOUSANDS).all()):
        return frame  # a comma may then mark thousands, so `numbers` refuses those cells if they are used
    return frame.map(lambda cell: cell.replace(",", ".") if re.fullmatch(_DECIMAL_COMMA, cell) else cell)


def place(table: pd.DataFrame, position: int) -> str:
    """Where a row is, in the user's terms."""
    return f"{_LINE if table.index.name == _LINE else 'row'} {table.index[position]}"


def _column(table: pd.DataFrame, name: str) -> "pd.Series[Any]":
    if list(table.columns).count(name) > 1:
        raise DataError(f"two columns are named {name}. Rename or remove one.")
    return table[name]


def labels(table: pd.DataFrame, name: str) -> list[str]:
    """A column as text, which every row must have."""
    column = _column(table, name)
    texts = [str(cell).strip() for cell in column]
    for position in np.flatnonzero(column.isna().to_numpy() | (np.array(texts) == ""))[:1]:
        raise DataError(f"{place(table, position)} has no {name}. Fill that column on every row.")
    return texts


def numbers(table: pd.DataFrame, name: str) -> Floats:
    """A column as floats, with NaN for a missing value."""
    column = _column(table, name)
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_complex_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        values = np.array([_number(cell) for cell in column.astype(object).where(column.notna(), "")])
    for position in np.flatnonzero(np.isinf(values))[:1]:
        cell = str(column.iloc[position])
        cure = "Correct it, or leave the cell empty."
        if re.fullmatch(r"[-+−]?[\d.,' \u00a0\u202f]+", cell):
            cure = "Write numbers with a decimal point and no thousands separator."
        elif re.match(r"\d+[-/:]\d+", cell):
            cure = "Give dates and times as numbers, such as days since the start."
        raise DataError(f"{place(table, position)}, column {name}: {cell[:40]!r} is not a finite number. {cure}")
    return values


def _number(cell: object) -> float:
    """Infinity stands for anything unreadable, since neither is allowed."""
    text = str(cell).strip().replace("−", "-")
    try:
        return np.inf if "_" in text else float(text)
    except ValueError:
        return np.nan if text.lower() in _MISSING else np.inf


def write_csv(frame: pd.DataFrame, path: PathLike | None) -> str | None:
    """Write a table, or with no path return it. Text that a spreadsheet would run as a formula gets a leading '."""

    def inert(cell: Any) -> Any:
        runs = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return f"'{cell}" if runs and not _NUMBER.fullmatch(cell) else cell

    frame = frame.rename(columns=inert)
    for name in frame.columns[[not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]]:
        frame[name] = frame[name].map(inert)
    if path is None:
        return frame.to_csv(index=False)
    with replacing(path) as draft:
        return frame.to_csv(draft, index=False, errors="backslashreplace")
