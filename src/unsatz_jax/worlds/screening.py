"""Fitting a world's contenders once to data without noise, to find their starts and the rivals that matter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from unsatz_jax.discovery.baselines import Baseline
from unsatz_jax.engine.magnitudes import guess_magnitudes
from unsatz_jax.engine.plans import Round, Solver
from unsatz_jax.engine.replicates import GROUP, Model, Replicates, Tables, lower_model
from unsatz_jax.engine.starts import draw_starts
from unsatz_jax.engine.workers import Worker
from unsatz_jax.errors import SimulationError
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.contenders import identified, structure
from unsatz_jax.worlds.hidden_test import readout_names
from unsatz_jax.worlds.replicas import Replicas
from unsatz_jax.worlds.trials import Floats

SOLVER = Solver("Tsit5", 1e-4, 1e-2, 200)
#: The relative error of predictions, for a descent's rules.
RESOLUTION = {"law": 1e-15, "ode": 1e-6}
#: Experiments and a descent: for all starts of all programs, and then for the best start of those that promise most.
_STAGES = {
    "law": ((32, Round(30, 1e-4, patience=30, grace=5)), (128, Round(300, 1e-7))),
    "ode": ((4, Round(10, 1e-2, Solver("Bosh3", 1e-2, 1e-1, 50), 30, 3)), (16, Round(15, 1e-3, SOLVER))),
}


class Contender(NamedTuple):
    """The program's parameters have their fitted values, and none is redundant."""

    id: str
    program: Program
    model: Model
    bias: float  # its mean weighted square of a residual

    @property
    def theta(self) -> Floats:
        return np.array([parameter.value for parameter in self.program.params], float).reshape(-1, 1)


@dataclass(frozen=True)
class Screen:
    replicas: Replicas
    samples: Mapping[str, Floats]
    worker: Worker
    seed: int
    implicit: bool = False

    @staticmethod
    def of(replicas: Replicas, samples: Mapping[str, Floats], worker: Worker, seed: int) -> Screen:
        """With a solver that can follow the world's law."""
        explicit = Screen(replicas, samples, worker, seed)
        for screen in (explicit, replace(explicit, implicit=True)):
            if screen.truth.bias < np.inf:
                return screen
        raise SimulationError(f"{replicas.world.name}: neither solver can follow the law with its derivatives")

    @property
    def _kind(self) -> str:
        return self.replicas.kind

    @cached_property
    def _exact(self) -> Tables:
        return self.replicas.exact(self.replicas.design(np.random.default_rng(self.seed), _STAGES[self._kind][1][0]))

    @cached_property
    def _stages(self) -> list[Replicates]:
        counts = GROUP[self._kind == "ode"], 1
        return [
            Replicates.of(self._exact, np.zeros(count, np.intp), np.full(count, size), self.worker, self.implicit)
            for count, (size, _) in zip(counts, _STAGES[self._kind], strict=True)
        ]

    def _lowered(self, program: Program) -> Model:
        family = self.replicas.world.family
        return lower_model(program, family.domain.names, readout_names(family), float(self._exact.times.max()))

    @cached_property
    def _sizes(self) -> dict[str, float]:
        readouts = np.moveaxis(self._exact.observed, -1, 0)
        named = {**self.samples, **dict(zip(readout_names(self.replicas.world.family), readouts, strict=True))}
        return {name: float(np.median(np.abs(v[v != 0]))) if v.any() else 1.0 for name, v in named.items()}

    def _starts(self, program: Program) -> Floats:
        count, time_scale = self._stages[0].count, float(self._exact.times.max() / self._exact.times.shape[-1] ** 0.5)
        if not program.params:
            return np.empty((0, count))
        starts = draw_starts(
            program.params, lambda: guess_magnitudes(program, self._sizes, time_scale), count, self.seed
        )
        # A neighbour starts once as the textbook law. No slope leads there if its change is inside a step.
        textbook = {constant.name: constant.value for constant in self.replicas.world.family.original.consts}
        if any(parameter.name in textbook for parameter in program.params):
            starts[:, -1] = [textbook.get(parameter.name, 0.0) for parameter in program.params]
        return starts

    def _fit(
        self, stage: int, programs: Sequence[Program], starts: Sequence[Floats]
    ) -> list[tuple[Floats, float, Floats]]:
        """Each program's best point, its mean square there, and its curvature. One that is exact stops at once."""
        size, round_ = _STAGES[self._kind][stage]
        models, cells = list(map(self._lowered, programs)), size * self.replicas.cells
        goals = [self.replicas.floor * cells / 2] * len(models)
        fit = partial(self._stages[stage].fit, models, round_=round_, resolution=RESOLUTION[self._kind], goals=goals)
        fits = fit(starts, one_table=True)
        if stage:  # a/(1 + x/b) contains a line only as b grows without end
            fits = fit([found.theta for found in fits], keep_signs=True)
        return [(theta[:, [sse.argmin()]], sse.min() / cells, curvature) for theta, sse, curvature in fits]

    def _scouted(self, baselines: Sequence[Baseline]) -> list[tuple[Floats, float, Floats]]:
        programs = [baseline.program for baseline in baselines]
        return self._fit(0, programs, list(map(self._starts, programs)))

    def _polished(self, baselines: Sequence[Baseline], starts: Sequence[Floats]) -> list[Contender]:
        programs, contenders = [baseline.program for baseline in baselines], []
        # Parameters seem to merge near a limit, and along a run that passes a pole. So they are also counted at the
        # declared start, and for a system at the textbook's.
        models, points = list(map(self._lowered, programs)), list(map(self._starts, programs))
        unmoved = partial(self._stages[1].fit, models, round_=Round(0, 0.0, SOLVER), resolution=0.0)
        ordinary = [unmoved([point[:, [i]] for point in points]) for i in ((0, -1) if self._kind == "ode" else (0,))]
        for (name, _, program), (theta, bias, curvature), *others in zip(
            baselines, self._fit(1, programs, starts), *ordinary, strict=True
        ):
            if bias < np.inf:
                curvatures = [curvature, *(other.curvature for other in others if other.sse[0] < np.inf)]
                program = max((identified(program, theta[:, 0], c) for c in curvatures), key=lambda p: len(p.params))
            contenders.append(Contender(name, program, self._lowered(program), bias))
        return contenders

    @cached_property
    def truth(self) -> Contender:
        program = structure(self.replicas.world.law.without_noise())
        start = np.array([parameter.value for parameter in program.params], float).reshape(-1, 1)
        return self._polished([Baseline("truth", "truth", program)], [start])[0]

    def fitted(self, baselines: Sequence[Baseline]) -> list[Contender]:
        """Those that have a value in every experiment."""
        contenders = self._polished(baselines, [theta for theta, *_ in self._scouted(baselines)])
        return [contender for contender in contenders if contender.bias < np.inf]

    def best_rivals(self, rivals: Sequence[Baseline], kept: int, ladder: Sequence[int]) -> tuple[list[Contender], int]:
        """The `kept` best of those that do not contain the truth, and how many were found to contain it."""
        # On exact readings, a rival just above the floor would reach it in most replicates, and tie with the truth.
        margin = 10 if self.replicas.variance < self.replicas.floor else 1
        scouted, exact = self._scouted(rivals), max(margin * self.replicas.floor, 2 * self.truth.bias)
        fits, polished = [(bias, len(theta)) for theta, bias, _ in scouted], dict[int, Contender]()
        while wave := [i for i in self._by_merit(fits, ladder)[: 2 * kept] if i not in polished]:
            polished |= zip(wave, self._polished([rivals[i] for i in wave], [scouted[i][0] for i in wave]), strict=True)
            for i, rival in ((i, polished[i]) for i in wave):
                fits[i] = rival.bias if rival.bias > exact else np.inf, rival.model.params
        containing = sum(rival.bias <= exact for rival in polished.values())
        return [polished[i] for i in self._by_merit(fits, ladder)[:kept]], containing

    def _by_merit(self, fits: Sequence[tuple[float, int]], ladder: Sequence[int]) -> list[int]:
        """From mean squares and sizes. The budgets take turns to name the program whose BIC they expect to be least."""
        (bias, k), cells = np.reshape(fits, (-1, 2)).T, np.array(ladder)[:, None] * self.replicas.cells
        with np.errstate(all="ignore"):
            sse = (self.replicas.variance + self.replicas.floor + bias) * (cells - k)
            expected = np.where(k < cells, cells * np.log(sse) + k * np.log(cells), np.inf)
        places = np.where(expected < np.inf, expected.argsort(kind="stable").argsort(), np.inf).min(axis=0)
        return [int(i) for i in places.argsort(kind="stable") if places[i] < np.inf]
