"""Fitting an SDE to short runs from known starts, by the Gaussian likelihood that its own ensemble gives each run.

That is the exact likelihood of a linear model, up to the size of the ensemble. It is maximised by Fisher scoring.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from unsatz_jax.analysis.statistics import standard_errors
from unsatz_jax.engine.cores import core_count
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.trials import Floats

_CELLS = 32  # a longer run is cut into blocks, which count as independent
_ITERATIONS, _HALVINGS = 12, 6
_SETTLED = 2.0  # a step that gains less began within two standard errors, and so ended at the optimum
_NOISE_STARTS = 10.0 ** np.arange(-6, 8)


@dataclass(frozen=True)
class _Block:
    """The readings of one run, whitened by the ensemble's covariance."""

    mean: Floats
    covariance: Floats
    whitening: Floats
    residual: Floats

    @staticmethod
    def of(paths: Floats, measured: Floats, variances: Floats) -> "_Block":
        # With these degrees of freedom the inverse is unbiased (Hartlap, Simon and Schneider 2007).
        mean, covariance = paths.mean(axis=1), np.atleast_2d(np.cov(paths, ddof=len(paths) + 2))
        covariance += np.diag(variances + 1e-6 * covariance.diagonal() + 1e-12 * (measured**2).mean() + 1e-300)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        return _Block(mean, covariance, whitening, whitening @ (measured - mean))

    @property
    def cost(self) -> float:
        return float(self.residual @ self.residual / 2 - np.log(self.whitening.diagonal()).sum())

    def change(self, other: "_Block") -> Floats:
        spread = self.whitening @ (other.covariance - self.covariance) @ self.whitening.T
        return np.append(self.whitening @ (other.mean - self.mean), spread / np.sqrt(2))

    def wanted(self) -> Floats:
        """The change of mean and covariance that the readings ask for."""
        spread = np.outer(self.residual, self.residual) - np.eye(len(self.residual))
        return np.append(self.residual, spread / np.sqrt(2))


def fit_ensemble(
    program: Program, simulate: Callable[[Program], Floats], measured: Floats, variances: Floats, run: Any
) -> tuple[Program, dict[str, float]]:
    """From the values that the program has. `simulate` gives [readout, sample, path], always on the same noise."""
    names, (low, high) = [p.name for p in program.params], np.array([p.bounds for p in program.params]).T
    sample, readout = np.nonzero(~np.isnan(measured.T))
    runs = np.split(np.arange(len(sample)), np.flatnonzero(np.diff(run[sample])) + 1)
    cells = [(readout[part], sample[part]) for own in runs for part in np.array_split(own, -(-len(own) // _CELLS))]

    def at(theta: Floats) -> tuple[float, list[_Block], Floats]:
        paths = simulate(program.with_values(dict(zip(names, theta.tolist(), strict=True))))
        if not np.abs(paths).max() < 1e100:
            return np.inf, [], theta
        blocks = [_Block.of(paths[own], measured[own], variances[own]) for own in cells]
        return sum(block.cost for block in blocks), blocks, theta

    given = np.array([p.value for p in program.params], float)
    starts = np.unique([np.where(np.isnan(given), size, given).clip(low, high) for size in _NOISE_STARTS], axis=0)
    cost, blocks, theta = min(map(at, starts), key=lambda found: found[0])
    if not blocks:
        raise DataError(
            "the parameters could not be fitted: some paths become infinite. Give starts, or bound a state."
        )
    for _ in range(_ITERATIONS):
        nudges = 1e-4 * np.where(theta == 0, 1.0, np.abs(theta))
        nudges = np.where(high - theta > theta - low, 1, -1) * np.minimum(nudges, (high - low) / 4)
        with ThreadPoolExecutor(core_count()) as pool:
            nudged = [found[1] or blocks for found in pool.map(at, theta + np.diag(nudges))]
        slopes = np.column_stack([np.concatenate(list(map(_Block.change, blocks, others))) for others in nudged])
        step = np.linalg.lstsq(slopes, np.concatenate([block.wanted() for block in blocks]), rcond=1e-6)[0] * nudges
        tries = (at((theta + step / 2**n).clip(low, high)) for n in range(_HALVINGS))
        before = cost
        cost, blocks, theta = next((found for found in tries if found[0] < before), (cost, blocks, theta))
        if before - cost < _SETTLED:
            break
    errors = standard_errors(slopes.T @ slopes, 1.0) * np.abs(nudges)
    values = dict(zip(names, theta.tolist(), strict=True))
    return program.with_values(values), dict(zip(names, errors.tolist(), strict=True))
