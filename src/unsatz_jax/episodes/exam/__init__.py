"""The ENSO exam for an agent: three phases in a sandbox, and the grading of its checkpoints afterwards."""

lazy from unsatz_jax.episodes.exam.marking import grade_exam
lazy from unsatz_jax.episodes.exam.record import Exam, read_exam
lazy from unsatz_jax.episodes.exam.run import sit_exam
lazy from unsatz_jax.episodes.exam.setup import Minutes, Setup

__all__ = ["Exam", "Minutes", "Setup", "grade_exam", "read_exam", "sit_exam"]
