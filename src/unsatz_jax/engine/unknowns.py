"""The values that a fit looks for: the parameters in order, each once or once per run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from unsatz_jax.engine.magnitudes import guess_magnitudes
from unsatz_jax.engine.schedule import Floats, Integers, Rows
from unsatz_jax.engine.starts import draw_starts
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Observation, Program, Variable

MAX_UNKNOWNS = 1000


@dataclass(frozen=True, eq=False)
class Unknowns:
    """`compared` has an entry for each target of `rows`."""

    program: Program
    rows: Rows
    compared: Sequence[Observation]

    def __post_init__(self) -> None:
        if self.count > MAX_UNKNOWNS:
            raise DataError(
                f"with a value per experiment there are {self.count:,} to fit, past the limit of {MAX_UNKNOWNS:,}. "
                "Fit the experiments separately with --each."
            )

    @cached_property
    def params(self) -> tuple[Variable, ...]:
        noise_levels = [observation.sd for observation in self.compared]
        return tuple(_positive(p) if p.name in noise_levels else p for p in self.program.params)

    @cached_property
    def copies(self) -> Integers:
        return np.array([self.rows.runs if p.per_experiment else 1 for p in self.program.params], np.intp)

    @cached_property
    def count(self) -> int:
        return int(self.copies.sum())

    @property
    def bounds(self) -> Floats:
        """[unknown, (low, high)]"""
        return np.repeat(np.reshape([p.bounds for p in self.params], (-1, 2)), self.copies, axis=0)

    def of_runs(self, runs: Integers) -> Integers:
        """[parameter, run]: which unknown each is."""
        places: Integers = (np.cumsum(self.copies) - self.copies)[:, None] + np.outer(self.copies > 1, runs)
        return places

    def names(self, runs: list[str]) -> list[str]:
        """A parameter with a value per experiment is named `ka[label]`."""
        by_run = len(runs) > 1
        return [f"{p.name}[{run}]" if run else p.name for p in self.params
                for run in (runs if p.per_experiment and by_run else [""])]  # fmt: skip

    def _guess(self) -> Floats:
        inputs, measured, time_scale = _typical_sizes(self.rows)
        sizes = dict(zip([v.name for v in self.program.inputs], inputs, strict=False))
        sizes |= zip([observation.name for observation in self.compared], measured, strict=True)
        return guess_magnitudes(self.program, sizes, time_scale)

    def draw(self, count: int, seed: int) -> Floats:
        """Starts, [unknown, start]. With nothing to fit there is one."""
        if not self.params:
            return np.empty((0, 1))
        return np.repeat(draw_starts(self.params, self._guess, count, seed), self.copies, axis=0)


def _positive(noise_level: Variable) -> Variable:
    low, high = noise_level.bounds
    return replace(noise_level, bounds=(max(low, 0.0), high)) if high > 0 else noise_level


@lru_cache(maxsize=8)
def _typical_sizes(rows: Rows) -> tuple[list[float], list[float], float]:
    """Those of the feeds and of the targets, and a time midway by ratio between a row's and a run's."""

    def typical(values: Floats) -> float:
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        return float(np.median(sizes)) if sizes.size else 1.0

    gaps = np.diff(rows.time)[np.diff(rows.run) == 0]
    time_scale = math.sqrt(typical(gaps) * (gaps.sum() / rows.runs or typical(rows.time)))
    return list(map(typical, rows.feeds.T)), list(map(typical, rows.measured.T)), time_scale
