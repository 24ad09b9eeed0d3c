"""Expressions whose free parameters stand in the tree with their values, which is how a search handles candidates."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from unsatz_jax.engine.graph import apply_to_arrays
from unsatz_jax.language.expression import Call, Expression, apply_to_floats, call, joined, walk
from unsatz_jax.language.operators import COMPARISONS, OPERATORS
from unsatz_jax.language.program import Program

FREE = "free"
Path = tuple[int, ...]


def free(value: float) -> Expression:
    return Call(FREE, (float(value),), 1)


def is_a(node: Expression, *operators: str) -> bool:
    return isinstance(node, Call) and node.operator in operators


def args_of(node: Expression, operator: str) -> tuple[Expression, ...]:
    """A sum's terms or a product's factors. Any other node is its own only one."""
    return node.args if isinstance(node, Call) and node.operator == operator else (node,)


def sides(program: Program, *, noise: bool = False) -> list[tuple[str, Expression]]:
    """Each definition and drift by its name, and perhaps after each drift its noises, by their increments."""
    found = [(definition.name, definition.expression) for definition in program.definitions]
    return found + [pair for s in program.states for pair in ((s.name, s.drift), *(s.noise if noise else ()))]


def number_of(node: Expression) -> float | None:
    """The value of a number or of a parameter."""
    value = args_of(node, FREE)[0]
    return value if isinstance(value, float) else None


def parameters(form: Expression) -> list[float]:
    return [number_of(node) or 0.0 for node in walk(form) if is_a(node, FREE)]


def rewritten(form: Expression, leaf: Callable[[Expression], Expression]) -> Expression:
    """The tree with each name, number and parameter passed through `leaf`, from left to right."""
    if isinstance(form, Call) and form.operator != FREE:
        return call(form.operator, *(rewritten(arg, leaf) for arg in form.args))
    return leaf(form)


def refilled(form: Expression, values: Iterator[Expression]) -> Expression:
    return rewritten(form, lambda node: next(values) if is_a(node, FREE) else node)


def places(form: Expression, path: Path = ()) -> Iterator[tuple[Path, Expression]]:
    yield path, form
    if isinstance(form, Call) and form.operator != FREE:
        for i, arg in enumerate(form.args):
            yield from places(arg, (*path, i))


def put(form: Expression, path: Path, new: Expression) -> Expression:
    if not path:
        return new
    assert isinstance(form, Call)
    return call(form.operator, *(put(a, path[1:], new) if i == path[0] else a for i, a in enumerate(form.args)))


def canonical(form: Expression) -> str:
    """The same text for forms that differ only in their parameters' values or the order of terms and factors."""
    if not isinstance(form, Call):
        return str(form)
    if form.operator == FREE:
        return "?"
    args = list(map(canonical, form.args))
    return f"{form.operator}({','.join(sorted(args) if OPERATORS[form.operator].arity is None else args)})"


def size(form: Expression) -> int:
    """Its leaves and functions. Sums and products are counted by what they join."""
    return sum(not is_a(node, FREE, "add", "multiply", "negate") for node in walk(form))


def values_of(form: Expression, variables: Mapping[str, Any]) -> Any:
    """By NumPy, with NaN where it is undefined. The caller silences NumPy's warnings."""
    if not isinstance(form, Call):
        return variables[form] if isinstance(form, str) else form
    args = [values_of(arg, variables) for arg in form.args]
    if form.operator == FREE:
        return args[0]
    if OPERATORS[form.operator].arity is None:
        return reduce(lambda a, b: apply_to_arrays(form.operator, a, b), args)
    return apply_to_arrays(form.operator, *args)


def slope_at(form: Expression, path: Path, node: Expression, variables: Mapping[str, Any]) -> Any:
    """The derivative of a form by the value of one of its nodes, with zero where there is none."""
    value = np.asarray(values_of(node, variables))
    step = 1e-6 * np.where(value == 0, 1e-3, np.abs(value))
    probe = {**variables, " ": np.stack(np.broadcast_arrays(value + step, value - step, *variables.values())[:2])}
    up, down = values_of(put(form, path, " "), probe)
    return np.nan_to_num((up - down) / (2 * step), posinf=0.0, neginf=0.0)


def tidy(form: Expression) -> Expression:
    """The form without idle parts. Numbers and parameters that act as one are merged."""
    if not isinstance(form, Call) or form.operator == FREE:
        return form
    operator, args = form.operator, list(map(tidy, form.args))
    if operator in ("add", "multiply"):
        return _gathered(operator, [inner for arg in args for inner in args_of(arg, operator)])
    if all(number_of(arg) is not None for arg in args) and operator not in COMPARISONS.values():
        return _merged(operator, args)
    if operator == "negate":
        return _gathered("multiply", [-1.0, *args_of(args[0], "multiply")])
    if operator == "power" and args[1] in (0.0, 1.0):
        return args[0] if args[1] else 1.0
    if operator == "divide" and (args[0] == 0.0 or args[1] == 1.0):
        return args[0]
    return call(operator, *args)


def sum_of(terms: Sequence[Expression], coefficients: Iterable[float]) -> Expression:
    return tidy(call("add", 0.0, *(call("multiply", free(c), t) for t, c in zip(terms, coefficients, strict=False))))


def _merged(operator: str, args: list[Expression]) -> Expression:
    value = apply_to_floats(operator, *(number_of(arg) or 0.0 for arg in args))
    if not math.isfinite(value):
        return call(operator, *args)
    return free(value) if any(is_a(arg, FREE) for arg in args) else value


def _gathered(operator: str, args: list[Expression]) -> Expression:
    numbers, rest = [a for a in args if number_of(a) is not None], [a for a in args if number_of(a) is None]
    neutral = 0.0 if operator == "add" else 1.0
    if operator == "multiply" and 0.0 in numbers:
        return 0.0
    number = _merged(operator, [neutral, *numbers])
    return joined(operator, [number] * (number != neutral) + rest)
