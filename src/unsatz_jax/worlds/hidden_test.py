"""The hidden experiments on which an answer is judged, and the measure of its errors there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unsatz_jax.language.program import Program
from unsatz_jax.worlds.family import Family, World
from unsatz_jax.worlds.trials import Floats, Trials, ensemble_values, law_values, run_values
lazy from unsatz_jax.engine.law_batch import LawCode, law_errors, lower_law

#: The hidden runs, and the samples in each.
RUNS = {"ode": (32, 16), "sde": (8, 8)}
_LEAST_TOLERANCE, _SHARE_OF_SPREAD = 1e-9, 0.01
_STANDARD_ERRORS = 4


def readout_names(family: Family) -> list[str]:
    return [readout.name for readout in family.card.public.readouts]


def euler_step(family: Family) -> float:
    assert family.card.public.time
    return family.card.public.time.duration / family.card.hidden.steps


def paths_of(family: Family, program: Program, trials: Trials, paths: int, seed: int, stiff: bool = True) -> Floats:
    """[readout, sample, path]. In a world that is not stochastic, an SDE is taken by its drift."""
    if family.card.public.time is None:
        return law_values(program, readout_names(family), trials)[..., None]
    program = program if family.kind == "sde" else program.without_noise()
    return run_values(
        program, readout_names(family), trials, paths=paths, step=euler_step(family), seed=seed, stiff=stiff
    )


@dataclass(frozen=True, eq=False)
class HiddenTest:
    """`floored` keeps each absolute tolerance at 1% or more of the readout's standard deviation over these trials."""

    world: World
    trials: Trials
    floored: bool = True
    seed: int = 0  # of a stochastic world's ensembles
    paths: int = 4000
    stiff: bool = True  # whether to try an implicit solver
    summary: tuple[Floats, Floats, Any] | None = None  # of the true paths, if they have been simulated

    @staticmethod
    def frozen(world: World) -> HiddenTest:
        """The test of the paper's rules, which is the same in every episode."""
        if world.card.public.time:
            return HiddenTest.drawn(world, np.random.default_rng(0))
        return HiddenTest(world, world.family.domain.trials(world.family.domain.frozen[1]), floored=False)

    @staticmethod
    def drawn(world: World, rng: np.random.Generator) -> HiddenTest:
        domain, kind = world.family.domain, world.family.kind
        trials = domain.trials(domain.draw(rng)) if kind == "law" else domain.draw_runs(rng, *RUNS[kind])
        return HiddenTest(world, trials, seed=int(rng.integers(2**63)))

    @staticmethod
    def sharing_noise(world: World, rngs: Sequence[np.random.Generator]) -> list[HiddenTest]:
        """Drawn tests of a stochastic world, with one seed for their ensembles, so that these run as a batch."""
        tests = [HiddenTest.drawn(world, rng) for rng in rngs]
        tests = [replace(test, seed=tests[0].seed) for test in tests]
        truths = _ensembles(tests, world.law, np.empty((len(tests), 0)))
        return [replace(test, summary=test._summarised(paths)) for test, paths in zip(tests, truths, strict=True)]

    @staticmethod
    def beyond(world: World, rng: np.random.Generator) -> HiddenTest | None:
        """Outside the public ranges or after the duration, wherever the law is defined there."""
        family, domain = world.family, world.family.domain
        if family.kind == "law":
            points = domain.draw_beyond(rng)
            defined = np.isfinite(law_values(world.law, readout_names(family), domain.trials(points))).all(axis=0)
            return HiddenTest(world, domain.trials(points[defined])) if defined.any() else None
        test = HiddenTest(world, domain.draw_runs(rng, *RUNS[family.kind], later=True), seed=int(rng.integers(2**63)))
        return test if np.isfinite(test.truth).all() else None

    def _paths(self, program: Program) -> Floats:
        return paths_of(self.world.family, program, self.trials, self.paths, self.seed, self.stiff)

    def _compared(self, paths: Floats) -> Floats:
        """[statistic, readout, sample]: the value, or an ensemble's mean and standard deviation."""
        if self.world.family.kind != "sde":
            return paths[None, ..., 0]
        with np.errstate(all="ignore"):
            return np.stack([paths.mean(axis=-1), paths.std(axis=-1)])

    @cached_property
    def _reference(self) -> tuple[Floats, Floats, Any]:
        return self.summary or self._summarised(self._paths(self.world.law))

    def _summarised(self, paths: Floats) -> tuple[Floats, Floats, Any]:
        """The truth, each readout's spread, and the gaps that two ensembles of the true law can show by chance."""
        truth = self._compared(paths)
        allowance: Floats | float = 0.0
        with np.errstate(all="ignore"):
            if paths.shape[-1] > 1:
                squares = (paths - truth[0, ..., None]) ** 2
                of_sd = np.divide(squares.std(axis=-1), 2 * truth[1], np.zeros_like(truth[1]), where=truth[1] > 0)
                allowance = _STANDARD_ERRORS * np.sqrt(2 / self.paths) * np.stack([truth[1], of_sd])
            return truth, paths.std(axis=(1, 2)), allowance

    @property
    def truth(self) -> Floats:
        return self._reference[0]

    @property
    def spread(self) -> Floats:
        return self._reference[1]

    @property
    def sizes(self) -> Floats:
        """Each readout's spread, or its level if it is constant."""
        level = np.abs(self.truth[0]).mean(axis=-1)
        return np.where(self.spread > 1e-12 * level, self.spread, level)

    @cached_property
    def tolerance(self) -> Floats:
        """a + r|y|"""
        card = self.world.card
        listed = card.hidden.absolute_tolerances
        absolute = [listed.get(r.name) or r.resolution or _LEAST_TOLERANCE for r in card.public.readouts]
        least = np.maximum(absolute, _SHARE_OF_SPREAD * self.spread * self.floored)
        tolerance: Floats = least[:, None] + card.hidden.relative_tolerance * np.abs(self.truth)
        return tolerance

    def errors_of(self, predicted: Floats) -> Floats:
        """[statistic, readout, sample]: the gaps from the truth in tolerances, with NaN where there is no value."""
        with np.errstate(all="ignore"):
            errors: Floats = np.maximum(np.abs(predicted - self.truth) - self._reference[2], 0) / self.tolerance
        return np.where(np.isfinite(predicted), errors, np.nan)

    def errors(self, program: Program) -> tuple[float, float]:
        """The mean and the largest error of a program without parameters. Both are NaN if it is invalid."""
        errors = self.errors_of(self._compared(self._paths(program)))
        with np.errstate(over="ignore"):
            return float(errors.mean()), float(errors.max())

    def lower(self, law: Program) -> LawCode:
        """A law without parameters, for `errors_of_many`. It serves every test of the family."""
        return lower_law(law, self.world.family.domain.names, readout_names(self.world.family))

    def errors_of_many(self, laws: Sequence[LawCode]) -> Floats:
        """[law, (mean, largest)], as from `errors`, on one compiled kernel and all cores."""
        return law_errors(laws, np.array(list(self.trials.inputs.values())), self.truth[0], self.tolerance[0])


def _ensembles(tests: Sequence[HiddenTest], program: Program, theta: Floats) -> Iterator[Floats]:
    if not (tests and program.increments):
        names = [parameter.name for parameter in program.params]
        programs = (program.with_values(dict(zip(names, own, strict=True))).settled() for own in theta)
        return map(HiddenTest._paths, tests, programs, strict=True)
    family, trials = tests[0].world.family, [test.trials for test in tests]
    return ensemble_values(
        program, readout_names(family), trials, theta, tests[0].paths, euler_step(family), tests[0].seed
    )


def largest_errors(tests: Sequence[HiddenTest], program: Program, theta: Floats) -> Floats:
    """On each of some tests that share their noise, with that row of `theta` for the program's parameters."""
    pairs = zip(tests, _ensembles(tests, program, theta), strict=True)
    return np.array([test.errors_of(test._compared(paths)).max() for test, paths in pairs])
