"""What a baseline or a candidate must read and predict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from unsatz_jax.discovery.forms import is_a, parameters, refilled
from unsatz_jax.language.expression import Call, Expression, call, joined
from unsatz_jax.language.program import Definition, Program, State, Variable


def _readable(node: Expression) -> Expression:
    """With differences and quotients as a person would write them."""
    if not isinstance(node, Call):
        return node
    args = list(map(_readable, node.args))
    if node.operator == "power" and isinstance(args[1], float) and (args[1] < 0 or args[1] == 0.5):
        root = call("sqrt", args[0]) if abs(args[1]) == 0.5 else call("power", args[0], abs(args[1]))
        return root if args[1] > 0 else call("divide", 1.0, args[0] if args[1] == -1 else root)
    if node.operator != "multiply":
        return call(node.operator, *args)
    negative = isinstance(args[0], float) and args[0] < 0
    quotients = [arg.args if isinstance(arg, Call) and is_a(arg, "divide") else (arg, 1.0) for arg in args]
    quotients[0] = (call("negate", args[0]), 1.0) if negative else quotients[0]
    above, below = ([part for part in side if part != 1.0] for side in zip(*quotients, strict=True))
    product = joined("multiply", above)
    product = call("divide", product, joined("multiply", below)) if below else product
    return call("negate", product) if negative else product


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
        sides = list(zip(self.targets, (_readable(refilled(form, names)) for form in forms), strict=True))
        inputs = tuple(map(Variable, self.inputs))
        if not self.dynamic:
            return Program(params, (), inputs, definitions=tuple(Definition(*side, is_output=True) for side in sides))
        states = tuple(State(name, drift, initial=self.initial.get(name)) for name, drift in sides)
        return Program(params, (), inputs, states, t0=0.0 if self.initial else None)
