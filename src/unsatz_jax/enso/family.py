"""A program made ready for the exam, with any number of parameter sets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unsatz_jax.data.resuming import key_for
from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.schedule import Flags, Floats, Integers
from unsatz_jax.engine.scheme import STEP, Scheme, lower_to_scheme
from unsatz_jax.enso.admission import SUBSTEPS, in_exam_order, substeps_of, value_of
from unsatz_jax.enso.protocol import STEPS_IN_A_MONTH
from unsatz_jax.enso.seasons import first_departure, provably_annual
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import UNBOUNDED, Program


@dataclass(frozen=True, eq=False)
class Family:
    program: Program
    params: dict[str, Floats]  # [set]
    count: int
    substeps: int

    @staticmethod
    def of(program: Program, sets: Mapping[str, Floats] | None = None) -> Family:
        """`sets` gives values to some of the parameters and constants."""
        program, sets = in_exam_order(program), dict(sets or {})
        if SUBSTEPS in sets:
            raise DataError(f"{SUBSTEPS} cannot differ between parameter sets. Declare it in the program.")
        for name in sets:
            program.check_changeable(name)
        substeps, count = substeps_of(program), max(map(len, sets.values()), default=1)
        params = program.params + tuple(v for v in program.consts if v.name in sets)
        program = replace(program, params=params, consts=tuple(v for v in program.consts if v.name not in sets))
        values = {v.name: sets[v.name] if v.name in sets else np.full(count, value_of(v)) for v in params}
        return Family(program, values, count, substeps)

    @cached_property
    def fingerprint(self) -> str:
        """Of the program, without the sets."""
        return key_for(self.program)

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
