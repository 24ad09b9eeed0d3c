"""Raw fields for phase A. They are written anew, since a file's name and attributes can tell of other years."""

from collections import defaultdict
from pathlib import Path

import numpy as np
lazy import xarray as xr

from unsatz_jax.data.files import PathLike
from unsatz_jax.enso.fields import find_fields
from unsatz_jax.enso.gate import check_indices
from unsatz_jax.enso.grids import EDGE, find_axes, pressures_in_hectopascals
from unsatz_jax.enso.indices import build_indices
from unsatz_jax.enso.netcdf import open_netcdf, read_times
from unsatz_jax.enso.observations import Observations
from unsatz_jax.enso.recipe import BOXES, WIND_PRESSURE
from unsatz_jax.episodes.exam.years import MONTHS, training_table, years_hidden
from unsatz_jax.errors import DataError

_LATITUDE, _WEST, _EAST = 10, 110, 280


def write_fields(source: PathLike, observations: Observations, folder: Path, anonymise: bool) -> None:
    """Refuses fields from which the recipe itself does not pass the gate, since then no agent could."""
    built = build_indices(source)
    gate = check_indices(built.table, training_table(observations, anonymise=False))
    if not gate.passed:
        reasons = [f"{name}: {built.missing.get(name) or gate.indices[name].message}" for name in gate.failing]
        raise DataError(
            "\n  ".join([f"the fields in {source} do not give the indices of {observations.source}.", *reasons])
        )
    folder.mkdir()
    counts: dict[str, int] = defaultdict(int)
    for field, path in sorted({(BOXES[name].field, path) for name, paths in built.files.items() for path in paths}):
        with open_netcdf(path) as dataset:
            part = _part(dataset, field, years_hidden(anonymise))
        if part.size:
            counts[field] += 1
            try:
                part.to_netcdf(target := folder / f"{field}.{counts[field]:03d}.nc")
            except RuntimeError as error:  # netCDF raises no OSError once the file is open
                raise DataError(f"cannot write {target}: {error}. The disk may be full.") from None


def _part(dataset: xr.Dataset, field: str, hidden: int) -> xr.DataArray:
    """The tropical Pacific in the exam's years, with no attributes but units."""
    array = find_fields(dataset, {})[field]
    axes = find_axes(array)
    array = array.squeeze([name for name in array.dims if name not in axes], drop=True)
    array = array.expand_dims([name for name in axes if name and name not in array.dims])
    times, longitudes = read_times(dataset, axes.time), array[axes.longitude].to_numpy() % 360
    kept = {
        axes.time: np.isin(times.month, MONTHS),
        axes.latitude: np.abs(array[axes.latitude].to_numpy()) <= _LATITUDE,
        axes.longitude: (longitudes >= _WEST) & (longitudes <= _EAST),
    }
    if field == "uwnd" and axes.level:
        kept[axes.level] = np.abs(pressures_in_hectopascals(array[axes.level]) - WIND_PRESSURE) < EDGE
    array = array.isel(kept).transpose(*filter(None, axes))

    def units(of: xr.DataArray) -> dict[str, str]:
        return {"units": str(of.attrs["units"])} if "units" in of.attrs else {}

    grid = {new: array[old] for new, old in zip(("level", "lat", "lon"), axes[1:], strict=True) if old}
    coordinates = {name: (name, axis.to_numpy(), units(axis)) for name, axis in grid.items()}
    dates = {"year": times.month // 12 - hidden, "month": times.month % 12 + 1, "day": times.day + 1}
    coordinates |= {name: ("time", values[kept[axes.time]].astype("i4"), {}) for name, values in dates.items()}
    return xr.DataArray(array.to_numpy(), coordinates, ("time", *grid), field, units(array))
