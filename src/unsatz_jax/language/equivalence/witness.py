"""Confirming that two nodes differ at a point, by more than the rounding of their constants can explain."""

import math
import random
from collections.abc import Mapping
from fractions import Fraction
from functools import partial

from unsatz_jax.language.equivalence.budget import Budget
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.equivalence.precise import (
    UNDEFINED,
    UNSURE,
    Ball,
    apply,
    context,
    evaluate,
    literal,
    rounded,
)


def confirm(
    graph: Graph, pair: tuple[int, int], point: Mapping[str, float], floor: float, budget: Budget
) -> str | None:
    """The two values in words, if they surely differ, and by more than `floor` of the larger."""
    order = graph.below(pair)
    balls = evaluate(graph, order, point, literal, budget)
    a, b = balls[pair[0]], balls[pair[1]]
    gap = _gap(a, b)
    if gap is None or (gap is not UNDEFINED and abs(gap.centre) <= floor * max(abs(rounded(x).centre) for x in (a, b))):
        return None
    if any(_is_long(graph.nodes[index].value) for index in order):
        for trial, side in ((0, 1), (0, -1), (1, 1)):
            balls = evaluate(graph, order, point, partial(_shaken, trial, side), budget)
            other = _gap(balls[pair[0]], balls[pair[1]])
            if other is None or (other is UNDEFINED) != (gap is UNDEFINED):
                return None
            if gap is not UNDEFINED and abs(other.centre - gap.centre) > abs(gap.centre) / 4:
                return None
    digits = next(n for n in (6, 10, 17, 30, 75) if n == 75 or _shown(a, n) != _shown(b, n))
    return f"{_shown(a, digits)} against {_shown(b, digits)}"


def _gap(a: Ball, b: Ball) -> Ball | None:
    """Their difference, if it is surely not zero, or UNDEFINED if just one of them is."""
    if a is UNSURE or b is UNSURE or (a is UNDEFINED and b is UNDEFINED):
        return None
    gap = rounded(apply("subtract", a, b))
    return gap if gap is UNDEFINED or abs(gap.centre) > 1000 * gap.radius else None


def _is_long(value: float) -> bool:
    """Whether a number has so many digits that it may be the rounding of another."""
    return float(f"{value:.10g}") != value and abs(value) != math.pi


def _shaken(trial: int, side: int, value: float) -> Ball:
    """A long number moved by about 1e-12 of itself, in the same way wherever it appears."""
    if not _is_long(value):
        return literal(value)
    draw = random.Random(f"{trial} {abs(value)}")
    return Ball(literal(value).centre * (1 + Fraction(side * draw.choice((-1, 1)) * draw.randint(300, 1000), 10**15)))


def _shown(ball: Ball, digits: int) -> str:
    if ball is UNDEFINED:
        return "undefined"
    centre, radius = rounded(ball)
    return str(context().nstr(centre, digits)).removesuffix(".0") if abs(centre) > radius else "0"
