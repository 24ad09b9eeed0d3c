"""Multistart fitting of many problems at once: rounds of descent on fewer starts at finer tolerance.

Every decision about a problem reads that problem's numbers alone, so its result does not depend on the
others in the call.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from unsatz_jax.engine.descent import Rules, Starts
from unsatz_jax.engine.kernels import Kernels, Worker
from unsatz_jax.engine.plans import EXACT, SECOND_LOOK, Effort, Plan, Round
from unsatz_jax.engine.problem import Problem
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.engine.stepper import Fate

_AGREEMENT = 1e-4  # starts agree when their costs differ by less than this share
_TIE = 1e-9
#: The relative error that a prediction may have. Costs below what it gives cannot be told apart.
SOLVER_ACCURACY = 1e-7


@dataclass(frozen=True)
class Solution:
    """The best point of a problem. Its readouts, [row, readout], come from an error-controlled solve."""

    fate: Fate
    theta: Floats
    readouts: Floats
    sse: float
    curvature: Floats
    converged: bool = False
    agreed: int = 0
    stiff: bool = False
    rival: Floats | None = None  # a distant point that fits as well


@dataclass
class _Population:
    """The starts of one problem, and how far each has come. Starts are the last axis."""

    problem: Problem
    theta: Floats = field(init=False)
    cost: Floats = field(init=False)
    fate: Integers = field(init=False)
    converged: NDArray[np.bool_] = field(init=False)
    blocked: NDArray[np.bool_] = field(init=False)
    #: The starts still in the running, best first.
    leaders: Integers = field(init=False)
    curvature: dict[int, Floats] = field(default_factory=dict)
    misfit: float = 0.0  # the leader's
    floor: float = 0.0
    agreed: int = 0

    def __post_init__(self) -> None:
        self.theta = self.problem.starts.copy()
        self.typical = np.where(self.theta == 0, 1.0, np.abs(self.theta))
        self.restart()

    def restart(self) -> None:
        count = self.theta.shape[1]
        self.cost, self.fate, self.leaders = np.full(count, np.inf), np.zeros(count, np.intp), np.arange(count)
        self.converged, self.blocked = np.zeros((2, count), bool)

    def within(self, share: float) -> Integers:
        """The leaders whose cost is within a share of the best."""
        costs = self.cost[self.leaders]
        return self.leaders[costs <= costs[:1] + share * self.misfit + self.floor]

    def distinct_leaders(self) -> Integers:
        """The leaders, less any that has come to the same point as a better one."""
        theta = self.theta[:, self.leaders]
        apart = np.abs(theta[:, :, None] - theta[:, None]) > 0.03 * np.abs(theta[:, None])
        return self.leaders[~np.tril(~apart.any(axis=0), -1).any(axis=1)]


def search(problems: Sequence[Problem], effort: Effort, worker: Worker) -> list[Solution]:
    """The solution of each problem. Those that share a shape and a schedule run together."""
    solutions: dict[Problem, Solution] = {}
    for group in _alike(problems):
        plan = effort.ode if group[0].shape.states else effort.law
        pending = [_Population(problem) for problem in group]
        for implicit, patient in ((False, False), (True, False), (True, True)):
            solutions |= _Search(group[0], plan, worker, implicit, patient).run(pending)
            pending = [population for population in pending if population.problem not in solutions]
    return [solutions[problem] for problem in problems]


def evaluate(problems: Sequence[Problem], points: Sequence[Floats], worker: Worker) -> list[Solution]:
    """Each problem solved with error control at a given point, by the implicit method if it has to be."""
    point_of = dict(zip(problems, points, strict=True))
    solutions: dict[Problem, Solution] = {}
    for group in _alike(problems):
        pending = group
        for implicit in (False, True):
            kernels = Kernels(worker, group[0].shape, group[0].schedule.knots, implicit)
            items = [(p.subject, np.pad(point_of[p], (0, len(p.low) - p.unknowns))) for p in pending]
            for problem, (table, fate) in zip(pending, kernels.predict(items, EXACT.accuracy(implicit)), strict=True):
                solutions[problem] = _solution(problem, point_of[problem], table, Fate(fate), implicit)
            pending = [problem for problem in pending if solutions[problem].fate == Fate.OUT_OF_STEPS]
    return [solutions[problem] for problem in problems]


def _solution(problem: Problem, theta: Floats, table: Floats, fate: Fate, stiff: bool) -> Solution:
    rows, readouts = problem.rows, table[problem.schedule.knot, :, problem.schedule.column]
    seen = rows.weights > 0
    with np.errstate(all="ignore"):
        sse = float(rows.weights[seen] @ (readouts[:, : seen.shape[1]] - rows.observed)[seen] ** 2)
    if fate == Fate.ALIVE and not np.isfinite(sse):
        fate = Fate.DIVERGED
    return Solution(fate, theta, readouts, sse if fate == Fate.ALIVE else np.nan, np.empty((0, 0)), stiff=stiff)


def _alike(problems: Sequence[Problem]) -> list[list[Problem]]:
    groups: dict[tuple[object, ...], list[Problem]] = {}
    for problem in problems:
        key = (problem.shape, problem.schedule, len(problem.low), len(problem.subject.tape.readouts))
        groups.setdefault(key, []).append(problem)
    return list(groups.values())


@dataclass(frozen=True)
class _Search:
    """A plan carried out with one kind of solver, on problems that are alike."""

    example: Problem
    plan: Plan
    worker: Worker
    implicit: bool
    patient: bool  # the last resort, with a much larger budget of steps

    def run(self, populations: list[_Population]) -> dict[Problem, Solution]:
        """Leaves out the problems that this solver cannot follow. Their starts stay where they have come to."""
        if self.plan.nudging and not self.implicit:
            self._descend(populations, self.plan.nudging, partial(_to_nudge, self.plan.nudging), nudge=True)
        for population in populations:
            population.restart()
        for scouting in self.plan.scouting:
            self._descend(populations, scouting, partial(_best, scouting))
            populations = list(filter(self._copes, populations))
        for population in populations:
            population.agreed = len(population.within(_AGREEMENT))
        self._descend(populations, self.plan.polish, partial(_best, self.plan.polish), whole=True)
        populations = list(filter(self._copes, populations))
        solutions = self._verify(populations)

        # Where the coarser solver misjudged the winner, its rivals get another chance at full accuracy.
        doubted = [population for population in populations if _misjudged(population, solutions[population.problem])]
        self._descend(doubted, SECOND_LOOK, lambda population: population.leaders, whole=True)
        solutions |= self._verify(doubted)
        return {p: found for p, found in solutions.items() if self.patient or found.fate != Fate.OUT_OF_STEPS}

    def _copes(self, population: _Population) -> bool:
        if self.patient:
            return True
        stalled = (population.fate == Fate.OUT_OF_STEPS) | population.blocked
        if not len(population.leaders):
            return not stalled.any()
        return not population.blocked[population.leaders[0]] and bool(stalled.mean() <= self.plan.stiff_share)

    def _descend(
        self, populations: list[_Population], round_: Round, choose: Callable[[_Population], Integers],
        *, nudge: bool = False, whole: bool = False,
    ) -> None:  # fmt: skip
        width = self.example.group
        items, owners = [], []
        for population in populations:
            problem, chosen = population.problem, choose(population)
            population.leaders = chosen
            leading = np.float64(np.inf if whole else population.cost.min())
            for first in range(0, len(chosen), width):
                members = chosen[first : first + width]
                lanes = np.resize(members, width)
                shares = np.where(lanes % 2, 1.0, 0.5) * nudge
                live = np.arange(width) < len(members)
                theta, typical = population.theta[:, lanes], population.typical[:, lanes]
                items.append((problem.subject, Starts(theta, typical, problem.low, problem.high, live, shares, leading)))
                owners.append((population, members))
        schedule = self.example.schedule if whole else self.example.scouting
        kernels = Kernels(self.worker, self.example.shape, schedule.knots, self.implicit)
        resolution = 0.1 * round_.solver.rtol**1.25 if self.example.shape.states else 3e-16
        rules = Rules(round_.iterations, round_.gain, resolution, round_.patience, round_.grace)
        best: dict[int, float] = {}
        for (population, members), outcome in zip(
            owners, kernels.descend(items, round_.solver.accuracy(self.implicit, self.patient), rules), strict=True
        ):
            count, measure = len(members), outcome.measure
            population.theta[:, members] = outcome.theta[:, :count]
            population.cost[members], population.fate[members] = measure.cost[:count], measure.fate[:count]
            population.converged[members] = outcome.converged[:count]
            population.blocked[members] = outcome.blocked[:count]
            if whole:
                population.curvature.update(zip(members, np.moveaxis(measure.curvature, -1, 0), strict=False))
            lane = measure.cost.argmin()
            if measure.cost[lane] < best.get(id(population), np.inf):
                best[id(population)] = measure.cost[lane]
                population.misfit = measure.misfit[lane]
                population.floor = max(resolution, SOLVER_ACCURACY) ** 2 * measure.magnitude[lane]
        for population in populations:
            ranked = population.leaders[np.argsort(population.cost[population.leaders], kind="stable")]
            population.leaders = ranked[np.isfinite(population.cost[ranked])]

    def _verify(self, populations: list[_Population]) -> dict[Problem, Solution]:
        alive = [population for population in populations if len(population.leaders)]
        winners = [_winner(population) for population in alive]
        points = [p.theta[: p.problem.unknowns, winner] for p, winner in zip(alive, winners, strict=True)]
        checked = iter(zip(winners, evaluate([p.problem for p in alive], points, self.worker), strict=True))
        return {p.problem: self._described(p, *next(checked)) if len(p.leaders) else _failure(p) for p in populations}

    def _described(self, population: _Population, winner: int, solution: Solution) -> Solution:
        count = population.problem.unknowns
        tied = population.theta[:count, population.within(_TIE)]
        distant = (np.abs(tied.T - solution.theta) > 0.1 * np.abs(solution.theta)).any(axis=1)
        return replace(
            solution,
            curvature=population.curvature[winner][:count, :count],
            converged=bool(population.converged[winner]),
            agreed=population.agreed,
            stiff=self.implicit or solution.stiff,
            rival=tied[:, distant.argmax()] if distant.any() else None,
        )


def _to_nudge(round_: Round, population: _Population) -> Integers:
    count = population.theta.shape[1]
    if count == 1 or population.problem.subject.state_target.max() < 0:
        return np.arange(0)
    return np.arange(count)[-max(1, int(count * round_.share)) :]


def _best(round_: Round, population: _Population) -> Integers:
    if round_.share == 1:
        return population.leaders
    chosen = population.distinct_leaders()[: max(round_.at_least, int(round_.share * len(population.cost)))]
    # The declared start stays while it is as good as any, so that a symmetric model keeps its labels.
    is_declared = any(parameter.value is not None for parameter in population.problem.params)
    return np.union1d(chosen, [0]) if is_declared and 0 in population.within(_AGREEMENT) else chosen


def _winner(population: _Population) -> int:
    """Of the starts that tie for best, the declared one, or else the one that ended nearest to it."""
    tied = population.within(_TIE)
    params, first = population.problem.params, population.problem.starts[:, :1]
    if len(tied) == 1 or all(parameter.value is None for parameter in params):
        return int(tied[0])
    if 0 in tied:
        return 0
    declared = np.array([p.value is not None for p in params])[population.problem.subject.parameter_of]
    theta = population.theta[:, tied]
    distance = (np.abs(theta - first) / (np.abs(theta) + np.abs(first) + 1e-300))[declared].sum(axis=0)
    return int(tied[np.argmax(distance <= distance.min() + 1e-2)])


def _misjudged(population: _Population, solution: Solution) -> bool:
    if not len(population.leaders) or solution.readouts.shape[1] > population.problem.rows.observed.shape[1]:
        return False
    return not abs(solution.sse - population.cost[population.leaders[0]]) <= _AGREEMENT * solution.sse + population.floor


def _failure(population: _Population) -> Solution:
    fate = Fate.OUT_OF_STEPS if (population.fate == Fate.OUT_OF_STEPS).any() else Fate.DIVERGED
    return Solution(fate, np.empty(0), np.empty((0, 0)), np.nan, np.empty((0, 0)))
