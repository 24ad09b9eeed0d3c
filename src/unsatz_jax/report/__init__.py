"""Figures, and self-contained pages."""

from typing import TYPE_CHECKING

from unsatz_jax.lazy import lazy_names

if TYPE_CHECKING:
    from unsatz_jax.report.runs import RunReport as RunReport
    from unsatz_jax.report.runs import report_runs as report_runs

__all__, __getattr__, __dir__ = lazy_names(__name__, {"runs": ("RunReport", "report_runs")})
