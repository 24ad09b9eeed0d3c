"""The ENSO exam: observations, the grader, tuning, simplifying, and the built-in models."""

from typing import TYPE_CHECKING

from unsatz_jax.lazy import lazy_names

if TYPE_CHECKING:
    from unsatz_jax.enso.builtin import builtin_names as builtin_names
    from unsatz_jax.enso.builtin import show as show
    from unsatz_jax.enso.comparison import difference as difference
    from unsatz_jax.enso.comparison import standings as standings
    from unsatz_jax.enso.comparison import to_frame as to_frame
    from unsatz_jax.enso.download import fetch as fetch
    from unsatz_jax.enso.exporting import export as export
    from unsatz_jax.enso.gate import check_indices as check_indices
    from unsatz_jax.enso.grading import grade as grade
    from unsatz_jax.enso.grading import grade_many as grade_many
    from unsatz_jax.enso.indices import build_indices as build_indices
    from unsatz_jax.enso.observations import Observations as Observations
    from unsatz_jax.enso.plume import Plume as Plume
    from unsatz_jax.enso.plume import forecast as forecast
    from unsatz_jax.enso.result import Grade as Grade
    from unsatz_jax.enso.sandbox import Isolation as Isolation
    from unsatz_jax.enso.simplification import Reduction as Reduction
    from unsatz_jax.enso.simplification import Simplification as Simplification
    from unsatz_jax.enso.simplification import simplify as simplify
    from unsatz_jax.enso.tuning import Tuned as Tuned
    from unsatz_jax.enso.tuning import tune as tune
    from unsatz_jax.enso.twin import load_observations as load_observations

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "builtin": ("builtin_names", "show"),
        "comparison": ("difference", "standings", "to_frame"),
        "download": ("fetch",),
        "exporting": ("export",),
        "gate": ("check_indices",),
        "grading": ("grade", "grade_many"),
        "indices": ("build_indices",),
        "observations": ("Observations",),
        "plume": ("Plume", "forecast"),
        "result": ("Grade",),
        "sandbox": ("Isolation",),
        "simplification": ("Reduction", "Simplification", "simplify"),
        "tuning": ("Tuned", "tune"),
        "twin": ("load_observations",),
    },
)
