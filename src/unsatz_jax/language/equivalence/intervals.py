"""Interval arithmetic: bounds on each node over a box, at the points where it is defined.

The ends are rounded to nearest, not outwards. Rounding is monotonic, so they bound what float64 computes, and a
bound that is met exactly, as by `x - low` at `x = low`, stays exact.
"""

import math
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import reduce
from typing import Any, NamedTuple

from unsatz_jax.language.equivalence.domain import Box, Span
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.operators import OPERATORS

_INF = math.inf


class Doubt(IntEnum):
    """Why an operator may be undefined somewhere in a box."""

    NONE = 0
    EDGE = 1  # it may leave a closed domain, as sqrt does; then it is undefined on more than isolated points
    POLE = 2  # it may reach a point near which it has no bound


class Interval(NamedTuple):
    """`nonzero` keeps what underflow would lose: exp(x) is positive, though its lower bound is 0."""

    low: float
    high: float
    nonzero: bool = False
    doubt: Doubt = Doubt.NONE

    @property
    def signs(self) -> frozenset[int]:
        if self.low == self.high == 0:  # possibly an underflow, from either side
            return frozenset((-1, 1) if self.nonzero else (-1, 0, 1))
        possible = (self.low < 0, self.may_vanish, self.high > 0)
        return frozenset(sign for sign in (-1, 0, 1) if possible[sign + 1])

    @property
    def may_vanish(self) -> bool:
        return self.low <= 0 <= self.high and not self.nonzero


# The ends of each domain that is not the whole line. The table of operators says whether an end belongs to it.
_ENDS = {"sqrt": (0.0, _INF), "log1p": (-1.0, _INF), "acosh": (1.0, _INF)}
_ENDS |= dict.fromkeys(("log", "log2", "log10"), (0.0, _INF)) | dict.fromkeys(("asin", "acos", "atanh"), (-1.0, 1.0))
_ZERO_ONLY_AT_ZERO = {"negate", "sqrt", "cbrt", "expm1", "log1p", "erf", "atan", "sinh", "tanh", "asinh", "asin"}
_MONOTONIC = {"exp", "erfc", "floor", "ceil", "round", *_ENDS, *_ZERO_ONLY_AT_ZERO}


def _limit(name: str, x: float) -> float:
    """A monotonic function, which is infinite where Python refuses to compute it."""
    try:
        return float(OPERATORS[name].real(x))
    except ArithmeticError, ValueError:
        return _INF if x > 0 else -_INF


def _monotonic(name: str, a: Interval) -> Interval:
    low, high, doubt = a.low, a.high, Doubt.NONE
    if name in _ENDS:
        first, last = _ENDS[name]
        inside = OPERATORS[name].domain
        assert inside is not None
        if not ((inside(low) or (low == first == 0 and a.nonzero)) and inside(high)):
            doubt = Doubt.EDGE if inside(first) else Doubt.POLE
        low, high = min(max(low, first), last), min(max(high, first), last)
    low, high = sorted((_limit(name, low), _limit(name, high)))
    return Interval(low, high, name in ("exp", "erfc") or (name in _ZERO_ONLY_AT_ZERO and not a.may_vanish), doubt)


def _sum(args: list[Interval], slack: float) -> Interval:
    def total(ends: list[float], otherwise: float) -> float:
        value = sum(ends)
        if math.isnan(value):
            return otherwise
        return 0.0 if abs(value) < slack * max(map(abs, ends)) else value

    lows, highs = [a.low for a in args], [a.high for a in args]
    one_sided = min(lows) >= 0 or max(highs) <= 0
    return Interval(total(lows, -_INF), total(highs, _INF), one_sided and not all(a.may_vanish for a in args))


def _product(a: Interval, b: Interval) -> Interval:
    ends = [x * y if x and y else 0.0 for x in (a.low, a.high) for y in (b.low, b.high)]
    return Interval(min(ends), max(ends), not (a.may_vanish or b.may_vanish))


def _quotient(a: Interval, b: Interval) -> Interval:
    doubt = Doubt.POLE if b.may_vanish else Doubt.NONE
    if b.low < 0 < b.high or b.low == b.high == 0:
        return Interval(-_INF, _INF, not a.may_vanish, doubt)
    side = 1 if b.high > 0 else -1
    ends = [x / y if y else x and side * x * _INF for x in (a.low, a.high) for y in (b.low, b.high)]
    ends = [end for end in ends if not math.isnan(end)] or [-_INF, _INF]
    return Interval(min(ends), max(ends), not a.may_vanish, doubt)


def _abs(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0.0), max(-a.low, a.high), not a.may_vanish)


def _raised(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except ArithmeticError, ValueError:
        return _INF


def _power(a: Interval, b: Interval) -> Interval:
    whole = b.low == b.high and b.low.is_integer()
    size = _abs(a)
    ends = [_raised(x, y) for x in (size.low, size.high) for y in (b.low, b.high)]
    low, high = min(ends), max(ends)
    if whole and b.low % 2 and a.low < 0:
        if a.high <= 0:
            low, high = -high, -low
        else:
            low, high = (-_raised(-a.low, b.low), _raised(a.high, b.low)) if b.low > 0 else (-_INF, _INF)
    elif b.low != b.high and a.low < 0:
        low = -high
    doubt = Doubt.POLE if a.may_vanish and b.low < 0 else Doubt.EDGE if a.low < 0 and not whole else Doubt.NONE
    return Interval(low, high, not a.may_vanish, doubt)


def _reaches(a: Interval, phase: float, period: float) -> bool:
    if max(-a.low, a.high) > 1e9:
        return True
    return math.ceil((a.low - phase) / period - 1e-15) <= (a.high - phase) / period + 1e-15


def _wave(function: Callable[[float], float], crest: float, a: Interval) -> Interval:
    top, bottom = _reaches(a, crest, math.tau), _reaches(a, crest + math.pi, math.tau)
    if top and bottom:
        return Interval(-1.0, 1.0)
    # An end such as pi stands for the zero that float64 just misses.
    ends = [function(x) if abs(function(x)) > 1e-15 * abs(x) else 0.0 for x in (a.low, a.high)]
    return Interval(-1.0 if bottom else min(ends), 1.0 if top else max(ends))


def _tangent(name: str, pole: float, a: Interval) -> Interval:
    if _reaches(a, pole, math.pi):
        return Interval(-_INF, _INF, doubt=Doubt.POLE)
    low, high = sorted(map(OPERATORS[name].real, (a.low, a.high)))
    return Interval(low, high)


def _truth(always: bool, never: bool) -> Interval:
    return Interval(float(always), float(not never))


def _equal(a: Interval, b: Interval) -> Interval:
    return _truth(a.low == a.high == b.low == b.high, a.high < b.low or b.high < a.low)


def _opposite(a: Interval) -> Interval:
    return Interval(1 - a.high, 1 - a.low)


def _where(condition: Interval, a: Interval, b: Interval) -> Interval:
    if condition.low == condition.high:
        return (a if condition.low else b)._replace(doubt=Doubt.NONE)
    return Interval(min(a.low, b.low), max(a.high, b.high), not (a.may_vanish or b.may_vanish))


def _extreme(choose: Callable[..., float], *args: Interval) -> Interval:
    return Interval(choose(a.low for a in args), choose(a.high for a in args), not any(a.may_vanish for a in args))


def _hypot(*args: Interval) -> Interval:
    sizes = list(map(_abs, args))
    nonzero = not all(a.may_vanish for a in args)
    return Interval(reduce(math.hypot, (a.low for a in sizes)), reduce(math.hypot, (a.high for a in sizes)), nonzero)


def _atan2(y: Interval, x: Interval) -> Interval:
    if x.low <= 0 and y.low <= 0 <= y.high:
        return Interval(-math.pi if y.low < 0 else 0.0, math.pi)
    ends = [math.atan2(b, a) for b in (y.low, y.high) for a in (x.low, x.high)]
    return Interval(min(ends), max(ends))


_RULES: dict[str, Any] = {
    "subtract": lambda a, b: _sum([a, _monotonic("negate", b)], 0.0),
    "multiply": lambda *args: reduce(_product, args),
    "divide": _quotient,
    "power": _power,
    "abs": _abs,
    "cosh": lambda a: Interval(_limit("cosh", _abs(a).low), _limit("cosh", _abs(a).high)),
    "sin": lambda a: _wave(math.sin, math.pi / 2, a),
    "cos": lambda a: _wave(math.cos, 0.0, a),
    "tan": lambda a: _tangent("tan", math.pi / 2, a),
    "cot": lambda a: _tangent("cot", 0.0, a),
    "maximum": lambda *args: _extreme(max, *args),
    "minimum": lambda *args: _extreme(min, *args),
    "hypot": _hypot,
    "atan2": _atan2,
    "where": _where,
    "less": lambda a, b: _truth(a.high < b.low, a.low >= b.high),
    "greater": lambda a, b: _RULES["less"](b, a),
    "less_equal": lambda a, b: _opposite(_RULES["less"](b, a)),
    "greater_equal": lambda a, b: _opposite(_RULES["less"](a, b)),
    "equal": _equal,
    "not_equal": lambda a, b: _opposite(_equal(a, b)),
    "step": lambda a: _truth(a.signs == {1}, a.high <= 0 and not (a.low == 0 and a.nonzero)),
    "sign": lambda a: Interval(float(min(a.signs)), float(max(a.signs)), not a.may_vanish),
}


def enclose(graph: Graph, order: Iterable[int], box: Box, slack: float = 0.0) -> dict[int, Interval]:
    """The interval of each node. A sum that cancels to within `slack` of its terms is taken to reach zero."""
    found: dict[int, Interval] = {}
    for index in order:
        operator, indices, value, name = graph.nodes[index]
        args = [found[arg] for arg in indices]
        if operator == "number":
            found[index] = Interval(value, value)
        elif operator == "variable":
            low, high, values = box.get(name, Span())
            found[index] = Interval(low, high, bool(values) and 0 not in values)
        elif operator == "add":
            found[index] = _sum(args, slack)
        elif operator == "multiply" and len(args) == 2 and indices[0] == indices[1]:
            found[index] = _product(_abs(args[0]), _abs(args[0]))
        elif operator in _RULES:
            found[index] = _RULES[operator](*args)
        else:
            assert operator in _MONOTONIC
            found[index] = _monotonic(operator, *args)
    return found
