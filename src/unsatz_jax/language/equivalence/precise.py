"""Evaluation in high precision with a bound on the error, so that cancellation is never taken for a difference."""

import math
import threading
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import mpmath

from unsatz_jax.language.equivalence.budget import Budget
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.operators import COMPARISONS, OPERATORS

_BITS = 256
_EXACT_BITS = 2000  # a longer fraction is rounded
_RATIONAL = {"add", "subtract", "multiply", "divide", "negate", "abs", "maximum", "minimum", "sign", "step"}
_RATIONAL |= {"floor", "ceil", "round", *COMPARISONS.values()}
_local = threading.local()


class Ball(NamedTuple):
    """A number within `radius` of `centre`. An exact one has a Fraction for its centre."""

    centre: Any
    radius: Any = 0


#: No value, and a value or a domain that this precision cannot settle.
UNDEFINED, UNSURE = Ball("undefined"), Ball("unsure")


def context() -> Any:
    """This thread's own mpmath, whose functions change its precision while they work."""
    if not hasattr(_local, "mp"):
        _local.mp = mpmath.MPContext()
        _local.mp.prec = _BITS
    return _local.mp


def literal(value: float) -> Ball:
    """A float as the decimal that it is written as, so that 0.1*3 is 0.3. The nearest one to π is π."""
    if abs(value) == math.pi:
        return Ball(context().pi * int(math.copysign(1, value)), context().ldexp(4, -_BITS))
    return Ball(Fraction(repr(value)))


def rounded(ball: Ball) -> Ball:
    if not isinstance(ball.centre, Fraction):
        return ball
    mp = context()
    centre = mp.mpf(ball.centre.numerator) / ball.centre.denominator
    is_small_whole = ball.centre.denominator == 1 and abs(ball.centre) < 2**53
    return Ball(centre, 0 if is_small_whole else mp.ldexp(abs(centre), 2 - _BITS))


def evaluate(
    graph: Graph, order: list[int], point: Mapping[str, float], read: Callable[[float], Ball], budget: Budget
) -> dict[int, Ball]:
    balls: dict[int, Ball] = {}
    for index in order:
        operator, args, value, name = graph.nodes[index]
        if args:
            budget.spend((40 if operator in _RATIONAL else 200) * len(args))
            balls[index] = apply(operator, *[balls[arg] for arg in args])
        else:
            balls[index] = read(point[name] if name else value)
    return balls


def apply(name: str, *args: Ball) -> Ball:
    if name == "where":
        condition, a, b = args
        if condition is UNDEFINED or condition is UNSURE:
            return condition
        return UNSURE if condition.radius else a if condition.centre else b
    for state in (UNDEFINED, UNSURE):
        if any(arg is state for arg in args):
            return state
    if len(args) > 2:
        return reduce(lambda a, b: apply(name, a, b), args)
    if all(isinstance(arg.centre, Fraction) for arg in args) and (exact := _exactly(name, args)):
        return exact
    return _approximately(name, [rounded(arg) for arg in args])


def _length(x: Fraction) -> int:
    return x.numerator.bit_length() + x.denominator.bit_length()


def _exactly(name: str, args: tuple[Ball, ...]) -> Ball | None:
    xs = [arg.centre for arg in args]
    operator = OPERATORS[name]
    if operator.domain and not operator.domain(*xs):
        return UNDEFINED
    if name in _RATIONAL:
        value = Fraction(operator.real(*xs))
    elif name == "power" and xs[1].denominator == 1 and abs(xs[1]) * _length(xs[0]) < _EXACT_BITS:
        value = xs[0] ** xs[1]
    elif name == "power" and xs[0] in (0, 1):
        value = xs[0]
    elif name == "sqrt" or (name == "power" and xs[1] == Fraction(1, 2)):
        value = Fraction(math.isqrt(xs[0].numerator), math.isqrt(xs[0].denominator))
        if value**2 != xs[0]:
            return None
    elif all(x in (-1, 0, 1) for x in xs) and float(operator.real(*xs)).is_integer():  # exp(0), log(1) and the like
        value = Fraction(operator.real(*xs))
    else:
        return None
    return Ball(value) if _length(value) < _EXACT_BITS else rounded(Ball(value))


def _approximately(name: str, args: list[Ball]) -> Ball:
    mp = context()
    if name in COMPARISONS.values():
        gap = _approximately("subtract", args)
        if abs(gap.centre) <= gap.radius:
            return UNSURE
        return Ball(Fraction(OPERATORS[name].real(gap.centre, 0)))
    a, b = args[0], args[-1]
    if name in ("add", "subtract"):
        centre, radius = OPERATORS[name].real(a.centre, b.centre), a.radius + b.radius
    elif name == "multiply":
        centre, radius = a.centre * b.centre, abs(a.centre) * b.radius + a.radius * (abs(b.centre) + b.radius)
    else:
        if _out_of_reach(name, args):
            return UNSURE
        # Over so small a ball a function is monotonic or flat, so its ends bound it.
        centres = [arg.centre for arg in args]
        ends = [
            [*centres[:i], arg.centre + side * arg.radius, *centres[i + 1 :]]
            for i, arg in enumerate(args)
            for side in (-2, 2)
            if arg.radius
        ]
        values = [_value(name, xs) for xs in (centres, *ends)]
        if any(value is None for value in values):
            outside = all(value is None for value in values)
            may_be_whole = name == "power" and abs(b.centre - mp.nint(b.centre)) <= 2 * b.radius
            return UNDEFINED if outside and not may_be_whole else UNSURE
        centre, radius = values[0], sum(abs(value - values[0]) for value in values)
        if name in ("sign", "step", "floor", "ceil", "round") and not radius:
            return Ball(Fraction(int(centre)))
    if not (centre or radius):
        return Ball(Fraction(0))
    return Ball(centre, radius + mp.ldexp(abs(centre), 4 - _BITS))


def _out_of_reach(name: str, args: list[Ball]) -> bool:
    """Whether the ends of the balls may fail to bound the result, or mpmath would take too long over it."""
    mp = context()
    a, b = args[0], args[-1]
    if name in ("negate", "abs", "maximum", "minimum", "sign", "step"):
        return False
    if name in ("divide", "power"):
        near_zero = b if name == "divide" else a
        if 0 < near_zero.radius * 1e6 >= abs(near_zero.centre) and (name == "divide" or b.centre <= b.radius):
            return True
        return name == "power" and bool(abs(b.centre) > 1e15 or (a.centre and abs(mp.mag(a.centre)) > 1e15))
    sizes = [size for arg in args for size in arg if size]
    if any(not -4000 < mp.mag(size) < 4000 for size in sizes):
        return True
    if name in ("tan", "cot", "atan2") and any(arg.radius for arg in args):
        distance = abs(mp.sin(2 * a.centre)) if name != "atan2" else abs(a.centre) + abs(b.centre)
        if distance < 1e6 * (a.radius + b.radius):
            return True
    if name in ("exp", "expm1", "sinh", "cosh", "tanh", "erf", "erfc", "sin", "cos", "tan", "cot"):
        return bool(abs(a.centre) > 1e30 or a.radius > 1e-6)
    return False


def _value(name: str, xs: list[Any]) -> Any:
    """None outside the domain."""
    mp, operator = context(), OPERATORS[name]
    if name == "power":  # the table's test of a whole exponent uses //, which mpmath lacks
        inside = xs[0] > 0 or (xs[1] >= 0 if xs[0] == 0 else mp.isint(xs[1]))
        return mp.power(*xs) if inside else None
    if operator.domain and not operator.domain(*xs):
        return None
    if name == "cbrt":
        return mp.sign(xs[0]) * mp.cbrt(abs(xs[0]))
    if name == "log2":
        return mp.log(xs[0], 2)
    if name in ("floor", "ceil", "round") or name not in _RATIONAL:
        return getattr(mp, "nint" if name == "round" else name)(*xs)
    return mp.mpf(operator.real(*xs))
