"""Many episodes' worth of data from one world: random designs with their readings, and hidden tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unsatz_jax.engine.replicates import Tables
from unsatz_jax.errors import SimulationError
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.family import World
from unsatz_jax.worlds.hidden_test import HiddenTest, paths_of
from unsatz_jax.worlds.trials import Floats, Trials

#: Predictions are resolved to this share of a readout's spread, for a law and for a system.
ACCURACY = {"law": 1e-7, "ode": 1e-3}
_WIDEST_WEIGHTS = 1e3  # so that an exact readout does not hide a noisy one from the solver


@dataclass(frozen=True)
class Replicas:
    world: World
    noise: Sequence[float]  # a standard deviation for each readout

    @cached_property
    def _steps(self) -> Floats:
        return np.array([readout.resolution or 0.0 for readout in self.world.card.public.readouts])

    @property
    def kind(self) -> str:
        """Of the data without noise. A stochastic world's are those of its drift."""
        return "law" if self.world.family.kind == "law" else "ode"

    @property
    def errors(self) -> Floats:
        """The standard deviation of each readout's noise and rounding."""
        errors: Floats = np.hypot(self.noise, self._steps / 12**0.5)
        return errors

    @cached_property
    def _scales(self) -> tuple[Floats, Floats]:
        """Each readout's spread, and the standard deviation of a reading about the data without noise."""
        test = HiddenTest.drawn(self.world, np.random.default_rng(0))
        spread = np.where(test.sizes > 0, test.sizes, 1.0)
        return spread, np.hypot(self.errors, np.sqrt((test.truth[1:] ** 2).sum(axis=0).mean(axis=-1)))

    @cached_property
    def root_weights(self) -> Floats:
        spread, sd = self._scales
        least = max((sd / spread).max() / _WIDEST_WEIGHTS, ACCURACY[self.kind])
        weights: Floats = 1 / np.maximum(sd, least * spread)
        return weights

    @cached_property
    def variance(self) -> float:
        """The mean weighted square of a reading's error."""
        return float(np.mean((self.root_weights * self._scales[1]) ** 2))

    @cached_property
    def floor(self) -> float:
        """The least mean weighted square of a residual that the solvers resolve."""
        return float(np.mean((self.root_weights * self._scales[0] * ACCURACY[self.kind]) ** 2))

    @property
    def cells(self) -> int:
        """The readings of one experiment."""
        public = self.world.card.public
        return len(public.readouts) * (public.time.max_samples if public.time else 1)

    def design(self, rng: np.random.Generator, size: int) -> Trials:
        """Random experiments, each with all the samples that it may have. A small domain is gone through in turn."""
        domain = self.world.family.domain
        if domain.time:
            return domain.draw_runs(rng, size, domain.time.max_samples)
        return domain.trials(np.resize(rng.permutation(domain.draw(rng, size)), (size, len(domain.names))))

    def exact(self, trials: Trials) -> Tables:
        """One data set without noise or rounding."""
        return self._tables(
            [trials], [self._truth(self.world.law.without_noise(), trials)], [self.root_weights[:, None]]
        )

    def readings(self, rngs: Sequence[np.random.Generator], size: int) -> Tables:
        """For each generator, a design and what the oracle would answer."""
        designs, steps = [self.design(rng, size) for rng in rngs], self._steps[:, None]
        readings = []
        for rng, design in zip(rngs, designs, strict=True):
            truth = self._truth(self.world.law, design, int(rng.integers(2**63)) if self.world.law.increments else 0)
            noisy = truth + np.array(self.noise)[:, None] * rng.standard_normal(truth.shape)
            readings.append(np.where(steps > 0, steps * np.round(noisy / np.where(steps > 0, steps, 1.0)), noisy))
        return self._tables(designs, readings, [self.root_weights[:, None]] * len(rngs))

    def tests(self, rngs: Sequence[np.random.Generator]) -> Tables:
        """For each generator, a hidden test of the standard rules, weighted so that a residual of 1 is tolerated."""
        tests = [HiddenTest.drawn(self.world, rng) for rng in rngs]
        truths = [self._finite(test.truth[0]) for test in tests]
        return self._tables([test.trials for test in tests], truths, [1 / test.tolerance[0] for test in tests])

    def _truth(self, law: Program, trials: Trials, seed: int = 0) -> Floats:
        return self._finite(paths_of(self.world.family, law, trials, 1, seed)[..., 0])

    def _finite(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise SimulationError(f"{self.world.name}: the law has no value in one of the random experiments")
        return values

    def _tables(self, designs: Sequence[Trials], values: Sequence[Floats], root_weights: Sequence[Floats]) -> Tables:
        """`values` and `root_weights` are [readout, sample] for each design."""
        names, experiments = self.world.family.domain.names, np.arange(designs[0].run[-1] + 1)
        knots = np.arange(max(np.bincount(trials.run).max() for trials in designs))
        sets = []
        for trials, *sampled in zip(designs, values, root_weights, strict=True):
            first, end = (np.searchsorted(trials.run, experiments, side)[:, None] for side in ("left", "right"))
            # A short run repeats its last row, and observes nothing there.
            rows, cells = (first + knots).clip(max=end - 1), np.zeros((2, len(trials.run), len(sampled[0])))
            cells[:, trials.samples] = np.stack(np.broadcast_arrays(*sampled)).transpose(0, 2, 1)
            times = trials.inputs["t"] if self.world.card.public.time else np.zeros(len(trials.run))
            feeds = np.column_stack([trials.inputs[name] for name in names])
            sets.append((times[rows], feeds[rows], *cells[:, rows] * (first + knots < end)[..., None]))
        return Tables(*map(np.array, zip(*sets, strict=True)))
