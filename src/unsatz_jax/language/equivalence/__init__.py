"""Whether two programs mean the same, and whether a law is defined on its whole domain."""

from unsatz_jax.language.equivalence.domain import Ranges
from unsatz_jax.language.equivalence.singularities import undefined_point
from unsatz_jax.language.equivalence.verdict import Equivalence, equivalent

__all__ = ["Equivalence", "Ranges", "equivalent", "undefined_point"]
