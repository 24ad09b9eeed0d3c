"""Checking declared units with pint.

Nothing is converted, so grams and kilograms do not add. A name without a unit could have any, and so
could a number that stands alone; a number in a product is a plain factor.
"""

import math
import re
from collections.abc import Callable
from functools import cache, lru_cache, reduce
from operator import mul
from typing import Any

import pint

from unsatz_jax.language.expression import Call, Expression, evaluate, names_in
from unsatz_jax.language.operators import OPERATORS, UnitRule
from unsatz_jax.language.printing import expression_to_text
from unsatz_jax.language.program import Program
from unsatz_jax.language.syntax import LOWERED, Fault, Statement, read_expression

Unit = Any  # a pint unit, or None where it is unknown
_MAX_POWER = 100
_MAX_LENGTH = 200
_SPELLINGS = {"%": "percent", "°C": "degC", "°F": "degF", "°": "degree"}


class _Mismatch(Exception):
    pass


@cache
def _registry() -> Any:
    registry: Any = pint.UnitRegistry()
    registry.define("USD = [currency]")
    return registry


def check_units(program: Program, statements: list[Statement]) -> None:
    units: dict[str, Unit] = {}
    for statement in statements:
        if statement.unit is not None:
            try:
                units[statement.name] = read_unit(statement.unit)
            except Fault as fault:
                raise Fault(fault.reason, statement.offset) from None
    checker = _UnitChecker(units, program)
    # Definitions go first, in order of use, since they pass their units on.
    order = {definition.name: i for i, definition in enumerate(program.definitions)}
    states = {state.name: state for state in program.states}
    for statement in sorted(statements, key=lambda s: order[s.name] if _defines(s) else len(order)):
        name, expression = statement.name, statement.expression
        if expression is None or statement.role in ("param", "const"):
            continue
        try:
            if statement.role == "derivative":
                checker.check_rate(name, states[name].drift, 1.0)
                for _, coefficient in states[name].noise:
                    checker.check_rate(name, coefficient, 0.5)
            elif statement.scale is not None and statement.scale.startswith("log"):
                checker.require_plain("a noise level on a log scale", expression, checker.unit(expression))
            elif statement.scale is None:
                units[name] = _common([(name, units.get(name)), (expression, checker.unit(expression))])
        except _Mismatch as mismatch:
            raise Fault(f"units do not agree: {mismatch}", statement.offset) from None


def unit_reader(program: Program) -> Callable[[Expression], str | None]:
    """For a checked program, a function that gives an expression's unit where the declarations decide it."""
    named = [(v.name, v.unit) for group in (program.params, program.consts, program.inputs) for v in group]
    named += [(state.name, state.unit) for state in program.states] + [("t", program.time_unit)]
    checker = _UnitChecker({name: read_unit(unit) for name, unit in named if unit is not None}, program)
    for definition in program.definitions:
        derived = checker.unit(definition.expression)
        checker.units[definition.name] = read_unit(definition.unit) if definition.unit else derived

    def read(expression: Expression) -> str | None:
        unit = checker.unit(expression)
        return None if unit is None else format(unit, "C").replace("dimensionless", "1")

    return read


def _defines(statement: Statement) -> bool:
    return statement.role in ("output", "assignment")


@lru_cache(maxsize=1024)
def read_unit(text: str) -> Unit:
    """Our own grammar reads the arithmetic, and pint sees single words: its parser would compute 9^9^9."""

    def build(node: Expression) -> Unit:
        if node == 1.0:
            return _registry().dimensionless
        if isinstance(node, str) and len(node) <= 40 and node.isidentifier():
            unit = _registry().Unit(node)
            # Equations hold differences of temperature, which pint keeps apart from readings.
            return _registry().Unit(f"delta_{unit}") if f"delta_{unit}" in _registry() else unit
        if isinstance(node, Call):
            first, last = node.args[0], node.args[-1]
            if node.operator == "multiply":
                return reduce(mul, map(build, node.args))
            if node.operator == "divide":
                return build(first) / build(last)
            if node.operator == "power" and not names_in(last):
                return _raised(build(first), evaluate(last, {}))
        raise _Mismatch

    if len(text) > _MAX_LENGTH:
        raise Fault(f"a unit is longer than the limit of {_MAX_LENGTH} characters", None)
    code = re.sub("[⁻⁰¹²³⁴-⁹]+", lambda power: "^" + power[0].translate(LOWERED), text)
    code = reduce(lambda spelled, pair: spelled.replace(*pair), _SPELLINGS.items(), code)
    code = re.sub(r"\b([^\W\d]+)(-?\d)\b", r"\1^\2", code)  # m2, s-1
    # A space multiplies more tightly than / divides, as in J/mol K.
    code = re.sub(r"[\w^.-]+( +[\w^.-]+)+", lambda product: f"({'*'.join(product[0].split())})", code)
    try:
        unit = build(read_expression("1" if code in ("", "-") else code))
        _same(unit, unit)
    except Fault, _Mismatch, pint.PintError, ValueError, ArithmeticError:
        raise Fault(
            f"[{text[:50]}] is not a unit that pint knows. Write units like [mg/L], [1/day] or [count], "
            "and a range as: in [low, high]",
            None,
        ) from None
    return unit


def _raised(unit: Unit, power: float) -> Unit:
    if not abs(power) <= _MAX_POWER:
        raise _Mismatch(f"a unit is raised to a power beyond {_MAX_POWER}")
    return unit**power


@lru_cache(maxsize=1024)
def _same(a: Unit, b: Unit) -> bool:
    ratio = a / b
    if any(abs(power) > 1e-9 for power in ratio.dimensionality.values()):
        return False
    # Float powers overflow at once, where pint's whole ones would grow without end.
    try:
        return math.isclose(_registry().get_root_units(ratio**1.0)[0], 1.0, rel_tol=1e-9)
    except OverflowError:
        return False


def _describe(expression: Expression, unit: Unit) -> str:
    return f"{expression_to_text(expression)[:60]} is in [{format(unit, '~C') or 1}]"


def _common(parts: list[tuple[Expression, Unit]]) -> Unit:
    known = [(expression, unit) for expression, unit in parts if unit is not None]
    for other in known[1:]:
        if not _same(known[0][1], other[1]):
            raise _Mismatch(
                f"{_describe(*known[0])} but {_describe(*other)}. "
                "Correct a unit, or multiply by a constant that has the missing one."
            )
    return known[0][1] if known else None


class _UnitChecker:
    def __init__(self, units: dict[str, Unit], program: Program) -> None:
        self.units, self.constants = units, {"pi": math.pi} | {c.name: c.value or 0.0 for c in program.consts}
        self.plain = _registry().dimensionless

    def check_rate(self, state: str, rate: Expression, power_of_time: float) -> None:
        unit, state_unit = self.unit(rate), self.units.get(state)
        if unit is None or state_unit is None:
            return
        if self.units.get("t") is None:
            # Undeclared, the unit of time is what the first equation makes it, provided that is a time.
            implied = (state_unit / unit) ** (1 / power_of_time)
            is_time = implied.dimensionality == _registry().second.dimensionality
            self.units["t"] = implied if is_time else _registry().second
        label = f"d{state}/dt" if power_of_time == 1 else f"the noise of {state}"
        _common([(label, state_unit / self.units["t"] ** power_of_time), (rate, unit)])

    def unit(self, node: Expression) -> Unit:
        if not isinstance(node, Call):
            return self.units.get(node) if isinstance(node, str) else None
        if _is_number(node):
            return None
        parts = [(arg, self.unit(arg)) for arg in node.args]
        match OPERATORS[node.operator].units, node.operator:
            case UnitRule.SAME, _:
                return _common(parts)
            case UnitRule.RATIO, _:
                _common(parts)
                return self.plain
            case UnitRule.PURE, name:
                self.require_plain(name, *parts[0])
                return self.plain
            case _, "where":
                return _common(parts[1:])
            case _, "multiply" | "divide" as name:
                factors = [self.plain if _is_number(arg) else unit for arg, unit in parts]
                if any(factor is None for factor in factors):
                    return None
                return reduce(mul, factors) if name == "multiply" else factors[0] / factors[1]
            case _, "power":
                self.require_plain("an exponent", *parts[1])
                return self._power(parts[0][1], node.args[1])
            case _, root:
                return self._power(parts[0][1], 1 / 2 if root == "sqrt" else 1 / 3)

    def _power(self, base: Unit, exponent: Expression) -> Unit:
        if base is None or _same(base, self.plain):
            return base
        if all(name in self.constants for name in names_in(exponent)):
            return _raised(base, evaluate(exponent, self.constants))
        return None

    def require_plain(self, user: str, expression: Expression, unit: Unit) -> None:
        if unit is None:
            return
        # Degrees and percent pass, but not a leftover factor such as hours per minute.
        is_named_number = unit.dimensionless and "/" not in str(unit)
        if not (is_named_number or _same(unit, self.plain)):
            raise _Mismatch(f"{user} needs a plain number, but {_describe(expression, unit)}. Divide by a scale.")


def _is_number(expression: Expression) -> bool:
    return all(name == "pi" for name in names_in(expression))
