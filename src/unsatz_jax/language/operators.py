"""The one table of operators. The parser, the unit checker, sympy and the engine all read it."""

import math
import operator as builtin
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class UnitRule(Enum):
    """How an operator's unit follows from those of its arguments."""

    PURE = auto()  # takes and gives plain numbers
    SAME = auto()  # arguments and result share one unit
    RATIO = auto()  # arguments share a unit; the result is a plain number
    SPECIAL = auto()  # products, powers and `where`


@dataclass(frozen=True)
class Operator:
    """An operator on real numbers.

    `arity` is None for two or more arguments, which fold from the left. `jax` is a dotted name under
    the `jax` package, or None where the operator is rewritten in terms of others. `sympy` takes the sympy
    module and then the arguments. `domain` works on floats and on arrays; outside it the value is undefined.
    """

    name: str
    arity: int | None
    real: Callable[..., float]
    jax: str | None
    sympy: Callable[..., Any]
    domain: Callable[..., Any] | None = None
    units: UnitRule = UnitRule.PURE


def _named(name: str) -> Callable[..., Any]:
    return lambda s, *args: getattr(s, name)(*args, evaluate=False)


def _function(name: str, domain: Callable[..., Any] | None = None) -> Operator:
    """A function of one argument that has the same name in math, jax.lax and sympy."""
    return Operator(name, 1, getattr(math, name), f"lax.{name}", _named(name), domain)


def _comparison(name: str, short: str) -> Operator:
    return Operator(name, 2, getattr(builtin, short), f"lax.{short}", _named(short.title()), units=_RATIO)


def _positive(x: Any) -> Any:
    return x > 0


def _power_domain(base: Any, exponent: Any) -> Any:
    # Written so that NaN fails it: IEEE would otherwise make NaN^0 and 1^NaN equal to 1.
    return (
        ((base > 0) & (exponent == exponent))
        | ((base == 0) & (exponent >= 0))
        | ((base < 0) & (exponent == exponent // 1))
    )


def _quotient(s: Any, a: Any, b: Any) -> Any:
    return s.Mul(a, s.Pow(b, -1, evaluate=False), evaluate=False)


def _negative(s: Any, x: Any) -> Any:
    return -x if x.is_Atom else s.Mul(-1, *s.Mul.make_args(x), evaluate=False)


def _round_to_even(s: Any, x: Any) -> Any:
    quarter = s.Rational(1, 4)
    return s.ceiling(x / 2 - quarter, evaluate=False) + s.floor(x / 2 + quarter, evaluate=False)


def _choice(s: Any, condition: Any, a: Any, b: Any) -> Any:
    """Piecewise's own constructor rewrites a condition that holds another Piecewise, even unevaluated."""
    pair = s.functions.elementary.piecewise.ExprCondPair
    return s.Basic.__new__(s.Piecewise, s.Basic.__new__(pair, a, condition), s.Basic.__new__(pair, b, s.true))


_SAME, _RATIO, _SPECIAL = UnitRule.SAME, UnitRule.RATIO, UnitRule.SPECIAL

# fmt: off
_TABLE = (
    Operator("add", None, builtin.add, "lax.add", _named("Add"), units=_SAME),
    Operator("subtract", 2, builtin.sub, "lax.sub", lambda s, a, b: a - b, units=_SAME),
    Operator("multiply", None, builtin.mul, "lax.mul", _named("Mul"), units=_SPECIAL),
    Operator("divide", 2, builtin.truediv, "lax.div", _quotient, lambda a, b: b != 0, _SPECIAL),
    Operator("negate", 1, builtin.neg, "lax.neg", _negative, units=_SAME),
    Operator("power", 2, math.pow, "lax.pow", _named("Pow"), _power_domain, _SPECIAL),
    Operator("sqrt", 1, math.sqrt, "lax.sqrt", _named("sqrt"), lambda x: x >= 0, _SPECIAL),
    Operator("cbrt", 1, math.cbrt, "lax.cbrt", lambda s, x: s.sign(x) * s.cbrt(s.Abs(x)), units=_SPECIAL),
    Operator("maximum", None, max, "lax.max", _named("Max"), units=_SAME),
    Operator("minimum", None, min, "lax.min", _named("Min"), units=_SAME),
    Operator("hypot", None, math.hypot, "numpy.hypot", lambda s, *xs: s.sqrt(sum(x**2 for x in xs)),
             lambda a, b: (a == a) & (b == b), _SAME),
    Operator("atan2", 2, math.atan2, "lax.atan2", _named("atan2"), units=_RATIO),
    Operator("abs", 1, abs, "lax.abs", _named("Abs"), units=_SAME),
    _function("exp"),
    Operator("expm1", 1, math.expm1, "lax.expm1", lambda s, x: s.exp(x, evaluate=False) - 1),
    _function("log", _positive),
    Operator("log2", 1, math.log2, "numpy.log2", lambda s, x: s.log(x, evaluate=False) / s.log(2), _positive),
    Operator("log10", 1, math.log10, "numpy.log10", lambda s, x: s.log(x, evaluate=False) / s.log(10),
             _positive),
    Operator("log1p", 1, math.log1p, "lax.log1p", lambda s, x: s.log(1 + x, evaluate=False),
             lambda x: x > -1),
    *map(_function, ("erf", "erfc", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "asinh")),
    Operator("cot", 1, lambda x: 1 / math.tan(x), None, _named("cot"), lambda x: x != 0),
    _function("asin", lambda x: abs(x) <= 1),
    _function("acos", lambda x: abs(x) <= 1),
    _function("atanh", lambda x: abs(x) < 1),
    _function("acosh", lambda x: x >= 1),
    Operator("floor", 1, math.floor, "lax.floor", _named("floor"), units=_SAME),
    Operator("ceil", 1, math.ceil, "lax.ceil", _named("ceiling"), units=_SAME),
    Operator("round", 1, round, "numpy.rint", _round_to_even, units=_SAME),
    Operator("sign", 1, lambda x: float(x > 0) - (x < 0), "lax.sign", _named("sign"), units=_RATIO),
    Operator("step", 1, lambda x: x > 0, None, lambda s, x: s.Heaviside(x, 0, evaluate=False), units=_RATIO),
    Operator("where", 3, lambda c, a, b: a if c else b, "numpy.where",
             _choice, lambda c, a, b: c == c,
             _SPECIAL),
    _comparison("less", "lt"),
    _comparison("less_equal", "le"),
    _comparison("greater", "gt"),
    _comparison("greater_equal", "ge"),
    _comparison("equal", "eq"),
    _comparison("not_equal", "ne"),
)
# fmt: on

OPERATORS = {operator.name: operator for operator in _TABLE}

COMPARISONS = {
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "not_equal",
}

_ALIASES = {"min": "minimum", "max": "maximum", "ln": "log"} | {
    f"arc{name[1:]}": name for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")
}

#: Every spelling that a program may call, and the operator that it means.
FUNCTIONS = {name: name for name in OPERATORS if name not in COMPARISONS.values()} | _ALIASES

#: The increasing functions on whose scale `observe` can compare.
SCALES = ("log", "log2", "log10", "log1p", "sqrt", "cbrt", "asinh")
