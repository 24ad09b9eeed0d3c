"""One world's outcomes at each budget, over replicates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unsatz_jax.engine.plans import Round
from unsatz_jax.engine.replicates import Fits, Replicates
from unsatz_jax.engine.schedule import Flags, Integers
from unsatz_jax.engine.workers import Worker
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.card import Settings
from unsatz_jax.worlds.contenders import astray, cast_of
from unsatz_jax.worlds.family import World
from unsatz_jax.worlds.oracle import noise_levels
from unsatz_jax.worlds.replicas import Replicas
from unsatz_jax.worlds.screening import RESOLUTION, SOLVER, Contender, Screen
from unsatz_jax.worlds.trials import Floats

_FIT = {"law": Round(100, 1e-8), "ode": Round(30, 1e-5, SOLVER)}
#: A rival need only be followed until it beats the truth, or cannot.
_RACE = {"law": Round(100, 1e-6, patience=100, grace=3), "ode": Round(15, 1e-4, SOLVER, patience=10)}
_SAME_FIT, _FAR_BEHIND, _OUT_OF_TOLERANCE = 1e-3, 1.1, 4.0  # of sums of squares
_AMPLE = 200  # readings


class Outcomes(NamedTuple):
    """Flags are [budget, replicate]."""

    passes: Flags  # the true structure, on the hidden test
    first: Flags  # which it cannot be without more readings than parameters
    beaten_by: dict[str, Flags]
    baselines: dict[str, Flags]  # on the hidden test
    parameters: int
    containing: int


@dataclass(frozen=True)
class _Replicated:
    """Arrays have an entry for each budget and replicate. A replicate's smaller designs begin its largest."""

    replicas: Replicas
    data: Replicates
    hidden: Replicates
    cells: Integers
    tolerated: float  # the mean weighted square of the tolerances

    def _fit(
        self, contenders: Sequence[Contender], rounds: Mapping[str, Round], goals: Sequence[Floats],
        starts: Sequence[Floats] | None = None,
    ) -> list[Fits]:  # fmt: skip
        kind, models = self.replicas.world.family.kind, [contender.model for contender in contenders]
        return self.data.fit(models, starts or [c.theta for c in contenders], rounds[kind], RESOLUTION[kind], goals)

    def _fitted(self, contenders: Sequence[Contender], starts: Sequence[Floats] | None = None) -> list[Fits]:
        """No fit is made with fewer readings than parameters."""
        exact = 1e-4 * self.replicas.floor * self.cells
        goals = [np.where(contender.model.params <= self.cells, exact, np.nan) for contender in contenders]
        return self._fit(contenders, _FIT, goals, starts)

    def _passing(self, contenders: Sequence[Contender], fits: Sequence[Fits]) -> list[Flags]:
        within = self.hidden.within([c.model for c in contenders], [fit.theta for fit in fits], SOLVER)
        return [flags & (fit.sse < np.inf) for flags, fit in zip(within, fits, strict=True)]

    def of_truth(self, truth: Contender, rng: np.random.Generator) -> tuple[Flags, Floats]:
        """Whether it passes, and its sse."""
        # The start that counts is the far one, unless it ends in a worse optimum.
        far, near = self._fitted([truth, truth], [astray(truth.theta, len(self.cells), rng), truth.theta])
        sse = np.maximum(np.minimum(far.sse, near.sse), self.replicas.floor * self.cells)
        best = near._replace(theta=np.where(far.sse <= sse * (1 + _SAME_FIT), far.theta, near.theta), sse=sse)
        return self._passing([truth], [best])[0], sse

    def of_baselines(self, baselines: Sequence[Contender]) -> dict[str, Flags]:
        """Whether each passes. One whose best fit is mostly out of tolerance cannot, and is left out."""
        hopeful = [baseline for baseline in baselines if baseline.bias < _OUT_OF_TOLERANCE * self.tolerated]
        return {b.id: flags for b, flags in zip(hopeful, self._passing(hopeful, self._fitted(hopeful)), strict=True)}

    def of_rivals(self, rivals: Sequence[Contender], parameters: int, sse: Floats) -> dict[str, Flags]:
        """Whether each has a BIC as low as the truth's, whose parameters and sse are given."""
        cells = self.cells
        ties = {}
        for rival in rivals:
            tie = sse * cells ** ((parameters - rival.model.params) / cells)
            contested = (max(parameters, rival.model.params) < cells) & (tie >= self.replicas.floor * cells)
            ties[rival.id] = np.where(contested & (tie < np.inf), tie, np.nan)

        def race(rivals: Sequence[Contender], part: Flags) -> dict[str, Floats]:
            fits = self._fit(rivals, _RACE, [np.where(part, ties[rival.id], np.nan) for rival in rivals])
            return {rival.id: fit.sse for rival, fit in zip(rivals, fits, strict=True)}

        # A rival that is far behind in every replicate of one ample budget is spared the larger ones.
        ample = cells[cells >= _AMPLE].min(initial=cells.max())
        early = race(rivals, cells <= ample)
        close = [r for r in rivals if not (early[r.id] > _FAR_BEHIND * ties[r.id])[cells == ample].all()]
        late = race(close, cells > ample) if ample < cells.max() else {}
        return {name: np.minimum(early[name], late.get(name, np.inf)) <= tie for name, tie in ties.items()}


def equations(program: Program) -> str:
    declarations = ("param ", "const ", "input ", "state ")
    return "; ".join(line for line in str(program).splitlines() if not line.startswith(declarations))


def measure_outcomes(world: World, settings: Settings, worker: Worker) -> Outcomes:
    family, ladder, replicates, seed = world.family, settings.ladder, settings.replicates, settings.seed
    replicas, cast = Replicas(world, noise_levels(family, settings.noise)), cast_of(family, settings.rivals, seed)
    screen = Screen.of(replicas, cast.samples, worker, seed)
    baselines = screen.fitted(cast.textbook * (world.twin != "original") + cast.generic)
    rivals, containing = screen.best_rivals(cast.rivals, settings.kept, ladder)

    *rngs, rng = np.random.default_rng([1, seed]).spawn(replicates + 1)
    sets, sizes = np.tile(np.arange(replicates), len(ladder)), np.repeat(ladder, replicates)
    tests = replicas.tests(rngs)
    hidden = Replicates.of(tests, sets, np.full(len(sets), tests.times.shape[1]), worker, screen.implicit)
    data = Replicates.of(replicas.readings(rngs, max(ladder)), sets, sizes, worker, screen.implicit)
    tolerated = np.mean((replicas.root_weights / tests.root_weights[tests.root_weights[..., 0] > 0]) ** 2)
    replicated = _Replicated(replicas, data, hidden, sizes * replicas.cells, float(tolerated))

    parameters, shape = screen.truth.model.params, (len(ladder), replicates)
    passes, sse = replicated.of_truth(screen.truth, rng)
    beaten_by, anyway = (
        {name: flags.reshape(shape) for name, flags in found.items()}
        for found in (replicated.of_rivals(rivals, parameters, sse), replicated.of_baselines(baselines))
    )
    ranked = ((parameters < replicated.cells) & (sse < np.inf)).reshape(shape)
    first = ranked & ~np.any(list(beaten_by.values()), axis=0)
    beaten_by = {f"{rival.id}, {equations(rival.program)}": beaten_by[rival.id] for rival in rivals}
    return Outcomes(passes.reshape(shape), first, beaten_by, anyway, parameters, containing)
