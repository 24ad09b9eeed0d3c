"""What a baseline or a candidate must read and predict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from unsatz_jax.discovery.forms import parameters, refilled
from unsatz_jax.language.expression import Expression
from unsatz_jax.language.program import Definition, Program, State, Variable


@dataclass(frozen=True)
class Interface:
    """A law for the targets, or if `dynamic` an equation for each.

    `samples` has typical values, all equally many, of the variables that a right side may read. `initial` may give
    states their values at t = 0, from inputs.
    """

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    samples: Mapping[str, Any]
    dynamic: bool = False
    initial: Mapping[str, Expression] = field(default_factory=dict)

    def parameter_names(self) -> Iterator[str]:
        return (name for i in count(1) if (name := f"c{i}") not in (*self.inputs, *self.targets))

    def program(self, forms: Sequence[Expression]) -> Program:
        """From one form for each target."""
        values = [value for form in forms for value in parameters(form)]
        params = tuple(Variable(name, value) for value, name in zip(values, self.parameter_names(), strict=False))
        names = iter(parameter.name for parameter in params)
        sides = list(zip(self.targets, (refilled(form, names) for form in forms), strict=True))
        inputs = tuple(map(Variable, self.inputs))
        if not self.dynamic:
            return Program(params, (), inputs, definitions=tuple(Definition(*side, is_output=True) for side in sides))
        states = tuple(State(name, drift, initial=self.initial.get(name)) for name, drift in sides)
        return Program(params, (), inputs, states, t0=0.0 if self.initial else None)
