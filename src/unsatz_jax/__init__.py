"""Write scientific models as short programs; fit, simulate and rank thousands at a time."""

from typing import TYPE_CHECKING

from unsatz_jax.lazy import lazy_names

if TYPE_CHECKING:
    from unsatz_jax.analysis.equivalent import equivalent as equivalent
    from unsatz_jax.analysis.fit import fit as fit
    from unsatz_jax.analysis.fit import fit_each as fit_each
    from unsatz_jax.analysis.fit_result import FitResult as FitResult
    from unsatz_jax.analysis.score import score as score
    from unsatz_jax.analysis.simulate import simulate as simulate
    from unsatz_jax.analysis.smooth import smooth as smooth
    from unsatz_jax.discovery.discover import Discovery as Discovery
    from unsatz_jax.discovery.discover import baselines as baselines
    from unsatz_jax.discovery.discover import discover as discover
    from unsatz_jax.engine.model import Model as Model
    from unsatz_jax.engine.model import lower as lower
    from unsatz_jax.errors import DataError as DataError
    from unsatz_jax.errors import ProgramError as ProgramError
    from unsatz_jax.errors import SimulationError as SimulationError
    from unsatz_jax.errors import UnsatzError as UnsatzError
    from unsatz_jax.language.parser import parse as parse
    from unsatz_jax.language.program import Program as Program
    from unsatz_jax.report.enso_figures import plot_plume as plot_plume
    from unsatz_jax.report.enso_page import report_grades as report_grades
    from unsatz_jax.report.figures import plot_fit as plot_fit

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "analysis.equivalent": ("equivalent",),
        "analysis.fit": ("fit", "fit_each"),
        "analysis.fit_result": ("FitResult",),
        "analysis.score": ("score",),
        "analysis.simulate": ("simulate",),
        "analysis.smooth": ("smooth",),
        "discovery.discover": ("Discovery", "baselines", "discover"),
        "engine.model": ("Model", "lower"),
        "errors": ("DataError", "ProgramError", "SimulationError", "UnsatzError"),
        "language.parser": ("parse",),
        "language.program": ("Program",),
        "report.enso_figures": ("plot_plume",),
        "report.enso_page": ("report_grades",),
        "report.figures": ("plot_fit",),
    },
)
