import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exam_fixtures import call, candidate, hand_in, needs_isolation, put, run, said
from full_disk import room_for

from unsatz_jax import enso
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.episodes.exam import Setup, folder, sit_exam
from unsatz_jax.errors import DataError

pytestmark = needs_isolation

# The recipe in data.md, as an agent might write it.
BUILD = """
import glob, numpy as np, pandas as pd, xarray as xr
def field(name):
    return xr.concat([xr.load_dataarray(f) for f in sorted(glob.glob(f'/exam/data/fields/{name}.*'))], 'time')
def index(x, west, east):
    x = x.sel(lon=slice(west, east), lat=slice(-5, 5)).weighted(np.cos(np.radians(x.lat))).mean(['lat', 'lon'])
    x = x.to_series().groupby([x.year.values, x.month.values]).mean()
    return x - x.loc[2:31].groupby(level=1).mean().reindex(x.index, level=1)
warm, cold = field('pottmp').transpose('level', ...) - 293.15
table = pd.DataFrame({
    'TC': index(field('sst'), 160, 210), 'TE': index(field('sst'), 210, 270),
    'hW': index(5 + 300*warm/(warm - cold), 120, 180), 'u': index(field('ucur').mean('level'), 160, 210),
    'tau': index(field('uwnd').sel(level=850), 120, 180),
})
table.index = pd.Index([f'{year:04d}-{month:02d}' for year, month in table.index], name='time')
table.to_csv('/exam/work/right.csv')
table.assign(u=-table.u).to_csv('/exam/work/indices.csv')
"""


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """Fields for 1979 to 2016, in two files each, and observations that agree with them."""
    path, rng = tmp_path_factory.mktemp("raw"), np.random.default_rng(0)

    def write(name, mean, size, units, levels, level_units="m", every="MS"):
        axes = {"time": pd.date_range("1979", "2016-12-31", freq=every), "level": levels}
        axes |= {"lat": [-5.0, 0.0, 5.0], "lon": np.arange(120.0, 190 if every == "D" else 300, 30)}
        values = np.reshape(mean, (-1, 1, 1)) + size * rng.standard_normal(list(map(len, axes.values())))
        array = xr.DataArray(values, axes, name=name, attrs={"units": units, "history": "made in 2019"})
        array["level"].attrs["units"] = level_units
        array.sel(time=slice("1997")).to_netcdf(path / f"{name}.1979.nc")
        array.sel(time=slice("1998", None)).to_netcdf(path / f"{name}.1998.nc")

    write("sst", 27, 1, "degC", [0])
    write("pottmp", [301, 285], 1, "K", [5, 305])
    write("ucur", 0, 0.3, "m/s", [5, 55])
    write("uwnd", 0, 4, "m/s", [1000, 850], "hPa", "D")
    indices = enso.build_indices(path).table[list(NAMES)].to_numpy()[12:]
    return path, replace(enso.load_observations("twin"), indices=indices)


@pytest.fixture
def setup(raw, monkeypatch):
    monkeypatch.setattr(folder, "load_observations", lambda _: raw[1])
    return Setup("twin", raw[0], anonymise=True, patience=0)


def test_the_recipe_passes_the_gate_and_no_year_shows(tmp_path, setup):
    steps = [call("python", code=BUILD), run("ls /exam/data"), hand_in(), run("cp right.csv indices.csv"), hand_in()]
    exam = sit_exam(candidate(*steps, run("wc -l /exam/data/indices.csv"), RuntimeError()), tmp_path, setup)
    wrong, right = exam.phases[0].tries
    assert re.fullmatch(r"u: .* worst in 00\d\d-\d\d, .*", wrong.message) and right.passed
    assert said(exam, "tool")[1] == "fields\n" and said(exam, "tool")[-1].startswith("421 ")

    room, years = tmp_path / "room", re.compile(r"(?<![\d.])(19[5-9]\d|20[012]\d)\b")
    texts = [turn.text for turn in exam.turns] + [(room / "data" / "indices.csv").read_text()]
    texts += [file.read_text() for file in (room / "task").rglob("*.*")]
    for file in (room / "data" / "fields").iterdir():
        with xr.open_dataset(file) as dataset:
            texts += [
                file.name,
                str({name: (v.attrs, v.encoding.get("units")) for name, v in dataset.variables.items()}),
            ]
            assert (
                not dataset.attrs and "time" not in dataset.variables and set(dataset.year.values) <= set(range(1, 36))
            )
    assert not years.findall("\n".join(texts))


def test_four_failures_end_the_exam(tmp_path, setup):
    answer = tmp_path / "answer.csv"
    enso.build_indices(setup.fields).table.to_csv(answer, index=False)
    steps = [hand_in(), run(f"ln -s {answer} indices.csv"), hand_in(), run("rm indices.csv")]
    steps += [put("indices.csv", "time,TC\nsoon,1\n"), hand_in(), put("indices.csv", "time,TC\n1980-01,0\n"), hand_in()]
    exam = sit_exam(candidate(*steps), tmp_path / "exam", replace(setup, anonymise=False))
    absent, link, garbled, short = (one.message for one in exam.phases[0].tries)
    assert "no /exam/work/indices.csv" in absent and "not a plain" in link
    assert garbled.startswith("/exam/work/indices.csv") and "no value in 1980-01 to 2014-12" in short
    assert (exam.status, len(exam.phases), exam.final) == ("failed_data", 1, None)
    with xr.open_dataset(tmp_path / "exam" / "room" / "data" / "fields" / "uwnd.002.nc") as wind:
        assert (wind.year.min(), wind.year.max(), wind.sizes["level"]) == (1998, 2014, 1)


def test_fields_that_cannot_pass_are_refused(tmp_path, raw):
    with pytest.raises(DataError, match=r"do not give the indices of twin[\s\S]*hW: .* beyond the tolerance"):
        sit_exam(candidate(), tmp_path, Setup("twin", raw[0]))


def test_fields_that_do_not_fit_on_the_disk_are_named_and_the_exam_can_start_again(tmp_path, setup):
    with pytest.raises(DataError, match=r"cannot write .*\.nc"), room_for(20_000):
        folder.Folder(tmp_path).open("nobody", setup)
    assert folder.Folder(tmp_path).open("nobody", setup).variant.first_phase == "A"
