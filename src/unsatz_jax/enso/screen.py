"""The paper's screen for a reduction: it keeps most of every score, and its TE is still positively skewed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unsatz_jax.data.journal import Journal
from unsatz_jax.data.resuming import key_for, packed, resumed, unpacked
from unsatz_jax.engine.batch import share_out
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.workers import Worker
from unsatz_jax.enso.candidates import Candidate
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.fleet import lone_free_run
from unsatz_jax.enso.grading import grade_many
from unsatz_jax.enso.jobs import cpu_workers
from unsatz_jax.enso.observations import RECORD_MONTHS, Observations
from unsatz_jax.enso.protocol import SPIN_UP_MONTHS
from unsatz_jax.enso.result import PARTS, Grade
from unsatz_jax.errors import SimulationError
from unsatz_jax.language.program import Program

SHARES = dict(zip(PARTS, (0.95, 0.9, 0.9, 0.9), strict=True))
# In standard errors. A symmetric model's sample skewness is positive half of the time, so the sign is not enough.
_SKEWED, _CLEAR = 3.0, 2.0


class Skewness(NamedTuple):
    """Of monthly TE in the exam's free runs. The error comes from the scatter of their 70-year segments."""

    mean: float
    stderr: float

    @property
    def positive(self) -> bool:
        return self.mean > _SKEWED * self.stderr


def skewnesses(programs: Sequence[Program], seeds: Sequence[int], journal: Journal | None = None) -> list[Skewness]:
    families = list(map(Family.of, programs))

    def by_segment(job: tuple[int, int], _: Worker) -> Floats:
        monthly = lone_free_run(families[job[1]], job[0])[0]
        segments = monthly[1, SPIN_UP_MONTHS:].reshape(-1, RECORD_MONTHS)
        with np.errstate(all="ignore"):  # TE may be constant, or may run away
            z = (segments - segments.mean()) / segments.std()
            cubes = z * z * z
            # The further terms sum to zero. They carry the errors of the run's mean and variance into the scatter.
            return np.asarray((cubes - 3 * z - 1.5 * cubes.mean() * (z * z - 1)).mean(axis=1))

    def run(jobs: Sequence[tuple[int, int]]) -> Iterable[tuple[tuple[int, int], Floats]]:
        return share_out(by_segment, jobs, cpu_workers(len(jobs)))

    def key(job: tuple[int, int]) -> str:
        return key_for("skewness", families[job[1]].fingerprint, job[0])

    jobs = [(seed, i) for seed in seeds for i in range(len(families))]
    found = dict(resumed(journal, jobs, run, key, packed, unpacked))
    pooled = (np.concatenate([found[seed, i] for seed in seeds]) for i in range(len(families)))
    return [Skewness(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))) for values in pooled]


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's grade beside the original's, on the same seeds."""

    candidate: Candidate
    grade: Grade
    original: Grade
    skewness: Skewness | None  # if it has scores

    def _margins(self) -> Floats:
        """[part, seed]: how far each score is above its share of the original's."""
        ours, theirs = self.grade.by_seed, self.original.by_seed
        return np.array([getattr(ours, part) - share * getattr(theirs, part) for part, share in SHARES.items()])

    @property
    def failures(self) -> tuple[str, ...]:
        """The scores that fall short and `skewness`, or else the status of a grade that has no scores."""
        if self.skewness is None:
            return (self.grade.status,)
        short = [part for part, margin in zip(SHARES, self._margins().mean(axis=1), strict=True) if margin < 0]
        return (*short, *["skewness"] * (not self.skewness.positive))

    @property
    def passes(self) -> bool:
        return not self.failures

    @property
    def passes_clearly(self) -> bool:
        """By more than the noise of the seeds, so that other seeds would agree."""
        if not self.passes or len(self.grade.seeds) < 2:
            return False
        margins = self._margins()
        return bool((margins.mean(axis=1) >= _CLEAR * margins.std(axis=1, ddof=1) / np.sqrt(margins.shape[1])).all())

    @property
    def losses(self) -> Floats:
        """Of each score, in units of the loss that the screen allows. They are infinite if it has no scores."""
        if self.skewness is None:
            return np.full(len(SHARES), np.inf)
        scores = [(getattr(self.original, part), getattr(self.grade, part), share) for part, share in SHARES.items()]
        return np.array([(1 - ours / theirs) / (1 - share) if theirs else 0.0 for theirs, ours, share in scores])

    @property
    def spent(self) -> float:
        return float(self.losses.max())


@dataclass(frozen=True)
class Screen:
    """Tries candidates on one set of seeds, each only once."""

    whole: Candidate
    program: Program  # the whole as it was written, which is graded in its place
    observations: Observations
    seeds: range
    journal: Journal | None = None
    trials: dict[Candidate, Trial] = field(default_factory=dict)

    def run(self, candidates: Iterable[Candidate], progress: Callable[[int, int], None]) -> list[Trial]:
        candidates = list(candidates)
        if new := [candidate for candidate in dict.fromkeys([self.whole, *candidates]) if candidate not in self.trials]:
            models = [self.program if candidate == self.whole else candidate.text for candidate in new]
            grades = grade_many(
                models,
                self.observations,
                seed=self.seeds[0],
                seeds=len(self.seeds),
                progress=progress,
                journal=self.journal,
            )
            original = self.trials[self.whole].grade if self.trials else grades[0]
            if original.by_seed is None:
                raise SimulationError(f"the model has no score to keep: {original.message}")
            scored = [grade.program for grade in grades if grade.by_seed and grade.program]
            skews = iter(skewnesses(scored, self.seeds, self.journal))
            for candidate, grade in zip(new, grades, strict=True):
                self.trials[candidate] = Trial(candidate, grade, original, next(skews) if grade.by_seed else None)
        return [self.trials[candidate] for candidate in candidates]
