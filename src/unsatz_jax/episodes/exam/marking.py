"""Grading an exam's checkpoints, and the models that they are measured against."""

from collections.abc import Callable
from pathlib import Path

from unsatz_jax.data.files import PathLike
from unsatz_jax.enso.counterfactual import UNMUTATED
from unsatz_jax.enso.grading import check_seeds, grade_many
from unsatz_jax.enso.result import PARTS, Grade
from unsatz_jax.enso.sandbox import Isolation
from unsatz_jax.episodes.exam.folder import Folder
from unsatz_jax.episodes.exam.record import Exam, Score, is_exam, read_exam
from unsatz_jax.errors import DataError

_REFERENCES = ("reference", UNMUTATED)
_AT_ONCE = 8  # grades that an interruption can lose


def _score(grade: Grade) -> Score:
    if grade.status != "ok":
        return Score(grade.status, grade.message.encode(errors="replace").decode())
    stderr = grade.stderr["composite"] if grade.stderr else None
    return Score("ok", **{part: getattr(grade, part) for part in PARTS}, stderr=stderr, flags=grade.flags)


def grade_exam(
    out: PathLike, *, seeds: int | None = None, again: bool = False, progress: Callable[[int, int], None] | None = None
) -> Exam:
    """Grade each checkpoint that has no grade on these seeds, or with `again` all of them, and save the grades.

    `seeds` is by default as many as before, or one.
    """
    if not is_exam(out):
        raise DataError(f"there is no exam in {out}")
    folder = Folder(out)
    with folder.held():
        exam, observations = read_exam(out), folder.observations()
        seeds = (len(exam.seeds) or 1) if seeds is None else seeds
        check_seeds(seeds)
        if again or len(exam.seeds) != seeds:
            exam.seeds, exam.references = tuple(range(seeds)), {}
            for checkpoint in exam.checkpoints:
                checkpoint.score = None

        def scores(models: list[str | Path]) -> list[Score]:
            return list(
                map(_score, grade_many(models, observations, seeds=seeds, isolation=Isolation(hidden=(folder.path,))))
            )

        if not exam.references:
            exam.references = dict(zip(_REFERENCES, scores([*_REFERENCES]), strict=True))
            if exam.variant.counterfactual:
                (exam.ceiling,), exam.unmutated = scores([folder.truth]), exam.references[UNMUTATED]
        if exam.variant.counterfactual and exam.over:
            exam.world_seed, exam.mutations = folder.world()
        waiting = [checkpoint for checkpoint in exam.checkpoints if checkpoint.score is None]
        waiting.sort(key=lambda checkpoint: checkpoint.number != exam.latest)
        for first in range(0, len(waiting), _AT_ONCE):
            batch = waiting[first : first + _AT_ONCE]
            for checkpoint, score in zip(batch, scores([folder.path / each.path for each in batch]), strict=True):
                checkpoint.score = score
            exam.save(out)
            if progress:
                progress(first + len(batch), len(waiting))
        exam.save(out)
    return exam
