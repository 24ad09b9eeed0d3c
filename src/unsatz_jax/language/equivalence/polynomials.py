"""Polynomials with real exponents, whose unknowns are atoms: variables, and functions of other polynomials.

An exponent that is not whole is put only on an atom that is not negative. Coefficients are Decimals of 50 digits.
"""

import bisect
import decimal
import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from unsatz_jax.language.equivalence.budget import Budget, Exhausted
from unsatz_jax.language.equivalence.graph import Graph

type Exponent = int | Decimal
#: Atoms by their number, in increasing order, with their exponents.
type Monomial = tuple[tuple[int, Exponent], ...]
type Polynomial = dict[Monomial, Decimal]

#: Every use of a `Ring` happens in this context. A number too large or too small to hold raises an ArithmeticError.
ARITHMETIC = decimal.Context(
    prec=50,
    rounding=decimal.ROUND_HALF_EVEN,
    Emin=-99_999,
    Emax=99_999,
    traps=[decimal.Overflow, decimal.Underflow, decimal.InvalidOperation, decimal.DivisionByZero],
)
EXACT, ROUNDING = Decimal("1e-42"), Decimal("2e-12")
PI = Decimal("3.1415926535897932384626433832795028841971693993751")
ONE = Decimal(1)


@dataclass(frozen=True, slots=True)
class Atom:
    """A `variable`, a `sum` that is held as one factor, or an operator of the table. `node` computes it."""

    kind: str
    args: tuple[Polynomial, ...]
    node: int
    name: str = ""


def constant(value: Exponent) -> Polynomial:
    return {(): Decimal(value)} if value else {}


def literal(value: float) -> Polynomial:
    return constant(PI * int(math.copysign(1, value)) if abs(value) == math.pi else Decimal(repr(value)))


def value_of(p: Polynomial) -> Decimal | None:
    """The number that a polynomial is, if it is one."""
    return p.get(()) if len(p) == 1 else None if p else Decimal(0)


def lone(atom: int, exponent: Exponent = 1) -> Polynomial:
    return {((atom, exponent),): ONE}


def scaled(p: Polynomial, factor: Exponent) -> Polynomial:
    return {monomial: coefficient * factor for monomial, coefficient in p.items()}


def atoms_in(*polynomials: Polynomial) -> set[int]:
    return {atom for p in polynomials for monomial in p for atom, _ in monomial}


class Ring:
    """The table of atoms, and arithmetic in which numbers that agree within `closeness` are equal."""

    def __init__(self, graph: Graph, closeness: Decimal, budget: Budget) -> None:
        self.graph, self.closeness, self.budget = graph, closeness, budget
        self.atoms: list[Atom] = []
        self.sums: list[int] = []
        #: Whether any two numbers were taken as equal that are not exactly so.
        self.rounded = False
        self._alike: dict[object, list[int]] = {}
        self._exponents: list[Decimal] = []

    def negligible(self, gap: Exponent, size: Exponent) -> bool:
        bound = size if size > 0 else -size
        if not -self.closeness * bound <= gap <= self.closeness * bound:
            return False
        self.rounded |= not -EXACT * bound <= gap <= EXACT * bound
        return True

    def exponent(self, value: Exponent) -> Exponent:
        """One representative for exponents that agree, so that monomials can be keys. A whole one is an int."""
        if not -(10**40) < value < 10**40:
            raise Exhausted
        if isinstance(value, int):
            return value
        if self.negligible(value - round(value), value):
            return round(value)
        place = bisect.bisect(self._exponents, value)
        for known in self._exponents[max(place - 1, 0) : place + 1]:
            if self.negligible(value - known, value):
                return known
        self._exponents.insert(place, value)
        return value

    def merged(self, a: Monomial, b: Monomial) -> Monomial:
        if not (a and b):
            return a or b
        exponents = dict(a)
        for atom, exponent in b:
            if atom not in exponents:
                exponents[atom] = exponent
            elif self.negligible(total := exponents[atom] + exponent, exponent):
                del exponents[atom]
            else:
                exponents[atom] = self.exponent(total)
        return tuple(sorted(exponents.items()))

    def collected(self, terms: Iterable[tuple[Monomial, Decimal]]) -> Polynomial:
        result: Polynomial = {}
        largest: Polynomial = {}
        for monomial, coefficient in terms:
            if monomial in result:
                largest[monomial] = max(largest.get(monomial) or abs(result[monomial]), abs(coefficient))
                result[monomial] += coefficient
            else:
                result[monomial] = coefficient
        for monomial, size in largest.items():
            if self.negligible(result[monomial], size):
                del result[monomial]
        return result

    def add(self, *polynomials: Polynomial) -> Polynomial:
        self.budget.spend(3 + sum(1 + len(monomial) // 4 for p in polynomials for monomial in p))
        return self.collected(term for p in polynomials for term in p.items())

    def multiply(self, *polynomials: Polynomial) -> Polynomial:
        result = polynomials[0]
        for p in polynomials[1:]:
            self.budget.spend(3 + len(p) * sum(2 + len(m) for m in result) + len(result) * sum(map(len, p)))
            result = self.collected((self.merged(m, n), c * d) for m, c in result.items() for n, d in p.items())
        return result

    def raised(self, term: Polynomial, exponent: Exponent) -> Polynomial:
        """A power of one term, which is positive in each factor unless the exponent is whole."""
        if not (term and exponent):
            return constant(int(not exponent))
        ((monomial, coefficient),) = term.items()
        self.budget.spend(3 * len(monomial) + (5 if isinstance(exponent, int) or coefficient == 1 else 150))
        return {tuple((atom, self.exponent(e * exponent)) for atom, e in monomial): coefficient**exponent}

    def atom(self, kind: str, *args: Polynomial, name: str = "") -> int:
        alike = self._alike.setdefault((kind, name, *map(frozenset, args)), [])
        self.budget.spend((3 + sum(map(len, args))) * (1 + len(alike)))
        for index in alike:
            pairs = zip(args, self.atoms[index].args, strict=True)
            if all(self.negligible(c - known[m], c) for p, known in pairs for m, c in p.items()):
                return index
        nodes = [self.node(p) for p in args]
        node = self.graph.variable(name) if name else nodes[0] if kind == "sum" else self.graph.call(kind, *nodes)
        alike.append(len(self.atoms))
        self.sums += alike[-1:] if kind == "sum" else []
        self.atoms.append(Atom(kind, args, node, name))
        return alike[-1]

    def node(self, p: Polynomial) -> int:
        """The polynomial in the graph, where intervals can bound it."""
        graph, terms = self.graph, []
        for monomial, coefficient in p.items():
            self.budget.spend(8 + 8 * len(monomial))
            if not 1e-300 < abs(float(coefficient)) < 1e300:
                raise Exhausted
            factors = [graph.number(float(coefficient))] if coefficient != 1 or not monomial else []
            for atom, exponent in monomial:
                base = self.atoms[atom].node
                factors.append(base if exponent == 1 else graph.call("power", base, graph.number(float(exponent))))
            terms.append(graph.call("multiply", *factors))
        return graph.call("add", *terms) if terms else graph.number(0.0)

    def within(self, atoms: Iterable[int]) -> list[int]:
        """The atoms and all that they are made of, innermost first."""
        found = set(atoms)
        pending = list(found)
        while pending:
            args = self.atoms[pending.pop()].args
            self.budget.spend(2 + sum(map(len, args)))
            new = atoms_in(*args) - found
            found |= new
            pending += new
        return sorted(found)
