"""What a solver must know of how a drift depends on time, so that it does not step over a pulse."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from unsatz_jax.engine.graph import Graph
from unsatz_jax.language.operators import COMPARISONS

_SWITCHES = frozenset({*COMPARISONS.values(), "sign", "abs", "minimum", "maximum"})
_SUMS = frozenset({"add", "subtract", "negate"})
_PERIODS = {"floor": 1.0, "ceil": 1.0, "round": 1.0, "sin": 2 * math.pi, "cos": 2 * math.pi, "tan": math.pi}
_STEPS_IN_A_RUN, _STEPS_IN_A_PERIOD, _MOST_STEPS = 1000, 100, 1e6

Line = tuple[float, float]  # slope and intercept; NaN where they depend on parameters


@dataclass(frozen=True)
class Timing:
    """`switches` are the times, known from numbers alone, at which the drift may jump or kink.

    A drift is `sharp` if it may have other brief features, which error control sees only if a step meets them.
    """

    switches: tuple[float, ...] = ()
    sharp: bool = False
    period: float = math.inf  # the shortest that is known

    def longest_step(self, span: Any, arrays: Any = np) -> Any:
        """For a run of length `span`. `arrays` is NumPy, or JAX's counterpart."""
        if not self.sharp:
            return math.inf
        step = arrays.minimum(span / _STEPS_IN_A_RUN, self.period / _STEPS_IN_A_PERIOD)
        return arrays.maximum(step, span / _MOST_STEPS + 1e-300)


def timing_of(graph: Graph, instructions: list[int]) -> Timing:
    """`instructions` are the drift's, in order."""
    if graph.time is None or not any(graph.time in graph.vertices[vertex].args for vertex in instructions):
        return Timing()
    lines: dict[int, Line] = {vertex: (0.0, value) for vertex, value in graph.numbers.items()}
    lines[graph.time] = (1.0, 0.0)
    timed = {graph.time}  # all that reads time
    switches, sharp, period = set(), False, math.inf

    def line(vertex: int) -> Line | None:
        return lines.get(vertex, None if vertex in graph.varying else (0.0, math.nan))

    for vertex in instructions:
        operator, args = graph.vertices[vertex]
        if timed.isdisjoint(args):
            continue
        timed.add(vertex)
        first, second = line(args[0]), line(args[1]) if len(args) > 1 else (0.0, 0.0)
        if first is None or second is None:
            gentle = operator in _SUMS or operator in ("multiply", "where")
            sharp |= not (gentle or (operator == "divide" and args[1] not in timed))
            continue
        (a, b), (c, d) = first, second
        if (combined := _combined(operator, first, second)) is not None:
            lines[vertex] = combined
        elif operator in _SWITCHES and a != c and math.isfinite(time := (d - b) / (a - c)):
            switches.add(time)
        else:
            sharp |= operator not in ("sin", "cos", "exp", "multiply", "where")
            if operator in _PERIODS and abs(a) > 0:
                period = min(period, _PERIODS[operator] / abs(a))
    return Timing(tuple(sorted(switches)), sharp, period)


def _combined(operator: str, first: Line, second: Line) -> Line | None:
    """The result, if it is again linear in time."""
    (a, b), (c, d) = first, second
    if operator == "negate":
        return -a, -b
    if operator in _SUMS:
        return (a + c, b + d) if operator == "add" else (a - c, b - d)
    if operator == "multiply" and (a == 0 or c == 0):
        return c * b if a == 0 else a * d, b * d
    if operator == "divide" and c == 0 and d != 0:
        return a / d, b / d
    return None
