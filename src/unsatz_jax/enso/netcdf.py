"""Opening netCDF files, and reading their time axes in any calendar."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
lazy import xarray as xr
lazy from netCDF4 import num2date

from unsatz_jax.data.files import PathLike, decoding, naming
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.enso.variables import month_number
from unsatz_jax.errors import DataError

SUFFIXES = (".nc", ".nc4", ".cdf")


class Times(NamedTuple):
    """For each time step."""

    month: Integers  # its number
    day: Floats  # within that month, from 0
    length: Integers  # of that month, in days


@contextmanager
def open_netcdf(path: PathLike) -> Iterator[xr.Dataset]:
    """A file with its fill values masked and its times left as numbers. Every error inside names the file."""
    with decoding(path, "enso"), warnings.catch_warnings():
        import netCDF4  # noqa: F401  xarray's own error would not show that the extra is missing
        import xarray as xr

        warnings.simplefilter("ignore", xr.SerializationWarning)  # about two fill values, and both are masked
        with xr.open_dataset(path, engine="netcdf4", decode_times=False, cache=False) as dataset, naming(path):
            yield dataset


def is_time(axis: xr.DataArray) -> bool:
    return " since " in str(axis.attrs.get("units", "")).lower()


def read_times(dataset: xr.Dataset, name: str) -> Times:
    axis = dataset[name]
    values, units = np.atleast_1d(axis.to_numpy()).astype(float), axis.attrs["units"]
    if not len(values) or not np.isfinite(values).all():
        raise DataError(f"the axis {name} is empty or has missing values")
    if axis.attrs.get("bounds") in dataset.variables:
        # Some models stamp a mean with the end of its period, which is in the next month.
        start, end = dataset[axis.attrs["bounds"]].to_numpy().reshape(-1, 2).T
        values = np.where((values == end) & (start < end), (start + end) / 2, values)
    calendar = axis.attrs.get("calendar", "standard")
    step, _, origin = units.lower().partition(" since ")
    if step.strip() in ("month", "months"):  # which only a 360-day calendar defines
        units, calendar = f"months since {origin.upper()}", "360_day"
    rows = [
        (month_number(t.year, t.month), t.day - 1 + (t.hour + t.minute / 60) / 24, t.daysinmonth)
        for t in np.asarray(num2date(values, units, calendar))
    ]
    return Times(*map(np.array, zip(*rows, strict=True)))
