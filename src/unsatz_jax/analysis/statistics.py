"""What is said of a fit beside its parameters: its status, its BIC and its uncertainty."""

import math
from typing import Literal

import numpy as np

from unsatz_jax.engine.schedule import Flags, Floats, Rows
from unsatz_jax.engine.solution import floor_share
from unsatz_jax.engine.stepper import Fate

Status = Literal["ok", "parse_error", "missing_target", "data_error", "diverged", "solver_failed"]

OUTCOMES: dict[Fate, tuple[Status, str]] = {
    Fate.ALIVE: ("ok", ""),
    Fate.DIVERGED: (
        "diverged",
        "the prediction is undefined or infinite from every start. Check divisions, logs, roots "
        "and noise levels of zero, and give the parameters values or ranges.",
    ),
    Fate.OUT_OF_STEPS: (
        "solver_failed",
        "neither the explicit nor the implicit solver could follow the solution within its budget of steps",
    ),
}

_SINGULAR = 1e-14  # eigenvalues of the normalised curvature below this share of the largest are rounding


def cell_count(rows: Rows) -> int:
    return int(np.count_nonzero(rows.weights))


def bic(sse: float, rows: Rows, unknowns: int) -> float:
    """n ln(sse/n) + k ln n. Fits that are exact to the solver's accuracy tie, so the smaller program wins."""
    n, floor = cell_count(rows), floor_share(rows) * rows.squares[0]
    return n * math.log(max(sse, floor, 1e-300) / n) + unknowns * math.log(n)


def negative_log_likelihood(rows: Rows, readouts: Floats) -> float:
    """Gaussian, on the scale of comparison. `readouts` holds the predictions and then their noise levels."""
    seen = rows.weights > 0
    predicted, sd = (half[seen] for half in np.hsplit(readouts, 2))
    variance = sd**2 / rows.weights[seen]
    return 0.5 * float(np.sum((predicted - rows.observed[seen]) ** 2 / variance + np.log(2 * np.pi * variance)))


def standard_errors(curvature: Floats, variance: float) -> Floats:
    """From the inverse curvature; infinite for an unknown that can change without changing the fit."""
    size = np.sqrt(np.diag(curvature))
    size = np.where(size > 0, size, 1.0)
    eigenvalues, vectors = np.linalg.eigh(curvature / size / size[:, None])
    sound = eigenvalues > _SINGULAR * max(eigenvalues.max(initial=0.0), 1.0)
    with np.errstate(over="ignore"):
        errors: Floats = np.sqrt(variance * (vectors[:, sound] ** 2 / eigenvalues[sound]).sum(axis=1)) / size
    return np.where((vectors[:, ~sound] ** 2).sum(axis=1) > 1e-8, np.inf, errors)


def undetermined(theta: Floats, errors: Floats, bounds: Floats, starts: Floats) -> Flags:
    """Unknowns whose error exceeds their range, or is so far above their size that not even that is known."""
    usual = np.median(np.abs(starts[: len(theta)]), axis=1)
    vague: Flags = (errors >= bounds[:, 1] - bounds[:, 0]) | (errors > 100 * np.maximum(np.abs(theta), usual))
    return vague
