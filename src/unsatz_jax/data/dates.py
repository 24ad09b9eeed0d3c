"""A column of dates as moments in time, in whichever one spelling fits all of its cells."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.data.layout import DATE, MISSING
from unsatz_jax.data.tables import column_of, place
from unsatz_jax.errors import DataError

_CLOCK = re.compile(
    r"(?:T|,? )(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?)$", re.IGNORECASE
)
_NAMED = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%b %Y")
_ORDERS = ("%Y %m %d", "%Y%m%d", "%Y %m", "%d %m %Y", "%d %m %y", *_NAMED)
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")


def read_dates(table: pd.DataFrame, name: str) -> pd.Series[pd.Timestamp] | None:
    """The column in UTC, with NaT for an empty cell, or None if it does not hold dates."""
    column = column_of(table, name)
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True)
    if not _starts_with_date(column, name):
        return None
    cells = list(map(_text, column))
    days = [_CLOCK.sub("", cell) for cell in cells]
    readings = _readings([day for day in dict.fromkeys(days) if day])

    def about(position: int | np.integer) -> str:
        return f"{place(table, position)}, column {name}: {cells[position][:40]!r}"

    best = max(readings, key=len)
    rewritten = [
        f"{best[day]} {cell[len(day) :].lstrip('Tt, ')}" if day in best else ""
        for day, cell in zip(days, cells, strict=True)
    ]
    moments = pd.to_datetime(pd.Series(rewritten), format="mixed", utc=True, errors="coerce")
    for position in np.flatnonzero(moments.isna() & (np.array(cells, object) != ""))[:1]:
        raise DataError(f"{about(position)} is not a date, or not spelled like the others. Write it as 2024-01-31.")
    for other in (reading for reading in readings if len(reading) == len(best) and reading != best):
        day = next(day for day in best if best[day] != other[day])
        raise DataError(
            f"{about(days.index(day))} could be {best[day]} or {other[day]}, and no other row settles it. "
            "Write dates as YYYY-MM-DD."
        )
    # strptime reads 69 as 1969 but 68 as 2068, which would reorder a record that runs through both.
    last = max(best, key=best.__getitem__)
    if best[last][:4] not in last and min(best.values()) < "2000" and best[last] > date.today().isoformat():
        raise DataError(f"{about(days.index(last))} could be in either century. Write years with four digits.")
    return moments


def _text(cell: Any) -> str:
    text = " ".join(str(cell).split())
    return "" if cell is pd.NaT or text.lower() in MISSING else text


def _starts_with_date(column: pd.Series[Any], name: str) -> bool:
    """Eight digits are a date only under a header that says so."""
    compact = "date" in name.lower()
    if pd.api.types.is_numeric_dtype(column) and not compact:
        return False
    first = next(filter(None, map(_text, column)), "")
    return bool(DATE.fullmatch(first) or (compact and re.fullmatch(r"[12]\d{7}", first)))


def _readings(days: list[str]) -> list[dict[str, str]]:
    """For each order of year, month and day: the ISO date of each cell, up to the first that does not fit."""
    # Nobody puts the month first between points, or a short year first but between hyphens.
    orders = [*_ORDERS, *(() if re.match(r"\d+\.", days[0]) else _MONTH_FIRST)]
    orders += ["%y %m %d"] * ("-" in days[0])
    readings: list[dict[str, str]] = [{} for _ in orders]
    for order, reading in zip(orders, readings, strict=True):
        with suppress(ValueError):
            for day in days:
                words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=[a-z]{3})[a-z]+", "", day.lower())
                reading[day] = datetime.strptime(re.sub(r"[ ,./-]+", " ", words).strip(), order).date().isoformat()
    return readings
