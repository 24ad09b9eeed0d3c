"""Rows of data laid out for the kernels: as knots in time, with one column for each run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsatz_jax.engine.tape import Numbers, round_up

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.intp]

_ROUNDING = 3e-16


@dataclass(frozen=True, eq=False)
class Rows:
    """A table as one program reads it. Rows are in order of run and then of time."""

    run: Integers  # [row], numbered from 0
    time: Floats  # [row]; zero for a law
    feeds: Floats  # [row, feed]: inputs, held until their next value, and then the jumps' flags
    measured: Floats  # [row, target]
    observed: Floats  # [row, target]: `measured` on the scale of comparison
    weights: Floats  # [row, target]; zero where nothing is observed

    @property
    def runs(self) -> int:
        return int(self.run[-1]) + 1

    @cached_property
    def squares(self) -> tuple[float, float]:
        """The weighted sum of squares of the observations: about zero, and about each target's mean."""
        observed = np.where(self.weights > 0, self.observed, 0.0)
        means = (self.weights * observed).sum(axis=0) / self.weights.sum(axis=0).clip(min=1e-300)
        return float((self.weights * observed**2).sum()), float((self.weights * (observed - means) ** 2).sum())

    def resolution(self, accuracy: float) -> float:
        """The error of predictions over the size of the data, if they follow its variation with `accuracy`."""
        total, variation = self.squares
        return max(accuracy * math.sqrt(variation / total) if total else 0.0, _ROUNDING)


class Knots(NamedTuple):
    """Knot 0 is where a column starts, and observes nothing. Knots past a column's end repeat its time."""

    count: Any
    times: Numbers  # [knot, column]
    feeds: Numbers  # [knot, feed, column]
    measured: Numbers  # [knot, target, column], as are the next two
    observed: Numbers
    root_weights: Numbers
    breaks: Any  # [knot]: whether a slope may jump there
    data_size: Any  # the largest measurement, or 1 if there is none


@dataclass(frozen=True, eq=False)
class Schedule:
    knots: Knots
    knot: Integers  # [row]
    column: Integers  # [row]
    run: Integers  # [column]

    @cached_property
    def counts(self) -> Integers:
        """The number of knots in each column."""
        counts = np.zeros(len(self.run), np.intp)
        np.maximum.at(counts, self.column, self.knot + 1)
        return counts

    def of_run(self, index: int) -> tuple[Floats, Floats]:
        """The times and feeds of one run's knots."""
        count = self.counts[index]
        return np.asarray(self.knots.times[:count, index]), np.asarray(self.knots.feeds[:count, :, index])

    @cached_property
    def span(self) -> float:
        """The length of the longest run."""
        return float((self.knots.times[-1] - self.knots.times[0]).max())


def schedule_runs(rows: Rows, feeds: int, jumps: int, t0: float | None, switches: Sequence[float]) -> Schedule:
    """One column per run, with knots added where the equations switch. The last `jumps` feeds are flags."""
    first = np.searchsorted(rows.run, np.arange(rows.runs))
    last = np.append(first[1:], len(rows.run)) - 1
    begin = rows.time[first] if t0 is None else np.full(rows.runs, t0)
    extra_run, which = np.nonzero((begin[:, None] < switches) & (switches < rows.time[last][:, None]))
    run = np.concatenate([np.arange(rows.runs), rows.run, extra_run])
    time = np.concatenate([begin, rows.time, np.asarray(switches)[which]])
    order = np.lexsort((time, run))
    knot = np.empty_like(order)
    knot[order] = np.arange(len(order)) - np.searchsorted(run[order], np.arange(rows.runs))[run[order]]
    row_knot = knot[rows.runs : rows.runs + len(rows.run)]

    knots = _spread(rows, row_knot, rows.run, feeds, int(knot.max()) + 1)
    times = np.full(knots.times.shape, -np.inf)
    times[knot, run] = time
    fed, inputs = np.asarray(knots.feeds), rows.feeds.shape[1] - jumps
    if inputs:
        source = np.tile(first, (len(times), 1))
        source[row_knot, rows.run] = np.arange(len(rows.run))
        fed[:, :inputs] = rows.feeds[np.maximum.accumulate(source), :inputs].transpose(0, 2, 1)
    breaks = (fed != np.roll(fed, 1, axis=0)).any(axis=(1, 2)) | fed[:, inputs:].any(axis=(1, 2))
    breaks[0] = breaks[knot[rows.runs + len(rows.run) :]] = True
    knots = knots._replace(times=np.maximum.accumulate(times), feeds=fed, breaks=breaks)
    return Schedule(knots, row_knot, rows.run, np.arange(rows.runs))


def schedule_law(rows: Rows, feeds: int, columns: int | None) -> Schedule:
    """A law's rows have no order, so they are dealt to `columns` columns, or with None to one per run."""
    index = np.arange(len(rows.run))
    if columns is None:
        column, knot, run = rows.run, 1 + index - np.searchsorted(rows.run, rows.run), np.arange(rows.runs)
    else:
        column, knot, run = index % columns, 1 + index // columns, np.zeros(columns, np.intp)
    return Schedule(_spread(rows, knot, column, feeds, int(knot.max()) + 1, len(run)), knot, column, run)


def _spread(rows: Rows, knot: Integers, column: Integers, feeds: int, count: int, columns: int = 0) -> Knots:
    padded, columns = round_up(count, (64,), growth=4), columns or rows.runs

    def spread(values: Floats, width: int = 0) -> Floats:
        table = np.zeros((padded, width or values.shape[1], columns))
        table[knot, : values.shape[1], column] = values
        return table

    unobserved = rows.weights == 0
    return Knots(
        np.int32(count),
        np.zeros((padded, columns)),
        spread(rows.feeds, feeds),
        spread(np.where(unobserved, 0.0, rows.measured)),
        spread(np.where(unobserved, 0.0, rows.observed)),
        spread(np.sqrt(rows.weights)),
        np.zeros(padded, bool),
        np.float64(np.abs(rows.measured[~unobserved]).max(initial=0.0) or 1.0),
    )
