"""Finding a box, and the levels that an index needs, on a file's own grid."""

from typing import NamedTuple

import numpy as np
lazy import xarray as xr

from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.enso.netcdf import is_time
from unsatz_jax.errors import DataError

EDGE = 1e-3  # coordinates are often single precision, and a point on an edge is inside

_LENGTHS = {"m": 1.0, "meter": 1.0, "metre": 1.0, "cm": 0.01, "centimeter": 0.01, "centimetre": 0.01}
_PRESSURES = {"hpa": 1.0, "millibar": 1.0, "mbar": 1.0, "mb": 1.0, "pa": 0.01, "pascal": 0.01}
_AXIS_NAMES = {
    "latitude": ("lat", "latitude", "degrees_north", "degree_north"),
    "longitude": ("lon", "longitude", "degrees_east", "degree_east"),
    "level": ("level", "lev", "depth", "z", "plev", *_LENGTHS, *_PRESSURES),
}


class NotCovered(Exception):
    """Fields that lack part of what one index needs. They may still serve another."""


class Axes(NamedTuple):
    time: str
    level: str  # empty if there is none
    latitude: str
    longitude: str


def find_axes(field: xr.DataArray) -> Axes:
    """The coordinates of a field, by their names, standard names or units."""
    coordinates = sorted(field.coords.values(), key=lambda axis: axis.name not in field.dims)
    found = {"time": next((str(axis.name) for axis in coordinates if axis.ndim < 2 and is_time(axis)), "")}
    for role, known in _AXIS_NAMES.items():
        found[role] = next((str(axis.name) for axis in coordinates if axis.ndim < 2 and _clues(axis) & {*known}), "")
    if not found["time"]:
        raise DataError(f"{field.name} has no time axis with units such as 'days since 1800-01-01'")
    if not {found["latitude"], found["longitude"]} <= set(field.dims):
        raise DataError(f"{field.name} has no latitude and longitude axes. Regrid it to a regular grid.")
    for name, size in field.sizes.items():
        if name not in found.values() and size > 1:
            raise DataError(f"{field.name} has the further dimension {name}. Select one of its {size} values.")
    return Axes(**found)


def _clues(axis: xr.DataArray) -> set[str]:
    words = {str(word).lower() for word in (axis.name, *map(axis.attrs.get, ("standard_name", "units")))}
    return words | {word.removesuffix("s") for word in words}


def points_between(coordinates: Floats, low: float, high: float, what: str) -> Integers:
    """The positions of the coordinates in a range, which they must fill. A repeated one counts once."""
    ordered, positions = np.unique(coordinates.round(4), return_index=True)
    inside = (ordered >= low - EDGE) & (ordered <= high + EDGE)
    if inside.any() and len(ordered) > 1:
        before, *gaps, after = np.diff([low, *ordered[inside], high])
        step = max(np.median(np.diff(ordered)), np.median(gaps or [0]))
        if max(before, after) < step - EDGE and max(gaps, default=0) <= 3 * step:
            return np.sort(positions[inside])
    raise NotCovered(f"its {what} do not cover {low:g} to {high:g}")


def depths_in_metres(axis: xr.DataArray) -> Floats:
    return np.abs(_converted(axis, _LENGTHS, "metres"))


def pressures_in_hectopascals(axis: xr.DataArray) -> Floats:
    return _converted(axis, _PRESSURES, "hPa")


def _converted(axis: xr.DataArray, factors: dict[str, float], usual: str) -> Floats:
    values: Floats = np.atleast_1d(axis.to_numpy()).astype(float)
    unit = str(axis.attrs.get("units", "")).lower().removesuffix("s")
    if unit and unit not in factors:
        raise NotCovered(f"its levels are in {axis.attrs['units']}, not {usual}")
    return values * factors.get(unit, 1.0)
