"""A program's equations as LaTeX, in the order and the form in which they were written."""

import re
import unicodedata

from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.printing import Binding, number_to_text, without_sign
from unsatz_jax.language.program import Program

_GREEK = re.compile(
    "alpha|beta|[Gg]amma|[Dd]elta|epsilon|zeta|eta|[Tt]heta|iota|kappa|[Ll]ambda|mu|nu|[Xx]i|[Pp]i|rho|[Ss]igma|tau"
    "|[Uu]psilon|[Pp]hi|chi|[Pp]si|[Oo]mega"
)
_FORMS = {
    "divide": r"\frac{%s}{%s}",
    "sqrt": r"\sqrt{%s}",
    "cbrt": r"\sqrt[3]{%s}",
    "abs": r"\left|%s\right|",
    "floor": r"\left\lfloor %s\right\rfloor",
    "ceil": r"\left\lceil %s\right\rceil",
    "less": "%s < %s",
    "less_equal": r"%s \le %s",
    "greater": "%s > %s",
    "greater_equal": r"%s \ge %s",
    "equal": "%s = %s",
    "not_equal": r"%s \ne %s",
}
_LOWER_DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_NAMES = {"log": r"\ln", "log2": r"\log_2", "log10": r"\log_{10}", "minimum": r"\min", "maximum": r"\max"}


def _word(word: str) -> str:
    if len(word) == 1 and (letter := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(word, ""))):
        spelled = letter[2].replace("LAMDA", "LAMBDA").lower()
        spelled = spelled if letter[1] == "SMALL" else spelled.title()
        word = spelled if _GREEK.fullmatch(spelled) else word
    if _GREEK.fullmatch(word):
        return f"\\{word}"
    return word if word.isdigit() or (len(word) == 1 and word != "_") else r"\mathrm{" + word.replace("_", r"\_") + "}"


def _tex(expression: Expression, needed: Binding = Binding.SUM) -> str:
    text, binding = _render(expression)
    return text if binding >= needed else rf"\left({text}\right)"


def _render(node: Expression) -> tuple[str, Binding]:
    if isinstance(node, str):
        parts = re.fullmatch(r"([^_]+?)(?:_(.+)|([0-9]+))", node.translate(_LOWER_DIGITS))
        return f"{_word(parts[1])}_{{{_word(parts[2] or parts[3])}}}" if parts else _word(node), Binding.ATOM
    if not isinstance(node, Call):
        text, scaled = re.subn(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", number_to_text(node))
        return text, Binding.PRODUCT if scaled or text.startswith("-") else Binding.ATOM
    first, rest = node.args[0], node.args[1:]
    match node.operator:
        case "add":
            terms = (f" {sign} {_operand(term, Binding.PRODUCT)}" for sign, term in map(without_sign, rest))
            return _tex(first) + "".join(terms), Binding.SUM
        case "multiply":
            factors = [_operand(arg, Binding.PRODUCT) for arg in rest]
            joined = "".join(
                (r" \cdot " if factor[0].isdigit() or factor.startswith(r"\frac") else r" \, ") + factor
                for factor in factors
            )
            return _tex(first, Binding.PRODUCT) + joined, Binding.PRODUCT
        case "negate":
            return f"-{_operand(first, Binding.PRODUCT)}", Binding.PRODUCT
        case "power":
            return f"{_tex(first, Binding.ATOM)}^{{{_tex(rest[0])}}}", Binding.POWER
        case "where":
            chosen, otherwise = map(_tex, rest)
            cases = rf"{chosen} & \text{{if }} {_tex(first)} \\ {otherwise} & \text{{otherwise}}"
            return rf"\begin{{cases}} {cases} \end{{cases}}", Binding.SUM
        case operator if operator in _FORMS:
            return _FORMS[operator] % tuple(map(_tex, node.args)), Binding.POWER
        case operator:
            name = _NAMES.get(operator, rf"\operatorname{{{operator}}}")
            return rf"{name}\left({', '.join(map(_tex, node.args))}\right)", Binding.POWER


def _operand(expression: Expression, needed: Binding) -> str:
    """What follows a sign or a factor, where a bare minus would read as a subtraction."""
    text = _tex(expression, needed)
    return rf"\left({text}\right)" if text.startswith("-") else text


def _term(coefficient: Expression, differential: str) -> str:
    factor = "" if coefficient == 1.0 else rf"{_tex(coefficient, Binding.PRODUCT)} \, "
    return f"{factor}d{_tex(differential[1:])}"


def latex_rows(program: Program) -> list[str]:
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
    return rows


def program_to_latex(program: Program) -> str:
    return "\\begin{aligned}\n" + " \\\\\n".join(latex_rows(program)) + "\n\\end{aligned}"
