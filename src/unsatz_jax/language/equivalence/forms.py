"""Whether two nodes have the same form: the same structure, with each constant within a tolerance."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal, localcontext
from functools import cache

from unsatz_jax.language.equivalence.budget import Budget
from unsatz_jax.language.equivalence.cases import Case
from unsatz_jax.language.equivalence.domain import Box
from unsatz_jax.language.equivalence.factoring import expanded
from unsatz_jax.language.equivalence.functions import settled
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.equivalence.normal import Normaliser
from unsatz_jax.language.equivalence.polynomials import ARITHMETIC, ROUNDING, Exponent, Monomial, Polynomial, Ring
from unsatz_jax.language.operators import OPERATORS

_Term = tuple[Monomial, Decimal]


def same_form(graph: Graph, pair: tuple[int, int], box: Box, tolerance: float, budget: Budget) -> bool:
    """No one arrangement serves, since multiplying out can both reveal and magnify a gap. Any of several counts."""
    budget.spend(50)
    if _as_written(graph, pair, tolerance, budget):
        return True
    order = graph.below(pair)
    with localcontext(ARITHMETIC):
        for distribute in (True, False):
            case = Case(Ring(graph, ROUNDING, budget), box, loose=True, distribute=distribute)
            a, b = map(Normaliser(case, order).forms.get, pair)
            if a is None or b is None:
                return False
            likeness = _Likeness(case.ring, tolerance)
            if likeness.polynomials(a.term, b.term):
                return True
            for arrange in (expanded, settled):
                if likeness.polynomials(arrange(case, a.value), arrange(case, b.value)):
                    return True
    return False


def _near(a: float, b: float, tolerance: float) -> bool:
    return abs(a - b) <= (tolerance + 1e-11) * max(abs(a), abs(b))


def _pairings[Item](
    first: Sequence[Item], second: Sequence[Item], alike: Callable[[Item, Item], object], budget: Budget
) -> Iterator[list[tuple[Item, Item]]]:
    """The ways to pair each item of one list with a like item of the other."""
    if len(first) != len(second):
        return
    options = []
    for item in first:
        budget.spend(2 * len(second))
        options.append([i for i, other in enumerate(second) if alike(item, other)])
        if not options[-1]:
            return
    pending: list[tuple[int, ...]] = [()]
    while pending:
        taken = pending.pop()
        budget.spend(2 + len(taken))
        if len(taken) == len(first):
            yield [(item, second[i]) for item, i in zip(first, taken, strict=True)]
        else:
            pending += [(*taken, i) for i in options[len(taken)][::-1] if i not in taken]


def _as_written(graph: Graph, pair: tuple[int, int], tolerance: float, budget: Budget) -> bool:
    @cache
    def alike(i: int, j: int) -> bool:
        a, b = graph.nodes[i], graph.nodes[j]
        budget.spend(3)
        if i == j or (a.operator, a.name) != (b.operator, b.name):
            return i == j
        if not a.args:
            return _near(a.value, b.value, tolerance)
        if OPERATORS[a.operator].arity is None:
            return any(_pairings(a.args, b.args, alike, budget))
        return all(map(alike, a.args, b.args, strict=True))

    return alike(*pair)


def _log(x: Decimal) -> float:
    return math.log(abs(float(x.scaleb(-x.adjusted())))) + x.adjusted() * math.log(10)


class _Likeness:
    """A sum that is a factor has no scale of its own: 80/(1 + S) is 160/(2 + 2*S). Each of its terms may set it."""

    def __init__(self, ring: Ring, tolerance: float) -> None:
        self.ring, self.tolerance = ring, tolerance
        self.widest = -math.log1p(-tolerance) + 1e-11
        self._pivots = cache(self._find_pivots)

    def polynomials(self, p: Polynomial, q: Polynomial, scale: Decimal = Decimal(1)) -> bool:
        def alike(a: _Term, b: _Term) -> bool:
            return self._terms(a, (b[0], b[1] * scale))

        return next(_pairings(list(p.items()), list(q.items()), alike, self.ring.budget), None) is not None

    def _terms(self, a: _Term, b: _Term) -> bool:
        for pairs in _pairings(a[0], b[0], self._factors, self.ring.budget):
            self.ring.budget.spend(10 + 5 * len(pairs))
            low = high = _log(a[1] / b[1])
            same_sign = (a[1] > 0) == (b[1] > 0)
            for (i, e), (j, f) in pairs:
                pivots = self._pivots(i, j)
                shifts = [float(e) * _log(c) - float(f) * _log(d) for c, d in pivots]
                low, high = low + min(shifts), high + max(shifts)
                same_sign ^= pivots[0][0] * pivots[0][1] < 0 and round(e) % 2 == 1
            if same_sign and low <= self.widest and high >= -self.widest:
                return True
        return False

    def _factors(self, a: tuple[int, Exponent], b: tuple[int, Exponent]) -> bool:
        return _near(float(a[1]), float(b[1]), self.tolerance) and bool(self._pivots(a[0], b[0]))

    def _find_pivots(self, i: int, j: int) -> list[tuple[Decimal, Decimal]]:
        """Pairs of numbers by which two atoms can be divided to make them alike."""
        a, b, one = self.ring.atoms[i], self.ring.atoms[j], Decimal(1)
        if (a.kind, a.name) != (b.kind, b.name):
            return []
        if a.kind == "abs":
            (((i, _),),), (((j, _),),) = a.args[0], b.args[0]
            return [(abs(c), abs(d)) for c, d in self._pivots(i, j)]
        if a.kind != "sum":
            return [(one, one)] if i == j or all(map(self.polynomials, a.args, b.args, strict=True)) else []
        (p,), (q,) = a.args, b.args
        if len(p) != len(q):
            return []
        pivots = []
        for m, c in list(p.items())[:8]:
            for n, d in q.items():
                matches = next(_pairings(m, n, self._factors, self.ring.budget), None) is not None
                if matches and self.polynomials(p, q, c / d):
                    pivots.append((c, d))
        return pivots
