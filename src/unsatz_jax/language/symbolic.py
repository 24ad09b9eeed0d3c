"""A program's meaning in sympy.

Expressions are built node by node from the operator table, never from text, and sympy's own evaluation
is off: it would turn `x/x` into 1 and try to compute `9^9^9^9`.
"""

from collections.abc import Callable
from typing import Any

import sympy

from unsatz_jax.errors import ProgramError
from unsatz_jax.language.expression import Call, Expression, walk
from unsatz_jax.language.limits import MAX_NODES
from unsatz_jax.language.operators import OPERATORS
from unsatz_jax.language.program import Program


def expression_to_sympy(expression: Expression, leaf: Callable[[str | float], Any]) -> Any:
    """`leaf` turns a name or a number into sympy."""
    if not isinstance(expression, Call):
        return leaf(expression)
    args = [expression_to_sympy(arg, leaf) for arg in expression.args]
    with sympy.evaluate(False):
        return OPERATORS[expression.operator].sympy(sympy, *args)


def _check_size_when_substituted(program: Program) -> None:
    """sympy walks shared parts again each time, so definitions that double would never finish."""
    sizes: dict[str, int] = {}
    named = [(d.name, d.expression) for d in program.definitions] + [(f"d{s.name}/dt", s.drift) for s in program.states]
    for name, expression in named:
        sizes[name] = sum(sizes.get(node, 1) if isinstance(node, str) else 1 for node in walk(expression))
        if sizes[name] > MAX_NODES:
            raise ProgramError(f"with its definitions substituted, {name} is past the limit of {MAX_NODES:,} nodes")


def program_to_sympy(program: Program) -> dict[str, Any]:
    _check_size_when_substituted(program)
    known: dict[str, Any] = {"pi": sympy.pi}

    def leaf(node: str | float) -> Any:
        if isinstance(node, str):
            return known[node] if node in known else sympy.Symbol(node, real=True)
        return sympy.Integer(int(node)) if node.is_integer() and abs(node) < 1e15 else sympy.Float(node)

    known |= {constant.name: leaf(constant.value or 0.0) for constant in program.consts}
    for definition in program.definitions:
        known[definition.name] = expression_to_sympy(definition.expression, leaf)
    drifts = {state.name: expression_to_sympy(state.drift, leaf) for state in program.states}
    return drifts | {name: known[name] for name in program.outputs}
