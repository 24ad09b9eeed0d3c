"""Success rates and mean scores over episodes, with their confidence intervals."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

lazy from scipy.special import stdtrit

from unsatz_jax.episodes.display import Listing, Row, figure
from unsatz_jax.episodes.result import Result
from unsatz_jax.worlds.rates import Rate as Rate


@dataclass(frozen=True)
class Mean:
    """With Student's 95% interval, which a single value does not have."""

    value: float
    low: float | None = None
    high: float | None = None

    @staticmethod
    def around(value: float, stderr: float, count: float, bounds: tuple[float, float] = (0, 1)) -> Mean:
        if count < 2:
            return Mean(value)
        half = float(stdtrit(count - 1, 0.975)) * stderr
        return Mean(value, max(value - half, min(bounds[0], value)), min(value + half, max(bounds[1], value)))

    @staticmethod
    def of(
        values: Sequence[float], worlds: Sequence[Hashable] | None = None, bounds: tuple[float, float] = (0, 1)
    ) -> Mean:
        """Given each value's world, the worlds count equally, however often each was played."""
        weights, count = _balanced(worlds or range(len(values)))
        mean = fmean(values, weights)
        variance = fmean([(value - mean) ** 2 for value in values], weights)
        return Mean.around(mean, math.sqrt(variance / max(count - 1, 1)), count, bounds)


def _balanced(worlds: Sequence[Hashable]) -> tuple[list[float], float]:
    """Weights that sum to one in each world, and the number of equal weights that they are worth (Kish's)."""
    counts = Counter(worlds)
    weights = [1 / counts[world] for world in worlds]
    return weights, round(len(counts) ** 2 / math.fsum(weight**2 for weight in weights), 9)


def balanced_rate(outcomes: Sequence[bool | None], worlds: Sequence[Hashable]) -> Rate | None:
    """The worlds count equally. If each was played as often, this is `Rate.of`."""
    if not outcomes or None in outcomes:
        return None
    weights, count = _balanced(worlds)
    share = round(fmean(list(map(bool, outcomes)), weights), 12)  # so that equal rates tie
    return Rate.counted(share * count, count)


def rate_text(rate: Rate, dash: str = "–") -> str:
    return f"{rate.percent:.0f}% ({rate.low:.0f}{dash}{rate.high:.0f})"


@dataclass(frozen=True)
class Summary(Row):
    """Of the planned episodes on the same terms. A rate is None while an equivalence check that it needs is put off."""

    rules: str
    setting: str
    protocol: str
    budget: int | None  # under the paper's rules, or if some world was played on several
    noise: float | None
    collection: str
    twin: str
    episodes: int
    unfinished: int
    ps: float
    extrapolation_ps: float | None
    weak_esr: Rate | None
    strict_esr: Rate | None
    same_form: Rate | None
    f1_percent: float | None  # of the episodes without weak success

    def cells(self) -> dict[str, str]:
        terms = f"{self.rules} {self.setting} {self.protocol}"
        terms += figure(self.budget, " budget {}") + figure(self.noise, " noise {:g}")
        cells = {"terms": terms, "worlds": f"{self.collection}:{self.twin}", "episodes": str(self.episodes)}
        cells |= {"PS": figure(self.ps), "extrapolation": figure(self.extrapolation_ps)}
        rates = {"weak ESR": self.weak_esr, "strict ESR": self.strict_esr, "same form": self.same_form}
        cells |= {name: rate_text(rate, "-") if rate else "" for name, rate in rates.items()}
        return cells | {"F1": figure(self.f1_percent, "{:.0f}%")}

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def summarise(results: Iterable[Result]) -> list[Summary]:
    """A row for each rule set, setting, protocol, noise, collection and twin. A world's budgets are kept apart."""
    results, budgets = list(results), defaultdict(set)
    for r in results:
        budgets[r.rules, r.protocol, r.world].add(r.budget)
    varied = {key[:2] for key, own in budgets.items() if len(own) > 1}
    groups: dict[tuple[Any, ...], list[Result]] = defaultdict(list)
    for r in results:
        budget = r.budget if r.rules == "paper" or (r.rules, r.protocol) in varied else None
        groups[r.rules, r.setting, r.protocol, budget, r.noise, r.collection, r.twin].append(r)
    summaries = Listing[Summary]()
    for key in sorted(groups, key=str):
        group = groups[key]
        beyond = [result.extrapolation_ps for result in group if result.extrapolation_ps is not None]
        failed = [
            "F1" in result.failure_labels for result in group if not result.weak_success and result.status != "outage"
        ]
        rates = (Rate.of([getattr(r, name) for r in group]) for name in ("weak_success", "strict_success", "same_form"))
        counts = len(group), sum(result.status in ("unfinished", "outage") for result in group)
        scores = fmean(result.ps for result in group), fmean(beyond) if beyond else None
        summaries.append(Summary(*key, *counts, *scores, *rates, 100 * fmean(failed) if failed else None))  # type: ignore[call-arg]
    return summaries
