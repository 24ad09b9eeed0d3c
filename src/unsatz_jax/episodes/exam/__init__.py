"""The ENSO exam for an agent: three phases in a sandbox, and the grading of its checkpoints afterwards."""

from typing import TYPE_CHECKING

from unsatz_jax.lazy import lazy_names

if TYPE_CHECKING:
    from unsatz_jax.episodes.exam.marking import grade_exam as grade_exam
    from unsatz_jax.episodes.exam.record import Exam as Exam
    from unsatz_jax.episodes.exam.record import read_exam as read_exam
    from unsatz_jax.episodes.exam.run import sit_exam as sit_exam
    from unsatz_jax.episodes.exam.setup import Minutes as Minutes
    from unsatz_jax.episodes.exam.setup import Setup as Setup

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {"marking": ("grade_exam",), "record": ("Exam", "read_exam"), "run": ("sit_exam",), "setup": ("Minutes", "Setup")},
)
