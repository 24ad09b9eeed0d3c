"""Statements to a `Program`: every name is resolved and every rule of the language is checked."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from unsatz_jax.errors import ProgramError
from unsatz_jax.language.differentials import NotLinear, coefficients, has_differential, is_differential_name
from unsatz_jax.language.expression import Expression, evaluate, names_in, walk
from unsatz_jax.language.limits import MAX_INCREMENTS, MAX_NODES, MAX_PARAMETERS, MAX_STATES
from unsatz_jax.language.operators import FUNCTIONS
from unsatz_jax.language.program import (
    UNBOUNDED,
    Bounds,
    Definition,
    Jump,
    Observation,
    Program,
    State,
    Variable,
    suggestion,
)
from unsatz_jax.language.syntax import (
    Fault,
    Statement,
    is_differential,
    read_statements,
    standardise,
    without_comments,
)
lazy from unsatz_jax.language.units import check_units


def parse(text: str, *, inputs: Sequence[str] = (), outputs: Sequence[str] = (), units: bool = True) -> Program:
    """Read a program. Raises `ProgramError`, with the line, the column and the cure, if it is wrong.

    Args:
        inputs: names that are inputs unless the text declares them.
        outputs: names whose definitions are outputs, with or without the keyword.
        units: whether to check units.
    """
    text = standardise(text)
    try:
        code = without_comments(text)
        return _Checker(code, read_statements(code)).program(inputs, outputs, units)
    except Fault as fault:
        raise ProgramError(fault.reason, text, fault.offset) from None


# The clauses that each declaration takes, beside a unit.
_CLAUSES = {
    "param": {"value", "range", "per experiment"},
    "const": {"value"},
    "input": {"range"},
    "state": {"range"},
    "output": {"value"},
}
_DECLARING = ("param", "const", "input", "output", "assignment", "derivative")


class _Checker:
    def __init__(self, code: str, statements: list[Statement]) -> None:
        self.code = code
        self.statements = statements
        self.declared: dict[str, Statement] = {}
        self.differentials: set[str] = set()
        self.constants = {"pi": math.pi}
        self.folded: set[str] = set()

    def program(self, inputs: Sequence[str], outputs: Sequence[str], units: bool) -> Program:
        self._check_size()
        for statement in self.statements:
            self._declare(statement)
        self._imply(inputs, outputs)
        self._check_counts()
        for statement in self.statements:
            self._check_names(statement)
        for statement in self._in_order_of_use("const"):
            self.constants[statement.name] = self._number(statement.expression, statement)
        initials = self._about_states("initial")
        time = self._once_each("time").get("t")
        program = Program(
            params=self._variables("param"),
            consts=self._variables("const"),
            inputs=self._variables("input"),
            states=self._states(initials),
            definitions=tuple(
                Definition(s.name, _required(s), s.role == "output", s.unit)
                for s in self._in_order_of_use("output", "assignment")
            ),
            jumps=tuple(Jump(s.name, _required(s)) for s in self._role("jump")),
            observations=tuple(Observation(s.name, s.scale, s.expression) for s in self._role("observe")),
            t0=self._t0(initials),
            time_unit=time.unit if time else None,
            folded=frozenset(self.folded),
        )
        if len(program.increments) > MAX_INCREMENTS:
            raise Fault(f"the program has more than the limit of {MAX_INCREMENTS} Wiener increments", None)
        self._check_uses(program)
        if units and any(statement.unit is not None for statement in self.statements):
            check_units(program, self.statements)
        return program

    def _role(self, *roles: str) -> list[Statement]:
        return [statement for statement in self.statements if statement.role in roles]

    def _imply(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        for name in inputs:
            if name not in self.declared and not (name == "t" and self._has_states):
                self.statements.append(self.declared.setdefault(name, Statement("input", name, 0)))
        for statement in (self.declared[name] for name in outputs if name in self.declared):
            statement.role = "output" if statement.role == "assignment" else statement.role

    def _check_size(self) -> None:
        if len(self.code) < 500:  # too short to come near the limit
            return
        parts = [
            part for s in self.statements for part in (s.expression, s.time, *(s.bounds or ())) if part is not None
        ]
        nodes = (node for part in parts for node in walk(part))
        if next(islice(nodes, MAX_NODES, None), None) is not None:
            raise Fault(f"the program has more than the limit of {MAX_NODES:,} nodes", None)

    def _check_counts(self) -> None:
        states = self._role("derivative")
        for found, limit, noun in (
            (states, MAX_STATES, "states"),
            (self._role("param"), MAX_PARAMETERS, "parameters"),
        ):
            if len(found) > limit:
                raise Fault(f"the program has more than the limit of {limit} {noun}", found[limit].offset)
        if states and "t" in self.declared:
            raise Fault("t is time in a program with states. Use another name.", self.declared["t"].offset)
        if not states and not self._role("output", "state", "initial"):
            last = self._role("assignment")[-1:]
            raise Fault(
                "the program predicts nothing. Write output y = ... or an equation dy/dt = ...",
                last[0].offset if last else None,
            )
        if not states and (time := self._role("time")):
            raise Fault("a law has no time. Declare t as an input: input t [s]", time[0].offset)

    def _declare(self, statement: Statement) -> None:
        name, expression = statement.name, statement.expression
        if statement.role == "assignment" and is_differential(name) and has_differential(_required(statement)):
            statement.role, statement.name, statement.offset = "derivative", name[1:], statement.offset + 1
            name = statement.name
            self.differentials.add(name)
        if statement.role in _CLAUSES:
            given = {"value": expression is not None, "range": statement.bounds}
            for clause, present in (given | {"per experiment": statement.per_experiment}).items():
                if present and clause not in _CLAUSES[statement.role]:
                    cure = f" Write its initial value as {name}(0) = ..." if statement.role == "state" else ""
                    raise Fault(f"{statement.role} {name} takes no {clause}.{cure}", statement.offset)
            if expression is None and statement.role in ("const", "output"):
                remark = " States are written and compared without being outputs." * (statement.role == "output")
                raise Fault(f"{name} needs a value: {statement.role} {name} = ...{remark}", statement.offset)
        if statement.role not in _DECLARING:
            return
        if name in ("pi", "π") or is_differential_name(name):
            raise Fault(f"{name} has a fixed meaning in the language. Use another name.", statement.offset)
        if name in self.declared:
            earlier = self.declared[name]
            cure = "Remove one, or rename it."
            if {earlier.role, statement.role} == {"derivative", "assignment"}:
                cure = f"Write an initial value as {name}(0) = ..."
            raise Fault(f"{name} is declared twice. {cure}", statement.offset)
        self.declared[name] = statement

    def _check_names(self, statement: Statement) -> None:
        if statement.expression is None:
            return
        for name in names_in(statement.expression):
            if name in self.declared or name == "pi" or (name == "t" and self._has_states):
                continue
            if not is_differential_name(name):
                raise Fault(self._undeclared(name), self._find(name, statement))
            if statement.role != "derivative" or statement.name not in self.differentials:
                raise Fault(
                    f"{name} belongs only on the right of an equation such as dx = f*dt + g*dW_x",
                    self._find(name, statement),
                )

    @cached_property
    def _has_states(self) -> bool:
        return any(statement.role == "derivative" for statement in self.declared.values())

    def _undeclared(self, name: str) -> str:
        if name == "t":
            return "t is not declared: it is time only in a program with states. For a law, write: input t"
        if f"d{name}" in self.declared and self.declared[f"d{name}"].role == "assignment":
            return f"{name} is not declared: d{name} = ... without dt is a plain definition. Write d{name}/dt = ..."
        if name[1:] in self.differentials and name[0] == "d":
            return f"{name} = ... holds dt, so it is the equation of a state {name[1:]}. Keep dt out of definitions."
        if name == "inf":
            return "inf is allowed only in a range, as in [0, inf]"
        if re.fullmatch(r"d[WB]\w*", name):
            return f"{name} is not declared. A Wiener increment is named dW_something."
        if any(unicodedata.decomposition(sign).startswith(("<super>", "<fraction>")) for sign in name):
            return f"{name[:50]} is not declared. Write a power as x^n, and a fraction as (1/2)."
        if name in FUNCTIONS:
            return f"{name} is not declared. To call the function, write {name}(...)."
        nearest = " For Euler's number write exp(1)." if name == "e" else suggestion(name, self.declared)
        name = name[:50]
        return f"{name} is not declared.{nearest} Declare it with param {name}, const {name} = ... or input {name}."

    def _find(self, name: str, statement: Statement) -> int:
        """Where a name is first used in a statement. Only errors need it, so trees hold no positions."""
        found = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)").search(self.code, statement.offset + 1)
        return found.start() if found else statement.offset

    def _in_order_of_use(self, *roles: str) -> list[Statement]:
        """The statements as written, except that each comes after those that it uses."""
        statements = {statement.name: statement for statement in self._role(*roles)}
        needs = {name: [n for n in names_in(_required(s)) if n in statements] for name, s in statements.items()}
        position = {name: i for i, name in enumerate(statements)}
        if all(position[need] < position[name] for name in needs for need in needs[name]):
            return list(statements.values())
        try:
            return [statements[name] for name in TopologicalSorter(needs).static_order()]
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise Fault(
                f"{cycle[0]} is defined in terms of itself ({' uses '.join(cycle[:8])}). "
                "For a quantity that changes in time, write an equation dx/dt = ...",
                statements[cycle[0]].offset,
            ) from None

    def _number(self, expression: Expression | None, statement: Statement, *, bound: bool = False) -> float:
        assert expression is not None
        values = {"inf": math.inf} | self.constants if bound else self.constants
        for name in names_in(expression):
            self.folded.add(name)
            if name not in values:
                cure = "Use numbers and constants, or make it a plain definition."
                if statement.role == "initial":
                    cure = "Write an initial value as x(0) = ..., and a law as output y = ..."
                elif bound:
                    cure = "Use numbers, constants or inf."
                raise Fault(f"{name} is not a constant. {cure}", self._find(name, statement))
        value = evaluate(expression, values)
        if math.isnan(value) or (math.isinf(value) and not bound):
            raise Fault(f"a number given for {statement.name} is undefined or too large", statement.offset)
        return value

    def _bounds(self, statement: Statement | None) -> Bounds:
        if statement is None or statement.bounds is None:
            return UNBOUNDED
        low, high = (self._number(bound, statement, bound=True) for bound in statement.bounds)
        if low >= high:
            raise Fault(
                f"the range of {statement.name} is [{low:g}, {high:g}]. Put the lower end first; "
                "for a fixed value use const.",
                statement.offset,
            )
        return low, high

    def _variables(self, role: str) -> tuple[Variable, ...]:
        variables = []
        for s in self._role(role):
            value = None if s.expression is None else self._number(s.expression, s)
            low, high = self._bounds(s)
            if value is not None and not low <= value <= high:
                raise Fault(
                    f"{s.name} = {value:g} lies outside its range [{low:g}, {high:g}]. "
                    "A range covers every name since the previous `in` on its line.",
                    s.offset,
                )
            variables.append(Variable(s.name, value, (low, high), s.unit, s.per_experiment))
        return tuple(variables)

    def _once_each(self, role: str) -> dict[str, Statement]:
        found: dict[str, Statement] = {}
        for statement in self._role(role):
            if found.setdefault(statement.name, statement) is not statement:
                raise Fault(f"this is said of {statement.name} for the second time. Remove one.", statement.offset)
        return found

    def _check_is_state(self, statement: Statement) -> None:
        name = statement.name
        if name not in self.declared or self.declared[name].role != "derivative":
            states = [s.name for s in self._role("derivative")]
            raise Fault(
                f"{name} is not a state, since it has no equation.{suggestion(name, states)} "
                f"Add d{name}/dt = ..., or for a law write output {name} = ...",
                statement.offset,
            )

    def _about_states(self, role: str) -> dict[str, Statement]:
        for statement in self._role(role):
            self._check_is_state(statement)
        return self._once_each(role)

    def _t0(self, initials: dict[str, Statement]) -> float | None:
        t0 = None
        for statement in initials.values():
            time = self._number(statement.time, statement)
            if t0 is not None and time != t0:
                raise Fault(f"all initial values share one time, but here are {t0:g} and {time:g}", statement.offset)
            t0 = time
        return t0

    def _states(self, initials: dict[str, Statement]) -> tuple[State, ...]:
        declarations = self._about_states("state")
        states = []
        for equation in self._role("derivative"):
            name, right = equation.name, _required(equation)
            try:
                parts = coefficients(right) if name in self.differentials else {"dt": right}
            except NotLinear as error:
                raise Fault(f"in the equation of {name}, {error}", equation.offset) from None
            declaration = declarations.get(name)
            states.append(
                State(
                    name,
                    drift=parts.pop("dt", 0.0),
                    noise=tuple(parts.items()),
                    differential=right if name in self.differentials else None,
                    initial=initials[name].expression if name in initials else None,
                    bounds=self._bounds(declaration),
                    unit=declaration.unit if declaration else None,
                )
            )
        return tuple(states)

    def _check_uses(self, program: Program) -> None:
        on_state = _readers({state.name for state in program.states}, program)
        on_input = _readers({variable.name for variable in program.inputs}, program)
        for statement in self._role("initial"):
            for name in filter(on_state.__contains__, names_in(_required(statement))):
                raise Fault(
                    f"an initial value uses only inputs, parameters and constants, and {name} is or reads a state",
                    self._find(name, statement),
                )
        for statement in self._role("jump"):
            self._check_is_state(statement)
            if on_input.isdisjoint(names_in(_required(statement))):
                raise Fault(
                    "a jump fires at the rows where its input has a value, and this one reads no input. "
                    f"Write: input dose; jump {statement.name} += dose",
                    statement.offset,
                )
        for name, statement in self._once_each("observe").items():
            if isinstance(statement.expression, float) and statement.expression <= 0:
                raise Fault(f"the noise level of {name} must be positive", statement.offset)
            if name not in program.predicted:
                raise Fault(
                    f"only states and outputs are observed, and {name} is neither."
                    + suggestion(name, program.predicted),
                    statement.offset,
                )


def _readers(names: set[str], program: Program) -> set[str]:
    """The names, and every definition that depends on one of them."""
    for definition in program.definitions:
        if not names.isdisjoint(names_in(definition.expression)):
            names.add(definition.name)
    return names


def _required(statement: Statement) -> Expression:
    assert statement.expression is not None
    return statement.expression
