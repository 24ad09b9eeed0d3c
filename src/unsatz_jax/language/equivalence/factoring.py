"""The two forms of a polynomial: expanded into a sum, and factored into one term."""

import math
from decimal import Decimal

from unsatz_jax.language.equivalence.budget import Exhausted
from unsatz_jax.language.equivalence.cases import NOT_NEGATIVE, NOT_POSITIVE, ZERO, Case
from unsatz_jax.language.equivalence.polynomials import (
    ONE,
    Exponent,
    Monomial,
    Polynomial,
    Ring,
    atoms_in,
    constant,
    lone,
    scaled,
)
from unsatz_jax.language.equivalence.precise import context

_MOST_TERMS = 500  # a power of a sum that would have more stays closed
_MOST_WAVES = 24
_DIVISORS = 16


def function_value(ring: Ring, name: str, x: Decimal) -> Polynomial:
    """A bounded function of a number."""
    if abs(x) > 10**15 or 0 < abs(x) < Decimal("1e-999"):
        raise Exhausted
    ring.budget.spend(100)
    value = Decimal(context().nstr(getattr(context(), name)(str(x)), 50))
    return {} if name in ("sin", "cos") and ring.negligible(value, min(abs(x), 100 * ONE)) else constant(value)


def expanded(case: Case, p: Polynomial) -> Polynomial:
    """With whole powers of sums multiplied out, and with products of sines and cosines turned into sums."""
    return case.ring.add(*[_expanded_term(case, monomial, coefficient) for monomial, coefficient in p.items()])


def _expanded_term(case: Case, monomial: Monomial, coefficient: Decimal) -> Polynomial:
    ring = case.ring
    ring.budget.spend(2 + 2 * len(monomial))
    if any(case.facts.get(atom) == ZERO and exponent > 0 for atom, exponent in monomial):
        return {}
    for atom, exponent in monomial:
        kind = ring.atoms[atom].kind
        if kind == "abs":
            (inner,) = ring.atoms[atom].args
            signs = case.signs_of(inner)
            taken = exponent if signs <= NOT_NEGATIVE else math.floor(exponent)
            if not (signs <= NOT_NEGATIVE or signs <= NOT_POSITIVE):
                taken -= taken % 2
            if not taken:
                continue
            factor = ring.raised(inner if signs <= NOT_NEGATIVE else scaled(inner, -1), taken)
        elif kind == "sum" and exponent >= 1 and (case.distribute or monomial == ((atom, 1),)):
            (body,) = ring.atoms[atom].args
            taken = math.floor(exponent)
            if taken > 1 and (taken > 64 or math.comb(len(body) + taken - 1, taken) > _MOST_TERMS):
                continue
            factor = ring.multiply(*[body] * taken)
        else:
            continue
        return expanded(case, ring.multiply({ring.merged(monomial, ((atom, -taken),)): coefficient}, factor))
    waves = [(atom, math.floor(e)) for atom, e in monomial if e >= 1 and ring.atoms[atom].kind in ("sin", "cos")]
    if not case.distribute or not 2 <= sum(times for _, times in waves) <= _MOST_WAVES:
        return {monomial: coefficient}
    product = constant(1)
    for atom, times in waves:
        for _ in range(times):
            product = ring.add(*[scaled(_times_wave(case, m, atom), c) for m, c in product.items()])
    return ring.multiply({ring.merged(monomial, tuple((atom, -times) for atom, times in waves)): coefficient}, product)


def _times_wave(case: Case, monomial: Monomial, atom: int) -> Polynomial:
    """The product of 1, a sine or a cosine with another, as a sum."""
    if not monomial:
        return lone(atom)
    ring = case.ring
    first, second = sorted((ring.atoms[monomial[0][0]], ring.atoms[atom]), key=lambda found: found.kind != "sin")
    (a,), (b,) = first.args, second.args
    kind = "cos" if first.kind == second.kind else "sin"
    total, difference = wave(case, kind, ring.add(a, b)), wave(case, kind, ring.add(a, scaled(b, -1)))
    return scaled(ring.add(difference, scaled(total, -1 if second.kind == "sin" else 1)), Decimal("0.5"))


def wave(case: Case, kind: str, angle: Polynomial) -> Polynomial:
    """A sine or a cosine, in terms of those of an angle that has no constant term and a positive lead."""
    ring = case.ring
    angle = expanded(case, angle)
    phase = angle.pop((), Decimal(0))
    if any(exponent < 0 and ring.atoms[atom].kind == "sum" for monomial in angle for atom, exponent in monomial):
        angle = expanded(case, factored(case, angle))
        phase += angle.pop((), 0)
    if not angle:
        return function_value(ring, kind, phase) if phase else constant(int(kind == "cos"))
    side = 1 if angle[min(angle)] > 0 else -1

    def plain(kind: str) -> Polynomial:
        return scaled(lone(ring.atom(kind, scaled(angle, side))), side if kind == "sin" else 1)

    if not phase:
        return plain(kind)
    sine, cosine = function_value(ring, "sin", phase), function_value(ring, "cos", phase)
    other = plain("cos") if kind == "sin" else scaled(plain("sin"), -1)
    return ring.add(ring.multiply(plain(kind), cosine), ring.multiply(other, sine))


def cleared(case: Case, p: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A term, and the expanded polynomial without denominators or common factors that it multiplies."""
    ring, common = case.ring, constant(1)
    # Denominators go first, since they may cancel against sums that are still closed.
    for _ in range(12):
        ring.budget.spend(5 + 2 * sum(map(len, p)))
        least: dict[int, Exponent] = {}
        uses = dict.fromkeys(atoms_in(p), 0)
        for monomial in p:
            for atom, exponent in monomial:
                least[atom] = min(least.get(atom, exponent), exponent)
                uses[atom] += 1
        shared = {tuple(sorted((atom, e) for atom, e in least.items() if e < 0 or uses[atom] == len(p))): ONE}
        reduced = expanded(case, ring.multiply(p, ring.raised(shared, -1)))
        common = ring.multiply(common, shared)
        if reduced.keys() == p.keys() or not reduced:
            return common, reduced
        p = reduced
    return common, p


def factored(case: Case, p: Polynomial) -> Polynomial:
    """One term, or none for zero. A sum is split only by dividing it by the sums that have been met already."""
    ring = case.ring
    if len(p) > 1:
        common, body = cleared(case, p)
        while len(body) > 1:
            divisor, quotient = _known_factor(case, body)
            common, body = ring.multiply(common, lone(divisor)), quotient
        p = ring.multiply(common, body)
    return {} if any(case.facts.get(atom) == ZERO and e > 0 for monomial in p for atom, e in monomial) else p


def _known_factor(case: Case, body: Polynomial) -> tuple[int, Polynomial]:
    ring, atoms = case.ring, atoms_in(body)
    tried = 0
    for index in ring.sums if case.distribute else ():
        (divisor,) = ring.atoms[index].args
        ring.budget.spend(1 + len(divisor))
        if divisor.keys() == body.keys() or not atoms_in(divisor) <= atoms:
            continue
        # It may come from a case in which it could hold a root that is not real here.
        if all(isinstance(e, int) or case.signs(atom) <= NOT_NEGATIVE for m in divisor for atom, e in m):
            quotient = _divided(ring, body, divisor, sorted(atoms))
            if quotient and len(quotient) > 1:
                # The divisor itself may have factors that were met after it.
                inner, rest = _known_factor(case, divisor)
                return inner, ring.multiply(quotient, rest)
            if (tried := tried + 1) == _DIVISORS:
                break
    lead = body[min(body)]
    return ring.atom("sum", scaled(body, 1 / lead)), constant(lead)


def _divided(ring: Ring, p: Polynomial, divisor: Polynomial, atoms: list[int]) -> Polynomial | None:
    def degrees(monomial: Monomial) -> list[Exponent]:
        exponents = dict(monomial)
        return [exponents.get(atom, 0) for atom in atoms]

    lead = max(divisor, key=degrees)
    inverse = ring.raised({lead: divisor[lead]}, -1)
    quotient: Polynomial = {}
    for _ in range(len(p) + 8):
        ring.budget.spend(len(p) * (1 + len(atoms) / 4))
        top = max(p, key=degrees)
        term = ring.multiply({top: p[top]}, inverse)
        if any(exponent < 0 for monomial in term for _, exponent in monomial):
            return None
        quotient = ring.add(quotient, term)
        if not (p := ring.add(p, ring.multiply(scaled(term, -1), divisor))):
            return quotient
    return None
