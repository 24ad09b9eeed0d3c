"""Phase C's bookkeeping: distinct copies of the submission, and when a nudge is due."""

from pathlib import Path
from typing import Literal

from unsatz_jax.episodes.exam.collecting import PROGRAM, Copy
from unsatz_jax.episodes.exam.record import Checkpoint, Exam
from unsatz_jax.episodes.exam.setup import NUDGES

Cause = Literal["timer", "turn", "close"]


def keep(exam: Exam, folder: Path, copy: Copy, cause: Cause) -> bool:
    """Whether the copy is a new checkpoint. Without a model in it, the last one stands."""
    if not copy.files:
        return False
    digest = copy.digest
    if known := next((each.number for each in exam.checkpoints if each.digest == digest), None):
        exam.latest = known
        return False
    number = len(exam.checkpoints) + 1
    path = f"checkpoints/{number:04d}"
    copy.write(folder / path)  # before the record names it, in case the disk is full
    path += f"/{PROGRAM}" * (PROGRAM in copy.files)
    exam.checkpoints.append(Checkpoint(number, exam.seconds, cause, digest, path))
    exam.latest = number
    return True


def nudge(exam: Exam, every: float) -> str:
    """What to tell an agent that has gone one, two or three times `every` seconds without a new checkpoint."""
    since = exam.checkpoints[-1].seconds if exam.checkpoints else exam.phases[-1].began
    given, idle = sum(moment > since for moment in exam.nudges), exam.seconds - since
    if given >= NUDGES or idle < (given + 1) * every:
        return ""
    exam.nudges.append(exam.seconds)
    return f"No new model has reached /exam/submission for {idle / 60:.0f} minutes. Put your best one there."
