"""Recognising raw fields in netCDF files, and reading one box of a field in °C or m/s."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
lazy import xarray as xr

from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.enso.grids import Axes
from unsatz_jax.errors import DataError

_BLOCK = 2_000_000  # values read at once
_SPEEDS = {"": 1.0, "m": 1.0, "cm": 0.01}


class Field(NamedTuple):
    aliases: tuple[str, ...]
    standard_names: tuple[str, ...]
    unit: str
    possible: tuple[float, float]  # a value outside is a fill value that the file does not declare


FIELDS = {
    "sst": Field(("tos", "analysed_sst", "sosstsst"), ("sea_surface_temperature",), "°C", (-9, 45)),
    "pottmp": Field(
        ("thetao", "votemper"), ("sea_water_potential_temperature", "sea_water_temperature"), "°C", (-9, 45)
    ),
    "ucur": Field(("uo", "vozocrtx"), ("eastward_sea_water_velocity", "sea_water_x_velocity"), "m/s", (-5, 5)),
    "uwnd": Field(("ua", "u850"), ("eastward_wind",), "m/s", (-90, 90)),
}


def find_fields(dataset: xr.Dataset, variables: Mapping[str, str]) -> dict[str, xr.DataArray]:
    """The fields in a file. `variables` gives the variable of a field, and then no other is taken for it."""
    found = {}
    for name, field in FIELDS.items():
        if name in variables:
            matches = [variables[name]] if variables[name] in dataset else []
        else:
            free = {str(key): array for key, array in dataset.items() if key not in variables.values()}
            matches = [key for key in free if key.lower() in (name, *field.aliases)] or [
                key for key, array in free.items() if array.attrs.get("standard_name") in field.standard_names
            ]
        if len(matches) > 1:
            raise DataError(f"both {matches[0]} and {matches[1]} could be {name}. Choose with --var {name}=VARIABLE.")
        if matches:
            found[name] = dataset[matches[0]]
    return found


def read_box(
    array: xr.DataArray, field: Field, axes: Axes, levels: Integers, rows: Integers, columns: Integers
) -> Iterator[Floats]:
    """Blocks of [time, level, latitude, longitude], with NaN for land and fill values."""
    variable = array.squeeze([name for name in array.dims if name not in axes]).variable
    steps = max(1, _BLOCK // (len(levels) * len(rows) * len(columns)))
    # netCDF reads slices far faster than lists, and a box across the date line is two of them.
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
    for start in range(0, array.sizes.get(axes.time, 1), steps):
        parts = []
        for run in runs:
            window = [slice(start, start + steps), *(slice(at.min(), at.max() + 1) for at in (levels, rows, run))]
            part = variable.isel(dict(zip(axes, window, strict=True)), missing_dims="ignore").load()
            parts.append(part.set_dims(list(axes)).to_numpy())  # type: ignore[no-untyped-call]
        block = np.concatenate(parts, axis=-1, dtype=float)
        for axis, at in ((1, levels), (2, rows)):
            if (np.diff(at) != 1).any():
                block = block.take(at - at.min(), axis)
        yield _physical(block, array, field)


def _physical(values: Floats, array: xr.DataArray, field: Field) -> Floats:
    unit = str(array.attrs.get("units", ""))
    if field.unit == "°C":
        # Files often mislabel kelvin, and no sea is ambiguous. Nor is a tropical one exactly 0 °C, except on land.
        if (kelvin := values > 200).any():
            np.subtract(values, 273.15, out=values, where=kelvin)
        if (zero := values == 0).any() and np.any((values > 20) & (values < field.possible[1])):
            values[zero] = np.nan
    else:
        length = re.sub(r"(/|per)s(ec(ond)?)?$|s(ec)?-1$", "", re.sub(r"[\s*^.]", "", unit.lower()))
        length = re.sub(r"met(er|re)s?", "m", length).replace("centi", "c")
        if length not in _SPEEDS:
            raise DataError(f"{array.name} is in {unit}. Convert it to m/s.")
        values *= _SPEEDS[length]
    impossible = (values < field.possible[0]) | (values > field.possible[1])
    if len(marks := np.unique(values[impossible])) > 3:  # too many to be fill values
        raise DataError(
            f"{array.name} has values such as {marks[len(marks) // 2]:g}, which cannot be in {field.unit}. "
            "Check its unit and its scale_factor."
        )
    values[impossible] = np.nan
    return values
