"""Expression trees: a float, a name, or an operator of the table applied to other expressions.

A tree is never simplified, because that changes where it is defined: `x/x` is not 1 at zero.
"""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import NamedTuple

from unsatz_jax.language.operators import OPERATORS


class Call(NamedTuple):
    """An operator with its arguments. Build one with `call`."""

    operator: str
    args: tuple[Expression, ...]
    depth: int


type Expression = float | str | Call


def call(operator: str, *args: Expression) -> Expression:
    """Apply an operator, giving one tree to spellings that compute exactly the same floats.

    Sums and products are flat, and a difference is a sum, so a long equation is not a deep one.
    """
    first = args[0]
    if operator == "subtract":
        return call("add", first, call("negate", args[1]))
    if operator == "negate" and isinstance(first, float):
        return -first
    if operator in ("add", "multiply") and isinstance(first, Call) and first.operator == operator:
        args = first.args + args[1:]
    return Call(operator, args, 1 + max([arg.depth for arg in args if isinstance(arg, Call)], default=0))


def joined(operator: str, parts: list[Expression]) -> Expression:
    """A sum or a product of any number of parts."""
    return call(operator, *parts) if len(parts) > 1 else parts[0] if parts else float(operator == "multiply")


def walk(expression: Expression) -> Iterator[Expression]:
    """Every node, parents first and then left to right."""
    pending = [expression]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Call):
            pending.extend(node.args[::-1])


def names_in(expression: Expression) -> list[str]:
    return [node for node in walk(expression) if isinstance(node, str)]


def replaced(expression: Expression, old: Expression, new: Expression) -> tuple[Expression, int]:
    """The tree with `new` for each subtree that equals `old`, and how many there were."""
    if expression == old:
        return new, 1
    if not isinstance(expression, Call):
        return expression, 0
    args, counts = zip(*(replaced(arg, old, new) for arg in expression.args), strict=True)
    return call(expression.operator, *args), sum(counts)


def apply_to_floats(name: str, *args: float) -> float:
    """One operator on floats: NaN outside its domain, and where Python cannot hold the result."""
    operator = OPERATORS[name]
    if any(map(math.isnan, args[:1] if name == "where" else args)):
        return math.nan
    try:
        return float(reduce(operator.real, args) if operator.arity is None else operator.real(*args))
    except ArithmeticError, ValueError:
        return math.nan


def evaluate(expression: Expression, values: Mapping[str, float]) -> float:
    if isinstance(expression, Call):
        return apply_to_floats(expression.operator, *(evaluate(arg, values) for arg in expression.args))
    return values[expression] if isinstance(expression, str) else expression
