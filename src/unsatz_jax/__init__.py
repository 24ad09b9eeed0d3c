"""Write scientific models as short programs; fit, simulate and rank thousands at a time."""

lazy from unsatz_jax.analysis.equivalent import equivalent
lazy from unsatz_jax.analysis.fit import fit, fit_each
lazy from unsatz_jax.analysis.fit_result import FitResult
lazy from unsatz_jax.analysis.score import score
lazy from unsatz_jax.analysis.simulate import simulate
lazy from unsatz_jax.analysis.smooth import smooth
lazy from unsatz_jax.discovery.discover import Discovery, baselines, discover
lazy from unsatz_jax.engine.model import Model, lower
lazy from unsatz_jax.errors import DataError, ProgramError, SimulationError, UnsatzError
lazy from unsatz_jax.language.parser import parse
lazy from unsatz_jax.language.program import Program
lazy from unsatz_jax.report.enso_figures import plot_plume
lazy from unsatz_jax.report.enso_page import report_grades
lazy from unsatz_jax.report.figures import plot_fit

__all__ = [
    "DataError", "Discovery", "FitResult", "Model", "Program", "ProgramError", "SimulationError", "UnsatzError",
    "baselines", "discover", "equivalent", "fit", "fit_each", "lower", "parse", "plot_fit", "plot_plume",
    "report_grades", "score", "simulate", "smooth",
]  # fmt: skip
