"""The ENSO exam: observations, the grader, tuning, simplifying, and the built-in models."""

lazy from unsatz_jax.enso.builtin import builtin_names, show
lazy from unsatz_jax.enso.comparison import difference, standings, to_frame
lazy from unsatz_jax.enso.download import fetch
lazy from unsatz_jax.enso.exporting import export
lazy from unsatz_jax.enso.gate import check_indices
lazy from unsatz_jax.enso.grading import grade, grade_many
lazy from unsatz_jax.enso.indices import build_indices
lazy from unsatz_jax.enso.observations import Observations
lazy from unsatz_jax.enso.plume import Plume, forecast
lazy from unsatz_jax.enso.result import Grade
lazy from unsatz_jax.enso.sandbox import Isolation
lazy from unsatz_jax.enso.simplification import Reduction, Simplification, simplify
lazy from unsatz_jax.enso.tuning import Tuned, tune
lazy from unsatz_jax.enso.twin import load_observations

__all__ = [
    "Grade", "Isolation", "Observations", "Plume", "Reduction", "Simplification", "Tuned", "build_indices",
    "builtin_names", "check_indices", "difference", "export", "fetch", "forecast", "grade", "grade_many",
    "load_observations", "show", "simplify", "standings", "to_frame", "tune",
]  # fmt: skip
