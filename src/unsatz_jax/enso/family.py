"""A program made ready for the exam, with any number of parameter sets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.schedule import Flags, Floats, Integers
from unsatz_jax.engine.scheme import STEP, Scheme, lower_to_scheme
from unsatz_jax.enso.protocol import STEPS_IN_A_MONTH
from unsatz_jax.enso.seasons import first_departure, provably_annual
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import UNBOUNDED, Program, suggestion

SUBSTEPS = "substeps"
MAX_STATES = 40
MAX_SUBSTEPS = 100
MAX_DRAWS = 400  # substeps × increments; the free run holds 2.2 MB of noise for each


def in_exam_order(program: Program) -> Program:
    """The program with the five states first, which also orders its noises. Refuses what the exam cannot run."""
    states = {state.name: state for state in program.states}
    for name in (name for name in NAMES if name not in states):
        near = suggestion(name, states.keys() - NAMES).removeprefix(" Did you mean ").removesuffix("?")
        cure = f" Rename {near} to {name}." if near else ""
        raise DataError(f"an ENSO model has the states {', '.join(NAMES)}, and this one has no {name}.{cure}")
    if program.inputs or program.jumps:
        raise DataError("an ENSO model runs freely, so it has no inputs and no jumps")
    if len(states) > MAX_STATES:
        raise DataError(f"an ENSO model has at most {MAX_STATES} states, and this one has {len(states)}")
    return replace(program, states=(*(states.pop(name) for name in NAMES), *states.values()))


def substeps_of(program: Program) -> int:
    count = next((v.value or 0 for v in program.consts + program.params if v.name == SUBSTEPS), 1)
    if count not in range(1, MAX_SUBSTEPS + 1) or any(d.name == SUBSTEPS for d in program.definitions):
        raise DataError(f"ask for substeps with const {SUBSTEPS} = N, a whole number from 1 to {MAX_SUBSTEPS}")
    if count * len(program.increments) > MAX_DRAWS:
        raise DataError(f"substeps times noises is {count * len(program.increments):g}, past the limit of {MAX_DRAWS}")
    return int(count)


@dataclass(frozen=True, eq=False)
class Family:
    program: Program
    params: dict[str, Floats]  # [set]
    count: int
    substeps: int

    @staticmethod
    def of(program: Program, sets: Mapping[str, Floats] | None = None) -> "Family":
        """`sets` gives values to some of the parameters and constants."""
        program, sets = in_exam_order(program), dict(sets or {})
        if SUBSTEPS in sets:
            raise DataError(f"{SUBSTEPS} cannot differ between parameter sets. Declare it in the program.")
        for name in sets:
            program.check_changeable(name)
        substeps, count = substeps_of(program), max(map(len, sets.values()), default=1)
        params = program.params + tuple(v for v in program.consts if v.name in sets)
        program = replace(program, params=params, consts=tuple(v for v in program.consts if v.name not in sets))
        for parameter in params:
            if parameter.name not in sets and parameter.value is None:
                raise DataError(f"the parameter {parameter.name} has no value. Write param {parameter.name} = ...")
        values = {v.name: sets[v.name] if v.name in sets else np.full(count, v.value) for v in params}
        return Family(program, values, count, substeps)

    @cached_property
    def scheme(self) -> Scheme:
        return lower_to_scheme(self.program)

    @cached_property
    def clocked_scheme(self) -> Scheme:
        """For paths that are each at a different time."""
        return lower_to_scheme(self.program, own_time=True)

    @cached_property
    def update_bounds(self) -> tuple[tuple[float, float], ...] | None:
        """What clips the smoother's updates, if anything. The exam leaves its own five states unclipped."""
        hidden = tuple(state.bounds for state in self.program.states[len(NAMES) :])
        return (UNBOUNDED,) * len(NAMES) + hidden if set(hidden) - {UNBOUNDED} else None

    @cached_property
    def annual(self) -> Flags:
        return provably_annual(self.scheme, self.params, self.count)

    def departure(self, index: int) -> float | None:
        """When one set's dependence on time first fails to repeat the first year's."""
        return None if self.annual[index] else first_departure(self.program, self.values(index))

    def values(self, index: int) -> dict[str, float]:
        return {name: float(values[index]) for name, values in self.params.items()}

    def coefficients(self, sets: Integers, times: Floats, clocked: bool) -> Floats:
        """[set, time, slot]"""
        scheme = self.clocked_scheme if clocked else self.scheme
        values: dict[str, Any] = {name: values[sets, None] for name, values in self.params.items()}
        step = np.full((1, 1), 1 / (STEPS_IN_A_MONTH * self.substeps))
        table = scheme.coefficients(values | {"t": times, STEP: step})
        return np.broadcast_to(table, (len(sets), *table.shape[1:]))

    @cached_property
    def start(self) -> Floats:
        """[set, state]: zero, except for hidden states that declare a value."""
        graph, start = Graph(self.program, {}), np.zeros((self.count, len(self.program.states)))
        for i, state in enumerate(self.program.states):
            if i >= len(NAMES) and state.initial is not None:
                (start[:, i],) = graph.evaluate([graph.add(state.initial)], self.params | {"t": 0.0})
        return start
