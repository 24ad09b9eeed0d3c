"""One player's figures on one set of worlds. Each world counts equally, however often it was played."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from statistics import StatisticsError, correlation, fmean

from unsatz_jax.data.llm import Usage
from unsatz_jax.episodes.judgement import FAILURES
from unsatz_jax.episodes.metrics import Mean, Rate, balanced_rate
from unsatz_jax.report.entries import Entry
from unsatz_jax.worlds.family import TWINS, World


def grouped[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _rate(entries: Sequence[Entry], outcome: str = "weak_success") -> Rate | None:
    return balanced_rate([getattr(entry.result, outcome) for entry in entries], [entry.world for entry in entries])


def _mean(entries: Sequence[Entry], value: Callable[[Entry], float | None]) -> Mean | None:
    known = [(found, entry.world) for entry in entries if (found := value(entry)) is not None]
    return Mean.of([found for found, _ in known], [world for _, world in known]) if known else None


def _ps_by_world(entries: Sequence[Entry]) -> dict[World, float]:
    return {world: fmean(e.result.ps for e in own) for world, own in grouped(entries, lambda e: e.world).items()}


def _paired(differences: list[float]) -> Mean | None:
    return Mean.of(differences, bounds=(-1, 1)) if differences else None


@dataclass(frozen=True)
class Success:
    episodes: int
    weak_esr: Rate
    ps: Mean

    @staticmethod
    def of(entries: Sequence[Entry]) -> Success:
        rate, ps = _rate(entries), _mean(entries, lambda entry: entry.result.ps)
        assert rate and ps
        return Success(len(entries), rate, ps)


@dataclass(frozen=True)
class Explanations:
    """Model-labelled. `change` is over the episodes that have both scores."""

    labelled_by: list[str]
    judged: int
    scored: int  # those with a last score, since one item with nothing to assess leaves none
    ses_before: Mean | None
    ses: Mean | None
    change: Mean | None
    ses_of_successes: Mean | None
    ses_of_failures: Mean | None
    correlation_with_ps: float | None  # Pearson's

    @staticmethod
    def of(entries: Sequence[Entry]) -> Explanations | None:
        def before(entry: Entry) -> float | None:
            return entry.record.judgement.before.ses if entry.record.judgement else None

        if not (judgements := [entry.record.judgement for entry in entries if entry.record.judgement]):
            return None
        pairs = [(j.before.ses, j.after.ses) for j in judgements]
        change = _paired([last - first for first, last in pairs if first is not None and last is not None])
        points, outcomes = explained(entries), grouped(entries, lambda entry: entry.result.weak_success)
        try:
            varied = len(points) > 2 and all(len(set(axis)) > 1 for axis in zip(*points, strict=True))
            r = correlation(*zip(*points, strict=True)) if varied else None
        except StatisticsError:  # scores so small that their variance underflows
            r = None
        won, lost = (_mean(outcomes.get(success, []), _ses) for success in (True, False))
        return Explanations(
            sorted({j.labelled_by for j in judgements}), len(judgements), len(points), _mean(entries, before),
            _mean(entries, _ses), change, won, lost, r,
        )  # fmt: skip


def _ses(entry: Entry) -> float | None:
    return entry.record.judgement.after.ses if entry.record.judgement else None


def explained(entries: Sequence[Entry]) -> list[tuple[float, float]]:
    """PS and SES, of each episode that has both."""
    return [(entry.result.ps, ses) for entry in entries if (ses := _ses(entry)) is not None]


@dataclass(frozen=True)
class Failures:
    """Of the episodes without weak success, outages apart. A share is None if no episode could have its label."""

    failed: int
    judged: int
    percent: dict[str, float | None]

    @staticmethod
    def of(entries: Sequence[Entry]) -> Failures:
        failed = [entry.record for entry in entries if not (entry.result.weak_success or entry.record.outage)]
        judged = sum(record.judgement is not None for record in failed)
        counts = Counter(label for record in failed for label in record.failure_labels)
        known = [label for label in FAILURES if (failed if label == "F1" else judged)]
        shares = {label: 100 * counts[label] / len(failed) if label in known else None for label in FAILURES}
        return Failures(len(failed), judged, shares)


@dataclass(frozen=True)
class Standing:
    """Like other unfinished episodes, outages count against every figure but `weak_esr_without_outages`."""

    player: str
    floor: bool  # whether it is a built-in player
    runs: list[str]
    episodes: int
    successes: int
    unfinished: int  # outages apart
    outages: int
    weak_esr: Rate
    weak_esr_without_outages: Rate | None
    strict_esr: Rate | None  # None while an equivalence check is put off
    same_form: Rate | None
    ps: Mean
    extrapolation_ps: Mean | None
    experiments: float  # in an episode
    twins: dict[str, Success]
    collections: dict[str, Success]
    twin_gap: Mean | None  # the Original's PS less the Counterfactual's, family by family
    ps_over_floor: Mean | None  # over the built-in player with the highest PS, world by world
    explanations: Explanations | None
    failures: Failures
    usage: Usage | None  # summed over the `metered` episodes
    metered: int
    rank: int | None = None  # the floor has none

    @staticmethod
    def of(entries: Sequence[Entry], floor: Sequence[Entry]) -> Standing:
        """`floor` holds the episodes of the built-in player to compare with, on the same worlds."""
        first, overall, ps = entries[0], Success.of(entries), _ps_by_world(entries)
        pairs = (world.family.worlds for world in ps if world.twin == "original")
        twins, usages = grouped(entries, lambda e: e.world.twin), [e.record.usage for e in entries if e.record.usage]
        collections = grouped(entries, lambda entry: entry.world.card.collection)
        reached = [entry for entry in entries if not entry.record.outage]
        return Standing(
            player=first.player,
            floor=first.floor,
            runs=sorted({entry.run for entry in entries}),
            episodes=len(entries),
            successes=sum(entry.result.weak_success for entry in entries),
            unfinished=sum(entry.result.status == "unfinished" for entry in reached),
            outages=len(entries) - len(reached),
            weak_esr=overall.weak_esr,
            weak_esr_without_outages=_rate(reached),
            strict_esr=_rate(entries, "strict_success"),
            same_form=_rate(entries, "same_form"),
            ps=overall.ps,
            extrapolation_ps=_mean(entries, lambda entry: entry.result.extrapolation_ps),
            experiments=fmean(entry.result.attempts for entry in entries),
            twins={twin: Success.of(twins[twin]) for twin in TWINS if twin in twins},
            collections={name: Success.of(collections[name]) for name in sorted(collections)},
            twin_gap=_paired([ps[original] - ps[other] for original, other in pairs if other in ps]),
            ps_over_floor=None if first.floor else _paired([ps[w] - low for w, low in _ps_by_world(floor).items()]),
            explanations=Explanations.of(entries),
            failures=Failures.of(entries),
            usage=reduce(add, usages) if usages else None,
            metered=len(usages),
        )
