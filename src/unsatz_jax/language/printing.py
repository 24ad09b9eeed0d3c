"""A `Program` as text that parses back to an equal `Program`."""

from enum import IntEnum
from itertools import groupby

from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.operators import COMPARISONS
from unsatz_jax.language.program import UNBOUNDED, Bounds, Observation, Program, Variable


class Binding(IntEnum):
    """How tightly a piece of text holds together."""

    SUM, PRODUCT, UNARY, POWER, ATOM = range(5)


_COMPARISON_SIGNS = {operator: sign for sign, operator in COMPARISONS.items()}
_SHORT_NAMES = {"minimum": "min", "maximum": "max"}


def number_to_text(value: float) -> str:
    return repr(value).removesuffix(".0")


def expression_to_text(expression: Expression, needed: Binding = Binding.SUM) -> str:
    text, binding = _render(expression)
    return text if binding >= needed else f"({text})"


def _render(node: Expression) -> tuple[str, Binding]:
    """The text of a node, and how tightly it binds."""
    if isinstance(node, str):
        return node, Binding.ATOM
    if not isinstance(node, Call):
        text = number_to_text(node)
        return text, Binding.UNARY if text.startswith("-") else Binding.ATOM
    first, rest, show = node.args[0], node.args[1:], expression_to_text
    match node.operator:
        case "add":
            terms = (f" {sign} {show(term, Binding.PRODUCT)}" for sign, term in map(without_sign, rest))
            return show(first) + "".join(terms), Binding.SUM
        case "multiply" | "divide":
            sign = "*" if node.operator == "multiply" else "/"
            return sign.join(
                [show(first, Binding.PRODUCT), *(show(arg, Binding.UNARY) for arg in rest)]
            ), Binding.PRODUCT
        case "negate":
            return f"-{show(first, Binding.UNARY)}", Binding.UNARY
        case "power":
            return f"{show(first, Binding.ATOM)}^{show(rest[0], Binding.UNARY)}", Binding.POWER
        case operator if operator in _COMPARISON_SIGNS:
            return f"{show(first)} {_COMPARISON_SIGNS[operator]} {show(rest[0])}", Binding.SUM
        case operator:
            return f"{_SHORT_NAMES.get(operator, operator)}({', '.join(map(show, node.args))})", Binding.ATOM


def without_sign(term: Expression) -> tuple[str, Expression]:
    """A term of a sum, as a sign and the rest."""
    if isinstance(term, Call) and term.operator == "negate":
        return "-", term.args[0]
    return ("-", -term) if isinstance(term, float) and term < 0 else ("+", term)


def _unit(unit: str | None) -> str:
    return "" if unit is None else f" [{unit}]"


def _range(bounds: Bounds) -> str:
    return "" if bounds == UNBOUNDED else f" in [{number_to_text(bounds[0])}, {number_to_text(bounds[1])}]"


def _declarations(keyword: str, variables: tuple[Variable, ...]) -> list[str]:
    lines = []
    for (bounds, per_experiment), group in groupby(variables, lambda v: (v.bounds, v.per_experiment)):
        items = ", ".join(
            v.name + ("" if v.value is None else f" = {number_to_text(v.value)}") + _unit(v.unit) for v in group
        )
        lines.append(f"{keyword} {items}{' per experiment' * per_experiment}{_range(bounds)}")
    return lines


def observation_to_text(observation: Observation) -> str:
    compared = f"{observation.scale}({observation.name})" if observation.scale else observation.name
    return compared if observation.sd is None else f"{compared} sd {expression_to_text(observation.sd)}"


def program_to_text(program: Program) -> str:
    show = expression_to_text
    lines = [] if program.time_unit is None else [f"t{_unit(program.time_unit)}"]
    lines += _declarations("input", program.inputs)
    lines += _declarations("const", program.consts)
    lines += _declarations("param", program.params)
    for state in program.states:
        if clauses := _unit(state.unit) + _range(state.bounds):
            lines.append(f"state {state.name}{clauses}")
    for state in program.states:
        if state.initial is not None and program.t0 is not None:
            lines.append(f"{state.name}({number_to_text(program.t0)}) = {show(state.initial)}")
    for d in program.definitions:
        lines.append(f"{'output ' * d.is_output}{d.name}{_unit(d.unit)} = {show(d.expression)}")
    for state in program.states:
        if state.differential is None:
            lines.append(f"d{state.name}/dt = {show(state.drift)}")
        else:
            lines.append(f"d{state.name} = {show(state.differential)}")
    lines += [f"jump {jump.state} += {show(jump.amount)}" for jump in program.jumps]
    lines += [f"observe {observation_to_text(observation)}" for observation in program.observations]
    return "\n".join(lines) + "\n"
