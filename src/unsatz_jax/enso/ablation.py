"""The search for small reductions: rank the groups by what each costs, and remove ever more of them in that order."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from unsatz_jax.enso.candidates import Candidate, Mechanism, Reducer
from unsatz_jax.enso.screen import Screen, Trial
from unsatz_jax.enso.term_groups import MOST_GROUPS, Group

#: Called with a stage's grades that are done, their number, and its name.
Progress = Callable[[int, int, str], None]

MECHANISMS = tuple(Mechanism(*both) for both in product((False, True), repeat=2))
_FIRST_CUTS, _LATER_CUTS = np.arange(1, 9) / 8, np.arange(1, 6) / 7
_CONTEST_CUTS = (0.02, 0.07, 0.15, 0.3)
_REFINEMENTS = 2
_NEAR_MISS = 2.0  # times the loss that the screen allows
_FRONT_FINALISTS, _PASSING_FINALISTS = 6, 3


class _Effect(NamedTuple):
    """Of removing one group. The numbers are for each term that is saved."""

    vital: bool  # to the skewness, or to having scores at all
    loss: float
    disturbance: float  # of all scores, up or down
    gain: float  # of the composite


def corners(reducer: Reducer) -> list[Candidate]:
    """With and without all nonlinear terms, and all of the noise's dependence on the state."""
    kinds = [{"nonlinear": not kept.nonlinear, "noise state": not kept.multiplicative} for kept in MECHANISMS[::-1]]
    return list(dict.fromkeys(reducer.without(g for g in reducer.groups if gone.get(g.kind)) for gone in kinds))


def front(trials: Iterable[Trial], merit: Callable[[Trial], float] = lambda t: t.grade.composite) -> list[Trial]:
    """From small to large, those that are better than every smaller one."""
    found: list[Trial] = []
    for trial in sorted((t for t in trials if t.grade.by_seed), key=lambda t: (t.candidate.size, -merit(t))):
        if not found or merit(trial) > merit(found[-1]):
            found.append(trial)
    return found


def passing(trials: Iterable[Trial]) -> dict[Mechanism, list[Trial]]:
    """Those of each mechanism that has any, from small to large."""
    ordered = sorted((t for t in trials if t.passes), key=lambda t: (t.candidate.size, -t.grade.composite))
    found = {mechanism: [t for t in ordered if t.candidate.mechanism == mechanism] for mechanism in MECHANISMS}
    return {mechanism: some for mechanism, some in found.items() if some}


def best(trials: Iterable[Trial]) -> dict[Mechanism, Trial]:
    """The highest composite that passes, of each mechanism that has any."""
    return {mechanism: max(some, key=lambda t: t.grade.composite) for mechanism, some in passing(trials).items()}


def rivals(trials: Iterable[Trial]) -> list[Trial]:
    """The best linear-multiplicative and the best nonlinear-additive, if both pass."""
    found = [trial for mechanism, trial in best(trials).items() if sum(mechanism) == 1]
    return found if len(found) == 2 else []


def search(reducer: Reducer, probe: Screen, judge: Screen, progress: Progress) -> list[Candidate]:
    """The finalists. `probe` only ranks groups, so it may have fewer seeds than `judge`."""

    def run(screen: Screen, stage: str, candidates: Iterable[Candidate]) -> list[Trial]:
        return screen.run(candidates, lambda done, total: progress(done, total, stage))

    def probed(bases: list[Candidate], stage: str) -> list[dict[Group, _Effect]]:
        singles = [_single_removals(reducer, base) for base in bases]
        run(probe, stage, [*bases, *(candidate for each in singles for candidate in each.values())])
        return [
            {group: _effect(probe.trials[base], probe.trials[less]) for group, less in each.items()}
            for base, each in zip(bases, singles, strict=True)
        ]

    starts = corners(reducer)
    (effects,) = probed([judge.whole], "Round 1: single groups")
    paths = [candidate for start in starts for candidate in _path(reducer, start, effects, _by_loss, _FIRST_CUTS)]
    run(judge, "Round 1: reductions", [*starts, *paths])
    # A group's effect changes as others go, so the leaders are probed afresh.
    refined = {judge.whole}
    for number in range(2, 2 + _REFINEMENTS):
        leaders = [trial.candidate for trial in _leaders(judge.trials.values())]
        bases, paths = _affordable(reducer, [leader for leader in leaders if leader not in refined]), []
        refined.update(bases)
        for base, effects in zip(bases, probed(bases, f"Round {number}: single groups"), strict=True):
            paths += _path(reducer, base, effects, _by_loss, _LATER_CUTS**2)
            paths += _path(reducer, base, effects, _by_disturbance, _LATER_CUTS)
        run(judge, f"Round {number}: reductions", paths)
    # The rounds above seek small models, but a contest is won by the score, so each side gets one round to raise it.
    bases = [trial.candidate for trial in rivals(judge.trials.values())]
    both = zip(bases, probed(bases, "Contest: single groups"), strict=True)
    paths = [less for base, effects in both for less in _path(reducer, base, effects, _by_composite, _CONTEST_CUTS)]
    run(judge, "Contest: reductions", paths)
    return list(dict.fromkeys([*starts, *(trial.candidate for trial in _promising(list(judge.trials.values())))]))


def _single_removals(reducer: Reducer, base: Candidate) -> dict[Group, Candidate]:
    found = {group: reducer.without({*base.removed, group}) for group in reducer.groups if group not in base.removed}
    return {group: candidate for group, candidate in found.items() if candidate != base}


def _effect(base: Trial, less: Trial) -> _Effect:
    if not (base.skewness and less.skewness):
        return _Effect(True, np.inf, np.inf, -np.inf)
    saved = max(1, base.candidate.size - less.candidate.size)
    unskews = base.skewness.positive and not less.skewness.positive
    changes = (
        less.spent - base.spent,
        np.abs(less.losses - base.losses).sum(),
        less.grade.composite - base.grade.composite,
    )
    return _Effect(unskews, *(change / saved for change in changes))


def _by_loss(effect: _Effect) -> tuple[bool, float]:
    return effect.vital, effect.loss


def _by_disturbance(effect: _Effect) -> tuple[bool, float]:
    """Removals that each gain may not gain together, whereas those that change nothing still change nothing."""
    return effect.vital, effect.disturbance


def _by_composite(effect: _Effect) -> tuple[bool, float]:
    return effect.vital, -effect.gain


def _path(
    reducer: Reducer,
    base: Candidate,
    effects: dict[Group, _Effect],
    key: Callable[[_Effect], tuple[bool, float]],
    cuts: Iterable[float],
) -> list[Candidate]:
    """The base without the first groups in an order, up to each share of them."""
    left = sorted((group for group in effects if group not in base.removed), key=lambda group: key(effects[group]))
    return [reducer.without({*base.removed, *left[: int(np.ceil(cut * len(left)))]}) for cut in cuts]


def _leaders(trials: Collection[Trial]) -> list[Trial]:
    """The smallest that passes of each mechanism that could win, and the near miss of one that has none."""
    qualified = passing(trials)
    sources = min(map(sum, qualified), default=2)
    found = [some[0] for mechanism, some in qualified.items() if sum(mechanism) == sources]
    for mechanism in (m for m in MECHANISMS if m not in qualified and sum(m) <= sources):
        misses = [t for t in trials if t.candidate.mechanism == mechanism and "skewness" not in t.failures]
        found += sorted((trial for trial in misses if trial.spent < _NEAR_MISS), key=lambda trial: trial.spent)[:1]
    return found


def _affordable(reducer: Reducer, bases: list[Candidate]) -> list[Candidate]:
    """The first, and as many more as a round has grades for."""
    probes = np.cumsum([len(reducer.groups) - len(base.removed) for base in bases])
    return bases[: max(1, int((probes <= MOST_GROUPS).sum()))]


def _promising(trials: list[Trial]) -> list[Trial]:
    """Some of the front, and the leaders. Of each mechanism, the best, and some from the smallest to the safest."""
    found = _thinned(front(trials), _FRONT_FINALISTS) + _leaders(trials) + list(best(trials).values())
    for some in passing(trials).values():
        found += _thinned(front(some, lambda t: -max(t.spent, 0.5)), _PASSING_FINALISTS)
    return found


def _thinned[Item](items: Sequence[Item], most: int) -> list[Item]:
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
