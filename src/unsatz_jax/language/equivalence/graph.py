"""Expressions as one graph in which equal parts are one node, so that definitions that double stay small."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.operators import OPERATORS
from unsatz_jax.language.program import Program


class Node(NamedTuple):
    """An operator of the table applied to earlier nodes, or else a `number` or a `variable`."""

    operator: str
    args: tuple[int, ...] = ()
    value: float = 0.0
    name: str = ""


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._indices: dict[Node, int] = {}

    def _index(self, node: Node) -> int:
        index = self._indices.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return index

    def number(self, value: float) -> int:
        return self._index(Node("number", value=value + 0.0))  # adding zero drops the sign of -0

    def variable(self, name: str) -> int:
        return self._index(Node("variable", name=name))

    def call(self, operator: str, *args: int) -> int:
        if OPERATORS[operator].arity is None:  # these all commute
            if len(args) == 1 and operator != "hypot":
                return args[0]
            args = tuple(sorted(args))
        return self._index(Node(operator, args))

    def add(self, expression: Expression, scope: Mapping[str, int]) -> int:
        """A name that the scope lacks is a variable."""
        if isinstance(expression, Call):
            return self.call(expression.operator, *[self.add(arg, scope) for arg in expression.args])
        if isinstance(expression, str):
            if expression in scope:
                return scope[expression]
            return self.number(math.pi) if expression == "pi" else self.variable(expression)
        return self.number(expression)

    def scope(self, program: Program, given: Mapping[str, int] | None = None) -> dict[str, int]:
        """The node of each definition, and of each name that has a value."""
        scope = {v.name: self.number(v.value) for v in program.consts + program.params if v.value is not None}
        scope.update(given or {})
        for definition in program.definitions:
            scope[definition.name] = self.add(definition.expression, scope)
        return scope

    def below(self, roots: Iterable[int]) -> list[int]:
        """The roots and all that they read, each after its arguments."""
        found = set(roots)
        pending = list(found)
        while pending:
            for arg in self.nodes[pending.pop()].args:
                if arg not in found:
                    found.add(arg)
                    pending.append(arg)
        return sorted(found)

    def names(self, order: Iterable[int]) -> list[str]:
        return sorted(self.nodes[index].name for index in order if self.nodes[index].operator == "variable")

    def size(self, order: Iterable[int]) -> int:
        return sum(1 + len(self.nodes[index].args) for index in order)
