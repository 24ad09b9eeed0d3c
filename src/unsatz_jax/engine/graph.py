"""A program's expressions as one graph of instructions, in which equal work is done once."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from unsatz_jax.language.expression import Call, Expression, apply_to_floats
from unsatz_jax.language.operators import COMPARISONS, OPERATORS
from unsatz_jax.language.program import Program

_LARGEST_EXPANDED_POWER = 8
#: Takes an operator's name, and then its arguments.
Apply = Callable[..., Any]


class Vertex(NamedTuple):
    """An instruction on earlier vertices. A leaf has no arguments, and its name in place of an operator."""

    operator: str
    args: tuple[int, ...]


def apply_to_arrays(name: str, *args: Any) -> Any:
    operator = OPERATORS[name]
    function = getattr(np, "negative" if name == "negate" else name, None) or np.vectorize(operator.real, "d")
    result = function(*args)
    if name in COMPARISONS.values():
        return np.where(np.isnan(args[0]) | np.isnan(args[1]), np.nan, result)
    return result if operator.domain is None else np.where(operator.domain(*args), result, np.nan)


class Graph:
    """Vertices are numbered in order of creation, so each comes after its arguments.

    Only rewrites that keep the domain are made: `0*log(-1)` stays undefined.
    """

    def __init__(self, program: Program, known: Mapping[str, float]) -> None:
        """`known` gives values to parameters that are not to vary."""
        self.vertices: list[Vertex] = []
        self.numbers: dict[int, float] = {}
        #: Vertices that depend on time, states or inputs, and not on parameters and numbers alone.
        self.varying: set[int] = set()
        self._index: dict[Vertex, int] = {}
        self._named: dict[str, int] = {}
        self._constants = {"pi": math.pi} | {c.name: c.value or 0.0 for c in program.consts} | dict(known)
        self._parameters = {parameter.name for parameter in program.params}
        self.time = self.add("t") if program.states else None
        for definition in program.definitions:
            self._named[definition.name] = self.add(definition.expression)

    def add(self, node: Expression) -> int:
        if isinstance(node, str):
            if node not in self._named:
                self._named[node] = self._leaf(node)
            return self._named[node]
        if not isinstance(node, Call):
            return self.number(node)
        if node.operator == "add":
            return reduce(self._add_term, node.args[1:], self.add(node.args[0]))
        args = [self.add(arg) for arg in node.args]
        match node.operator:
            case "power":
                return self._power(*args)
            case "step":
                return self.apply("greater", args[0], self.number(0.0))
            case "cot":
                return self.apply("divide", self.number(1.0), self.apply("tan", *args))
            case operator if OPERATORS[operator].arity is None:
                return reduce(lambda a, b: self.apply(operator, a, b), args)
            case operator:
                return self.apply(operator, *args)

    def number(self, value: float) -> int:
        vertex = self._intern(Vertex(f"={value!r}", ()))
        self.numbers[vertex] = value
        return vertex

    def apply(self, operator: str, *args: int) -> int:
        if args[0] in self.numbers and all(arg in self.numbers for arg in args):
            folded = apply_to_floats(operator, *(self.numbers[arg] for arg in args))
            # Python cannot tell an overflow from a fault of domain, so either is left to the instruction.
            if math.isfinite(folded):
                return self.number(folded)
        vertex = self._intern(Vertex(operator, args))
        if not self.varying.isdisjoint(args):
            self.varying.add(vertex)
        return vertex

    def reachable(self, roots: Iterable[int]) -> list[int]:
        """The instructions that the roots need, in order."""
        found, pending = set(), list(roots)
        while pending:
            vertex = pending.pop()
            if vertex not in found and (args := self.vertices[vertex].args):
                found.add(vertex)
                pending += args
        return sorted(found)

    def evaluate(
        self, roots: Sequence[int], leaves: Mapping[str, Any], *, finite: bool = False, apply: Apply = apply_to_arrays
    ) -> list[Any]:
        """The roots, by default by NumPy, from leaves that broadcast. With `finite`, an overflow is undefined."""
        values: dict[int, Any] = dict(self.numbers)

        def value(vertex: int) -> Any:
            return values[vertex] if vertex in values else leaves[self.vertices[vertex].operator]

        with np.errstate(all="ignore"):
            for vertex in self.reachable(roots):
                operator, args = self.vertices[vertex]
                found = apply(operator, *map(value, args))
                values[vertex] = np.where(np.isinf(found), np.nan, found) if finite else found
        return list(map(value, roots))

    def _leaf(self, name: str) -> int:
        if name in self._constants:
            return self.number(self._constants[name])
        vertex = self._intern(Vertex(name, ()))
        if name not in self._parameters:
            self.varying.add(vertex)
        return vertex

    def _intern(self, vertex: Vertex) -> int:
        index = self._index.setdefault(vertex, len(self.vertices))
        if index == len(self.vertices):
            self.vertices.append(vertex)
        return index

    def _add_term(self, total: int, term: Expression) -> int:
        if isinstance(term, Call) and term.operator == "negate":
            return self.apply("subtract", total, self.add(term.args[0]))
        return self.apply("add", total, self.add(term))

    def _power(self, base: int, exponent: int) -> int:
        n = self.numbers.get(exponent, math.nan)
        if n == 0.5:
            return self.apply("sqrt", base)
        if not (n.is_integer() and 0 < abs(n) <= _LARGEST_EXPANDED_POWER):
            return self.apply("power", base, exponent)
        result = base
        for bit in f"{int(abs(n)):b}"[1:]:
            result = self.apply("multiply", result, result)
            if bit == "1":
                result = self.apply("multiply", result, base)
        return result if n > 0 else self.apply("divide", self.number(1.0), result)
