"""The table in an Excel workbook."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import Any

import pandas as pd

from unsatz_jax.data.files import PathLike, decoding, naming
from unsatz_jax.data.layout import DATE, NUMBER, Record, table_from_records
from unsatz_jax.errors import DataError

_UNCOMPUTED = "a formula with no saved value"


def table_from_workbook(path: PathLike) -> pd.DataFrame:
    """From the one visible sheet that holds a table. The others may be empty, or hold notes and settings."""
    sheets = _visible_sheets(path)
    merits = {name: max(map(_merit, records)) for name, records in sheets.items() if records}
    if not merits:
        raise DataError(f"{path}: every visible sheet is empty")
    name, *others = (name for name, merit in merits.items() if merit == max(merits.values()))
    if others:
        raise DataError(
            f"{path}: the sheets {', '.join(map(repr, [name, *others]))} each hold a table. "
            "Hide all but the one to read, or save that one as CSV."
        )
    with naming(f"{path}, sheet {name!r}" if len(sheets) > 1 else path):
        return table_from_records(sheets[name])


def _visible_sheets(path: PathLike) -> dict[str, list[Record]]:
    """pandas would read an error such as #DIV/0!, or a formula that was never computed, as an empty cell."""
    sheets = {}
    with decoding(path, "tables"):
        saved = _cells(path, data_only=True)
        # A formula that gave empty text has another type. Only a second reading tells the rest from blanks.
        blanks = any(_is_blank(cell) for rows in saved.values() for row in rows for cell in row)
        typed = _cells(path, data_only=False) if blanks else saved
        for name, rows in saved.items():
            sheets[name] = _records(map(partial(map, _value), rows, typed[name], strict=True))
    return sheets


def _cells(path: PathLike, data_only: bool) -> dict[str, list[Any]]:
    import openpyxl  # type: ignore[import-untyped]

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # some programs store a wrong size
        return {sheet.title: list(sheet.rows) for sheet in visible}


def _is_blank(cell: Any) -> bool:
    return cell.value is None and cell.data_type == "n"


def _value(saved: Any, typed: Any) -> object:
    return _UNCOMPUTED if _is_blank(saved) and typed.data_type == "f" else saved.value


def _records(rows: Iterable[Iterable[object]]) -> list[Record]:
    """The rows that hold something, as text and of one length."""
    texts = (["" if cell is None else str(cell).strip() for cell in row] for row in rows)
    records = [Record(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
    width = max((record.width for record in records), default=0)
    return [Record(line, (cells + [""] * width)[:width]) for line, cells in records]


def _merit(record: Record) -> int:
    """How much a row looks like data: 0 for words, 1 for a setting, and 2 for several values."""
    return min(sum(bool(NUMBER.fullmatch(cell) or DATE.fullmatch(cell)) for cell in record.cells), 2)
