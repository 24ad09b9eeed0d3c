"""Tables with a row for each month, however their dates are written."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta

import numpy as np
import pandas as pd

from unsatz_jax.analysis.options import check_whole
from unsatz_jax.data.columns import Columns
from unsatz_jax.data.files import naming
from unsatz_jax.data.tables import TableLike, labels, load_table, numbers, place
from unsatz_jax.enso.variables import month_label, month_number
from unsatz_jax.errors import DataError

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(r"[t ,]+\d\d?:\d\d.*")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/._ m](\d\d?)(?:[-/._ ]\d\d?)?|(\d\d)(?:\d\d)?(?:\.0)?)")
_YEAR_LAST = re.compile(r"(?:(\d\d?)[-/. ])?(\d\d?)[-/. ](\d{4}|\d\d)")
_SPREADSHEET_DAY_ZERO = date(1899, 12, 30)
_CURE = "Write months as 1980-01."


def read_monthly(table: TableLike, names: Sequence[str], *, partial: bool = False, source: str = "") -> pd.DataFrame:
    """The named columns by month number, with NaN for the months between that have no row.

    With `partial`, a name that has no column is left out. `source` is what messages call a DataFrame.
    """
    rows = load_table(table)
    with naming(source or table_name(table)):
        headers = {name: find_column(rows, [name], required=not partial) for name in names}
        if rows.empty:
            raise DataError("there are no rows of data")
        values = {name: numbers(rows, header) for name, header in headers.items() if header}
        months = _months(rows)
    return pd.DataFrame(values, months).reindex(range(min(months), max(months) + 1))


def table_name(table: TableLike) -> str:
    return "the table" if isinstance(table, pd.DataFrame) else str(table)


def find_column(rows: pd.DataFrame, names: Sequence[str], *, required: bool = True) -> str:
    """The header for the first of these names that has one, whatever its case and unit, or else nothing."""
    columns = Columns(rows.columns, None, None, None, {})
    for name in names:
        with suppress(DataError):
            return columns.find(name, "")
    if required:
        raise DataError(f"there is no column {' or '.join(names)}. {columns.listing()}")
    return ""


def month_ranges(months: Iterable[int], most: int = 4) -> str:
    """Month numbers in words, such as `1980-01 to 1980-03, 1991-07`."""
    ordered = np.unique(list(months))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    words = [" to ".join(map(month_label, sorted({run[0], run[-1]}))) for run in runs[:most]]
    return ", ".join(words) + (f" and {sum(map(len, runs[most:]))} more" if len(runs) > most else "")


def months_of_years(years: tuple[int, int], option: str) -> range:
    first, last = years
    check_whole(**{f"the first year of {option}": first, f"the last year of {option}": last})
    if first > last:
        raise DataError(f"{option} takes the first year and then the last, not {first}-{last}")
    return range(month_number(first, 1), month_number(last + 1, 1))


def _date_texts(rows: pd.DataFrame) -> list[str]:
    year = find_column(rows, ["year", "yr"], required=False)
    month = find_column(rows, ["month", "mon"], required=False)
    if year and month and not any(re.search(r"\d{4}", text) for text in labels(rows, month)):
        pairs = zip(labels(rows, year), labels(rows, month), strict=True)
        return ["-".join(part.removesuffix(".0") for part in pair) for pair in pairs]
    return labels(rows, find_column(rows, ["time", "date", "month"]))


def _months(rows: pd.DataFrame) -> list[int]:
    """Each row's month. Of the ways to read the dates, the right one gives every row a month of its own."""
    texts = _date_texts(rows)
    dates = [_CLOCK.sub("", text.lower().lstrip("'")) for text in texts]
    readings: list[Callable[[str], int | None]] = [_month_first, _day_first, _decimal_year]
    if all(map(_YEAR_FIRST.fullmatch, dates)) and "." not in "".join(dates):  # the usual case has one reading
        del readings[1:]
    attempts = [*([read(text) for text in dates] for read in readings), _spreadsheet_months(dates)]
    best, *others = sorted(attempts, key=lambda months: (months.count(None), -len(set(months))))
    first_row: dict[int, int] = {}
    for row, month in enumerate(best):
        if month is None:
            raise DataError(f"{place(rows, row)}: {texts[row][:40]!r} is not plainly a month. {_CURE}")
        if (earlier := first_row.setdefault(month, row)) != row:
            raise DataError(
                f"{place(rows, earlier)} ({texts[earlier]}) and {place(rows, row)} ({texts[row]}) are both in "
                f"{month_label(month)}. Give one row a month."
            )
    for other in others:
        if None not in other and len(set(other)) == len(best) and other != best:
            row = next(row for row, month in enumerate(other) if month != best[row])
            either = " or ".join(month_label(months[row] or 0) for months in (best, other))
            raise DataError(f"{place(rows, row)}: {texts[row]!r} could be in {either}. {_CURE}")
    return list(first_row)


def _month(year: str, month: int) -> int | None:
    if len(year) not in (2, 4) or not 1 <= month <= 12:
        return None
    if len(year) == 4:
        return month_number(int(year), month)
    now = date.today().year  # a spreadsheet drops the century, and no observation lies in the future
    return month_number(now - (now - int(year)) % 100, month)


def _month_first(text: str, day_first: bool = False) -> int | None:
    if match := _YEAR_FIRST.fullmatch(text):
        return _month(match[1], int(match[2] or match[3]))
    if match := _YEAR_LAST.fullmatch(text):
        if not match[1] and len(match[3]) == 2:  # 01-02 could be anything
            return None
        return _month(match[3], int(match[2] if day_first or not match[1] else match[1]))
    named = [word[:3] for word in re.findall(r"[a-z]+", text) if word[:3] in _MONTH_NAMES]
    figures = re.findall(r"\d+", text)
    if len(named) == 1 and len(figures) in (1, 2):
        return _month(max(reversed(figures), key=len), _MONTH_NAMES.index(named[0]) + 1)
    return None


def _day_first(text: str) -> int | None:
    return _month_first(text, day_first=True)


def _decimal_year(text: str) -> int | None:
    """1980.08 is the start of February, rounded down."""
    return int(12 * float(text) + 0.05) if re.fullmatch(r"\d{4}\.\d+", text) else None


def _spreadsheet_months(dates: list[str]) -> list[int | None]:
    """Dates that lost their format. Days counted from another origin would not keep to one day of the month."""
    if all(re.fullmatch(r"\d{5}(\.\d+)?", text) for text in dates):
        days = [_SPREADSHEET_DAY_ZERO + timedelta(float(text)) for text in dates]
        if len({day.day for day in days}) == 1:
            return [month_number(day.year, day.month) for day in days]
    return [None] * len(dates)
