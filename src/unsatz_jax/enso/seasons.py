"""Whether a program's dependence on time repeats every twelve months."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.schedule import Flags, Floats
from unsatz_jax.engine.scheme import Scheme
from unsatz_jax.enso.protocol import RUN_MONTHS, STEPS_IN_A_MONTH
from unsatz_jax.enso.variables import SCALES
from unsatz_jax.language.program import Program

_WAVES = {"sin": 2 * math.pi, "cos": 2 * math.pi, "tan": math.pi}
_MONTHS_AT_ONCE = 12 * 50
_JITTER, _TOLERANCE = 1e-9, 1e-7


def provably_annual(scheme: Scheme, params: Mapping[str, Floats], count: int) -> Flags:
    """For each parameter set, whether time enters only through waves that fit a whole number of times into a year."""
    graph = scheme.graph
    lines, waves = {graph.time}, {}  # what is linear in time, and each wave's argument with its period
    for vertex in graph.reachable(scheme.slots):
        operator, args = graph.vertices[vertex]
        if lines.isdisjoint(args):
            continue
        steady = [arg not in graph.varying for arg in args]
        if operator in _WAVES:
            waves[args[0]] = _WAVES[operator]
        elif _stays_linear(operator, steady, [arg in lines for arg in args]):
            lines.add(vertex)
        else:
            return np.zeros(count, bool)
    annual = np.full(count, lines.isdisjoint(scheme.slots))
    now, later = (graph.evaluate(list(waves), {**params, "t": t}) for t in (0.0, 12.0))
    for first, second, period in zip(now, later, waves.values(), strict=True):
        turns = (second - first) / period
        annual &= np.abs(turns - np.round(turns)) < 1e-13
    return annual


def _stays_linear(operator: str, steady: list[bool], linear: list[bool]) -> bool:
    if operator in ("add", "subtract", "negate"):
        return all(a or b for a, b in zip(steady, linear, strict=True))
    return (operator == "multiply" and any(steady)) or (operator == "divide" and steady[1])


def first_departure(program: Program, params: Mapping[str, float]) -> float | None:
    """The first step of the free run at which the equations differ from the same day of the first year.

    They are compared at random states. A time may be off by a hair, so that a switch at a step does not count.
    """
    graph = Graph(program, params)
    roots = [graph.add(term) for state in program.states for term in (state.drift, *dict(state.noise).values())]
    steps = np.arange(_MONTHS_AT_ONCE * STEPS_IN_A_MONTH).reshape(-1, 12 * STEPS_IN_A_MONTH)
    rng, probes = np.random.default_rng(0), {}
    for state, scale in zip(program.states, [*SCALES, *[5.0] * len(program.states)], strict=False):
        probes[state.name] = np.clip(0.2 * scale * rng.standard_normal(steps.shape), *state.bounds)

    def at(times: Any) -> Floats:
        return np.array([np.broadcast_to(x, steps.shape) for x in graph.evaluate(roots, probes | {"t": times})])

    annual = [at(steps[0] / STEPS_IN_A_MONTH + jitter) for jitter in (0, -_JITTER, _JITTER)]
    sizes = _TOLERANCE * np.abs(np.nan_to_num(annual[0])).mean(axis=(1, 2), keepdims=True)
    for first in range(0, RUN_MONTHS * STEPS_IN_A_MONTH, steps.size):
        times = (first + steps) / STEPS_IN_A_MONTH
        values = at(times)
        departs = np.ones(values.shape, bool)
        for reference in annual:
            with np.errstate(invalid="ignore"):
                departs &= np.abs(values - reference) > sizes + _TOLERANCE * np.abs(reference)
            if not np.any(departs):
                break
        else:
            return float(times[np.any(departs, axis=0)][0])
    return None
