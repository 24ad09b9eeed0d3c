"""Fair comparisons of ENSO exams: a board holds those of one variant, on one set of observations."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from operator import add
from pathlib import Path
from statistics import fmean
from typing import Any

from unsatz_jax.data.llm import Usage
from unsatz_jax.episodes.exam import record
from unsatz_jax.episodes.exam.record import Exam, Score, Variant, read_exam
from unsatz_jax.episodes.metrics import Mean
from unsatz_jax.errors import DataError
from unsatz_jax.report.standings import grouped

PARTS = record.PARTS[1:]  # of the composite


@dataclass(frozen=True)
class Sitting:
    player: str
    run: str
    exam: Exam

    @staticmethod
    def read(folder: Path, run: str, by_run: bool) -> Sitting:
        exam = read_exam(folder)
        try:
            json.dumps(asdict(exam), allow_nan=False)
        except ValueError:  # a NaN would rank first
            raise DataError(f"{folder}: the exam's record has a number that is not finite") from None
        return Sitting(f"{exam.player} ({run})" if by_run else exam.player, run, exam)

    @property
    def score(self) -> Score | None:
        """The final checkpoint's, if that could be graded."""
        final = self.exam.final
        return final.score if final and final.composite is not None else None

    @property
    def decided(self) -> bool:
        return self.exam.over and not (self.exam.final and self.exam.final.score is None)


def composite(score: Score, seeds: int) -> Mean | None:
    """With its interval over the seeds of the grade."""
    if score.composite is None:
        return None
    return Mean.around(score.composite, score.stderr or 0.0, 1 if score.stderr is None else seeds)


@dataclass(frozen=True)
class ExamStanding:
    """An exam that ended without a model that can be graded counts as 0. One that is not decided does not count."""

    player: str
    exams: int
    failed: int
    outages: int
    undecided: int  # unfinished or not yet graded, outages apart
    composite: Mean | None  # its interval is over the exams, or for one exam over the seeds of its grade
    parts: dict[str, float]
    best_checkpoint: float | None  # the mean of each exam's best
    usage: Usage
    rank: int | None = None

    @staticmethod
    def of(sittings: Sequence[Sitting]) -> ExamStanding:
        decided, outages = [one for one in sittings if one.decided], sum(s.exam.status == "outage" for s in sittings)

        def values(name: str) -> list[float]:
            return [getattr(one.score, name, None) or 0.0 for one in decided]

        mean = Mean.of(values("composite")) if decided else None
        if len(decided) == 1 and decided[0].score:
            mean = composite(decided[0].score, len(decided[0].exam.seeds))
        best = [getattr(one.exam.best, "composite", 0.0) for one in decided]
        return ExamStanding(
            sittings[0].player, len(sittings), sum(not one.score for one in decided), outages,
            len(sittings) - len(decided) - outages, mean, {part: fmean(values(part)) for part in PARTS if decided},
            fmean(best) if best else None, reduce(add, (one.exam.usage for one in sittings)),
        )  # fmt: skip


@dataclass(frozen=True)
class ExamBoard:
    variant: Variant
    mutations: tuple[str, ...]
    standings: list[ExamStanding]
    ceiling: Score | None
    references: dict[str, Score]
    seeds: int  # how many the ceiling and the references were graded with
    sittings: list[Sitting] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        exams = [{"run": one.run} | one.exam.to_dict() for one in self.sittings]
        for exam in exams:
            del exam["world_seed"]  # with it, anyone could work out the mutations
        found = asdict(replace(self, sittings=[]))
        return {key: value for key, value in found.items() if key != "sittings"} | {"exams": exams}


def exam_boards(sittings: Sequence[Sitting]) -> list[ExamBoard]:
    found = []
    for variant, own in grouped(sittings, lambda one: one.exam.variant).items():
        standings = [ExamStanding.of(each) for each in grouped(own, lambda one: one.player).values()]
        scores = [standing.composite.value for standing in standings if standing.composite]
        standings = [
            replace(s, rank=1 + sum(other > s.composite.value for other in scores)) if s.composite else s
            for s in standings
        ]
        standings.sort(key=lambda standing: (standing.rank or len(own) + 1, standing.player))
        # One exam gives all the yardsticks, so that they share their seeds.
        exam = max((one.exam for one in own), key=lambda exam: (bool(exam.ceiling), len(exam.references)))
        references = dict(exam.references)
        if exam.unmutated and exam.unmutated not in references.values():
            references["unmutated model"] = exam.unmutated
        mutations = max(one.exam.mutations for one in own)  # an exam names them only when it is over
        found.append(ExamBoard(variant, mutations, standings, exam.ceiling, references, len(exam.seeds), own))
    return sorted(found, key=lambda board: -len(board.sittings))
