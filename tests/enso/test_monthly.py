import numpy as np
import pandas as pd
import pytest

from unsatz_jax.enso.monthly import month_ranges, read_monthly
from unsatz_jax.errors import DataError

DATES = pd.date_range("1999-01-01", periods=26, freq="MS")
MONTHS = list(range(12 * 1999, 12 * 1999 + 26))


@pytest.fixture
def read(tmp_path):
    def read(header, dates):
        path = tmp_path / "table.csv"
        path.write_text("\n".join([f"{header},TC (degC)", *(f"{date},{i / 4}" for i, date in enumerate(dates))]))
        return read_monthly(path, ["TC"])

    return read


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m", "%Y-%m-15", "%Y/%m/%d", "%Y%m", "%Y%m.0", "%Y%m%d", "%YM%m", "%Y.%m", "%Y-%m-%dT00:00:00+01:00"),
        *("%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%m/15/%y", "%m/%d/%Y 12:00 AM", "%m/%Y"),
        *("%b-%y", "%y-%b", "%B %Y", "15-%b-%y", '"%b 1, %Y"'),
    ],
)
def test_dates_in_any_usual_form(read, form):
    table = read("Date", DATES.strftime(form))
    assert table.index.tolist() == MONTHS and table["TC"].tolist() == [i / 4 for i in range(26)]


@pytest.mark.parametrize(
    ("header", "dates"),
    [
        ("year,month", [f"{date.year},{date.month}" for date in DATES]),
        ("YR,MON", DATES.strftime("%Y,%b")),
        ("year,month", DATES.strftime("%Y,%Y-%m")),
        ("month", (DATES - pd.Timestamp("1899-12-30")).days),
        ("time", [f"{month / 12:.2f}" for month in MONTHS]),
        ("time", [f"{(month + 0.5) / 12:.3f}" for month in MONTHS]),
    ],
)
def test_dates_as_numbers(read, header, dates):
    assert read(header, dates).index.tolist() == MONTHS


def test_rows_are_sorted_and_gaps_are_missing(read):
    np.testing.assert_array_equal(read("time", ["1980-04", "1980-01", "1980-02"])["TC"], [0.25, 0.5, np.nan, 0])


@pytest.mark.parametrize("dates", [DATES, DATES.to_period("M")])
def test_a_dataframe_with_dates_as_its_index(dates):
    table = read_monthly(pd.DataFrame({"TC": 1.0}, dates.rename("time")), ["TC", "TE"], partial=True)
    assert table.index.tolist() == MONTHS and list(table) == ["TC"]


@pytest.mark.parametrize(
    ("header", "dates", "cause"),
    [
        ("time", ["1980-01-01", "1980-02-01", "1980-01-15"], r"line 2 .* and line 4 .* both in 1980-01"),
        ("time", ["01/02/1980", "03/04/1980"], "line 2: '01/02/1980' could be in 1980-01 or 1980-02"),
        ("time", ["1980-12", "1980-13"], "line 3: '1980-13' is not plainly a month"),
        ("time", (DATES - pd.Timestamp("1900-01-01")).days, "not plainly a month"),
        ("month", [1, 2], "not plainly a month"),
        ("time", ["1980-01", ""], "line 3 has no time"),
        ("when", ["1980-01"], "table.csv: there is no column time or date or month"),
    ],
)
def test_what_is_unclear_is_refused(read, header, dates, cause):
    with pytest.raises(DataError, match=cause):
        read(header, dates)


def test_months_in_words():
    assert month_ranges([23760, 23761, 23762, 23772, 23780, 23781], most=2) == "1980-01 to 1980-03, 1981-01 and 2 more"
