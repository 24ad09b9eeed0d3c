import io
import json

import numpy as np
import pandas as pd
import pytest
import typer
import xarray as xr

from unsatz_jax.cli import enso_data
from unsatz_jax.enso import fields
from unsatz_jax.enso.indices import build_indices
from unsatz_jax.errors import DataError

MONTHS = pd.date_range("2000-01-01", periods=36, freq="MS")
DAYS = pd.date_range("2000-01-01", "2002-12-31")
BASE = (2000, 2001)
# The mean of |latitude| over -5, 0 and 5, weighted by its cosine.
OFF_EQUATOR = 10 * np.cos(np.radians(5)) / (1 + 2 * np.cos(np.radians(5)))


def signal(time):
    return np.sin(np.asarray(12 * time.year + time.month, dtype=float))


def field(name, formula, units, time=MONTHS, levels=None, level_units="m"):
    """`formula` of the month's signal, the level, the latitude and the longitude, on a grid of 5 by 10 degrees."""
    axes = {"time": time, "level": levels or [0], "lat": np.arange(-10.0, 11, 5), "lon": np.arange(0.0, 360, 10)}
    values = formula(*np.meshgrid(signal(time), *list(axes.values())[1:], indexing="ij"))
    array = xr.DataArray(values, axes, name=name, attrs={"units": units})
    array["level"].attrs["units"] = level_units
    return array if levels else array.squeeze("level", drop=True)


def sst():
    return field("sst", lambda s, z, lat, lon: 25 + s + lon / 100 + abs(lat) / 10, "degC")


def pottmp():
    def kelvin(s, z, lat, lon):
        return np.where(z == 300, 295, 293.15 - (z - (lon + 10 * s + abs(lat))) / 20)  # warm again further down

    return field("pottmp", kelvin, "K", levels=[5, 55, 105, 140, 215, 300])


def ucur():
    return field("ucur", lambda s, z, lat, lon: s / 10 + z / 100 + lon / 1000, "m/s", levels=[5, 15, 55, 65])


def uwnd():
    wind = field("uwnd", lambda s, p, lat, lon: s + p / 100 - lon / 10, "m/s", DAYS, [1000, 850], "millibar")
    return wind.copy(data=wind + (wind.time.dt.day - (wind.time.dt.days_in_month + 1) / 2) / 10)


S = signal(MONTHS)
EXPECTED = pd.DataFrame(
    {
        "TC": 25 + S + 1.85 + OFF_EQUATOR / 10,
        "TE": 25 + S + 2.4 + OFF_EQUATOR / 10,
        "hW": 150 + 10 * S + OFF_EQUATOR,
        "u": S / 10 + 0.25 + 0.185,
        "tau": S + 8.5 - 15,
    }
)


@pytest.fixture
def build(tmp_path):
    def build(*arrays, base=None, **options):
        for number, array in enumerate(arrays):
            array.to_netcdf(tmp_path / f"{9 - number}.nc")
        return build_indices(tmp_path, base=base, **options)

    return build


def assert_expected(built, *names):
    assert list(built.table) == ["time", *names]
    np.testing.assert_allclose(built.table[list(names)], EXPECTED[list(names)], atol=1e-9)


def turned(array):
    """Descending latitudes and levels, longitudes from -180, and other names in another order."""
    array = array.assign_coords(lon=(array.lon + 180) % 360 - 180).sortby("lon")
    array = array.isel(lat=slice(None, None, -1), level=slice(None, None, -1), missing_dims="ignore")
    return array.rename(lat="latitude", lon="longitude", time="valid_time").T.expand_dims("member")


@pytest.mark.parametrize("convention", [lambda array: array, turned])
def test_all_five_against_closed_forms(build, convention, monkeypatch):
    monkeypatch.setattr(fields, "_BLOCK", 500)
    built = build(*map(convention, (sst(), pottmp(), ucur(), uwnd())))
    assert_expected(built, *EXPECTED)
    assert (built.missing, built.notes, built.spans()["tau"]) == ({}, [], "2000-01 to 2002-12")


def test_anomalies_from_a_file_a_year(build):
    built = build(*(year for _, year in pottmp().groupby("time.year")), base=BASE)
    np.testing.assert_allclose(built.table["hW"], 10 * (S - np.tile((S[:12] + S[12:24]) / 2, 3)), atol=1e-9)
    assert built.missing["TC"] == "no file has sst" and "not the paper's recipe" in str(built)


@pytest.mark.parametrize(("fill", "declared"), [(-9.96921e36, True), (1e20, False), (-999.0, False), (0.0, False)])
def test_land_and_the_sea_floor_are_skipped(build, fill, declared):
    ocean = pottmp()
    ocean = ocean.where((ocean.lon != 120) & ((ocean.lon != 130) | (ocean.level < 100)), fill)
    ocean.encoding = {"missing_value": fill, "_FillValue": None} if declared else {}
    np.testing.assert_allclose(build(ocean).table["hW"], EXPECTED["hW"] + 10)


def test_other_names_and_units(build):
    current = (100 * ucur()).rename("U").assign_attrs(units="cm s-1", standard_name="sea_water_x_velocity")
    current["level"] = ("level", -100 * current.level.data, {"units": "centimeters"})
    wind = uwnd().rename("ua").assign_attrs(units="m s**-1")
    wind["level"] = ("level", 100 * wind.level.data, {"units": "Pa"})
    built = build((sst() + 273.15).rename("skin"), current, wind, variables={"sst": "skin"})
    assert_expected(built, "TC", "TE", "u", "tau")


@pytest.mark.parametrize(
    ("times", "attributes"),
    [
        (np.arange(36) + 0.5, {"units": "months since 2000-01-01"}),
        (30.0 * np.arange(1, 37), {"units": "days since 2000-01-01", "calendar": "360_day", "bounds": "period"}),
    ],
)
def test_model_time_axes(build, times, attributes):
    dataset = sst().assign_coords(time=("time", times, attributes)).to_dataset()
    built = build(dataset.assign(period=(("time", "end"), np.column_stack([times - 30, times]))))
    assert_expected(built, "TC", "TE")
    assert built.spans()["TC"] == "2000-01 to 2002-12"


def test_missing_and_partial_months_are_empty_and_named(build):
    built = build(uwnd().drop_sel(time=DAYS[31:60].append(pd.to_datetime(["2001-03-31"]))), base=(2000, 2002))
    assert built.table["time"][built.table["tau"].isna()].tolist() == ["2000-02", "2001-03"]
    assert built.table["tau"][13] == pytest.approx((S[13] - S[25]) / 2)
    for note in ("days are missing in 2001-03", "no value in 2000-02", "base period lacks 2000-02, 2001-03"):
        assert note in str(built)


def test_a_box_that_is_only_partly_covered_is_not_built(build):
    built = build(sst().sel(lon=slice(100, 260)), uwnd().sel(level=850))
    assert_expected(built, "TC", "tau")
    assert "longitudes do not cover 210 to 270" in built.missing["TE"]


def test_a_thermocline_below_the_last_level_is_noted(build):
    assert "still above 20 °C at the last level, 140 m" in str(build(pottmp().sel(level=slice(0, 140))))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (lambda: [sst()], "lacks 1981-01 to 1999-12, 2003-01 to 2010-12.*--base"),
        (lambda: [sst(), sst()[30:]], "overlap from 2002-07"),
        (lambda: [sst()[[0, 1, 1]]], "2000-02 are repeated"),
        (lambda: [uwnd()[::5]], "neither monthly nor daily"),
        (lambda: [sst() * 1.8 + 32], "cannot be in °C"),
        (lambda: [sst() * np.nan], "holds no values"),
        (lambda: [sst().rename("temp")], r"variables \(temp\).*--var"),
        (lambda: [sst().expand_dims(member=2)], "further dimension member"),
        (lambda: [sst().rename(lat="j")], "no latitude"),
        (lambda: [sst().drop_vars("time")], "no time axis"),
        (lambda: [ucur().assign_attrs(units="knots")], "is in knots"),
        (lambda: [ucur()[:, :2]], "depths do not cover 0 to 55 m"),
        (lambda: [uwnd()[:, :1]], "no level at 850 hPa"),
        (lambda: [], "no netCDF files"),
    ],
)
def test_fields_that_do_not_serve_are_explained(build, arrays, cause):
    with pytest.raises(DataError, match=cause):
        build(*arrays(), base=(1981, 2010))


def test_the_real_wind(shared, tmp_path):
    raw = shared / "enso/raw"
    with xr.open_dataset(raw / "uwnd_202201_mon_mean.nc") as wind:
        # The published means are for the part of the box from 135°E.
        wind["uwnd"].where(wind.lon >= 135).to_netcdf(tmp_path / "east.nc")
    assert build_indices(tmp_path, base=None).table["tau"].tolist() == pytest.approx([-1.996, -5.790], abs=5e-4)
    with pytest.raises(DataError, match="days are missing in 2022-01"):
        build_indices(raw / "uwnd_2022_day5.nc", base=None)


def test_the_real_sst(shared):
    table = build_indices(shared / "enso/raw/HadISST_sst_5x5.nc", base=(1991, 2020)).table
    both = table.merge(pd.read_csv(shared / "enso/nino_1950_2019.csv"), on="time")
    assert len(both) == 348 and both["TE_x"].corr(both["TE_y"]) == pytest.approx(0.996, abs=0.002)
    assert both["TC_x"].corr(both["TC_y"]) > 0.99


def test_the_command_builds_and_checks(tmp_path, capsys):
    path, reference = tmp_path / "sst.nc", tmp_path / "reference.csv"
    sst().to_netcdf(path)
    enso_data.indices([path], absolute=True)
    out, err = capsys.readouterr()
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))["TE"], EXPECTED["TE"], atol=1e-6)
    assert "hW  not built" in err
    EXPECTED.assign(time=MONTHS).to_csv(reference, index=False)
    with pytest.raises(typer.Exit):
        enso_data.indices([path], tmp_path / "out.csv", absolute=True, reference=reference, as_json=True)
    assert json.loads(capsys.readouterr().out)["failing"] == ["hW", "u", "tau"]
    assert (tmp_path / "out.csv").read_text() == out
    with pytest.raises(DataError, match="is an input"):
        enso_data.indices([tmp_path], path)
