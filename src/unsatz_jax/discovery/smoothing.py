"""The path of a system's measurements: a spline through each state, on a fine grid, with its noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy.interpolate import BSpline, splrep

from unsatz_jax.engine.schedule import Floats, Rows
from unsatz_jax.errors import DataError

_POINTS, _MOST_SUBSTEPS, _MOST_ROWS = 1600, 4, 1600
_LEAST_TIMES, _LEAST_NOISE = 5, 1e-3
_ROUGH, _MOST_ROUGH = 4.0, 40  # times the noise; and rows


@dataclass(frozen=True)
class Path:
    """All runs on one fine grid, one after another."""

    steps: Floats  # [point]: the time since the point before, or NaN where a run starts
    values: dict[str, Floats]  # [point]: of the states and the inputs
    slopes: Floats  # [state, point]
    points: Any  # [row]: the grid's point for each row that is screened
    residuals: Floats  # [row, state]: the measurements less the path, with NaN for a gap
    noise: Floats  # [state]: its standard deviation
    initial: Floats  # [state, run]
    span: float  # of a typical run
    rough: Any  # points at which the path changes faster than the rows can resolve

    def along(self, states: Mapping[str, Floats], slopes: Floats) -> Path:
        """The same grid and measurements about another path."""
        shift = np.column_stack([(values - self.values[name])[self.points] for name, values in states.items()])
        return replace(
            self,
            values=self.values | dict(states),
            slopes=slopes,
            residuals=self.residuals - shift,
            rough=self.rough[:0],
        )

    @property
    def rows(self) -> Rows:
        """The grid as a table to simulate at."""
        starts, elapsed = np.isnan(self.steps), np.nancumsum(self.steps)
        run, nothing = np.cumsum(starts) - 1, np.empty((len(starts), 0))
        feeds = np.array(list(self.values.values()))[len(self.slopes) :].T
        return Rows(run, elapsed - elapsed[starts][run], feeds, nothing, nothing, nothing)


def _roughness(times: Floats, values: Floats) -> Floats:
    """[time]: a high divided difference about it, scaled so that white noise gives its standard deviation."""
    width = min(7, len(times) - 2) | 1
    windows, signal = (sliding_window_view(array, width) for array in (times / np.diff(times).mean(), values))
    weights = 1 / (windows[:, :, None] - windows[:, None] + np.eye(width)).prod(axis=2)
    return np.pad(np.abs((weights * signal).sum(axis=1)) / np.linalg.norm(weights, axis=1), width // 2, "edge")


def _smoothed(times: Floats, values: Floats, name: str) -> tuple[Any, float, Floats]:
    """The spline with the fewest knots that comes within the noise; that noise; and each row's roughness."""
    seen = ~np.isnan(values)
    distinct, which, counts = np.unique(times[seen], return_inverse=True, return_counts=True)
    if len(distinct) < _LEAST_TIMES:
        raise DataError(f"{name} needs values at {_LEAST_TIMES} or more times in each experiment")
    means = np.bincount(which, values[seen]) / counts
    roughness = _roughness(distinct, means)
    noise = float(np.median(roughness)) / 0.6745  # which a brief transient hardly moves
    spline = splrep(distinct, means, k=5 if len(means) > 20 else 3, s=len(means) * noise**2, full_output=True)[0]
    return BSpline(*spline), noise * float(np.sqrt(counts.mean())), np.interp(times, distinct, roughness)


def _thinned(own: Any, seen: Any, most: int) -> Any:
    """About `most` of a run's rows. If those nearly miss a state, as when states take turns, it gets its own."""

    def some(rows: Any) -> Any:
        return rows[:: max(1, -(-len(rows) // most))]

    missed = [some(own[state[own]]) for state in seen.T if state[some(own)].sum() < _LEAST_TIMES]
    return np.unique(np.concatenate([some(own), *missed]))


def smoothed_path(rows: Rows, states: Sequence[str], inputs: Sequence[str]) -> Path:
    """Of a long run, only some rows are screened: with inputs, the first. Candidates are still fitted to all."""
    runs = np.split(np.arange(len(rows.run)), np.flatnonzero(np.diff(rows.run)) + 1)
    most, measured = max(32, _MOST_ROWS // len(runs)), np.where(rows.weights > 0, rows.measured, np.nan)
    runs = [own[:most] if inputs else _thinned(own, rows.weights > 0, most) for own in runs]
    substeps = int(np.clip(_POINTS // sum(map(len, runs)), 1, _MOST_SUBSTEPS))
    steps, columns, slopes, points, noises, roughness, reached = [], [], [], [], [], [], 0
    for own in runs:
        times, distinct = rows.time[own], np.unique(rows.time[own])
        grid = np.interp(np.arange(substeps * (len(distinct) - 1) + 1) / substeps, np.arange(len(distinct)), distinct)
        splines, levels, rough = zip(
            *map(_smoothed, [times] * len(states), measured[own].T, states, strict=True), strict=True
        )
        noises.append(levels)
        roughness.append(np.column_stack(rough))
        held = rows.feeds[own][np.searchsorted(times, grid, side="right") - 1].T
        steps.append(np.diff(grid, prepend=np.nan))
        columns.append(np.vstack([[spline(grid) for spline in splines], held[: len(inputs)]]))
        slopes.append(np.array([spline(grid, 1) for spline in splines]))
        points.append(reached + substeps * np.searchsorted(distinct, times))
        reached += len(grid)
    values, at = np.hstack(columns), np.concatenate(points)
    residuals = measured[np.concatenate(runs)] - values[: len(states), at].T
    spreads = np.nanstd(measured, axis=0)
    noise = np.maximum(np.sqrt(np.mean(np.square(noises), axis=0)), _LEAST_NOISE * np.where(spreads > 0, spreads, 1.0))
    ratios = (np.vstack(roughness) / noise).max(axis=1)
    worst = np.argsort(-ratios)[: min(len(ratios) // 8, _MOST_ROUGH)]
    # Differences hardly see the ends, and runs often open with a transient.
    openings = np.flatnonzero(np.isnan(np.concatenate(steps)))[: _MOST_ROUGH // 2, None] + [0, substeps]
    rough = np.union1d(at[worst[ratios[worst] > _ROUGH]], openings)
    named: Mapping[str, Floats] = dict(zip([*states, *inputs], values, strict=True))
    initial = np.array([own[: len(states), 0] for own in columns]).T
    span = float(np.median([np.nansum(own) for own in steps]))
    return Path(np.concatenate(steps), dict(named), np.hstack(slopes), at, residuals, noise, initial, span, rough)
