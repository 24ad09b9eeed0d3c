"""The starts of one problem: how far each has come, and which of them go on."""

import numpy as np

from unsatz_jax.engine.descent import Outcome, Starts
from unsatz_jax.engine.problem import Problem
from unsatz_jax.engine.schedule import Flags, Floats, Integers
from unsatz_jax.engine.solution import floor_share
from unsatz_jax.engine.stepper import Fate

AGREEMENT = 1e-4  # starts agree when their costs differ by less than this share
_TIE = 1e-9
_FINALISTS = 4


class Population:
    """Starts are the last axis of each array. `leaders` are those still in the running, best first."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.theta = problem.starts.copy()
        self.typical = np.where(self.theta == 0, 1.0, np.abs(self.theta))
        self.curvature: dict[int, Floats] = {}
        self.misfit, self.floor = 0.0, 0.0  # the leader's, and the least cost that the solver resolves
        self.agreed = 0
        self.restart()

    def restart(self) -> None:
        """Forget the costs, and keep the points."""
        count = self.theta.shape[1]
        self.cost, self.fate = np.full(count, np.inf), np.zeros(count, np.intp)
        self.converged, self.blocked = np.zeros((2, count), bool)
        self.leaders: Integers = np.arange(count)

    def starts(self, members: Integers, nudge: bool, leading_cost: float) -> Starts:
        """Some starts, padded to fill a kernel's lanes."""
        problem, lanes = self.problem, np.resize(members, self.problem.group)
        live, shares = np.arange(len(lanes)) < len(members), np.where(lanes % 2, 1.0, 0.5) * nudge
        theta, typical = self.theta[:, lanes], self.typical[:, lanes]
        return Starts(theta, typical, problem.low, problem.high, live, shares, np.float64(leading_cost))

    def record(self, results: list[tuple[Integers, Outcome]], resolution: float, keep_curvature: bool) -> None:
        """Take in the outcome of each group of a round. Its starts become the leaders."""
        best = np.inf
        for members, outcome in results:
            count, measure = len(members), outcome.measure
            self.theta[:, members] = outcome.theta[:, :count]
            self.cost[members], self.fate[members] = measure.cost[:count], measure.fate[:count]
            self.converged[members], self.blocked[members] = outcome.converged[:count], outcome.blocked[:count]
            if keep_curvature:
                self.curvature |= {start: np.array(measure.curvature[..., i]) for i, start in enumerate(members)}
            lane = measure.cost.argmin()
            if measure.cost[lane] < best:
                best, self.misfit = float(measure.cost[lane]), float(measure.misfit[lane])
                self.floor = max(resolution**2, floor_share(self.problem.rows)) * float(measure.magnitude[lane])
        taking_part = np.concatenate([np.arange(0), *(members for members, _ in results)])
        ranked = taking_part[np.argsort(self.cost[taking_part], kind="stable")]
        self.leaders = ranked[np.isfinite(self.cost[ranked])]

    def within(self, share: float) -> Integers:
        """The leaders whose cost is within a share of the best."""
        costs = self.cost[self.leaders]
        near: Integers = self.leaders[costs <= costs[:1] + share * self.misfit + self.floor]
        return near

    def stalled(self) -> Flags:
        """Which starts the solver's budget of steps has stopped or is holding back."""
        stalled: Flags = (self.fate == Fate.OUT_OF_STEPS) | self.blocked
        return stalled

    def running(self) -> Integers:
        return self.leaders

    def to_nudge(self) -> Integers:
        """The later half of the starts, if any state is measured directly."""
        count = self.theta.shape[1]
        return np.arange(count - count // 2 if self.problem.subject.state_target.max() >= 0 else count, count)

    def finalists(self) -> Integers:
        """The best few leaders, less any that has come to the same point as a better one."""
        chosen: list[int] = []
        rest = self.leaders
        while len(rest) and len(chosen) < _FINALISTS:
            chosen.append(rest[0])
            best = self.theta[:, rest[:1]]
            rest = rest[(np.abs(self.theta[:, rest] - best) > 0.03 * np.abs(best)).any(axis=0)]
        # The declared start stays while it is as good as any, so that a symmetric model keeps its labels.
        if self._declared().any() and 0 not in chosen and 0 in self.within(AGREEMENT):
            chosen.append(0)
        return np.array(chosen, np.intp)

    def winner(self) -> int:
        """Of the starts that tie for best, the declared one, or else the one that ended nearest to it."""
        tied, declared = self.within(_TIE), self._declared()
        if declared.any() and 0 in tied:
            return 0
        theta, first = self.theta[declared][:, tied], self.problem.starts[declared, :1]
        distance = (np.abs(theta - first) / (np.abs(theta) + np.abs(first) + 1e-300)).sum(axis=0)
        return int(tied[np.argmax(distance <= distance.min() + 1e-2)])

    def rival(self, theta: Floats) -> Floats | None:
        """A point far from `theta` that ties with it."""
        tied = self.theta[: len(theta), self.within(_TIE)].T
        return next((point for point in tied if (np.abs(point - theta) > 0.1 * np.abs(theta)).any()), None)

    def _declared(self) -> Flags:
        """Which unknowns have a declared value."""
        problem, declared = self.problem, np.zeros(len(self.theta), bool)
        owners = np.asarray(problem.subject.parameter_of[: problem.unknowns])
        declared[: problem.unknowns] = [problem.sought.params[i].value is not None for i in owners]
        return declared
