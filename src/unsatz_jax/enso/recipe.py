"""Each index's box and levels, and its value at every time step of one file."""

from typing import NamedTuple

import numpy as np
lazy import xarray as xr

from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.enso.fields import FIELDS, read_box
from unsatz_jax.enso.grids import EDGE, Axes, NotCovered, depths_in_metres, points_between, pressures_in_hectopascals

_LATITUDE = 5
_ISOTHERM = 20.0
_CURRENT_DEPTH = 55
WIND_PRESSURE = 850


class Box(NamedTuple):
    field: str
    west: int
    east: int


BOXES = {
    "TC": Box("sst", 160, 210),
    "TE": Box("sst", 210, 270),
    "hW": Box("pottmp", 120, 180),
    "u": Box("ucur", 160, 210),
    "tau": Box("uwnd", 120, 180),
}


def box_means(box: Box, array: xr.DataArray, axes: Axes) -> tuple[Floats, set[str]]:
    """A value for each time step, and what the user should know about them."""
    latitudes = array[axes.latitude].to_numpy().astype(float)
    rows = points_between(latitudes, -_LATITUDE, _LATITUDE, "latitudes")
    columns = points_between(array[axes.longitude].to_numpy().astype(float) % 360, box.west, box.east, "longitudes")
    levels, depths = _levels(box.field, array[axes.level] if axes.level else None)
    weights = np.cos(np.radians(latitudes[rows]))
    means, notes = [], set()
    if box.field == "uwnd" and not axes.level:
        notes.add(f"{array.name} has no pressure axis, and is taken to be at {WIND_PRESSURE} hPa")
    for block in read_box(array, FIELDS[box.field], axes, levels, rows, columns):
        if box.field == "pottmp":
            surface = _isotherm_depth(block, depths)
            if np.any(np.isnan(surface) & (block[:, -1] >= _ISOTHERM)):
                notes.add(f"columns that are still above 20 °C at the last level, {depths[-1]:g} m, are left out")
        else:
            surface = block[:, 0] if len(levels) == 1 else _mean(block, "tlyx,l->tyx", np.ones(len(levels)))
        means.append(_mean(surface, "tyx,y->t", weights))
    return np.concatenate(means), notes


def _levels(field: str, axis: xr.DataArray | None) -> tuple[Integers, Floats]:
    """The positions of the levels to read, from the surface down, and their depths where those matter."""
    if field in ("sst", "uwnd"):
        if axis is None or (field == "sst" and axis.size == 1):
            return np.zeros(1, int), np.zeros(1)
        if field == "sst":
            raise NotCovered("it has several levels, and SST has one")
        levels = np.flatnonzero(np.abs(pressures_in_hectopascals(axis) - WIND_PRESSURE) < EDGE)[:1]
        if not len(levels):
            raise NotCovered(f"it has no level at {WIND_PRESSURE} hPa")
        return levels, np.zeros(1)
    if axis is None or axis.size < 2:
        raise NotCovered("it has no axis of depths")
    depths = depths_in_metres(axis)
    levels = np.argsort(depths)
    if field == "ucur":
        if depths.min() > 15 or depths.max() < _CURRENT_DEPTH - 5:
            raise NotCovered(f"its depths do not cover 0 to {_CURRENT_DEPTH} m")
        levels = levels[depths[levels] <= _CURRENT_DEPTH + EDGE]
    return levels, depths[levels]


def _isotherm_depth(temperature: Floats, depths: Floats) -> Floats:
    """The first crossing from the surface in each column, linear between two levels, or NaN."""
    warm, cold = temperature >= _ISOTHERM, temperature < _ISOTHERM
    crosses = (warm[:, :-1] & cold[:, 1:]) | (cold[:, :-1] & warm[:, 1:])
    level = crosses.argmax(axis=1)
    above, below = (np.take_along_axis(temperature, level[:, None] + i, axis=1)[:, 0] for i in (0, 1))
    share = (above - _ISOTHERM) / np.where(crosses.any(axis=1), above - below, np.nan)
    depth: Floats = depths[level] + share * np.diff(depths)[level]
    return depth


def _mean(values: Floats, subscripts: str, weights: Floats) -> Floats:
    """Without the NaN values, which become zero."""
    values[absent := np.isnan(values)] = 0.0
    total = np.einsum(subscripts, ~absent, weights)
    mean: Floats = np.einsum(subscripts, values, weights) / np.where(total > 0, total, np.nan)
    return mean
