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
from unsatz_jax.engine.schedule import Flags, Floats, Integers
from unsatz_jax.engine.series import Series
from unsatz_jax.engine.tape import round_up
from unsatz_jax.engine.timeline import steps_between

#: A reading is never more exact than this share of its column's spread.
EXACT = 1e-6
_FEW_LANES, _LANES = 8, 64
_PART, _LEAD_IN = 512, 112  # knots
_JOINT_TOLERANCE = 1e-8  # in standard deviations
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


def _agree(beliefs: Floats, others: Floats) -> Flags:
    """For pairs of beliefs, [pair, mean and then each row of the covariance, state]."""
    sd = np.sqrt(np.abs(np.einsum("pii->pi", beliefs[:, 1:]))) + 1e-3 * np.abs(beliefs[:, 0])  # some are exact
    sizes = np.hstack([np.ones((len(sd), 1)), sd])[..., None] * sd[:, None]
    return np.asarray((np.abs(beliefs - others) <= _JOINT_TOLERANCE * sizes).all(axis=(1, 2)))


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

    @cached_property
    def _last_seen(self) -> Integers:
        seen = ~np.isnan(self.series.observed[:, : self.knots]).all(axis=2)
        last: Integers = (seen * np.arange(seen.shape[1])).max(axis=1)
        return last

    def unknowns(self, stretches: Integers) -> Integers:
        shared = np.arange(len(self.kalman.program.params))
        return np.tile(shared, (len(stretches), 1)) if self.unknown_of is None else self.unknown_of[stretches]

    def _side_by_side(self, theta: Floats, stretches: Integers, firsts: Integers, length: int) -> Evidence:
        """Of `length` knots of each stretch, from its knot in `firsts`, with the stretch's axis first."""
        series, count = self.series, self.series.times.shape[1]

        def chunk(begin: int) -> Evidence:
            lanes = np.arange(begin, begin + self._width).clip(max=len(stretches) - 1)
            chosen, knots = stretches[lanes], firsts[lanes] + np.arange(round_up(length, (128,), growth=4))[:, None]
            at = chosen, np.minimum(knots, count - 1)
            observed = np.where(knots[..., None] < count, series.observed[at], np.nan)
            data = Lanes(
                length, np.where(firsts[lanes], _LEAD_IN - 1, 0), series.times[at], self._pieces[at],
                series.feeds[at].swapaxes(1, 2), observed.swapaxes(1, 2), series.start[chosen].T,
                series.start_slopes[chosen].transpose(1, 2, 0), self.least_variance,
            )  # fmt: skip
            with engine_settings(), jax.default_device(self.device):
                found = Evidence(*map(np.asarray, evidence(self.kalman, theta[lanes].T, data)))
            return found._replace(predicted=found.predicted[:length].copy())

        # The first alone, so that it is compiled once.
        with ThreadPoolExecutor(self.threads) as pool:
            chunks = [chunk(0), *pool.map(chunk, range(self._width, len(stretches), self._width))]
        joined = (np.concatenate(own, axis=-1) for own in zip(*chunks, strict=True))
        return Evidence(*(np.moveaxis(own, -1, 0)[: len(stretches)] for own in joined))

    def _evidence(self, theta: Floats, stretches: Integers) -> Evidence:
        """Of stretches that each have a row of `theta`.

        A filter soon forgets its start, so a long stretch runs as overlapping parts, side by side. If a part's lead-in
        does not bring it to where the one before ended, the stretch runs again whole.
        """
        count, stride = self.knots or self.series.times.shape[1], _PART - _LEAD_IN
        if count <= _PART:
            return self._side_by_side(theta, stretches, 0 * stretches, count)
        last_seen = self._last_seen[stretches, None]
        owner, number = np.nonzero(np.arange(0, count, stride) <= (last_seen - _LEAD_IN).clip(min=0))
        parts = self._side_by_side(theta[owner], stretches[owner], number * stride, _PART)

        part, knot = np.argwhere((number[:, None] == 0) | (np.arange(_PART) >= _LEAD_IN)).T
        predicted = np.zeros((len(stretches), count + _PART, *parts.predicted.shape[2:]))
        predicted[owner[part], number[part] * stride + knot] = parts.predicted[part, knot]
        with np.errstate(all="ignore"):
            sums = (np.add.reduceat(own, np.flatnonzero(number == 0)) for own in parts[:3])
            found = Evidence(*sums, predicted[:, :count], None)  # type: ignore[call-arg]
            apart = ~_agree(parts.beliefs[:-1, 1], parts.beliefs[1:, 0]) & (number[1:] > 0)
        if (again := np.unique(owner[1:][apart])).size:
            whole = self._side_by_side(theta[again], stretches[again], 0 * again, count)
            for kept, new in zip(found[:4], whole[:4], strict=True):
                kept[again] = new
        return found

    def predicted(self, theta: Floats) -> Floats:
        """[stretch, knot, (mean, variance), target], each from the knots before it."""
        every = np.arange(len(self.series.times))
        forecasts: Floats = self._evidence(theta[self.unknowns(every)], every).predicted
        return forecasts

    def at(self, theta: Floats, stretches: Sequence[Integers]) -> tuple[Floats, Floats, Floats]:
        """The nll, gradient and information of each fit, which has a row of `theta` and some of the stretches."""
        fit, flat = np.repeat(np.arange(len(theta)), list(map(len, stretches))), np.concatenate(stretches)
        unknowns = self.unknowns(flat)
        found = self._evidence(theta[fit[:, None], unknowns], flat)
        nll, gradient, information = (
            np.zeros(len(theta)),
            np.zeros(theta.shape),
            np.zeros((*theta.shape, theta.shape[1])),
        )
        places = (fit,), (fit[:, None], unknowns), (fit[:, None, None], unknowns[..., None], unknowns[:, None])
        with np.errstate(all="ignore"):
            for total, place, values in zip((nll, gradient, information), places, found[:3], strict=True):
                np.add.at(total, place, values)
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
