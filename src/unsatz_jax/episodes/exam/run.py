"""Put a language model through the exam."""

from collections.abc import Callable
from dataclasses import replace

from unsatz_jax.data.files import PathLike
from unsatz_jax.data.llm import Access, ModelLike
from unsatz_jax.episodes.exam.record import Exam, read_exam
from unsatz_jax.episodes.exam.setup import Setup
from unsatz_jax.errors import DataError
lazy from unsatz_jax.enso.grading import check_seeds
lazy from unsatz_jax.episodes.exam.folder import Folder
lazy from unsatz_jax.episodes.exam.marking import grade_exam
lazy from unsatz_jax.episodes.exam.task import exam_task


def sit_exam(
    model: ModelLike, out: PathLike, setup: Setup | None = None, *, seeds: int | None = None,
    say: Callable[[str], None] = lambda _: None, progress: Callable[[int, int], None] | None = None,
) -> Exam:  # fmt: skip
    """Sit the exam, or go on with the one in `out`, and grade it. After an outage it is left to be run again.

    Args:
        model: PROVIDER/NAME, a model of Inspect's, or an `Access`, whose limits cover all sittings together.
        seeds: how many seeds each grade averages. By default one, or as many as before.
        say: called with a line for each phase, try and checkpoint.
        progress: called with the number of checkpoints that are graded, and the number in all.
    """
    access, setup = Access.of(model), setup or Setup()
    access.opened()  # before anything is written, and before the imports that need Inspect

    check_seeds(seeds)
    folder = Folder(out)
    with folder.held():
        exam = folder.open(access.label, setup)
    if not exam.over:
        used = exam.usage
        if access.token_limit is not None:
            access = replace(access, token_limit=max(0, access.token_limit - used.tokens))
        if access.cost_limit is not None:
            access = replace(access, cost_limit=max(0.0, access.cost_limit - (used.cost or 0.0)))
        log = access.evaluate(exam_task(out, setup, seeds, access.label, say), folder.logs, score=False)
        if (exam := read_exam(out)).status == "unfinished":
            errors = [sample.error.message for sample in log.samples or () if sample.error]
            raise DataError(f"the exam in {out} stopped: {next(iter(errors), 'Inspect ended it')}")
    return grade_exam(out, seeds=seeds, progress=progress) if exam.over else exam
