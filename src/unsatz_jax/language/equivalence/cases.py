"""A part of the domain, and the signs that are proved or assumed on it."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from unsatz_jax.language.equivalence.domain import Box, Span
from unsatz_jax.language.equivalence.intervals import Interval, enclose
from unsatz_jax.language.equivalence.polynomials import Exponent, Polynomial, Ring, atoms_in, literal, lone, scaled

type Signs = frozenset[int]
ANY, NOT_NEGATIVE, NOT_POSITIVE = frozenset((-1, 0, 1)), frozenset((0, 1)), frozenset((-1, 0))
POSITIVE, ZERO, NEGATIVE = frozenset([1]), frozenset([0]), frozenset([-1])
_BOXES = 64  # spent on the sign of one node
_PREMISES = 6
_SLACK = 1e-15


def _summed(first: Signs, second: Signs) -> Signs:
    if any(a * b < 0 for a in first for b in second):
        return ANY
    return frozenset(a or b for a in first for b in second)


@dataclass
class Case:
    """`values` replaces variables by polynomials in other variables. `chosen` are the sums that were split on.

    A `loose` case serves only to compare forms: it ignores isolated points, such as the one at which a step is
    taken. One that does not `distribute` keeps brackets closed.
    """

    ring: Ring
    box: Box
    facts: dict[int, Signs] = field(default_factory=dict)
    values: dict[str, Polynomial] = field(default_factory=dict)
    chosen: tuple[int, ...] = ()
    loose: bool = False
    distribute: bool = True
    _atom_signs: dict[int, Signs] = field(default_factory=dict, init=False)
    _node_signs: dict[int, Signs] = field(default_factory=dict, init=False)

    def signs(self, atom: int) -> Signs:
        """Those that an atom can have where it is defined."""
        kind, args = self.ring.atoms[atom].kind, self.ring.atoms[atom].args
        if kind == "exp":
            return POSITIVE
        if kind == "abs":
            return frozenset(map(abs, self.signs_of(args[0])))
        if atom not in self._atom_signs:
            signs = self.facts.get(atom, ANY)
            if kind in ("sum", "asin", "atan", "erf"):
                signs = signs & self.signs_of(args[0]) or signs
            if len(signs) > 1 and kind in ("sum", "variable"):
                signs = signs & self._deduced(args[0] if args else lone(atom), self.chosen[-_PREMISES:], 2) or signs
            if len(signs) > 1:
                signs = signs & self.node_signs(self.ring.atoms[atom].node) or signs
            self._atom_signs[atom] = signs
        return self._atom_signs[atom]

    def factor_signs(self, atom: int, exponent: Exponent) -> Signs:
        signs = self.signs(atom) if exponent > 0 else self.signs(atom) - ZERO or ANY
        return signs if isinstance(exponent, int) and exponent % 2 else frozenset(map(abs, signs))

    def signs_of(self, p: Polynomial) -> Signs:
        """From the signs of its terms alone."""
        total = ZERO
        for monomial, coefficient in p.items():
            self.ring.budget.spend(3 + 3 * len(monomial))
            signs = POSITIVE if coefficient > 0 else NEGATIVE
            for factor in monomial:
                others = self.factor_signs(*factor)
                signs = frozenset(a * b for a in signs for b in others)
            if (total := _summed(total, signs)) == ANY:
                break
        return total

    def _deduced(self, p: Polynomial, premises: tuple[int, ...], depth: int) -> Signs:
        """By taking out multiples of the sums whose signs define the case: x > y and y > z give x > z."""
        signs = ANY
        for premise in premises if depth else ():
            (body,) = self.ring.atoms[premise].args
            for monomial in sorted(body.keys() & p.keys())[:3]:
                multiple = p[monomial] / body[monomial]
                taken = frozenset(sign if multiple > 0 else -sign for sign in self.facts[premise])
                rest = self.ring.add(p, scaled(body, -multiple))
                others = tuple(other for other in premises if other != premise)
                left = self._deduced(rest, others, depth - 1) if atoms_in(rest) else self.signs_of(rest)
                signs &= _summed(taken, left)
        return signs

    def interval(self, node: int) -> Interval:
        order = self.ring.graph.below([node])
        self.ring.budget.spend(4 * self.ring.graph.size(order))
        return enclose(self.ring.graph, order, self.box, _SLACK)[node]

    def node_signs(self, node: int) -> Signs:
        if node not in self._node_signs:
            self._node_signs[node] = self._bisected(node)
        return self._node_signs[node]

    def _bisected(self, node: int) -> Signs:
        graph = self.ring.graph
        order = graph.below([node])
        size = graph.size(order)
        uses = Counter(arg for index in order for arg in graph.nodes[index].args)
        # Intervals are already tight in a variable that is read once.
        names = graph.names(graph.below(index for index, times in uses.items() if times > 1))
        settled: set[int] = set()
        pending, spare = deque([(self.box, 0)]), min(_BOXES, 4000 // size)
        while pending:
            box, depth = pending.popleft()
            self.ring.budget.spend(4 * size + len(box) / 10)
            signs = enclose(graph, order, box, _SLACK)[node].signs
            cuttable = [name for name in names if len(box.get(name, Span()).values) != 1]
            if len(signs) > 1 and cuttable and spare > 0 and (signs == ANY or depth < 3 * len(cuttable)):
                name = cuttable[depth % len(cuttable)]
                pending += [(box | {name: half}, depth + 1) for half in box.get(name, Span()).halves()]
                spare -= 2
                continue
            settled |= signs
            if settled >= {-1, 1}:
                return ANY if depth or 0 in signs else frozenset(settled)
        return frozenset(settled)

    def learn(self, term: Polynomial, node: int) -> None:
        """Take the sign of a term from a node that equals it everywhere, and that may be easier to bound."""
        if len(self.signs_of(term)) > 1:
            self.assume(term, self.node_signs(node))

    def assume(self, term: Polynomial, signs: Signs) -> None:
        ((monomial, coefficient),) = term.items()
        for atom, exponent in monomial:
            if exponent > 0 and 0 not in signs:
                self._narrow(atom, ANY - ZERO)
        for i, (atom, exponent) in enumerate(monomial):
            others = self.signs_of({monomial[:i] + monomial[i + 1 :]: coefficient})
            if exponent == 1 and others in (POSITIVE, NEGATIVE):
                self._narrow(atom, frozenset(sign * min(others) for sign in signs))

    def _narrow(self, atom: int, signs: Signs) -> None:
        self._atom_signs[atom] = self.signs(atom) & signs or self.signs(atom)

    def split(self, atom: int, parts: tuple[Signs, ...]) -> Iterator[Case]:
        """A case for each part of the signs that the atom can have."""
        line = self._line(atom)
        for part in parts:
            signs = part & self.signs(atom)
            if not signs:
                continue
            case = replace(self, facts=self.facts | self._atom_signs | {atom: signs})
            case.chosen += (atom,) * (self.ring.atoms[atom].kind == "sum")
            if line:
                name, slope, root = line
                if signs == ZERO:
                    case.values = self.values | {name: root}
                if not atoms_in(root) and not case._cut(name, float(root.get((), 0)), {s * slope for s in signs}):
                    continue
            yield case

    def each_value(self, name: str) -> Iterator[Case]:
        for value in self.box[name].values:
            self.ring.budget.spend(10 + len(self.box) / 10)
            yield replace(self, box=self.box | {name: Span.of([value])}, values=self.values | {name: literal(value)})

    def _line(self, atom: int) -> tuple[str, int, Polynomial] | None:
        """If the atom is c*(x - root), with a root made of other variables: x, the sign of c, and the root."""
        found = self.ring.atoms[atom]
        if found.name:
            return found.name, 1, {}
        if found.kind != "sum":
            return None
        body = found.args[0]
        if not all(self.ring.atoms[a].name and isinstance(e, int) for monomial in body for a, e in monomial):
            return None
        for monomial, slope in body.items():
            rest = {m: c for m, c in body.items() if m != monomial}
            if len(monomial) == 1 and monomial[0][1] == 1 and monomial[0][0] not in atoms_in(rest):
                return self.ring.atoms[monomial[0][0]].name, 1 if slope > 0 else -1, scaled(rest, -1 / slope)
        return None

    def _cut(self, name: str, root: float, sides: set[int]) -> bool:
        """Keep the given sides of the root in the box, and say whether anything is left."""
        low, high, values = self.box.get(name, Span())
        if values:
            kept = [value for value in values if (value > root) - (value < root) in sides]
            self.box = self.box | {name: Span.of(kept or values)}
            return bool(kept)
        low, high = low if -1 in sides else max(low, root), high if 1 in sides else min(high, root)
        self.box = self.box | {name: Span(low, high) if low < high else Span.of([low])}
        return low < high or (low == high and (0 in sides or low != root))
