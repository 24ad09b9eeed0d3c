"""Checks that observations are what the grader takes them for, so that no flaw in a file becomes a score."""

import numpy as np
import pandas as pd

from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.monthly import month_ranges
from unsatz_jax.enso.observations import FIRST_MONTH, FIRST_RECORD_MONTH, RECORD_MONTHS, TRAINING_MONTHS
from unsatz_jax.enso.variables import NAMES, UNITS, month_label
from unsatz_jax.errors import DataError

# Well beyond any observed anomaly, and short of the usual marks for a missing value.
_LIMITS = dict(zip(NAMES, (7.5, 7.5, 90.0, 1.5, 9.9), strict=True))
_LEAST_MONTHS = TRAINING_MONTHS * 9 // 10
_LARGEST_COEFFICIENT = 5.0
_PACIFIC = (100.0, 300.0)


def checked_indices(table: pd.DataFrame) -> Floats:
    """The five indices from 1980-01 on."""
    training = table.reindex(range(FIRST_MONTH, FIRST_MONTH + TRAINING_MONTHS))
    later = table.reindex(range(FIRST_MONTH, max(table.index[-1], training.index[-1]) + 1))
    for name, series in training.items():
        if series.count() < _LEAST_MONTHS:
            raise DataError(
                f"{name} has no value in {month_ranges(series.index[series.isna()])}. "
                f"The grader needs at least {_LEAST_MONTHS} of the months {month_ranges(series.index)}."
            )
        if np.isnan(series.iloc[0]):
            raise DataError(f"{name} has no value in {month_label(FIRST_MONTH)}, from which the smoother starts")
        _check_anomalies(str(name), later[name], series)
    return later.to_numpy(dtype=float, copy=True)


def checked_record(table: pd.DataFrame) -> Floats:
    record = table.reindex(range(FIRST_RECORD_MONTH, FIRST_RECORD_MONTH + RECORD_MONTHS))
    for name, series in record.items():
        if series.hasnans:
            raise DataError(
                f"{name} has no value in {month_ranges(series.index[series.isna()])}. "
                f"The statistics need every month of {month_ranges(series.index)}."
            )
        _check_anomalies(str(name), series, series)
    return record.to_numpy(dtype=float, copy=True)


def _check_anomalies(name: str, series: pd.Series[float], core: pd.Series[float]) -> None:
    """`core` is the part of the series over which it should vary about zero."""
    values, usual = series.to_numpy(), core.dropna().to_numpy()
    limit, unit = _LIMITS[name], UNITS[NAMES.index(name)]
    wild = np.abs(values) >= limit
    if np.sum(values == -9.99) > 2:  # a mark that is also a possible depth
        wild |= values == -9.99
    is_absolute = np.median(usual) >= limit and len(np.unique(usual[usual >= limit])) > 2
    if wild.any() and not is_absolute:
        raise DataError(
            f"{name} is {values[wild][0]:g} in {month_label(series.index[wild][0])}, which cannot be an anomaly in "
            f"{unit}. If it marks a missing value, leave the cell empty; otherwise check the unit."
        )
    if 2 * np.unique(usual, return_counts=True)[1].max() > len(usual):
        raise DataError(f"{name} is constant at {np.median(usual):g} for most of {month_ranges(core.index)}")
    if is_absolute or abs(usual.mean()) > usual.std():
        raise DataError(
            f"{name} averages {usual.mean():.3g} {unit}, so it is not an anomaly. "
            "Subtract each calendar month's 1981-2010 mean."
        )


def checked_regression(rows: Floats) -> Floats:
    """Rows of longitude, intercept, TE and TC, from west to east. Those over land, with no values, are dropped."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < 2:
        raise DataError("the regression needs at least two longitudes with all three coefficients")
    for longitude, *coefficients in rows[np.abs(rows[:, 1:]).max(axis=1) > _LARGEST_COEFFICIENT][:1]:
        raise DataError(
            f"{max(coefficients, key=abs):g} at longitude {longitude:g} cannot be a coefficient of SST on SST. "
            "If it marks a missing value, leave the cell empty."
        )
    longitudes, order, counts = np.unique(_degrees_east(rows[:, 0]), return_index=True, return_counts=True)
    for longitude in longitudes[counts > 1][:1]:
        raise DataError(f"the longitude {longitude:g}°E has more than one row")
    return np.column_stack([longitudes, rows[order, 1:]])


def checked_events(rows: Floats) -> Floats:
    """Rows of strength and longitude."""
    if not len(rows):
        raise DataError("there are no events")
    for row in np.flatnonzero(np.isnan(rows).any(axis=1))[:1]:
        raise DataError(f"event {row + 1} lacks its strength or its longitude. Complete or remove it.")
    longitudes = _degrees_east(rows[:, 1])
    wild = (np.abs(rows[:, 0]) >= _LIMITS["TE"]) | (longitudes < _PACIFIC[0]) | (longitudes > _PACIFIC[1])
    for row in np.flatnonzero(wild)[:1]:
        raise DataError(
            f"event {row + 1}, of strength {rows[row, 0]:g} at longitude {rows[row, 1]:g}, is not an SST anomaly "
            "in °C in the Pacific. Correct or remove it."
        )
    return np.column_stack([rows[:, 0], longitudes])


def _degrees_east(longitudes: Floats) -> Floats:
    for value in longitudes[(longitudes < -180) | (longitudes > 360) | np.isin(longitudes, (-99.9, -99.99))][:1]:
        raise DataError(f"{value:g} is not plainly a longitude. Give degrees east, from 0 to 360 or from -180 to 180.")
    return longitudes % 360
