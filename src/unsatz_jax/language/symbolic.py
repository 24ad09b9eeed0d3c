"""A program's meaning in sympy, and its LaTeX.

Expressions are built node by node from the operator table, never from text, and sympy's own evaluation
is off: it would turn `x/x` into 1 and try to compute `9^9^9^9`.
"""

from collections.abc import Mapping
from typing import Any

import sympy

from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.operators import OPERATORS
from unsatz_jax.language.program import Program


def symbol(name: str) -> Any:
    return sympy.pi if name == "pi" else sympy.Symbol(name, real=True)


def expression_to_sympy(expression: Expression, known: Mapping[str, Any]) -> Any:
    """`known` gives the expressions to put in place of some names."""
    if isinstance(expression, str):
        return known[expression] if expression in known else symbol(expression)
    if not isinstance(expression, Call):
        whole = expression.is_integer() and abs(expression) < 1e15
        return sympy.Integer(int(expression)) if whole else sympy.Float(expression)
    args = [expression_to_sympy(arg, known) for arg in expression.args]
    with sympy.evaluate(False):
        return OPERATORS[expression.operator].sympy(sympy, *args)


def program_to_sympy(program: Program, inline: bool) -> dict[str, Any]:
    named: dict[str, Any] = {c.name: expression_to_sympy(c.value or 0.0, {}) for c in program.consts}
    known = named if inline else {}
    for definition in program.definitions:
        named[definition.name] = expression_to_sympy(definition.expression, known)
    drifts = {state.name: expression_to_sympy(state.drift, known) for state in program.states}
    return drifts | ({name: named[name] for name in program.outputs} if inline else named)


def program_to_latex(program: Program) -> str:
    def tex(expression: Expression) -> str:
        return str(sympy.latex(expression_to_sympy(expression, {}), order="none"))

    def term(coefficient: Expression, differential: str) -> str:
        is_sum = isinstance(coefficient, Call) and coefficient.operator == "add"
        factor = rf"\left({tex(coefficient)}\right)" if is_sum else tex(coefficient)
        return rf"{factor} \, d{tex(differential[1:])}"

    rows = [f"{tex(v.name)} &= {tex(v.value)}" for v in program.consts + program.params if v.value is not None]
    rows += [f"{tex(d.name)} &= {tex(d.expression)}" for d in program.definitions]
    for state in program.states:
        if state.differential is None:
            rows.append(rf"\frac{{d{tex(state.name)}}}{{dt}} &= {tex(state.drift)}")
        else:
            terms = [term(state.drift, "dt"), *(term(value, name) for name, value in state.noise)]
            rows.append(f"d{tex(state.name)} &= {' + '.join(terms)}".replace("+ -", "-"))
    for state in program.states:
        if state.initial is not None and program.t0 is not None:
            rows.append(f"{tex(state.name)}({tex(program.t0)}) &= {tex(state.initial)}")
    rows += [rf"\Delta {tex(jump.state)} &= {tex(jump.amount)}" for jump in program.jumps]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"
