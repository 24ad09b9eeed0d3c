"""Estimate an SDE's drift and noise from a time series, by maximum likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unsatz_jax.data.dataset import Binding
from unsatz_jax.engine.cores import core_count
from unsatz_jax.engine.kalman import Filter
from unsatz_jax.engine.likelihood import Likelihood, Maxima
from unsatz_jax.engine.passage import Passage
from unsatz_jax.engine.schedule import Floats, Integers, Rows
from unsatz_jax.engine.series import series_of
from unsatz_jax.engine.unknowns import Unknowns
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Observation, Program

MAX_STATES = 16
_SCOUTED_ROWS, _FINALISTS = 400, 4
_SAME = 0.01  # in log-likelihood
_STEPS_PER_ROW, _MOST_STEPS_PER_ROW, _STEPS_PER_TIME_CONSTANT = 10, 500, 100


class Estimate(NamedTuple):
    """`rows` has weight only where a cell was predicted, and `predicted` is [row, target], from the rows before."""

    theta: Floats
    nll: float
    information: Floats
    converged: bool
    agreed: int
    step: float
    rows: Rows
    predicted: Floats


@dataclass(frozen=True)
class SdeFit:
    program: Program
    binding: Binding
    compared: Mapping[str, Observation]
    unknowns: Unknowns
    dt: float | None

    def __post_init__(self) -> None:
        if len(self.program.states) > MAX_STATES:
            raise DataError(f"an SDE with more than {MAX_STATES} states cannot be fitted")
        if not self._gap or np.isnan(self._likelihood.series.observed).all():
            raise DataError("an SDE is fitted to changes over time, so a run needs measurements after its start")

    @cached_property
    def _laid_out(self) -> tuple[Likelihood, Integers]:
        observations, rows = list(self.compared.values()), self.binding.rows
        series, at = series_of(self.program, rows, observations, self.binding.first_states)
        kalman, unknown_of = Filter.of(self.program, observations), self.unknowns.of_runs(rows.run[at[:, 0]]).T
        return Likelihood(kalman, series, self.dt or 1.0, unknown_of, threads=core_count()), at

    @property
    def _likelihood(self) -> Likelihood:
        return self._laid_out[0]

    @cached_property
    def _gap(self) -> float:
        gaps = np.diff(self._likelihood.series.times)
        return float(np.median(gaps[gaps > 0])) if gaps.any() else 0.0

    def _step_for(self, theta: Floats) -> float:
        """Short beside the rows' spacing, and beside the fastest time constant where stretches start."""
        series, rates = self._likelihood.series, []
        for i in np.unique(np.linspace(0, len(series.times) - 1, 9).astype(int)):
            own = theta[self._likelihood.unknowns(np.array([i]))[0]]
            values = {p.name: value for p, value in zip(self.program.params, own, strict=True)}
            starts = zip(self.program.states, series.start[i].tolist(), strict=True)
            states = tuple(state if math.isnan(x) else replace(state, initial=x) for state, x in starts)
            passage = Passage(replace(self.program, states=states), series.times[i], series.feeds[i], values, {})
            rates.append(np.abs(np.linalg.eigvals(passage.jacobian)).max())
        steps = np.median(rates) * self._gap * _STEPS_PER_TIME_CONSTANT
        return self._gap / math.ceil(float(np.clip(steps, _STEPS_PER_ROW, _MOST_STEPS_PER_ROW)))

    def _scouted(self, likelihood: Likelihood, starts: Floats) -> tuple[Floats, int]:
        """The best distinct optima on a part of the data, and how many starts found the first."""
        count, knots = likelihood.series.times.shape
        some = np.unique(np.linspace(0, count - 1, min(count, max(_SCOUTED_ROWS // knots, 1))).astype(np.intp))
        brief = replace(likelihood, knots=min(knots, _SCOUTED_ROWS))
        found = brief.maximise(starts, [some] * len(starts), self.unknowns.bounds, 40, settled=_SAME / 10)
        order = found.nll.argsort(kind="stable")[: max(np.isfinite(found.nll).sum(), 1)]
        distinct = order[np.append(True, np.diff(found.nll[order]) > _SAME)]
        hopeful = distinct[found.nll[distinct] <= found.nll.min() + 10][:_FINALISTS]
        return found.theta[hopeful], int((found.nll <= found.nll.min() + _SAME).sum())

    def _with_positive_signs(self, likelihood: Likelihood, found: Maxima, every: Integers) -> Floats:
        """A noise's sign does not show in the data. Signs are turned singly or in pairs, if that changes nothing."""
        theta: Floats = found.theta[0]
        high = self.unknowns.bounds[:, 1]
        drifts = self.program.uses(state.drift for state in self.program.states)
        noise = np.array([p.name not in drifts for p in self.program.params], bool).repeat(self.unknowns.copies)
        for i in np.flatnonzero(noise):
            if -high[i] <= theta[i] < 0:
                partners = np.append(i, np.flatnonzero(noise)[np.flatnonzero(noise) > i][:16])
                tries = np.tile(theta, (len(partners), 1))
                tries[:, i], tries[np.arange(len(partners)), partners] = -theta[i], -theta[partners]
                tries = tries.clip(*self.unknowns.bounds.T)
                same = np.abs(likelihood.at(tries, [every] * len(tries))[0] - found.nll[0]) < 1e-6
                theta = tries[same.argmax()] if same.any() else theta
        return theta

    def run(self, starts: Floats) -> Estimate | None:
        """From starts, [unknown, start]. None if the likelihood has no value at any."""
        likelihood, at = self._laid_out
        likelihood, bounds = replace(likelihood, step=self.dt or self._gap / _STEPS_PER_ROW), self.unknowns.bounds
        every, (finalists, agreed) = np.arange(len(at)), self._scouted(likelihood, starts.T)
        found = likelihood.maximise(finalists, [every] * len(finalists), bounds, 100)
        found = Maxima(*(part[[found.nll.argmin()]] for part in found))
        if found.nll[0] == np.inf:
            return None
        theta = self._with_positive_signs(likelihood, found, every)
        likelihood = replace(likelihood, step=self.dt or self._step_for(theta))
        theta, nll, information, converged = (
            part[0] for part in likelihood.maximise(theta[None], [every], bounds, 100)
        )
        if nll == np.inf:
            return None

        forecast, rows = likelihood.predicted(theta), self.binding.rows
        stretch, knot, target = np.nonzero(~np.isnan(likelihood.series.observed))
        mean, variance = forecast[stretch, knot, :, target].T
        for i in target[variance < 2 * likelihood.least_variance[target]][:1]:
            if (observation := list(self.compared.values())[i]).sd is None:
                raise DataError(
                    f"{observation.name} is taken as exact, but some of its values follow from earlier ones without "
                    f"noise. Give it a noise level, as in: observe {observation.name} sd s"
                )
        predicted, weights = np.zeros((2, *rows.weights.shape))
        predicted[at[stretch, knot], target], weights[at[stretch, knot], target] = mean, 1.0
        rows = replace(rows, weights=weights)
        return Estimate(theta, float(nll), information, bool(converged), agreed, likelihood.step, rows, predicted)
