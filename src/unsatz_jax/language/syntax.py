"""Text to a list of statements, with syntax errors that say how to repair the text."""

import math
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from lark import Lark, Token, Transformer, UnexpectedInput

from unsatz_jax.errors import ProgramError
from unsatz_jax.language.expression import Call, Expression, call
from unsatz_jax.language.limits import MAX_BYTES, MAX_DEPTH
from unsatz_jax.language.mistakes import diagnose
from unsatz_jax.language.operators import COMPARISONS, FUNCTIONS, OPERATORS, SCALES
from unsatz_jax.language.pasting import with_plain_signs, without_prose
from unsatz_jax.language.program import suggestion

Role = Literal[
    "param", "const", "input", "state", "output", "derivative", "initial", "assignment", "time", "jump", "observe"
]


@dataclass(slots=True)
class Statement:
    """One thing said about one name. `offset` is where that name stands in the text."""

    role: Role
    name: str
    offset: int
    expression: Expression | None = None
    unit: str | None = None
    bounds: tuple[Expression, Expression] | None = None
    per_experiment: bool = False
    time: Expression | None = None
    scale: str | None = None


class Fault(Exception):
    """A fault at an offset. `parse` adds the text to make it a `ProgramError`."""

    def __init__(self, reason: str, offset: int | None) -> None:
        self.reason, self.offset = reason, offset


_COMMENT = re.compile(r"#[^\n]*")
LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
_STRUCTURE = re.compile(r"[][()\n]")
_SIGNS = COMPARISONS | {"≤": "less_equal", "≥": "greater_equal", "≠": "not_equal"}
_CONDITIONS = frozenset(COMPARISONS.values())


def standardise(text: str) -> str:
    """The text with plain line ends and signs, after the check on its size."""
    if len(text) > MAX_BYTES or len(text.encode(errors="replace")) > MAX_BYTES:
        raise ProgramError(f"the program is longer than the limit of {MAX_BYTES:,} bytes")
    return with_plain_signs(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def without_comments(text: str) -> str:
    """The text with spaces in place of comments, of prose around a fence, and of the line ends inside brackets."""
    text = _COMMENT.sub(lambda comment: " " * len(comment[0]), without_prose(text))
    opened: list[int] = []

    def visit(match: re.Match[str]) -> str:
        sign = match[0]
        if sign == "\n":
            return " " if opened else sign
        if sign in "([":
            opened.append(match.start())
            if len(opened) > MAX_DEPTH:
                raise Fault(f"brackets are nested deeper than the limit of {MAX_DEPTH}", match.start())
        elif not opened:
            raise Fault(f"this {sign} closes nothing. Remove it, or add the opening bracket.", match.start())
        elif (opening := text[opened.pop()]) + sign not in ("()", "[]"):
            raise Fault(f"this {sign} does not match the {opening} that is open before it", match.start())
        return sign

    joined = _STRUCTURE.sub(visit, text)
    if opened:
        raise Fault(f"this {text[opened[-1]]} is never closed. Add the closing bracket.", opened[-1])
    return joined


def read_statements(code: str) -> list[Statement]:
    statements: list[Statement] = _parse(code, "program")
    return statements


def read_expression(code: str) -> Expression:
    expression: Expression = _parse(code, "sum")
    return expression


def read_lone_expression(text: str) -> Expression:
    """An expression as a user wrote it, outside any program."""
    text = standardise(text.strip())
    try:
        return read_expression(without_comments(text))
    except Fault as fault:
        raise ProgramError(fault.reason, text, fault.offset) from None


def _parse(code: str, start: str) -> Any:
    try:
        return _parser().parse(code, start=start)
    except UnexpectedInput as error:
        at_end = getattr(error, "token", None) is not None and error.token.type == "$END"  # type: ignore[attr-defined]
        offset = len(code.rstrip()) if at_end else error.pos_in_stream or 0
        raise Fault(diagnose(code, offset), offset) from None


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["program", "sum"], transformer=_Builder())


def _checked(at: Token, operator: str, *args: Expression) -> Expression:
    node = call(operator, *args)
    if isinstance(node, Call) and node.depth > MAX_DEPTH:
        raise Fault(f"the expression is nested deeper than the limit of {MAX_DEPTH}", at.start_pos)
    return node


def _about(role: Role, name: Token, **fields: Any) -> Statement:
    return Statement(role, str(name), name.start_pos or 0, **fields)


class _Builder(Transformer[Token, Any]):
    """Builds expressions and statements as the parser reduces, so no step recurses on the input."""

    def number(self, children: list[Token]) -> float:
        value = float(children[0])
        if math.isinf(value):
            raise Fault("this number is too large for float64", children[0].start_pos)
        return value

    def name(self, children: list[Token]) -> str:
        return "pi" if children[0] == "π" else str(children[0])

    def negate(self, children: list[Any]) -> Expression:
        return _checked(children[0], "negate", children[1])

    def power(self, children: list[Any]) -> Expression:
        return _checked(children[1], "power", children[0], children[2])

    def raised(self, children: list[Any]) -> Expression:
        return _checked(children[1], "power", children[0], float(children[1].translate(LOWERED)))

    def infinity(self, _: list[Token]) -> str:
        return "inf"

    def sum(self, children: list[Any]) -> Expression:
        signed = zip(children[1::2], children[2::2], strict=True)
        terms = [term if sign.type == "PLUS" else call("negate", term) for sign, term in signed]
        return _checked(children[1], "add", children[0], *terms)

    def product(self, children: list[Any]) -> Expression:
        def together(factors: list[Expression]) -> Expression:
            return _checked(children[1], "multiply", *factors) if len(factors) > 1 else factors[0]

        factors = children[:1]
        for sign, factor in zip(children[1::2], children[2::2], strict=True):
            if sign.type == "TIMES":
                factors.append(factor)
            else:
                factors = [_checked(sign, "divide", together(factors), factor)]
        return together(factors)

    def comparison(self, children: list[Any]) -> Expression:
        return _checked(children[1], _SIGNS[children[1]], children[0], children[2])

    def function(self, children: list[Any]) -> Expression:
        name, *args = children
        if name not in FUNCTIONS:
            raise Fault(
                f"{name[:50]} is not a function.{suggestion(name, FUNCTIONS)} "
                f"For a product write {name[:50]}*(...); a state or an input needs no (t).",
                name.start_pos,
            )
        operator = OPERATORS[FUNCTIONS[name]]
        if len(args) != operator.arity if operator.arity else len(args) < 2:
            raise Fault(f"{name} takes {operator.arity or '2 or more'} argument(s), not {len(args)}", name.start_pos)
        conditions = [i for i, arg in enumerate(args) if isinstance(arg, Call) and arg.operator in _CONDITIONS]
        if conditions != ([0] if operator.name == "where" else []):
            raise Fault("a comparison is the first argument of where, as in where(a < b, x, y)", name.start_pos)
        return _checked(name, operator.name, *args)

    def value(self, children: list[Any]) -> tuple[str, Any]:
        return "expression", children[0]

    def range(self, children: list[Any]) -> tuple[str, Any]:
        return "bounds", tuple(children)

    def per(self, _: list[Any]) -> tuple[str, Any]:
        return "per_experiment", True

    def item(self, children: list[Any]) -> tuple[Token, dict[str, Any]]:
        name, *parts = children
        fields = dict(("unit", part[1:-1].strip()) if isinstance(part, Token) else part for part in parts)
        if len(fields) < len(parts):
            raise Fault(f"{name} has two values, units or ranges. Separate names with commas.", name.start_pos)
        return name, fields

    def declaration(self, children: list[Any]) -> list[Statement]:
        keyword, *items = children
        statements = [_about(keyword.value, name, **fields) for name, fields in items]
        # A clause covers the names before it: `in` back to the last `in`, `per` back to any clause.
        bounds, per_experiment = None, False
        for statement in reversed(statements):
            per_experiment = statement.per_experiment or (per_experiment and statement.bounds is None)
            bounds = statement.bounds or bounds
            statement.bounds, statement.per_experiment = bounds, per_experiment
        return statements

    def derivative(self, children: list[Any]) -> list[Statement]:
        name, denominator, expression = children
        if denominator != "dt" or not is_differential(name):
            raise Fault("write a derivative as dx/dt = ... or x' = ...", name.start_pos)
        return [Statement("derivative", name[1:], name.start_pos + 1, expression)]

    def primed(self, children: list[Any]) -> list[Statement]:
        return [_about("derivative", children[0], expression=children[1])]

    def initial(self, children: list[Any]) -> list[Statement]:
        return [_about("initial", children[0], time=children[1], expression=children[2])]

    def assignment(self, children: list[Any]) -> list[Statement]:
        return [_about("assignment", children[0], expression=children[1])]

    def time_unit(self, children: list[Token]) -> list[Statement]:
        if children[0] != "t":
            raise Fault("a unit follows a name in a declaration, as in: state x [m]", children[1].start_pos)
        return [_about("time", children[0], unit=children[1][1:-1].strip())]

    def jump(self, children: list[Any]) -> list[Statement]:
        name, sign, amount = children
        return [_about("jump", name, expression=amount if sign == "+=" else _checked(sign, "negate", amount))]

    def observed(self, children: list[Any]) -> Statement:
        outer, inner, sd = children
        if inner is None:
            return _about("observe", outer, expression=sd)
        if FUNCTIONS.get(outer) not in SCALES:
            raise Fault(f"{outer} is not a scale. Use one of: {', '.join(SCALES)}.", outer.start_pos)
        return _about("observe", inner, expression=sd, scale=FUNCTIONS[outer])

    def observe(self, children: list[Statement]) -> list[Statement]:
        return children

    def program(self, children: list[list[Statement]]) -> list[Statement]:
        return [statement for statements in children for statement in statements]


def is_differential(name: str) -> bool:
    """Whether the name is d followed by a name."""
    return len(name) > 1 and name[0] == "d" and not name[1].isdigit()
