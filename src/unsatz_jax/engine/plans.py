"""How much effort a search spends, round by round."""

import math
from dataclasses import dataclass

from unsatz_jax.engine.stepper import Accuracy, method


@dataclass(frozen=True)
class Solver:
    """The fields of `Accuracy`, for an explicit method."""

    name: str
    rtol: float
    floor: float
    steps: float
    stride: float = 1.0

    def accuracy(self, implicit: bool, patient: bool = False) -> Accuracy:
        if implicit:
            steps = min((self.steps + 100.0) * (20 if patient else 1), 50_000.0)
            # At its low order, following a decay all the way down takes too many steps.
            return Accuracy(method("KenCarp4"), self.rtol, max(self.floor, 1e-8), steps, self.stride)
        return Accuracy(method(self.name), self.rtol, self.floor, float(self.steps), self.stride)


#: The solver behind every reported figure.
EXACT = Solver("Tsit5", 1e-9, 1e-12, 50_000)


@dataclass(frozen=True)
class Round:
    """One descent: a solver, and the fields of `Rules`."""

    iterations: int
    gain: float
    solver: Solver = EXACT
    patience: float = math.inf
    grace: int = 0


@dataclass(frozen=True)
class Plan:
    scouting: tuple[Round, ...]  # on a sample of the rows, if there are many
    polish: Round  # for the best few starts, on all rows
    nudging: Round | None = None  # for half of the starts, before any other round
    stiff_share: float = 1.0  # if more of the starts than this run out of steps, the problem counts as stiff


@dataclass(frozen=True)
class Effort:
    law: Plan
    ode: Plan


#: For the leaders of a problem whose winner the coarser solvers misjudged.
SECOND_LOOK = Round(30, 1e-10, patience=10)

#: For one program: every start goes on while it has a chance, and the best to the last digits.
THOROUGH = Effort(
    law=Plan(scouting=(Round(300, 1e-8),), polish=Round(1000, 1e-19, patience=1e4)),
    ode=Plan(
        nudging=Round(15, 1e-4, Solver("Tsit5", 1e-4, 1e-2, 300, stride=4.0)),
        scouting=(
            Round(20, 1e-6, Solver("Tsit5", 1e-4, 1e-3, 500, stride=2.0)),
            Round(150, 1e-7, Solver("Tsit5", 1e-6, 1e-4, 2000), patience=300, grace=2),
        ),
        polish=Round(50, 1e-13, patience=30),
        stiff_share=0.25,
    ),
)

#: For many programs: starts give up sooner, at coarser tolerances.
QUICK = Effort(
    law=Plan((Round(40, 1e-5, patience=100, grace=10),), polish=Round(200, 1e-10, patience=100)),
    ode=Plan(
        (Round(30, 1e-3, Solver("Bosh3", 1e-2, 1e-1, 50, stride=4.0), patience=30, grace=5),),
        polish=Round(30, 1e-6, Solver("Tsit5", 1e-5, 1e-3, 1000), patience=10),
        nudging=Round(6, 1e-3, Solver("Bosh3", 3e-2, 1e-1, 50, stride=4.0)),
        stiff_share=0.75,
    ),
)
