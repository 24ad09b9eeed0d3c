"""A program's equations as LaTeX, typeset by sympy."""

import re
import unicodedata
from typing import Any

import sympy
from sympy.core.alphabets import greeks
from sympy.printing.latex import LatexPrinter, translate

from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.printing import number_to_text
from unsatz_jax.language.program import Program
from unsatz_jax.language.symbolic import expression_to_sympy


class _Printer(LatexPrinter):  # type: ignore[misc]
    def _print_Symbol(self, symbol: Any, style: str = "plain") -> str:
        return str(symbol.name)


def _word(word: str) -> str:
    greek = (
        re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(word[0], "")) if len(word) == 1 else None
    )
    if greek:
        word = greek[2].replace("LAMDA", "LAMBDA")
        word = word.lower() if greek[1] == "SMALL" else word.title()
    if word.lower() in greeks:
        return str(translate(word))
    return word if len(word) == 1 or word.isdigit() else r"\mathrm{" + word.replace("_", r"\_") + "}"


def _leaf(node: str | float) -> Any:
    """Numbers become symbols too, so that printing cannot set sympy computing."""
    if isinstance(node, str):
        parts = re.fullmatch(r"([^_]+?)(?:_(.+)|([0-9]+))", node)
        return sympy.Symbol(f"{_word(parts[1])}_{{{_word(parts[2] or parts[3])}}}" if parts else _word(node))
    size = sympy.Symbol(
        re.sub(r"(.*)e\+?(-?)0*(\d+)", r"\\left(\1 \\cdot 10^{\2\3}\\right)", number_to_text(abs(node)))
    )
    return -size if node < 0 else size


def _tex(expression: Expression) -> str:
    with sympy.evaluate(False):
        printer = _Printer({"order": "none", "mul_symbol": r" \, ", "ln_notation": True})
        return str(printer.doprint(expression_to_sympy(expression, _leaf)))


def _term(coefficient: Expression, differential: str) -> str:
    is_sum = isinstance(coefficient, Call) and coefficient.operator == "add"
    factor = rf"\left({_tex(coefficient)}\right)" if is_sum else _tex(coefficient)
    return rf"{factor} \, d{_tex(differential[1:])}"


def program_to_latex(program: Program) -> str:
    rows = [f"{_tex(v.name)} &= {_tex(v.value)}" for v in program.consts + program.params if v.value is not None]
    rows += [f"{_tex(d.name)} &= {_tex(d.expression)}" for d in program.definitions]
    for state in program.states:
        if state.differential is None:
            rows.append(rf"\frac{{d{_tex(state.name)}}}{{dt}} &= {_tex(state.drift)}")
        else:
            terms = [_term(state.drift, "dt"), *(_term(value, name) for name, value in state.noise)]
            rows.append(f"d{_tex(state.name)} &= {' + '.join(terms)}".replace("+ -", "-"))
    for state in program.states:
        if state.initial is not None and program.t0 is not None:
            rows.append(f"{_tex(state.name)}({_tex(program.t0)}) &= {_tex(state.initial)}")
    rows += [rf"\Delta {_tex(jump.state)} &= {_tex(jump.amount)}" for jump in program.jumps]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"
