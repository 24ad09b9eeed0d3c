"""The exam's statistics with smooth stand-ins where it counts, ranks or clips."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from unsatz_jax.enso.curves import Curves, curve_scores, segment_curves
from unsatz_jax.enso.events import (
    COUNT_TOLERANCE,
    COUNTED_YEARS,
    EAST,
    FULL_CONTRAST,
    UNCOVERED,
    above,
    count_misses,
    event_flags,
    winters,
)
from unsatz_jax.enso.rehearsal import CHAINS_IN_A_SEGMENT, KEPT_YEARS
from unsatz_jax.enso.scoring import statistics_of
from unsatz_jax.enso.tracks import Material

# In °C. A wide threshold biases a count, unless the record is counted with the same one. There it steadies the count.
_AGAINST_PUBLISHED, _AGAINST_RECORD = 0.05, 0.15
_PEAK_SOFTNESS, _PLACE_SOFTNESS, _DENSITY_SOFTNESS, _LEAST_SOFTNESS = 0.005, 3.0, 0.3, 0.03
_PROBES = 384  # winters at which the events' own density is read
_WINTERS = COUNTED_YEARS - 1


class Aims(NamedTuple):
    """What a free run should look like."""

    curves: Curves
    counts: Any
    leniency: Any  # for each count: the variance of a miss that does not matter, in the exam's tolerances
    regression: Any
    events: Any

    @staticmethod
    def of(material: Material) -> Aims:
        curves = segment_curves(jnp.asarray(material.record))
        if material.counts is not None and material.regression is not None:
            exact = np.ones(len(material.counts))
            return Aims(curves, material.counts, exact, material.regression[::3], material.events)
        flags = event_flags(jnp.asarray(material.record[:, None]), _AGAINST_RECORD)[0]
        # A short record's counts are uncertain, as Poisson counts are.
        seen = flags.sum(axis=-1) + 0.5
        return Aims(curves, seen * _WINTERS / flags.shape[-1], 1 + 1 / (seen * COUNT_TOLERANCE**2), None, None)


def _diversity(monthly: Array, aims: Aims) -> Array:
    central, eastern, warm = (part.ravel() for part in winters(monthly, _AGAINST_PUBLISHED))
    places, intercept, of_eastern, of_central = aims.regression.T
    profiles = intercept + eastern[:, None] * of_eastern + central[:, None] * of_central
    strength, longitude = profiles.max(axis=1), jax.nn.softmax(profiles / _PEAK_SOFTNESS) @ places
    east = warm * above(longitude - EAST, _PLACE_SOFTNESS)
    contrast = jnp.average(strength, weights=east + 1e-9) - jnp.average(strength, weights=warm - east + 1e-9)
    order = 1 - _LEAST_SOFTNESS * jax.nn.softplus((1 - contrast / FULL_CONTRAST) / _LEAST_SOFTNESS)

    events = jnp.stack([strength, longitude])
    covariance = jnp.cov(events, aweights=warm + 1e-9) * warm.sum() ** (-1 / 3) + 1e-6 * jnp.eye(2)
    whitening = jnp.linalg.inv(jnp.linalg.cholesky(covariance))
    kernels, points = ((whitening @ x).astype("f4") for x in (events, jnp.hstack([events[:, :_PROBES], aims.events.T])))
    gaps = (points[0][:, None] - kernels[0]) ** 2 + (points[1][:, None] - kernels[1]) ** 2
    own, observed = jnp.split(jnp.log(jnp.exp(-gaps / 2) @ warm.astype("f4") + 1e-9), [len(warm[:_PROBES])])
    threshold = jnp.nanquantile(jnp.where(warm[:_PROBES] > 0.5, own, jnp.nan), UNCOVERED)
    return (order + above(observed - jnp.nan_to_num(threshold), _DENSITY_SOFTNESS).mean()) / 2


def soft_statistics(chains: Array, aims: Aims) -> tuple[Array, Array]:
    """S and its groups, from a rehearsal's free run. Without events to compare, it has no group for diversity."""
    kept = chains[..., -12 * KEPT_YEARS :]
    curves = segment_curves(kept.reshape(-1, CHAINS_IN_A_SEGMENT * 12 * KEPT_YEARS), CHAINS_IN_A_SEGMENT)
    means = Curves(*(curve.reshape(2, -1, curve.shape[-1]).mean(axis=1) for curve in curves))
    flags = event_flags(chains, _AGAINST_RECORD if aims.events is None else _AGAINST_PUBLISHED)
    misses = count_misses(flags[..., -KEPT_YEARS:].mean(axis=(0, 2)) * _WINTERS, aims.counts) / aims.leniency
    # The exam's bell, with tails that still slope.
    groups = [*curve_scores(means, aims.curves).mean(axis=1), ((1 + misses / 4) ** -2).mean()]
    if aims.events is not None:
        groups.append(_diversity(chains[..., -12 * (KEPT_YEARS + 1) :], aims))
    scores = jnp.stack(groups)
    return statistics_of(scores, jax.nn.softmax(-scores / _LEAST_SOFTNESS) @ scores), scores
