"""The last two groups of statistics: how many events of each kind, and how their strength varies with place."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

KINDS = {
    "EN": "El Niño",
    "EP": "eastern El Niño",
    "CP": "central El Niño",
    "EX": "extreme El Niño",
    "MYEN": "multi-year El Niño",
    "LN": "La Niña",
    "MYLN": "multi-year La Niña",
}
COUNTED_YEARS = 71
COUNT_TOLERANCE = 0.2
EAST, FULL_CONTRAST, UNCOVERED = 210.0, 0.5, 0.05
_WARM, _EXTREME = 0.5, 2.5
_LEAST_EVENTS = 10
_EVENTS_AT_ONCE = 64


def above(margin: Array, softness: float = 0.0) -> Array:
    """1 where the margin is positive, else 0. With softness, the step is a logistic curve of that width."""
    return jax.nn.sigmoid(margin / softness) if softness else (margin > 0).astype(margin.dtype)


def winters(monthly: Array, softness: float = 0.0) -> tuple[Array, Array, Array]:
    """The December to February means of TC and TE, and whether each winter is an El Niño."""
    years = monthly.reshape(*monthly.shape[:-1], -1, 12)
    central, eastern = (years[..., :-1, 11] + years[..., 1:, 0] + years[..., 1:, 1]) / 3
    return central, eastern, above(jnp.maximum(central, eastern) - _WARM, softness)


def event_flags(monthly: Array, softness: float = 0.0) -> Array:
    """[segment, kind, winter], from monthly values, [(TC, TE), segment, month], that start in a January."""
    central, eastern, warm = winters(monthly, softness)
    cold = (1 - warm) * above(-jnp.minimum(central, eastern) - _WARM, softness)
    extreme = 1 - above(_EXTREME - monthly[1, :, 3:-9].reshape(*warm.shape, 12).max(axis=-1), softness)
    east = above(eastern - central, softness)

    def pair_up(opened: Array, flags: Array) -> tuple[Array, Array]:
        return flags * (1 - opened), flags * opened

    both = jnp.stack([warm.T, cold.T], axis=1)
    pairs = lax.scan(pair_up, jnp.zeros_like(both[0]), both)[1].transpose(1, 2, 0)
    return jnp.stack([warm, warm * east, warm * (1 - east), extreme, pairs[0], cold, pairs[1]], axis=1)


def event_counts(monthly: Array) -> Array:
    """[segment, kind]"""
    return event_flags(monthly).sum(axis=-1).astype(int)


def count_misses(counts: Array, observed: Array) -> Array:
    """The squares of the misses, in tolerances."""
    return ((counts - observed) / (COUNT_TOLERANCE * observed)) ** 2


def count_scores(counts: Array, observed: Array) -> Array:
    return jnp.exp(-0.5 * count_misses(counts, observed))


class Peaks(NamedTuple):
    """[winter]: where the SST profile is highest."""

    strength: Array
    longitude: Array
    warm: Array  # whether the winter counts


def peaks(monthly: Array, regression: Array) -> Peaks:
    central, eastern, warm = winters(monthly)

    def highest(best: tuple[Array, Array], point: Array) -> tuple[tuple[Array, Array], None]:
        profile = point[1] + point[2] * eastern + point[3] * central
        return (jnp.maximum(profile, best[0]), jnp.where(profile > best[0], point[0], best[1])), None

    (strength, longitude), _ = lax.scan(highest, (jnp.full(len(warm), -jnp.inf), jnp.zeros(len(warm))), regression)
    return Peaks(strength, longitude, warm > 0)


def diversity(found: Peaks, observed: Array) -> Array:
    """The order and the coverage, given observed events as [event, (strength, longitude)]."""
    strength, longitude, warm = found
    east, count = longitude >= EAST, warm.sum()
    contrast = strength.mean(where=warm & east) - strength.mean(where=warm & ~east)
    order = jnp.where(jnp.isnan(contrast), 0.0, jnp.clip(contrast / FULL_CONTRAST, 0, 1))
    return jnp.where(count >= _LEAST_EVENTS, jnp.stack([order, _coverage(found, observed)]), 0.0)


def _coverage(found: Peaks, observed: Array) -> Array:
    warm, count = found.warm, found.warm.sum()
    # The events go first, so that the work ends with them and not with the winters.
    spare = -len(warm) % _EVENTS_AT_ONCE
    (which,) = jnp.nonzero(warm, size=len(warm) + spare)
    real = jnp.arange(len(which)) < count
    events = jnp.stack([found.strength, found.longitude])[:, which]
    mean = events.mean(axis=1, where=real, keepdims=True)
    centred = jnp.where(real, events - mean, 0.0)
    (a, b), (_, d) = 2 * count ** (-1 / 3) * (centred[:, None] * centred).sum(axis=-1) / (count - 1)
    residual = d - b * b / a

    def whitened(points: Array) -> Array:
        return jnp.stack([points[0] / jnp.sqrt(a), (points[1] - b / a * points[0]) / jnp.sqrt(residual)]).astype("f4")

    kernels, weights = whitened(centred), real.astype("f4")
    blocks = -(-count // _EVENTS_AT_ONCE)

    def block(values: Array, i: Array) -> Array:
        return lax.dynamic_slice_in_dim(values, i * _EVENTS_AT_ONCE, _EVENTS_AT_ONCE, axis=-1)

    def density(points: Array) -> Array:
        def add(i: Array, total: Array) -> Array:
            x, y = block(kernels, i)[..., None] - points[:, None]
            return total + block(weights, i) @ jnp.exp(-(x**2) - y**2)

        found: Array = lax.fori_loop(0, blocks, add, jnp.zeros_like(points[0]))
        return found

    own = jnp.zeros((len(which) // _EVENTS_AT_ONCE, _EVENTS_AT_ONCE), "f4")
    own = lax.fori_loop(0, blocks, lambda i, own: own.at[i].set(density(block(kernels, i))), own)
    ranked = jnp.sort(jnp.where(real, own.ravel(), jnp.inf))
    position = UNCOVERED * (count - 1)
    low, high = lax.dynamic_slice(ranked, (position.astype(int),), (2,))
    covered = density(whitened(observed.T - mean)) >= low + position % 1 * (high - low)
    # Events that lie on a line have no density.
    return jnp.where(residual > 1e-12 * d, covered.mean(dtype=float), 0.0)
