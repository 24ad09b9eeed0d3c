"""How much effort a search spends, round by round."""

import math
from dataclasses import dataclass

from unsatz_jax.engine.stepper import Accuracy, method


@dataclass(frozen=True)
class Round:
    """One descent. It takes the best `share` of the starts, and `at_least` so many if they are distinct.

    The other fields are those of `Accuracy` and `Rules`.
    """

    solver: str
    rtol: float
    floor: float
    steps: float
    iterations: int
    gain: float
    share: float = 1.0
    at_least: int = 1
    patience: float = math.inf
    grace: int = 0

    def accuracy(self, implicit: bool) -> Accuracy:
        if implicit:
            # Newton's iteration cannot settle below rounding, which a tiny floor would ask of it.
            return Accuracy(method("KenCarp4"), self.rtol, max(self.floor, 1e-5), 3.0 * self.steps)
        return Accuracy(method(self.solver), self.rtol, self.floor, float(self.steps))


@dataclass(frozen=True)
class Plan:
    nudging: Round  # for the last starts, before any other round
    scouting: tuple[Round, ...]
    polish: Round
    stiff_share: float  # if more of the starts than this run out of steps, the problem is treated as stiff


#: The accuracy behind every reported figure.
EXACT = Round("Tsit5", 1e-9, 1e-12, 50_000, iterations=30, gain=1e-10)

#: For one program: every start runs to its end, and the best to the last digits.
THOROUGH = Plan(
    nudging=Round("Tsit5", 1e-4, 1e-2, 500, iterations=15, gain=1e-4, share=0.5),
    scouting=(Round("Tsit5", 1e-6, 1e-4, 2000, iterations=200, gain=1e-8),),
    polish=Round("Tsit5", 1e-9, 1e-12, 20_000, iterations=1000, gain=1e-19, share=0.0, at_least=4),
    stiff_share=0.25,
)

#: For many programs: successive halving.
QUICK = Plan(
    nudging=Round("Bosh3", 1e-2, 1e-1, 100, iterations=4, gain=1e-3, share=0.25),
    scouting=(
        Round("Bosh3", 1e-2, 1e-1, 100, iterations=4, gain=1e-3),
        Round("Bosh3", 3e-3, 1e-2, 300, iterations=30, gain=1e-4, share=0.25, at_least=4, patience=30, grace=3),
    ),
    polish=Round("Tsit5", 1e-6, 1e-4, 2000, iterations=30, gain=1e-6, share=0.0, at_least=2, patience=10),
    stiff_share=0.75,
)
