import pickle

import pandas as pd
import pytest

import unsatz_jax as uz
from unsatz_jax.data.dataset import Dataset

MOMENTS = pd.to_datetime(["2024-03-01", "2024-02-28", "2024-02-29 18:00"], format="ISO8601")
DAYS = [2, 0, 1.75]


def times(tmp_path, cells):
    (tmp_path / "table.csv").write_text("Counts\nDate;x\n" + "".join(f"{cell};1,5\n" for cell in cells.split("|")))
    return Dataset(tmp_path / "table.csv").times.tolist()


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        ("2024-03-01|2024-02-28|2024-02-29 18:00", DAYS),
        ("2024-03-01T01:00:00+01:00|2024-02-28T00:00Z|2024-02-29T18:00:00.000Z", DAYS),
        ("2024/3/1|2024/2/28|2024/2/29 18:00:00", DAYS),
        ("01/03/2024|28/02/2024|29/02/2024 18:00", DAYS),
        ("3/1/24|2/28/24|2/29/24 6:00 PM", DAYS),
        ("1 Mar 2024|28 Feb 2024|29 Feb 2024, 18:00", DAYS),
        ("March 1st, 2024|February 28th, 2024|Feb. 29, 2024 6:00pm", DAYS),
        ("01-MAR-24|28-FEB-24|29-FEB-24 18:00", DAYS),
        ("01.02.2020|01.03.2020", [0, 29]),
        ("2020-02|2020-03", [0, 29]),
        ("20240228|20240301", [0, 2]),
        ("12/31/99|1/1/00", [0, 1]),
        ("12/31/1968|1/1/2069", [0, 36526]),
        ("3|4.5", [3, 4.5]),
    ],
)
def test_dates_are_days_since_the_first(tmp_path, cells, days):
    assert times(tmp_path, cells) == days


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("01/01/2020|01/02/2020", "line 4, column Date: '01/02/2020' could be 2020-02-01 or 2020-01-02"),
        ("24-01-30|24-01-31", "could be 2030-01-24 or 2024-01-30"),
        ("12/31/68|1/1/69", "line 3, column Date: '12/31/68' could be in either century"),
        ("13/01/2020|01/14/2020", "line 4, column Date: '01/14/2020' is not a date"),
        ("2023-02-28|2023-02-29", "line 4.* is not a date"),
        ("2023-02-28|2023-03-01 25:00", "line 4.* is not a date"),
        ("2023-02-28|NA", "line 4 has no Date"),
    ],
)
def test_a_date_is_never_guessed(tmp_path, cells, cause):
    with pytest.raises(uz.DataError, match=cause):
        times(tmp_path, cells)


def test_date_cells_of_excel_parquet_and_pandas(tmp_path):
    table = pd.DataFrame({"date": MOMENTS, "x": [1, 2, 3]})
    table.to_excel(tmp_path / "table.xlsx", index=False)
    table.assign(date=MOMENTS.tz_localize("UTC")).to_parquet(tmp_path / "table.parquet")
    for source in (tmp_path / "table.xlsx", tmp_path / "table.parquet", table.set_index("date")):
        assert Dataset(source).times.tolist() == DAYS


def test_each_run_has_its_own_clock():
    assert Dataset(pd.DataFrame({"date": MOMENTS, "experiment": list("aba")})).times.tolist() == [0.25, 0, 0]


def test_held_out_data_keeps_its_clock_on_the_way_to_a_worker():
    fitted = Dataset(pd.DataFrame({"date": MOMENTS}))
    held_out = Dataset(pd.DataFrame({"date": ["2024-03-09"]}), like=fitted)
    fitted, held_out = pickle.loads(pickle.dumps((fitted, held_out)))
    assert held_out.times.tolist() == [10] and held_out.spreads is fitted.spreads


def test_later_dates_keep_the_clock_of_the_fit():
    line = "input t; param a, b; output y = a + b*t"
    table = pd.DataFrame({"date": MOMENTS, "y": [1 + 2 * day for day in DAYS]})
    later = pd.DataFrame({"date": ["2024-03-09"], "y": [21.0]})
    result = uz.fit(line, table)
    assert "Time is in days since 2024-02-28." in result.notes
    assert result.predict(later).to_dict("records") == [{"date": "2024-03-09", "y": pytest.approx(21)}]
    assert uz.score([line], table, test=later)["test_sse"][0] < 1e-12
    assert uz.plot_fit(result).axes[0].lines[1].get_ydata()[-1] == pytest.approx(5)
