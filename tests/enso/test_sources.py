import hashlib
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import savemat

from unsatz_jax.enso import sources
from unsatz_jax.enso.sources import CSV_FILES, PAPER_FILES, read_observations
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.errors import DataError

INDICES, RECORD, EVENTS, REGRESSION = CSV_FILES


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)

    def monthly(start, months, **sizes):
        time = pd.period_range(start, periods=months, freq="M").astype(str)
        return pd.DataFrame({"time": time} | {name: size * rng.normal(size=months) for name, size in sizes.items()})

    return {
        INDICES: monthly("1979-01", 564, TC=0.6, TE=0.9, hW=13, u=0.1, tau=2),
        RECORD: monthly("1950-01", 840, TC=0.6, TE=0.9),
        EVENTS: pd.DataFrame({"strength": [1.5, 3.0], "longitude": [170.0, -110.0]}),
        REGRESSION: pd.DataFrame(
            {"lon": [-120.0, 150, 160], "intercept": 0.1, "TE": [1, 0, np.nan], "TC": [0.2, 1, 1]}
        ),
    }


def as_csv(tables, folder):
    for name, table in tables.items():
        table.to_csv(folder / name, index=False)
    return folder


def as_paper(tables, folder):
    indices = tables[INDICES].assign(time=pd.to_datetime(tables[INDICES]["time"]))
    xr.Dataset(indices.set_index("time")).to_netcdf(folder / "indices_truth.nc")
    np.savez(folder / "stat_obs_sst_70yr.npz", TE=tables[RECORD]["TE"], TC=tables[RECORD]["TC"])
    np.savez(folder / "obs_bivariate_events.npz", **tables[EVENTS].rename(columns={"longitude": "location"}))
    regression = tables[REGRESSION].assign(hW=np.nan).to_numpy()
    savemat(folder / "reg_te_tc_hw_ssta.mat", {"reg_te_tc_hw_ssta": regression[:, 1:]})
    savemat(folder / "lon_sst.mat", {"lon_sst": regression[:, :1]})
    return folder


@pytest.mark.parametrize("layout", [as_csv, as_paper])
def test_either_layout(tables, tmp_path, layout):
    tables[INDICES] = tables[INDICES].drop(100)
    found = read_observations(layout(tables, tmp_path))
    np.testing.assert_array_equal(found.indices, tables[INDICES].reindex(range(12, 564))[list(NAMES)])
    np.testing.assert_array_equal(found.record, tables[RECORD][["TC", "TE"]])
    assert found.regression.tolist() == [[150, 0.1, 0, 1], [240, 0.1, 1, 0.2]]
    assert found.events.tolist() == [[1.5, 170], [3, 250]]
    assert (found.source, found.paper) == (str(tmp_path), False)


def test_the_published_matrices_agree_with_the_published_table(tables, tmp_path, shared):
    as_paper(tables, tmp_path)
    for name in ("reg_te_tc_hw_ssta.mat", "lon_sst.mat"):
        shutil.copyfile(shared / "enso/raw" / name, tmp_path / name)
        assert sources.is_authentic(tmp_path / name)
    real = read_observations(shared / "enso")
    np.testing.assert_array_equal(read_observations(tmp_path).regression, real.regression)
    assert real.indices[:420, :3].std(axis=0) == pytest.approx([0.644, 0.887, 13.42], rel=1e-3)
    assert (len(real.events), len(real.forecast_starts)) == (21, 36)


def test_it_is_the_papers_data_only_if_all_five_hashes_match(tables, tmp_path, monkeypatch):
    as_paper(tables, tmp_path)
    verdicts = []
    for name in PAPER_FILES:
        monkeypatch.setitem(PAPER_FILES, name, hashlib.sha256((tmp_path / name).read_bytes()).hexdigest())
        verdicts.append(read_observations(tmp_path).paper)
    assert verdicts == [False] * 4 + [True]


def test_a_table_that_ends_a_little_early_is_padded(tables, tmp_path):
    tables[INDICES] = tables[INDICES][:430]
    indices = read_observations(as_csv(tables, tmp_path)).indices
    assert np.isnan(indices).all(axis=1).tolist() == [False] * 418 + [True] * 2


@pytest.mark.parametrize(
    ("file", "column", "rows", "change", "cause"),
    [
        (INDICES, "hW", 50, -99.99, "hW is -99.99 in 1983-03"),
        (INDICES, "hW", [50, 60, 70], -9.99, "hW is -9.99 in 1983-03"),
        (INDICES, "tau", 560, 1e20, "tau is 1e.20 in 2025-09"),
        (INDICES, "u", 12, np.nan, "u has no value in 1980-01"),
        (INDICES, "u", slice(300, None), np.nan, "u has no value in 2004-01 to 2014-12"),
        (INDICES, "u", slice(None), 0.0, "u is constant"),
        (INDICES, "u", slice(None), lambda u: 100 * u, "check the unit"),
        (INDICES, "TE", slice(None), lambda sst: sst + 26, "TE averages 2.* not an anomaly"),
        (INDICES, "tau", slice(None), lambda wind: wind / 2 - 3, "not an anomaly"),
        (RECORD, "TC", 839, np.nan, "TC has no value in 2019-12"),
        (RECORD, "TE", 0, -999, "TE is -999 in 1950-01"),
        (EVENTS, "longitude", 0, -99.99, "not plainly a longitude"),
        (EVENTS, "longitude", 0, 20, "event 1.* Pacific"),
        (EVENTS, "strength", 1, np.nan, "event 2 lacks"),
        (REGRESSION, "TE", 0, -999, "-999 at longitude -120"),
        (REGRESSION, "lon", 1, 240, "240°E has more than one row"),
    ],
)
def test_flawed_values_are_named(tables, tmp_path, file, column, rows, change, cause):
    tables[file].loc[rows, column] = change(tables[file][column]) if callable(change) else change
    with pytest.raises(DataError, match=f"{file}: .*{cause}"):
        read_observations(as_csv(tables, tmp_path))


@pytest.mark.parametrize("name", PAPER_FILES)
def test_a_damaged_file_is_named(tables, tmp_path, name):
    (as_paper(tables, tmp_path) / name).write_text("<html>Not Found</html>")
    with pytest.raises(DataError, match=f"cannot read .*{name}"):
        read_observations(tmp_path)


def test_pickles_are_not_loaded(tables, tmp_path):
    tables[EVENTS] = tables[EVENTS].astype(object)
    with pytest.raises(DataError, match="allow_pickle=False"):
        read_observations(as_paper(tables, tmp_path))


def test_what_is_absent_comes_with_its_cure(tables, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "default_folder", lambda: tmp_path)
    with pytest.raises(DataError, match=r"no observations.*unsatz enso fetch.*--obs DIR.*--obs twin"):
        read_observations()
    (as_csv(tables, tmp_path) / EVENTS).unlink()
    with pytest.raises(DataError, match=f"lack {EVENTS}"):
        read_observations()
    as_paper(tables, tmp_path)
    monkeypatch.setitem(sys.modules, "scipy.io", None)
    with pytest.raises(DataError, match=r'(-m pip install|uv pip install -p "[^"]+") "unsatz-jax\[enso\]"'):
        read_observations()
