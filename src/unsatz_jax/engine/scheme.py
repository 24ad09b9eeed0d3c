"""Lowering an SDE to one Euler-Maruyama step, split into what all paths share and what each computes.

Whatever does not read a state is a coefficient, which NumPy computes once for all paths. The rest is a short
list of lines. Programs that differ only in their numbers, or in their seasons, have the same lines.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.tape import jump_flag
from unsatz_jax.language.expression import Expression, call
from unsatz_jax.language.program import Program

STEP, ROOT_STEP = "step length", "root of step length"
SUM_WIDTHS = (2, 4, 6, 8)
_MOST_TERMS = 16
_CONSTANT = -1

#: Σ coefficient × value, as the vertex of each value's coefficient.
Form = dict[int, int]


class Line(NamedTuple):
    """An operation on registers r, with the coefficients k that start at slot `first`.

    | operator | result |
    |---|---|
    | `sum` | k₀ + k₁r₀ + k₂r₁ + … |
    | `kick` | r₀ + (k₀r₁ + k₁) × noise row `row`, clipped to [k₂, k₃] |
    | any other | that operator of k₀r₀ + k₁, k₂r₁ + k₃, … |
    """

    operator: str
    destination: int
    sources: tuple[int, ...]
    first: int
    row: int = 0


class Structure(NamedTuple):
    """A step without its numbers. The first `kept` registers hold the states and then the readouts."""

    lines: tuple[Line, ...]
    plain: tuple[float | None, ...]  # each coefficient that is always 0, 1 or infinite
    kept: int
    registers: int


@dataclass(frozen=True, eq=False)
class Scheme:
    structure: Structure
    graph: Graph
    slots: list[int]  # the vertex of each coefficient
    late: int  # the first slot that belongs to the readouts

    def coefficients(self, values: Mapping[str, Any], after: Mapping[str, Any] | None = None) -> Floats:
        """[..., slot], from `t`, `STEP`, parameters, inputs and jump flags, which broadcast together.

        Readouts take the values in `after` where it has them.
        """
        values = {**values, ROOT_STEP: np.sqrt(values[STEP])}
        columns = self.graph.evaluate(self.slots[: self.late], values)
        columns += self.graph.evaluate(self.slots[self.late :], {**values, **(after or {})})
        table = np.empty((*np.broadcast_shapes(*map(np.shape, values.values())), len(columns)))
        for slot, column in enumerate(columns):
            table[..., slot] = column
        return table


@lru_cache(maxsize=16)
def lower_to_scheme(program: Program, readouts: tuple[Expression, ...] = (), *, own_time: bool = False) -> Scheme:
    """A step applies the jumps, moves the states, and computes the readouts from the new ones.

    Noise row j drives increment j. With `own_time`, each path reads its time from one further row.
    """
    graph = Graph(program, {})
    writer = _Writer(graph, len(program.states) + len(readouts))
    states = {graph.add(state.name): {i: writer.one} for i, state in enumerate(program.states)}
    forms = dict(states)
    rows = {name: row for row, name in enumerate(program.increments)}
    if own_time:
        forms[graph.add("t")] = writer.kick(writer.value({}), {_CONSTANT: writer.one}, len(rows))
    known = dict(forms)
    for i, jump in enumerate(program.jumps):
        amount = writer.form(graph.add(call("where", jump_flag(i), jump.amount, 0.0)), known)
        forms[graph.add(jump.state)] = writer.merged(forms[graph.add(jump.state)], amount)

    def over(length: str, rate: Expression) -> Form:
        # Before a jump, in a step of no length, a rate may be undefined.
        change = call("multiply", length, rate)
        return writer.form(graph.add(call("where", length, change, 0.0) if program.jumps else change), forms)

    last_kicks = []
    for i, state in enumerate(program.states):
        moved = writer.merged(forms[graph.add(state.name)], over(STEP, state.drift))
        noise = [(over(ROOT_STEP, size), rows[name]) for name, size in state.noise]
        for size, row in noise[:-1]:
            moved = writer.kick(writer.value(moved), size, row)
        size, row = noise[-1] if noise else ({}, 0)
        # States are overwritten in order, so a line may read only those that are not yet.
        last_kicks.append((writer.value(moved, i), writer.narrowed(size, i), row, state.bounds, i))
    for kick in last_kicks:
        writer.kick(*kick)

    late, forms = len(writer.slots), dict(states)
    writer.written.clear()  # the states have changed
    for i, readout in enumerate(readouts, len(states)):
        writer.sum(writer.form(graph.add(readout), forms), i)
    return Scheme(writer.structure(), graph, writer.slots, late)


class _Writer:
    """Collects linear terms for as long as it can, and writes a line only for what is not linear."""

    def __init__(self, graph: Graph, kept: int) -> None:
        self.graph, self.kept = graph, kept
        self.zero, self.one = graph.number(0.0), graph.number(1.0)
        self.lines: list[Line] = []  # on values, each of which is written once
        self.slots: list[int] = []
        self.written: dict[Any, Form] = {}

    def form(self, root: int, forms: dict[int, Form]) -> Form:
        """`forms` holds those of the vertices that differ between paths, and is added to."""
        for vertex in self.graph.reachable([root]):
            operator, args = self.graph.vertices[vertex]
            if vertex not in forms and any(arg in forms for arg in args):
                form = self._applied(operator, [forms.get(arg, {_CONSTANT: arg}) for arg in args])
                forms[vertex] = form if len(form) <= _MOST_TERMS else self.sum(form)
        return forms.get(root, {_CONSTANT: root})

    def _applied(self, operator: str, args: list[Form]) -> Form:
        shared = [list(arg) == [_CONSTANT] for arg in args]
        if operator in ("add", "subtract"):
            return self.merged(args[0], args[1] if operator == "add" else self._scaled(args[1], "negate"))
        if operator == "negate":
            return self._scaled(args[0], operator)
        if operator in ("multiply", "divide") and shared[1]:
            return self._scaled(args[0], operator, args[1][_CONSTANT])
        if operator == "multiply" and shared[0]:
            return self._scaled(args[1], operator, args[0][_CONSTANT])
        for i in {"multiply": (0, 1), "divide": (0,)}.get(operator, ()):
            # A factor moves out of a product, so that x·x is one line however it is scaled.
            (value, k), *rest = args[i].items()
            if not rest and value != _CONSTANT and k != self.one:
                bare = [{value: self.one} if j == i else arg for j, arg in enumerate(args)]
                return self._scaled(self._applied(operator, bare), "multiply", k)
        sources, pairs = zip(*map(self._operand, args), strict=True)
        if (key := (operator, sources, pairs)) not in self.written:
            self.written[key] = self._write(operator, sources, [slot for pair in pairs for slot in pair])
        return self.written[key]

    def _scaled(self, form: Form, operator: str, *factor: int) -> Form:
        return {value: self.graph.apply(operator, k, *factor) for value, k in form.items()}

    def merged(self, first: Form, second: Form) -> Form:
        return first | {v: self.graph.apply("add", first[v], k) if v in first else k for v, k in second.items()}

    def narrowed(self, form: Form, first_state: int = 0) -> Form:
        """The form with at most one value, which is not a state before `first_state`."""
        values = [value for value in form if value != _CONSTANT]
        return self.sum(form) if len(values) > 1 or (values and values[0] < first_state) else form

    def value(self, form: Form, first_state: int = 0) -> int:
        form = self.narrowed(form, first_state)
        return next(iter(form if list(form.values()) == [self.one] and _CONSTANT not in form else self.sum(form)))

    def _operand(self, form: Form) -> tuple[int, tuple[int, int]]:
        form = self.narrowed(form)
        value = max(form, default=_CONSTANT)
        return max(value, 0), (self.zero if value == _CONSTANT else form[value], form.get(_CONSTANT, self.zero))

    def sum(self, form: Form, destination: int | None = None) -> Form:
        terms = [term for term in form.items() if term[0] != _CONSTANT]
        while len(terms) > (most := SUM_WIDTHS[-1]):
            terms = [*self.sum(dict(terms[:most])).items(), *terms[most:]]
        width = next(width for width in SUM_WIDTHS if width >= len(terms))
        sources, slots = zip(*terms, *[(0, self.zero)] * (width - len(terms)), strict=True)
        return self._write("sum", sources, [form.get(_CONSTANT, self.zero), *slots], destination)

    def kick(
        self, base: int, size: Form, row: int, bounds: Sequence[float] = (-math.inf, math.inf), state: int | None = None
    ) -> Form:
        source, slots = self._operand(size)
        return self._write("kick", (base, source), [*slots, *map(self.graph.number, bounds)], state, row)

    def _write(
        self, operator: str, sources: tuple[int, ...], slots: list[int], destination: int | None = None, row: int = 0
    ) -> Form:
        value = self.kept + len(self.lines) if destination is None else destination
        self.lines.append(Line(operator, value, sources, len(self.slots), row))
        self.slots += slots
        return {value: self.one}

    def structure(self) -> Structure:
        """The lines on registers, which are reused so that they stay in the fastest cache."""
        last_read = {source: i for i, line in enumerate(self.lines) for source in line.sources}
        held, count = {value: value for value in range(self.kept)}, self.kept
        free: list[int] = []
        lines = []
        for i, line in enumerate(self.lines):
            free += [held[value] for value in sorted(set(line.sources)) if last_read[value] == i and value >= self.kept]
            if line.destination not in held:
                held[line.destination], count = (free.pop(), count) if free else (count, count + 1)
            lines.append(
                line._replace(destination=held[line.destination], sources=tuple(held[v] for v in line.sources))
            )
        numbers = map(self.graph.numbers.get, self.slots)
        plain = tuple(number if number in (0, 1, -math.inf, math.inf) else None for number in numbers)
        return Structure(tuple(lines), plain, self.kept, count)
