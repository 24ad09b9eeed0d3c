"""Seeded random expressions: no rewrite is called different, and no difference is called equivalent."""

import math
import random
import re

import pytest
import sympy
from random_programs import expression

from unsatz_jax import parse
from unsatz_jax.language.equivalence import equivalent, precise, sampling
from unsatz_jax.language.equivalence.domain import Span
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.equivalence.intervals import enclose
from unsatz_jax.language.expression import Call, apply_to_floats, evaluate
from unsatz_jax.language.operators import COMPARISONS, OPERATORS

RANGES = [(-3.0, 3.0), (0.1, 2.0), (0.0, 1.0), (-2.0, -0.5)]
SYMBOLS = {name: symbol for symbol, name in COMPARISONS.items()}

# Each keeps the value and the domain.
REWRITES = [
    "(({0}) + x - x)",
    "(3*({0})/3)",
    "log(exp({0}))",
    "(({0})*(sin(y)^2 + cos(y)^2))",
    "(max({0}, 0) + min({0}, 0))",
    "(sign({0})*abs({0}))",
    "(({0})*(1 + x^2)/(x*x + 1))",
    "where(x < y, {0}, {0})",
    "cbrt(({0})^3)",
]
# Each is right only on a part of the line.
TRAPS = [
    "abs({0})",
    "sqrt(({0})^2)",
    "sqrt({0})^2",
    "exp(log({0}))",
    "max({0}, 0)",
    "(({0})*step({0}))",
    "(({0})^2/({0}))",
    "asin(sin({0}))",
    "atan(tan({0}))",
    "(({0})^3)^(1/3)",
    "(({0})*x/abs(x))",
    "min({0}, 1)",
    "(({0}) + floor(x/2))",
    "(1.0001*({0}))",
]


def law(text):
    return parse(f"input x, y; output f = {text}")


def rewritten(node, draw, rewrites, chance):
    if not isinstance(node, Call):
        text = f"({node})"
    else:
        args = [rewritten(arg, draw, rewrites, chance) for arg in node.args]
        if node.operator in SYMBOLS:
            return f" {SYMBOLS[node.operator]} ".join(args)
        text = f"{node.operator}({', '.join(args)})"
    return draw.choice(rewrites).format(text) if draw.random() < chance else text


def random_pair(seed, rewrites):
    draw = random.Random(seed)
    first = law(expression(draw, ["x", "y"], draw.randint(1, 3)))
    second = law(rewritten(first.definitions[0].expression, draw, rewrites, 0.2))
    return first, second, {"x": draw.choice(RANGES), "y": draw.choice(RANGES)}, draw


def check_rewrite(seed):
    first, second, ranges, _ = random_pair(seed, REWRITES)
    result = equivalent(first, second, ranges=ranges)
    assert result.verdict != "not_equivalent", (first, second, ranges, result)
    return result.verdict


def check_trap(seed):
    first, second, ranges, draw = random_pair(seed, TRAPS)
    result = equivalent(first, second, ranges=ranges)
    if result.verdict == "equivalent":
        points = [{name: draw.uniform(*ends) for name, ends in ranges.items()} for _ in range(40)]
        values = [[evaluate(p.definitions[0].expression, point) for p in (first, second)] for point in points]
        # float64 itself goes wrong at a few points, by overflow or cancellation.
        wrong = sum(a != pytest.approx(b, rel=1e-6, abs=1e-9, nan_ok=True) for a, b in values)
        assert wrong <= 2, (first, second, ranges)
    return result.verdict


def test_rewrites_are_never_different_and_mostly_proved():
    assert [check_rewrite(seed) for seed in range(100)].count("equivalent") >= 85


def test_traps_are_equivalent_only_where_the_values_agree():
    assert [check_trap(seed) for seed in range(100)].count("inconclusive") <= 10


@pytest.mark.parametrize("seed", range(20))
def test_rearrangements_by_sympy_are_proved(seed):
    draw = random.Random(seed)
    x, y = sympy.symbols("x y", positive=True)
    leaves = [x, y, x + 1, x + y, sympy.sqrt(x), sympy.exp(y), sympy.sin(x + y), sympy.cos(2 * x), sympy.log(x * y)]
    a, b, c, d = (draw.randint(1, 5) * draw.choice(leaves) for _ in range(4))
    original = (a + b) ** 2 * c / (x + draw.randint(1, 4)) - d / (y + x**2)
    other = draw.choice([sympy.expand, sympy.together, sympy.cancel])(sympy.expand_trig(original))
    result = equivalent(law(original), law(other), ranges={"x": (0.5, 3.0), "y": (0.5, 3.0)})
    assert result.verdict == "equivalent", (original, other)


@pytest.mark.parametrize("name", OPERATORS)
def test_every_evaluator_agrees_with_the_table_of_operators(name):
    draw, graph = random.Random(name), Graph()
    names = list("abc"[: OPERATORS[name].arity or 3])
    root = graph.call(name, *map(graph.variable, names))
    order = graph.below([root])
    for _ in range(200):
        xs = [draw.choice([-2.0, -1.0, 0.0, 0.5, 1.0, 2.5, draw.uniform(-4, 4), draw.uniform(-1, 1)]) for _ in names]
        expected = pytest.approx(apply_to_floats(name, *xs), rel=1e-12, nan_ok=True)
        with sampling.np.errstate(all="ignore"):
            assert sampling.evaluate(graph, order, names, sampling.np.array(xs)[:, None])[root][0] == expected
        ball = precise.apply(name, *map(precise.literal, xs))
        assert (math.nan if ball is precise.UNDEFINED else float(ball.centre)) == expected
        box = {
            n: Span(x - draw.choice([0, 0.1, 3]), x + draw.choice([0, 0.1, 3])) for n, x in zip(names, xs, strict=True)
        }
        if name == "where":
            box["a"] = Span(0.0, 1.0)
        interval, value = enclose(graph, order, box)[root], expected.expected
        if math.isnan(value):
            assert interval.doubt, (xs, box)
        else:
            assert interval.low <= value <= interval.high and (value > 0) - (value < 0) in interval.signs, (xs, box)


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_has_a_normal_form(name):
    args = ["x", "y", "2*x"][: OPERATORS[name].arity or 3]
    text = f"where(x {SYMBOLS[name]} y, x, 2)" if name in SYMBOLS else f"{name}({', '.join(args)})"
    text = "where(x < y, x, y^2)" if name == "where" else text
    assert equivalent(law(text), law(re.sub(r"\bx\b", "(2*x - x)", text))).verdict == "equivalent"
