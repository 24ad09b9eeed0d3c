"""Where the starts of a fit lie. They depend on the program, the data and the seed, and on nothing else."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from unsatz_jax.engine.schedule import Floats
from unsatz_jax.language.program import Variable

_NARROW = 1e3  # a range within this factor is covered well without a guess
_SPREADS = (0.5, 1.0, 0.15, 2.0, 0.5, 1.0, 3.0)  # decades around a guess; starts take them in turn
_NEGATIVE_SHARE = 0.3


@lru_cache(maxsize=64)
def _latin_hypercube(dimensions: int, count: int, seed: int) -> Floats:
    """[3, dimension, start] points in the unit interval, evenly spread along each dimension."""
    random = np.random.default_rng(seed)
    strata = random.permuted(np.broadcast_to(np.arange(count), (3, dimensions, count)), axis=-1)
    points: Floats = (strata + random.random(strata.shape)) / count
    return points


def draw_starts(params: Sequence[Variable], guess: Callable[[], Floats], count: int, seed: int) -> Floats:
    """[parameter, start]. The first start has the declared values.

    Of the others, half cover each finite range, by ratio where it has one sign. The rest lie around the
    declared values or the guessed sizes, as all do for a parameter without a finite range.
    """
    low, high = np.array([p.bounds for p in params]).reshape(-1, 2).T[:, :, None]
    declared = np.array([np.nan if p.value is None else p.value for p in params])[:, None]
    across, around, toss = _latin_hypercube(len(params), count, seed)
    index = np.arange(count)
    with np.errstate(all="ignore"):
        ratio = high / low
        one_sign = np.sign(low) == np.sign(high)
        starts = np.where(one_sign, low * ratio**across, low * (1 - across) + high * across)
        narrow = one_sign & (ratio <= _NARROW) & (ratio >= 1 / _NARROW)
        if not narrow.all():
            spread = np.where(index == 0, 0.0, np.take(_SPREADS, index // 2, mode="wrap"))
            centre = np.where((np.abs(declared) > 0) & (index % 4 < 2), declared, guess()[:, None])
            near = centre * 10 ** (spread * (2 * around - 1))
            near *= np.where((toss < _NEGATIVE_SHARE) & (index % 3 == 2), -1, 1)
            near = np.where((near < low) | (near > high), -near, near)
            inside = (low <= near) & (near <= high)
            edge = np.where(np.isfinite(low), low, high)
            beyond_edge = edge + np.where(np.isfinite(low), 1, -1) * np.abs(edge) * 10 ** (3 * across - 2)
            starts = np.where(np.isfinite(starts), starts, np.where(inside, near, beyond_edge))
            starts = np.where(inside & ~narrow & (index % 2 == 0), near, starts)
    points: Floats = np.clip(np.where((index == 0) & ~np.isnan(declared), declared, starts), low, high)
    return points
