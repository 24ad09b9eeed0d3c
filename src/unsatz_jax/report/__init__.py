"""Figures, and self-contained pages."""

lazy from unsatz_jax.report.runs import RunReport, report_runs

__all__ = ["RunReport", "report_runs"]
