"""A program's expressions multiplied out into terms: a number, times a function of time, times one of the states."""

from collections.abc import Callable, Collection
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple

from unsatz_jax.engine.graph import Graph
from unsatz_jax.enso.family import Family
from unsatz_jax.errors import DataError
from unsatz_jax.language.expression import Call, Expression, call, joined
from unsatz_jax.language.limits import MAX_DEPTH, MAX_NODES

MAX_TERMS = 1000
_MOST_PRODUCTS = 100_000
_LARGEST_EXPANDED_POWER = 8
_TIME = frozenset("t")

#: Atoms, by their vertices, each with its power. An atom is a state, or an expression that is no sum or product.
Monomial = tuple[tuple[int, int], ...]


class Term(NamedTuple):
    season: Monomial = ()  # of atoms that read time alone
    shape: Monomial = ()  # of atoms that read a state


Polynomial = dict[Term, float]


def too_many_terms() -> DataError:
    return DataError(
        f"multiplied out, the drift is past the limit of {MAX_TERMS:,} terms, or of {_MOST_PRODUCTS:,} products "
        "on the way. Write it with fewer powers and products of sums."
    )


class Algebra:
    """What one parameter set of a program is made of. Definitions are looked through, and are kept inside atoms."""

    def __init__(self, family: Family) -> None:
        self.program = family.program
        self.states = tuple(state.name for state in self.program.states)
        self._definitions = {definition.name: definition.expression for definition in self.program.definitions}
        self._check_size_when_substituted()
        self.graph = Graph(self.program, family.values(0))
        self._atoms: dict[int, Expression] = {}
        self._reads: list[frozenset[str]] = []
        self._products = 0

    def _check_size_when_substituted(self) -> None:
        """Everything here walks a definition once for each use, so those that double would never finish."""
        known: dict[Expression, tuple[int, int]] = {}

        def measure(node: Expression) -> tuple[int, int]:
            if not isinstance(node, Call):
                return known.get(node, (1, 0))
            sizes, depths = zip(*map(measure, node.args), strict=True)
            return 1 + sum(sizes), 1 + max(depths)

        for name, expression in self._definitions.items():
            size, depth = measure(expression)
            known[name] = size, depth + 1
        for state in self.program.states:
            size, depth = measure(state.drift if state.differential is None else state.differential)
            if size > MAX_NODES or depth > MAX_DEPTH:
                raise DataError(
                    f"with its definitions substituted, the equation of {state.name} is past the limit of "
                    f"{MAX_NODES:,} nodes or of {MAX_DEPTH} levels"
                )

    def reads(self, node: Expression) -> frozenset[str]:
        """The states, and `t`, on which it depends. What is multiplied by zero does not count."""
        root, graph = self.graph.add(node), self.graph
        for vertex in range(len(self._reads), root + 1):
            operator, args = graph.vertices[vertex]
            if vertex not in graph.varying or (operator == "multiply" and 0 in map(graph.numbers.get, args)):
                self._reads.append(frozenset())
            else:
                self._reads.append(frozenset().union(*(self._reads[arg] for arg in args)) or _leaf(operator, args))
        return self._reads[root]

    def mentions(self, node: Expression) -> int:
        """How many times it reads a state or `t`, with its definitions substituted."""
        if not self.reads(node):
            return 0
        node = self._opened(node)
        return sum(map(self.mentions, node.args)) if isinstance(node, Call) else 1

    def _opened(self, node: Expression) -> Expression:
        while isinstance(node, str) and node in self._definitions:
            node = self._definitions[node]
        return node

    def _number(self, node: Expression) -> float:
        """The value of an expression that reads nothing."""
        return float(self.graph.evaluate([self.graph.add(node)], dict.fromkeys((*self.states, "t"), 1.0))[0])

    def expanded(self, node: Expression) -> Polynomial:
        if not self.reads(node):
            return _nonzero({Term(): self._number(node)})
        match self._opened(node):
            case Call("add", args):
                return self._sum([self.expanded(arg) for arg in args])
            case Call("negate", args):
                return self._product({Term(): -1.0}, self.expanded(args[0]))
            case Call("multiply", args):
                return reduce(self._product, map(self.expanded, args))
            case Call("divide", (above, below)):
                return self._product(self.expanded(above), self._reciprocal(below))
            case Call("power", (base, n)) if not self.reads(n) and self._number(n) in range(
                _LARGEST_EXPANDED_POWER + 1
            ):
                return reduce(self._product, [self.expanded(base)] * int(self._number(n)), {Term(): 1.0})
            case Call("where", (when, first, second)) if self.reads(when) <= _TIME < self.reads(node) | _TIME:
                # A switch by the calendar leaves linear branches linear.
                gap = self.expanded(call("subtract", first, second))
                return self._sum(
                    [self.expanded(second), self._product(self.expanded(call("where", when, 1.0, 0.0)), gap)]
                )
        return {self.atom(node): 1.0}

    def atom(self, node: Expression, power: int = 1) -> Term:
        vertex, opened = self.graph.add(node), self._opened(node)
        self._atoms.setdefault(vertex, node if isinstance(opened, Call) else opened)
        return Term(season=((vertex, power),)) if self.reads(node) == _TIME else Term(shape=((vertex, power),))

    def _reciprocal(self, node: Expression) -> Polynomial:
        return {self.atom(node, -1): 1.0} if self.reads(node) else {Term(): self._number(call("divide", 1.0, node))}

    def _sum(self, parts: list[Polynomial]) -> Polynomial:
        total: Polynomial = {}
        for part in parts:
            for term, coefficient in part.items():
                total[term] = total.get(term, 0.0) + coefficient
        if len(total) > MAX_TERMS:
            raise too_many_terms()
        return _nonzero(total)

    def _product(self, first: Polynomial, second: Polynomial) -> Polynomial:
        self._products += len(first) * len(second)
        if self._products > _MOST_PRODUCTS:
            raise too_many_terms()
        pairs = product(first.items(), second.items())
        return self._sum([{Term(*map(_times, a, b, strict=True)): j * k} for (a, j), (b, k) in pairs])

    def written(self, monomial: Monomial, *before: Expression) -> Expression:
        """The product of `before` and the monomial."""

        def powers(sign: int) -> list[Expression]:
            chosen = [(self._atoms[vertex], sign * power) for vertex, power in monomial if sign * power > 0]
            return [atom if power == 1 else call("power", atom, float(power)) for atom, power in chosen]

        above = joined("multiply", [*before, *powers(1)])
        return call("divide", above, joined("multiply", powers(-1))) if powers(-1) else above

    def factors(self, node: Expression) -> list[Expression]:
        """Those that vary. Their product is the expression, up to a number."""
        if not self.reads(node):
            return []
        match self._opened(node):
            case Call("multiply" | "negate", args):
                return [factor for arg in args for factor in self.factors(arg)]
            case Call("divide", (above, below)) if not self.reads(below):
                return self.factors(above)
        return [node]

    def averaged(self, node: Expression, names: Collection[str], mean: Callable[[Expression], float]) -> Expression:
        """The expression with its mean in place of each largest part that reads those names alone."""
        if (reads := self.reads(node)).isdisjoint(names):
            return node
        if reads.issubset(names):
            return mean(node)
        opened = self._opened(node)
        assert isinstance(opened, Call)
        args = [self.averaged(arg, names, mean) for arg in opened.args]
        if opened.operator == "where" and isinstance(share := args[0], float):
            return call("add", call("multiply", share, args[1]), call("multiply", 1 - share, args[2]))
        if opened.operator in ("add", "multiply"):
            numbers = [arg for arg in args if isinstance(arg, float)]
            number = float((sum if opened.operator == "add" else prod)(numbers))
            folded = [] if number == joined(opened.operator, []) else [number]
            return joined(opened.operator, [*folded, *(arg for arg in args if not isinstance(arg, float))])
        return call(opened.operator, *args)


def _leaf(name: str, args: tuple[int, ...]) -> frozenset[str]:
    return frozenset(() if args else (name,))


def _nonzero(polynomial: Polynomial) -> Polynomial:
    return {term: coefficient for term, coefficient in polynomial.items() if coefficient}


def _times(first: Monomial, second: Monomial) -> Monomial:
    powers = dict(first)
    for vertex, power in second:
        powers[vertex] = powers.get(vertex, 0) + power
    return tuple(sorted(item for item in powers.items() if item[1]))
