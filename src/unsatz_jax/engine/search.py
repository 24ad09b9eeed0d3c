"""Multistart fitting of many problems at once: rounds of descent, on fewer starts at finer tolerance.

Every decision about a problem reads that problem's numbers alone, so its result does not depend on the
others in the call.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unsatz_jax.engine.descent import Rules
from unsatz_jax.engine.kernels import Kernels
from unsatz_jax.engine.plans import SECOND_LOOK, Effort, Plan, Round
from unsatz_jax.engine.population import AGREEMENT, Population
from unsatz_jax.engine.problem import Problem, alike
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.engine.solution import Solution, evaluate
from unsatz_jax.engine.stepper import Accuracy, Fate
from unsatz_jax.engine.workers import Worker

_SPARE_STARTS, _MOST_SPARED_STEPS = 256, 100


def search(problems: Sequence[Problem], effort: Effort, worker: Worker) -> list[Solution]:
    """The best point found for each problem. One whose starts all diverge gets another, larger set."""
    solutions = _search(problems, effort, worker)
    failed = [p for p in problems if solutions[p].fate == Fate.DIVERGED and 1 < p.starts.shape[1] < _SPARE_STARTS]
    again = [replace(problem, starts=problem.redraw(_SPARE_STARTS)) for problem in failed]
    retried = _search(again, effort, worker)
    solutions.update(zip(failed, map(retried.__getitem__, again), strict=True))
    return [solutions[problem] for problem in problems]


def refine(problems: Sequence[Problem], plan: Plan, worker: Worker) -> list[tuple[float, Floats]]:
    """The least cost and its point for each problem, by the explicit solver alone and without a check."""
    populations = {problem: Population(problem) for problem in problems}
    for group in alike(problems):
        search, own = _Search(group[0], plan, worker, implicit=False, patient=False), [populations[p] for p in group]
        search.prepare(own)
        search.descend(own, plan.polish, Population.running, whole=True)
    return [(float(p.cost.min()), p.theta[:, p.cost.argmin()]) for p in populations.values()]


def _search(problems: Sequence[Problem], effort: Effort, worker: Worker) -> dict[Problem, Solution]:
    solutions: dict[Problem, Solution] = {}
    for group in alike(problems):
        plan = effort.ode if group[0].shape.states else effort.law
        pending = [Population(problem) for problem in group]
        for implicit, patient in ((False, False), (True, False), (True, True)):
            solutions |= _Search(group[0], plan, worker, implicit, patient).run(pending)
            pending = [population for population in pending if population.problem not in solutions]
    return solutions


@dataclass(frozen=True)
class _Search:
    """A plan carried out with one kind of solver, on problems that are alike."""

    example: Problem
    plan: Plan
    worker: Worker
    implicit: bool
    patient: bool  # the last resort, with a much larger budget of steps

    def prepare(self, populations: list[Population]) -> None:
        if self.plan.nudging and not self.implicit:
            self.descend(populations, self.plan.nudging, Population.to_nudge, nudge=True)
        for population in populations:
            population.restart()

    def run(self, populations: list[Population]) -> dict[Problem, Solution]:
        """Leaves out the problems that this solver cannot follow. Their starts stay where they have come to."""
        self.prepare(populations)
        for scouting in self.plan.scouting:
            self.descend(populations, scouting, Population.running)
            populations = list(filter(self._copes, populations))
        for population in populations:
            population.agreed = len(population.within(AGREEMENT))
        self.descend(populations, self.plan.polish, Population.finalists, whole=True)
        populations = list(filter(self._copes, populations))
        solutions = self._verify(populations)

        # Where the coarser solver misjudged the winner, its rivals get another chance at full accuracy.
        doubted = [population for population in populations if _misjudged(population, solutions[population.problem])]
        self.descend(doubted, SECOND_LOOK, Population.running, whole=True)
        solutions |= self._verify(doubted)
        return {p: found for p, found in solutions.items() if self.patient or found.fate != Fate.OUT_OF_STEPS}

    def _copes(self, population: Population) -> bool:
        stalled = population.stalled()
        if self.patient or not stalled.any():
            return True
        is_led = len(population.leaders) > 0 and not stalled[population.leaders[0]]
        return is_led and bool(stalled.mean() <= self.plan.stiff_share)

    def descend(
        self,
        populations: list[Population],
        round_: Round,
        choose: Callable[[Population], Integers],
        *,
        nudge: bool = False,
        whole: bool = False,
    ) -> None:
        """One round for the chosen starts, on the sampled rows or the `whole` table."""
        example, width = self.example, self.example.group
        groups, items = [], []
        for population in populations:
            chosen, leading_cost = choose(population), np.inf if whole else population.cost.min()
            groups.append([chosen[first : first + width] for first in range(0, len(chosen), width)])
            items += [(population.problem.subject, population.starts(g, nudge, leading_cost)) for g in groups[-1]]
        kernels = Kernels(
            self.worker, example.shape, (example.schedule if whole else example.scouting).knots, self.implicit
        )
        # Nearby points take nearly the same steps, so their costs differ by far less than the tolerance.
        resolution = example.rows.resolution(0.1 * round_.solver.rtol**1.25 if example.shape.states else 0.0)
        rules = Rules(round_.iterations, round_.gain, resolution, round_.patience, round_.grace)
        outcomes = iter(kernels.descend(items, self._accuracy(round_, int(kernels.knots.count)), rules))
        for population, own in zip(populations, groups, strict=True):
            population.record([(members, next(outcomes)) for members in own], resolution, keep_curvature=whole)

    def _accuracy(self, round_: Round, knots: int) -> Accuracy:
        accuracy = round_.solver.accuracy(self.implicit, self.patient)
        # An implicit step's cost grows with the square of the states, so a large system turns to it later.
        more = max(1, self.example.shape.states // 4) if round_ in self.plan.scouting and not self.implicit else 1
        left_out = min(int(self.example.schedule.knots.count) - knots, _MOST_SPARED_STEPS)  # each would bring a step
        return accuracy._replace(steps=accuracy.steps * more + left_out)

    def _verify(self, populations: list[Population]) -> dict[Problem, Solution]:
        solutions = {
            p.problem: Solution(Fate.OUT_OF_STEPS if p.stalled().any() else Fate.DIVERGED) for p in populations
        }
        winners = {population: population.winner() for population in populations if len(population.leaders)}
        points = [p.theta[: p.problem.unknowns, winner].copy() for p, winner in winners.items()]
        checked = evaluate([population.problem for population in winners], points, self.worker)
        for (population, winner), theta, solution in zip(winners.items(), points, checked, strict=True):
            solutions[population.problem] = replace(
                solution,
                curvature=population.curvature[winner][: len(theta), : len(theta)],
                converged=bool(population.converged[winner]),
                starts=len(population.cost),
                agreed=population.agreed,
                stiff=self.implicit or solution.stiff,
                rival=population.rival(theta),
            )
        return solutions


def _misjudged(population: Population, solution: Solution) -> bool:
    if not len(population.leaders) or population.problem.has_noise_levels:
        return False
    gap = abs(solution.sse - population.cost[population.leaders[0]])
    return not (gap <= AGREEMENT * solution.sse or solution.sse <= population.floor)
