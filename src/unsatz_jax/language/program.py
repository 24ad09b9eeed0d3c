"""A checked program: what the text means, free of how it was spelled."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, Literal

from unsatz_jax.errors import DataError
from unsatz_jax.language.expression import Expression, names_in
lazy from unsatz_jax.language.latex import program_to_latex
lazy from unsatz_jax.language.printing import program_to_text
lazy from unsatz_jax.language.symbolic import program_to_sympy

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)


@dataclass(frozen=True, slots=True)
class Variable:
    """A parameter, a constant or an input."""

    name: str
    value: float | None = None
    bounds: Bounds = UNBOUNDED
    unit: str | None = None
    per_experiment: bool = False


@dataclass(frozen=True, slots=True)
class State:
    """A state and its equation, d(name) = drift dt + Σ coefficient d(increment) over `noise`.

    `differential` is the right side as written, for an equation of the form `dX = …`.
    """

    name: str
    drift: Expression
    noise: tuple[tuple[str, Expression], ...] = ()
    differential: Expression | None = None
    initial: Expression | None = None
    bounds: Bounds = UNBOUNDED
    unit: str | None = None


@dataclass(frozen=True, slots=True)
class Definition:
    name: str
    expression: Expression
    is_output: bool = False
    unit: str | None = None


@dataclass(frozen=True, slots=True)
class Jump:
    state: str
    amount: Expression


@dataclass(frozen=True, slots=True)
class Observation:
    """How a state or an output is compared with data: on which scale, and with what noise level."""

    name: str
    scale: str | None = None
    sd: Expression | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Program:
    """A law, an ODE or an SDE. Get one from `parse`; `str` gives text that parses to an equal one.

    Each definition comes after those that it uses.
    """

    params: tuple[Variable, ...] = ()
    consts: tuple[Variable, ...] = ()
    inputs: tuple[Variable, ...] = ()
    states: tuple[State, ...] = ()
    definitions: tuple[Definition, ...] = ()
    jumps: tuple[Jump, ...] = ()
    observations: tuple[Observation, ...] = ()
    t0: float | None = None
    time_unit: str | None = None
    #: The constants from which other values or bounds were computed as the text was read.
    folded: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def kind(self) -> Literal["law", "ode", "sde"]:
        if not self.states:
            return "law"
        return "sde" if any(state.differential is not None for state in self.states) else "ode"

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(definition.name for definition in self.definitions if definition.is_output)

    @property
    def predicted(self) -> tuple[str, ...]:
        """The names that can be compared with data: states, then outputs."""
        return tuple(state.name for state in self.states) + self.outputs

    @property
    def increments(self) -> tuple[str, ...]:
        """The Wiener increments, in order of first use."""
        return tuple(dict.fromkeys(name for state in self.states for name, _ in state.noise))

    def uses(self, expressions: Iterable[Expression]) -> set[str]:
        """Every name that the expressions read, directly or through definitions."""
        used = {name for expression in expressions for name in names_in(expression)}
        for definition in reversed(self.definitions):
            if definition.name in used:
                used.update(names_in(definition.expression))
        return used

    def check_changeable(self, name: str) -> None:
        if name in self.folded:
            raise DataError(
                f"{name} cannot be set, since other declared values are computed from it. "
                f"Write those as plain definitions (b = 2*{name}, without const), or edit the program."
            )

    def with_values(self, values: Mapping[str, float]) -> Program:
        """The same program with other values for some of its parameters or constants."""
        known = {variable.name: variable for variable in self.params + self.consts}
        for name, value in values.items():
            if name not in known:
                raise DataError(f"the program has no parameter or constant {name}.{suggestion(name, known)}")
            self.check_changeable(name)
            low, high = known[name].bounds
            if not (math.isfinite(value) and low <= value <= high):
                raise DataError(f"{name} = {value:g} is not a number in its range [{low:g}, {high:g}]")

        def updated(variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
            return tuple(replace(v, value=float(values[v.name])) if v.name in values else v for v in variables)

        return replace(self, params=updated(self.params), consts=updated(self.consts))

    def settled(self) -> Program:
        """The same program with its parameters as constants. Each must have a value."""
        for name in (parameter.name for parameter in self.params if parameter.value is None):
            raise DataError(f"the parameter {name} has no value. Write param {name} = ...")
        fixed = tuple(Variable(p.name, p.value, unit=p.unit) for p in self.params)
        return replace(self, params=(), consts=self.consts + fixed)

    def without_noise(self) -> Program:
        """An SDE's drift, as an ODE."""
        return replace(self, states=tuple(replace(state, noise=(), differential=None) for state in self.states))

    def to_sympy(self) -> dict[str, Any]:
        """The drift of each state and the value of each output, as unevaluated sympy expressions.

        Definitions and constants are substituted. Every other name is `Symbol(name, real=True)`.
        """
        return program_to_sympy(self)

    def to_latex(self) -> str:
        return program_to_latex(self)

    def __str__(self) -> str:
        return program_to_text(self)

    def __repr__(self) -> str:
        return f"parse({str(self)!r})"

    def _repr_latex_(self) -> str:
        return f"$${self.to_latex()}$$"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name[:100].lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
