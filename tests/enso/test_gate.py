import json

import numpy as np
import pandas as pd
import pytest
import typer
import xarray as xr

from unsatz_jax.cli import enso_data
from unsatz_jax.enso.gate import check_indices
from unsatz_jax.errors import DataError

ALLOWED = {"TC": 0.02, "TE": 0.02, "hW": 0.40, "u": 0.006, "tau": 0.05}


@pytest.fixture
def reference():
    return pd.DataFrame({"time": pd.date_range("1980-01-01", periods=24, freq="MS")} | dict.fromkeys(ALLOWED, 0.45))


@pytest.mark.parametrize("name", ALLOWED)
def test_each_tolerance_and_the_worst_month(reference, name):
    table = reference.copy()
    table[name] += ALLOWED[name]
    assert check_indices(table[::-1], reference).passed
    table.loc[[3, 14], name] = 0.45 + ALLOWED[name] * np.array([1.01, -1.02])
    result = check_indices(table, reference)
    check = result.indices[name]
    assert (result.failing, check.beyond, check.worst_month) == ([name], 2, "1981-03")
    assert check.difference == pytest.approx(-1.02 * ALLOWED[name]) and "worst in 1981-03" in str(result)


def test_missing_values_months_and_columns_fail(reference):
    table = reference.drop(columns="u")
    table.loc[5, "hW"] = np.nan
    result = check_indices(table, reference)
    assert result.failing == ["hW", "u"] and result.indices["hW"].worst_month == "1980-06"
    assert check_indices(reference[:-1], reference).failing == list(ALLOWED)
    assert check_indices(reference[:-1], reference, years=(1980, 1980)).passed


def test_only_what_the_reference_has_is_compared(reference, tmp_path):
    xr.Dataset(reference.set_index("time")[["TC"]][:12]).to_netcdf(tmp_path / "reference.nc")
    result = check_indices(reference.assign(TE=9.0), tmp_path / "reference.nc")
    assert result.passed and result.span == "1980-01 to 1980-12" and "TE   not in the reference" in str(result)
    with pytest.raises(DataError, match="has no value"):
        check_indices(reference, reference, years=(1990, 1991))


def test_observations_ask_for_the_training_years_and_check_any_later_ones(shared):
    folder = shared / "enso"
    table = pd.read_csv(folder / "indices_monthly.csv")
    result = check_indices(table[:420], folder)
    assert (result.passed, result.paper, result.span) == (True, False, "1980-01 to 2014-12")
    assert not check_indices(table[:419], folder).passed
    table.loc[500, "tau"] += 1
    assert check_indices(table, folder).failing == ["tau"]


def test_the_command_exits_with_1_on_failure(reference, tmp_path, capsys):
    good, bad = tmp_path / "good.csv", tmp_path / "bad.csv"
    reference.to_csv(good, index=False)
    reference.assign(tau=np.nan).to_csv(bad, index=False)
    enso_data.indices(check=good, reference=good)
    assert "is passed" in capsys.readouterr().out
    with pytest.raises(typer.Exit) as stop:
        enso_data.indices(check=bad, reference=good, as_json=True)
    tau = json.loads(capsys.readouterr().out)["indices"]["tau"]
    assert (stop.value.exit_code, tau["missing"], tau["difference"]) == (1, 24, None)
    for options in ({}, {"check": good, "absolute": True}, {"check": good, "reference": good, "years": "1981-1980"}):
        with pytest.raises(DataError, match=r"--check|first year"):
            enso_data.indices(**options)
