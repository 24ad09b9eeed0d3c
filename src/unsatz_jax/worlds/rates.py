"""How often something succeeds, with a confidence interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Rate:
    """In percent, with Wilson's 95% interval."""

    percent: float
    low: float
    high: float

    @staticmethod
    def of(outcomes: Sequence[bool | None]) -> Rate | None:
        return None if None in outcomes else Rate.counted(sum(map(bool, outcomes)), len(outcomes))

    @staticmethod
    def counted(successes: float, n: float) -> Rate:
        share = successes / n
        centre, half = share + _Z**2 / (2 * n), _Z * math.sqrt(share * (1 - share) / n + (_Z / (2 * n)) ** 2)
        low, high = (min(max(100 * (centre + side * half) / (1 + _Z**2 / n), 0), 100) for side in (-1, 1))
        return Rate(100 * share, low, high)
