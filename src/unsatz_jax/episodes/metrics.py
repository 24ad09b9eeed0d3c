"""Success rates over episodes, with their confidence intervals."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from unsatz_jax.episodes.result import Result
from unsatz_jax.worlds.rates import Rate as Rate


@dataclass(frozen=True)
class Summary:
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
    summaries = []
    for key in sorted(groups, key=str):
        group = groups[key]
        beyond = [result.extrapolation_ps for result in group if result.extrapolation_ps is not None]
        failed = ["F1" in result.failure_labels for result in group if not result.weak_success]
        rates = (Rate.of([getattr(r, name) for r in group]) for name in ("weak_success", "strict_success", "same_form"))
        counts = len(group), sum(result.status == "unfinished" for result in group)
        scores = fmean(result.ps for result in group), fmean(beyond) if beyond else None
        summaries.append(Summary(*key, *counts, *scores, *rates, 100 * fmean(failed) if failed else None))  # type: ignore[call-arg]
    return summaries
