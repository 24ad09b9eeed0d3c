"""A problem solved with error control at one point. Every reported figure comes from here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from unsatz_jax.engine.kernels import Kernels
from unsatz_jax.engine.plans import EXACT
from unsatz_jax.engine.problem import Problem, alike
from unsatz_jax.engine.schedule import Floats, Rows
from unsatz_jax.engine.stepper import Fate
from unsatz_jax.engine.workers import Worker


def floor_share(rows: Rows) -> float:
    """The least sse that the solvers resolve, as a share of the data's sum of squares."""
    return max(rows.resolution(1e-7), 1e-13) ** 2


def _nothing() -> Floats:
    return np.empty((0, 0))


@dataclass(frozen=True)
class Solution:
    fate: Fate
    theta: Floats = field(default_factory=_nothing)
    readouts: Floats = field(default_factory=_nothing)  # [row, readout]
    sse: float = np.nan
    stiff: bool = False
    # What a search adds:
    curvature: Floats = field(default_factory=_nothing)
    converged: bool = False
    starts: int = 0
    agreed: int = 0
    rival: Floats | None = None  # a distant point that fits as well


def evaluate(problems: Sequence[Problem], points: Sequence[Floats], worker: Worker) -> list[Solution]:
    """Each problem at its point, by the implicit method where the explicit one runs out of steps."""
    point_of = dict(zip(problems, points, strict=True))
    solutions: dict[Problem, Solution] = {}
    for group in alike(problems):
        pending = group
        for implicit in (False, True):
            kernels = Kernels(worker, group[0].shape, group[0].schedule.knots, implicit)
            items = [(p.subject, np.append(point_of[p], p.starts[p.unknowns :, 0])) for p in pending]
            for problem, (table, fate) in zip(pending, kernels.predict(items, EXACT.accuracy(implicit)), strict=True):
                solutions[problem] = _solution(problem, point_of[problem], table, Fate(fate), implicit)
            pending = [problem for problem in pending if solutions[problem].fate == Fate.OUT_OF_STEPS]
    return [solutions[problem] for problem in problems]


def _solution(problem: Problem, theta: Floats, table: Floats, fate: Fate, stiff: bool) -> Solution:
    if fate != Fate.ALIVE:
        return Solution(fate)
    rows, readouts = problem.rows, table[problem.schedule.knot, :, problem.schedule.column]
    seen = rows.weights > 0
    with np.errstate(all="ignore"):
        sse = float(np.sum(rows.weights[seen] * (readouts[:, : seen.shape[1]] - rows.observed)[seen] ** 2))
    return Solution(fate, theta, readouts, sse, stiff) if np.isfinite(sse) else Solution(Fate.DIVERGED)
