"""The first three groups of statistics: density, seasonal variance and autocorrelation."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.enso.observations import RECORD_MONTHS

DENSITY_GRID = np.linspace(-4, 4.5, 120)
LAGS = 36
_CLOSENESS = 0.35
_FLAT = 1e-24  # a variance that is only rounding


class Curves(NamedTuple):
    """Each has the curve's points on its last axis."""

    density: Array
    variance: Array  # by calendar month
    autocorrelation: Array


def segment_curves(series: Array, pieces: int = 1) -> Curves:
    """The curves of series of whole years, [segment, month], that start in a January. The exam's have 70.

    A segment may be made of `pieces` of equally many years, between which no lag reaches.
    """
    n, length = series.shape[1], series.shape[1] // pieces
    centred = series - series.mean(axis=1, keepdims=True)
    variance = (centred**2).mean(axis=1, keepdims=True)
    variance = jnp.where(variance > _FLAT, variance, jnp.nan)
    bandwidth = jnp.sqrt(variance * n / (n - 1)) * RECORD_MONTHS**-0.2
    # Single precision makes these exponentials, which are most of the scoring's work, four times cheaper.
    scaled = [(values / (bandwidth * math.sqrt(2))).astype("f4") for values in (series, DENSITY_GRID[None])]
    density = lax.map(lambda pair: jnp.ones(n, "f4") @ jnp.exp(-((pair[0][:, None] - pair[1]) ** 2)), scaled)
    lagged = _lagged_products(centred.reshape(len(series), pieces, length // 12, 12))
    return Curves(
        density / (n * bandwidth * math.sqrt(2 * math.pi)),
        series.reshape(len(series), -1, 12).var(axis=1),
        lagged / (n - pieces * np.arange(1, LAGS + 1)) / variance,
    )


def _lagged_products(years: Array) -> Array:
    """[segment, lag], from [segment, piece, year, month].

    Not by FFT: XLA's waits for its own pool of threads, and hangs for good when all of them run one.
    """
    count, reach = years.shape[2], 1 + LAGS // 12
    padded = jnp.pad(years, ((0, 0), (0, 0), (0, reach - 1), (0, 0)))
    ahead = jnp.concatenate([padded[:, :, i : i + count] for i in range(reach)], axis=-1)
    pairs = jnp.einsum("spym,spya->sma", years, ahead)
    return sum((pairs[:, month, month + 1 : month + 1 + LAGS] for month in range(1, 12)), pairs[:, 0, 1 : 1 + LAGS])


def curve_score(model: Array, observed: Array, weights: Array) -> Array:
    """Along the last axis. A curve that is flat or undefined scores 0."""
    m, o = model - model.mean(-1, keepdims=True), observed - observed.mean(-1, keepdims=True)
    spread_m, spread_o = (m**2).mean(-1), (o**2).mean(-1)
    correlation = (m * o).mean(-1) / jnp.sqrt(spread_m * spread_o)
    closeness = jnp.exp(-0.5 * (model - observed) ** 2 / (_CLOSENESS**2 * spread_o[..., None]))
    score = correlation * (weights * closeness).sum(-1) / weights.sum(-1)
    return jnp.where((spread_m > _FLAT) & (score > 0), score, 0.0)


def curve_scores(model: Curves, observed: Curves) -> Array:
    """[curve, ...]"""
    weights = (model.density + observed.density, jnp.ones(12), jnp.ones(LAGS))
    return jnp.stack(list(map(curve_score, model, observed, weights, strict=True)))
