"""Write scientific models as short programs; fit, simulate and rank thousands at a time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unsatz_jax.analysis.fit import fit as fit
    from unsatz_jax.analysis.fit import fit_each as fit_each
    from unsatz_jax.analysis.fit_result import FitResult as FitResult
    from unsatz_jax.analysis.score import score as score
    from unsatz_jax.analysis.simulate import simulate as simulate
    from unsatz_jax.engine.model import Model as Model
    from unsatz_jax.engine.model import lower as lower
    from unsatz_jax.errors import DataError as DataError
    from unsatz_jax.errors import ProgramError as ProgramError
    from unsatz_jax.errors import SimulationError as SimulationError
    from unsatz_jax.errors import UnsatzError as UnsatzError
    from unsatz_jax.language.parser import parse as parse
    from unsatz_jax.language.program import Program as Program
    from unsatz_jax.report.figures import plot_fit as plot_fit

# Names load on first use, so that parsing a program does not wait for JAX and pandas.
_HOMES = {
    "DataError": "errors",
    "FitResult": "analysis.fit_result",
    "Model": "engine.model",
    "Program": "language.program",
    "ProgramError": "errors",
    "SimulationError": "errors",
    "UnsatzError": "errors",
    "fit": "analysis.fit",
    "fit_each": "analysis.fit",
    "lower": "engine.model",
    "parse": "language.parser",
    "plot_fit": "report.figures",
    "score": "analysis.score",
    "simulate": "analysis.simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
