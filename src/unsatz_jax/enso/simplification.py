"""Simplify an ENSO model by structural ablation, and name the mechanism of its asymmetry."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unsatz_jax.analysis.options import check_seed, check_whole
from unsatz_jax.data.blocks import Code, Lines, as_html
from unsatz_jax.data.files import PathLike, for_json, write_text
from unsatz_jax.data.journal import Journal
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.ablation import Progress, best, corners, front, passing, rivals, search
from unsatz_jax.enso.candidates import Mechanism, Reducer
from unsatz_jax.enso.comparison import Difference, difference
from unsatz_jax.enso.entrants import ModelLike, load_one
from unsatz_jax.enso.expansion import Algebra
from unsatz_jax.enso.grading import MAX_SEEDS
from unsatz_jax.enso.refit import Refit, long_run
from unsatz_jax.enso.result import PARTS, Grade
from unsatz_jax.enso.screen import Screen, Skewness, Trial
from unsatz_jax.enso.term_groups import Anatomy
from unsatz_jax.enso.twin import ObservationsLike, load_observations
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Program
lazy from unsatz_jax.enso.simplification_summary import simplification_blocks

SEARCH_SEEDS = 3
_OFTEN = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    """A finalist of the search, judged on seeds that the search did not use."""

    name: str
    text: str  # an ordinary program
    size: int
    mechanism: str
    removed: tuple[str, ...]
    grade: Grade
    change: Difference | None  # from the original, if it has scores
    skewness: Skewness | None
    failures: tuple[str, ...]  # of the screen
    passes_clearly: bool  # by two standard errors

    @property
    def passes(self) -> bool:
        return not self.failures

    def save(self, path: PathLike) -> None:
        write_text(path, self.text)

    def to_dict(self) -> dict[str, Any]:
        stderr = self.grade.stderr
        result: dict[str, Any] = for_json(
            {"name": self.name, "size": self.size, "mechanism": self.mechanism, "status": self.grade.status}
            | {"passes": self.passes, "passes_clearly": self.passes_clearly, "failures": list(self.failures)}
            | {part: getattr(self.grade, part) for part in PARTS}
            | {"stderr": stderr and {part: stderr[part] for part in PARTS}}
            | {"change": self.change and asdict(self.change), "skewness": self.skewness and self.skewness._asdict()}
            | {"removed": list(self.removed), "program": self.text}
        )
        return result

    def _caption(self) -> str:
        screen = "passes" if self.passes else f"fails on {', '.join(self.failures)}"
        return f"{self.name}: {self.mechanism}, size {self.size}, composite {self.grade.composite:.3f}, {screen}"

    def __repr__(self) -> str:
        return f"<Reduction {self._caption()}>"

    def _repr_html_(self) -> str:
        return as_html([Lines([self._caption()]), Code(self.text)])


@dataclass(frozen=True, eq=False, repr=False)
class Simplification:
    model: str
    original: Reduction
    mechanism: str | None  # None if nothing passes the screen, not even the original
    chosen: Reduction | None  # the smallest of that mechanism that passes, clearly if any does
    reductions: tuple[Reduction, ...]  # the finalists from small to large, and then the original
    front: tuple[Reduction, ...]  # those with a higher composite than every smaller one
    corners: tuple[Reduction, ...]
    best: dict[str, Reduction]  # the highest composite of each mechanism that passes
    contest: Difference | None  # linear-multiplicative less nonlinear-additive, if both pass
    groups: tuple[str, ...]
    candidates: int  # how many the search graded
    search_seeds: tuple[int, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        def names(reductions: tuple[Reduction, ...]) -> list[str]:
            return [reduction.name for reduction in reductions]

        grade = self.original.grade
        result: dict[str, Any] = for_json(
            {"model": self.model, "mechanism": self.mechanism, "chosen": self.chosen and self.chosen.to_dict()}
            | {"front": names(self.front), "corners": names(self.corners)}
            | {"best": {mechanism: reduction.name for mechanism, reduction in self.best.items()}}
            | {"contest": self.contest and asdict(self.contest)}
            | {"reductions": [reduction.to_dict() for reduction in self.reductions]}
            | {"groups": list(self.groups), "candidates": self.candidates, "notes": list(self.notes)}
            | {"search_seeds": list(self.search_seeds), "seeds": list(grade.seeds)}
            | {"observations": grade.observations.describe()}
        )
        return result

    def __repr__(self) -> str:
        found = self.chosen and f"{self.mechanism}, of size {self.chosen.size} from {self.original.size}"
        return f"<Simplification of {self.model}: {found or 'nothing passes the screen'}>"

    def _repr_html_(self) -> str:
        return as_html(simplification_blocks(self))


def simplify(
    model: ModelLike, obs: ObservationsLike = None, *, seed: int = 0, seeds: int = 8, progress: Progress | None = None,
    journal: Journal | None = None,
) -> Simplification:  # fmt: skip
    """Remove groups of terms from a model, refit the rest to a long run of it, and keep what still scores as well.

    Args:
        model: a `Program`, its text, a built-in name or a `.uz` file.
        obs: a folder of observations, `"twin"` for a synthetic record, or by default what `fetch` downloaded.
        seed: the first of the search's three seeds.
        seeds: how many of the seeds after those confirm the finalists. Every score in the result is from these.
        progress: called with the number of a stage's grades that are done, the number in all, and the stage's name.
        journal: keeps finished grades, so that the same call goes on after an interruption.
    """
    check_seed(seed)
    check_whole(seeds=seeds)
    if not 2 <= seeds <= MAX_SEEDS:
        raise DataError(f"--seeds is between 2 and {MAX_SEEDS}, not {seeds}")
    name, member = load_one(model)
    if isinstance(member, Path):
        raise DataError(f"{name} is a submission folder, whose terms cannot be read. Write the model as a program.")
    family, progress = member[0], progress or (lambda *_: None)
    anatomy, observations = Anatomy(Algebra(family)), load_observations(obs)
    samples = long_run(family, seed)
    reducer = Reducer(anatomy, Refit(anatomy, samples))

    unseen = seed + SEARCH_SEEDS
    probe, judge, confirmation = (
        Screen(reducer.without(()), family.program, observations, some, journal)
        for some in (range(seed, seed + 1), range(seed, unseen), range(unseen, unseen + seeds))
    )
    finalists = search(reducer, probe, judge, progress)
    trials = confirmation.run(finalists, lambda done, total: progress(done, total, "Confirming"))
    reductions = _described(trials, reducer)
    at_corners = [confirmation.trials[corner] for corner in corners(reducer)]
    sides = [reductions[trial].grade for trial in rivals(trials)]
    contest = difference(sides[0], sides[1]) if sides else None
    tied = contest is not None and not contest.significant
    mechanism = verdict(_composites(best(trials).values()), _composites(at_corners), tied)
    chosen = None if mechanism is None else min(passing(trials)[mechanism], key=lambda trial: not trial.passes_clearly)
    original = reductions[confirmation.trials[confirmation.whole]]
    return Simplification(
        model=name,
        original=original,
        mechanism=str(mechanism) if chosen else None,
        chosen=reductions[chosen] if chosen else None,
        reductions=tuple(reductions.values()),
        front=tuple(reductions[trial] for trial in front(trials)),
        corners=tuple(reductions[trial] for trial in at_corners),
        best={str(kind): reductions[trial] for kind, trial in best(trials).items()},
        contest=contest,
        groups=tuple(map(str, reducer.groups)),
        candidates=len(probe.trials.keys() | judge.trials.keys()) - 1,
        search_seeds=tuple(judge.seeds),
        notes=(*original.grade.flags, *_bounds_that_bind(family.program, samples)),
    )


def verdict(passed: dict[Mechanism, float], at_corners: dict[Mechanism, float], tied: bool) -> Mechanism | None:
    """Of the mechanisms that pass, the one with the fewest sources of asymmetry, and then the higher score.

    The seeds would decide between scores that are `tied`, so then the corners do, which differ from the original least.
    """
    scores = at_corners if tied else passed
    return min(passed, key=lambda kind: (sum(kind), -scores.get(kind, 0.0), -passed[kind]), default=None)


def _composites(trials: Iterable[Trial]) -> dict[Mechanism, float]:
    return {trial.candidate.mechanism: trial.grade.composite for trial in trials if trial.grade.by_seed}


def _described(trials: list[Trial], reducer: Reducer) -> dict[Trial, Reduction]:
    found = {}
    for number, trial in enumerate(sorted(trials, key=lambda t: (t.grade is t.original, t.candidate.size)), 1):
        candidate, whole = trial.candidate, trial.grade is trial.original
        name = "original" if whole else f"R{number}"
        grade = replace(trial.grade, model=name)
        change = (
            difference(grade, replace(trial.original, model="original"), max(1, len(trials) - 1))
            if grade.by_seed
            else None
        )
        removed = tuple(str(group) for group in reducer.groups if group in candidate.removed)
        found[trial] = Reduction(
            name, candidate.text, candidate.size, str(candidate.mechanism), removed, grade, change, trial.skewness,
            trial.failures, trial.passes_clearly,
        )  # fmt: skip
    return found


def _bounds_that_bind(program: Program, samples: dict[str, Floats]) -> list[str]:
    shares = {state.name: np.isin(samples[state.name], state.bounds).mean() for state in program.states}
    return [
        f"{name} is at a bound {share:.0%} of the time. Bounds stay in every reduction and do not count as "
        "nonlinear, so they may be the cause of the asymmetry."
        for name, share in shares.items()
        if share > _OFTEN
    ]
