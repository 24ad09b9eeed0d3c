"""Where tuning starts: the regression of each month's change on the state before it, and how far to trust that."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unsatz_jax.engine.cores import core_count
from unsatz_jax.engine.kalman import Filter
from unsatz_jax.engine.likelihood import Likelihood
from unsatz_jax.engine.schedule import Floats, Rows
from unsatz_jax.engine.series import series_of
from unsatz_jax.engine.unknowns import Unknowns
from unsatz_jax.enso.variables import NAMES, SCALES
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Observation, Program

_STARTS, _PIECE = 8, 53
#: A step in months, and its iterations: the plain regression, and then one that follows the model within the month.
_STAGES = (1.0, 30), (0.25, 2)
_RANGE_IN_SD = 6
_ROUNDING = 1e-3  # of a scale


class Regression(NamedTuple):
    """`theta + axes @ z` moves the parameters by z standard errors, in directions whose errors are independent."""

    theta: Floats
    axes: Floats
    bounds: Floats


def regress(program: Program, indices: Floats, seed: int) -> Regression:
    """By the engine's likelihood, so for any program. A finite range is also a prior about the declared value."""
    months = np.flatnonzero(np.isfinite(indices).all(axis=1))
    breaks, values = np.diff(months, prepend=months[0]) > 1, indices[months]
    if len(program.states) > len(NAMES):  # hidden states start afresh now and then, so that the pieces run side by side
        breaks[_PIECE::_PIECE] = True
    run = np.cumsum(breaks)
    rows = Rows(
        run.astype(np.intp),
        (months + 1).astype(float),
        np.empty((len(months), 0)),
        values,
        values,
        np.ones_like(values),
    )
    states = tuple(replace(s, initial=None if s.name in NAMES else s.initial or 0.0) for s in program.states)
    # A state that no noise reaches within a step would otherwise have no likelihood.
    noisy = [Observation(name, sd=_ROUNDING * scale) for name, scale in zip(NAMES, SCALES, strict=True)]
    exact, program = list(map(Observation, NAMES)), replace(program, states=states, t0=0.0)
    firsts = dict(zip(NAMES, values[np.unique(run, return_index=True)[1]].T, strict=True))
    series = series_of(replace(program, t0=None), rows, exact, firsts)[0]

    unknowns = Unknowns(program, rows, exact)
    starts = unknowns.draw(1 if all(p.value is not None for p in program.params) else _STARTS, seed).T
    bounds, declared = unknowns.bounds, np.array([p.value for p in program.params], float)
    precision = np.where(np.isnan(declared), 0.0, (_RANGE_IN_SD / np.diff(bounds)[:, 0]) ** 2)
    likelihood = Likelihood(Filter.of(program, noisy), series, 1.0, threads=core_count(), prior=(starts[0], precision))
    for step, iterations in _STAGES:
        every = [np.arange(len(series.times))] * len(starts)
        found = replace(likelihood, step=step).maximise(starts, every, bounds, iterations, settled=0.5)
        best = found.nll.argmin()
        starts = found.theta[[best]]
    if found.nll[best] == np.inf:
        raise DataError("the model is undefined or infinite at the observed states. Give its parameters other values.")

    # What the months' changes do not determine may move by its own size, or by a part of its range.
    (theta,), reach = starts, np.where(np.isfinite(bounds).all(axis=1), np.diff(bounds)[:, 0], np.inf)
    information = found.information[best]
    sizes = np.sqrt(information.diagonal())
    reach = np.minimum(reach, np.maximum(np.abs(theta), np.divide(3, sizes, np.ones_like(sizes), where=sizes > 0)))
    information = information + np.diag(reach**-2.0)
    sizes = np.sqrt(information.diagonal())
    curvatures, axes = np.linalg.eigh(information / sizes / sizes[:, None])
    return Regression(theta, axes / np.sqrt(curvatures) @ axes.T / sizes[:, None], bounds)
