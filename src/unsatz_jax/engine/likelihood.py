"""Many maximum-likelihood fits of one SDE at once, by damped Fisher scoring."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from unsatz_jax.engine.kalman import Evidence, Filter, Lanes, evidence
from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.engine.series import Series
from unsatz_jax.engine.tape import round_up
from unsatz_jax.engine.timeline import steps_between

#: A reading is never more exact than this share of its column's spread.
EXACT = 1e-6
_FEW_LANES, _LANES = 8, 64
_SETTLED = 1e-5  # the gain in log-likelihood that is still expected


class Maxima(NamedTuple):
    """The first axis is the fit's. Where a program has no value, `nll` is infinite."""

    theta: Floats
    nll: Floats
    information: Floats
    converged: Any


def _toward(bound: Floats, theta: Floats, starts: Floats) -> Floats:
    """How far one step may go. A bound is reached in stages, since a noise level has no slope that leads off zero."""
    return np.where(np.abs(theta - bound) < 2e-3 * np.abs(starts - bound), bound, 0.9 * bound + 0.1 * theta)


@dataclass(frozen=True)
class Likelihood:
    """`step` is the longest of Euler-Maruyama's. `unknown_of` is [stretch, parameter], for values per experiment."""

    kalman: Filter
    series: Series
    step: float
    unknown_of: Integers | None = None
    device: Any = None
    threads: int = 1
    knots: int | None = None  # how many of each stretch count, if not all
    prior: tuple[Floats, Floats] | None = None  # a Gaussian's mean and precision for each unknown

    @cached_property
    def least_variance(self) -> Floats:
        cells = np.moveaxis(self.series.observed, -1, 0)
        sizes = [np.nanstd(own) or np.nanmax(np.abs(own)) or 1.0 for own in cells]
        return np.array([(EXACT * size) ** 2 for size in sizes])

    @property
    def _width(self) -> int:
        return _FEW_LANES if len(self.series.times) <= _FEW_LANES else _LANES

    @cached_property
    def _pieces(self) -> Integers:
        spans = np.diff(self.series.times, prepend=self.series.times[:, :1])
        return steps_between(spans, self.step) * (spans > 0)

    def unknowns(self, stretches: Integers) -> Integers:
        shared = np.arange(len(self.kalman.program.params))
        return np.tile(shared, (len(stretches), 1)) if self.unknown_of is None else self.unknown_of[stretches]

    def _chunk(self, theta: Floats, stretches: Integers) -> Evidence:
        lanes, count = np.arange(self._width).clip(max=len(stretches) - 1), self.series.times.shape[1]
        knots, chosen = np.arange(round_up(count, (128,), growth=4)).clip(max=count - 1), stretches[lanes]
        times, feeds, observed, start, slopes, pieces = (
            np.moveaxis(table[chosen], 0, -1) for table in (*self.series, self._pieces)
        )
        data = Lanes(
            self.knots or count,
            times[knots],
            pieces[knots],
            feeds[knots],
            observed[knots],
            start,
            slopes,
            self.least_variance,
        )
        with engine_settings(), jax.default_device(self.device):
            found = evidence(self.kalman, theta[lanes].T, data)
        nll, gradient, information, predicted = (
            np.moveaxis(part, -1, 0)[: len(stretches)] for part in map(np.asarray, found)
        )
        return Evidence(nll, gradient, information, predicted[:, :count])

    def predicted(self, theta: Floats) -> Floats:
        """[stretch, knot, (mean, variance), target], each from the knots before it."""
        every = np.arange(len(self.series.times))
        parts = np.split(every, range(self._width, len(every), self._width))
        return np.concatenate([self._chunk(theta[self.unknowns(part)], part).predicted for part in parts])

    def at(self, theta: Floats, stretches: Sequence[Integers]) -> tuple[Floats, Floats, Floats]:
        """The nll, gradient and information of each fit, which has a row of `theta` and some of the stretches."""
        fit, flat = np.repeat(np.arange(len(theta)), list(map(len, stretches))), np.concatenate(stretches)
        unknowns = self.unknowns(flat)

        def chunk(first: int) -> tuple[Floats, ...]:
            part = slice(first, first + self._width)
            return self._chunk(theta[fit[part, None], unknowns[part]], flat[part])[:3]

        # The first alone, so that it is compiled once.
        with ThreadPoolExecutor(self.threads) as pool:
            parts = [chunk(0), *pool.map(chunk, range(self._width, len(flat), self._width))]
        nll, gradient, information = (
            np.zeros(len(theta)),
            np.zeros(theta.shape),
            np.zeros((*theta.shape, theta.shape[1])),
        )
        places = (fit,), (fit[:, None], unknowns), (fit[:, None, None], unknowns[..., None], unknowns[:, None])
        with np.errstate(all="ignore"):
            for total, place, values in zip(
                (nll, gradient, information), places, zip(*parts, strict=True), strict=True
            ):
                np.add.at(total, place, np.concatenate(values))
            if self.prior:
                away, precision = theta - self.prior[0], self.prior[1]
                nll, gradient = nll + away**2 @ precision / 2, gradient + away * precision
                information += np.diag(precision)
            sound = np.isfinite(nll + gradient.sum(axis=1) + information.sum(axis=(1, 2)))
        gradient[~sound], information[~sound] = 0.0, 0.0
        return np.where(sound, nll, np.inf), gradient, information

    def maximise(
        self, starts: Floats, stretches: Sequence[Integers], bounds: Floats, iterations: int,
        goals: Floats | None = None, settled: float = _SETTLED,
    ) -> Maxima:  # fmt: skip
        """`bounds` is [unknown, (low, high)]. With `goals`, a fit ends once its nll is that low, or cannot be."""
        theta, (low, high) = starts.astype(float), bounds.T
        nll, gradient, information = self.at(theta, stretches)
        damping, sizes, going = np.full(len(theta), 1e-4), np.zeros(theta.shape), nll < np.inf
        for iteration in range(iterations + 1):
            sizes = np.maximum(sizes / 2, np.sqrt(np.einsum("fii->fi", information)))
            held = ((theta <= low) & (gradient >= 0)) | ((theta >= high) & (gradient <= 0)) | (sizes == 0)
            scale = np.where(held, 0.0, 1 / np.where(held, 1.0, sizes))
            curvatures, axes = np.linalg.eigh(information * scale[:, None] * scale[..., None])
            slopes, curvatures = np.einsum("fij,fi->fj", axes, gradient * scale), curvatures.clip(min=0)
            expected = (slopes**2 / (curvatures + 1e-9)).sum(axis=1) / 2
            going &= expected > settled
            if goals is not None:
                going &= (nll > goals) & (nll - 1.5 * expected - 0.5 < goals)
            if iteration == iterations or not (active := np.flatnonzero(going)).size:
                break
            steps = np.einsum("fij,fj->fi", axes, slopes / (curvatures + damping[:, None])) * scale
            tried = (theta - steps).clip(_toward(low, theta, starts), _toward(high, theta, starts))[active]
            found = self.at(tried, [stretches[i] for i in active.tolist()])
            gain = nll[active] - found[0]
            for kept, new in zip((theta, nll, gradient, information), (tried, *found), strict=True):
                kept[active[gain > 0]] = new[gain > 0]
            damping[active] = (damping[active] * np.where(gain > 0, 0.2, 10.0)).clip(min=1e-9)
            # Where the information vanishes with the slope, as at a noise level of zero, the gain is what tells.
            going[active] &= (np.abs(gain) > settled / 10) & (damping[active] < 1e12)
        return Maxima(theta, nll, information, ~going & (nll < np.inf))
