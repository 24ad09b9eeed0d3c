"""Tables from files and DataFrames, their columns as numbers or labels, and tables of results."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.data.files import PathLike, decoding, naming, read_text, replacing
from unsatz_jax.data.layout import DATE, LINE, MISSING, NUMBER, Ambiguous, table_from_text
from unsatz_jax.data.workbooks import RECOMPUTE, UNCOMPUTED, table_from_workbook
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.errors import DataError

TableLike = pd.DataFrame | PathLike

_SPREADSHEET_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!")


def load_table(table: TableLike) -> pd.DataFrame:
    """A table whose index says where each row came from. A text file's cells stay text until they are used."""
    if isinstance(table, pd.DataFrame):
        return _with_named_columns(table)
    if not isinstance(table, str | os.PathLike):
        raise DataError(f"a table is a DataFrame or a file, not a {type(table).__name__}")
    suffix = Path(table).suffix.lower()
    if suffix == ".parquet":
        with decoding(table, "tables"):
            return _with_named_columns(pd.read_parquet(Path(table)))
    if suffix in (".xlsx", ".xlsm"):
        return table_from_workbook(table)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise DataError(f"cannot read {table}: save it as .xlsx or .csv")
    text = read_text(table)
    with naming(table):
        return table_from_text(text)


def _with_named_columns(frame: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in frame.index.names if name not in (None, LINE) and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    names = [str(name).strip() for name in frame.columns.tolist()]
    return frame.copy(deep=False) if names == frame.columns.tolist() else frame.set_axis(names, axis=1)


def place(table: pd.DataFrame, position: int | np.integer) -> str:
    """Where a row is, in the user's terms."""
    return f"{LINE if table.index.name == LINE else 'row'} {table.index[int(position)]}"


def column_of(table: pd.DataFrame, name: str) -> pd.Series[Any]:
    if table.columns.tolist().count(name) > 1:
        raise DataError(f"two columns are named {name}. Rename or remove one.")
    if line := table.attrs.get(UNCOMPUTED, {}).get(name):
        raise DataError(f"{LINE} {line}, column {name}: a formula has no saved value. {RECOMPUTE}")
    return table[name]


def labels(table: pd.DataFrame, name: str) -> list[str]:
    """A column as text, which every row must have."""
    column = column_of(table, name)
    texts = [str(cell).strip() for cell in column]
    for position in np.flatnonzero(column.isna().to_numpy() | (np.array(texts) == ""))[:1]:
        raise DataError(f"{place(table, position)} has no {name}. Fill that column on every row.")
    for position in np.flatnonzero(np.isin(texts, _SPREADSHEET_ERRORS))[:1]:
        raise DataError(f"{place(table, position)} has the error {texts[position]} for its {name}. Correct that cell.")
    return texts


def numbers(table: pd.DataFrame, name: str) -> Floats:
    """A column as floats, with NaN for a missing value."""
    column = column_of(table, name)
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_complex_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        values = np.array([_number(cell) for cell in column.astype(object).where(column.notna(), "")])
    for position in np.flatnonzero(np.isinf(values))[:1]:
        cell = str(column.iloc[position])
        cure = "Correct it, or leave the cell empty."
        if DATE.fullmatch(cell):
            cure = "Only the time column may hold dates, and then on every row."
        elif re.fullmatch(r"[-+−]?[\d.,' \u00a0\u202f]+", cell):
            cure = "Use one decimal mark throughout, and no thousands separator."
        elif re.match(r"\d+(:\d| days )", cell):
            cure = "Give times as numbers, such as hours since the start, or with their dates, as in 2024-01-31 08:30."
        raise DataError(
            f"{place(table, position)}, column {name}: {cell[:40]!r} is not plainly a finite number. {cure}"
        )
    return values


def _number(cell: object) -> float:
    """Infinity stands for anything unreadable, since neither is allowed."""
    text = str(cell).strip().replace("−", "-")
    try:
        return np.inf if "_" in text or isinstance(cell, Ambiguous) else float(text)
    except ValueError:
        return np.nan if text.lower() in MISSING else np.inf


def write_csv(frame: pd.DataFrame, path: PathLike | None) -> str | None:
    """Write a table, or with no path return it. Text that a spreadsheet would run as a formula gets a leading '."""

    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # a lone \r is not quoted, and would start a row
        runs = cell.lstrip(" ").startswith(tuple("=+-@\t\n"))
        return f"'{cell}" if runs and not NUMBER.fullmatch(cell) else cell

    frame = frame.rename(columns=inert)
    for name in frame.columns[[not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]]:
        frame[name] = frame[name].map(inert)
    if path is None:
        return frame.to_csv(index=False)
    with replacing(path) as draft:
        return frame.to_csv(draft, index=False, errors="backslashreplace")
