"""Functions of polynomials, each valid where it is defined. A `term` is a polynomial that has been factored."""

import math
from decimal import Decimal

from unsatz_jax.language.equivalence.budget import Exhausted
from unsatz_jax.language.equivalence.cases import NOT_NEGATIVE, NOT_POSITIVE, POSITIVE, Case
from unsatz_jax.language.equivalence.factoring import expanded, factored, function_value, wave
from unsatz_jax.language.equivalence.polynomials import (
    ONE,
    PI,
    Monomial,
    Polynomial,
    atoms_in,
    constant,
    lone,
    scaled,
    value_of,
)

HALF = Decimal("0.5")


def applied(case: Case, monomial: Monomial, *kinds: str) -> Polynomial | None:
    """The argument, if the monomial is just a function of one of these kinds."""
    if len(monomial) == 1 and monomial[0][1] == 1 and case.ring.atoms[monomial[0][0]].kind in kinds:
        return case.ring.atoms[monomial[0][0]].args[0]
    return None


def opaque(case: Case, kind: str, *args: Polynomial) -> Polynomial:
    return lone(case.ring.atom(kind, *[settled(case, arg) for arg in args]))


def settled(case: Case, p: Polynomial) -> Polynomial:
    """One term that depends little on how the polynomial was arranged."""
    return factored(case, expanded(case, p))


def absolute(case: Case, term: Polynomial) -> Polynomial:
    """With no factor that can be negative, so that any power of it may be taken."""
    ring = case.ring
    factors = [constant(abs(coefficient)) for coefficient in term.values()] or [{}]
    for atom, exponent in next(iter(term), ()):
        is_plain = not isinstance(exponent, int) or case.signs(atom) <= NOT_NEGATIVE
        factors.append(lone(atom if is_plain else ring.atom("abs", lone(atom)), exponent))
    return ring.multiply(*factors)


def exponential(case: Case, p: Polynomial) -> Polynomial:
    """A product with a factor for each term, whose coefficient becomes an exponent."""
    ring, factors = case.ring, [constant(1)]
    for monomial, coefficient in expanded(case, p).items():
        if not monomial:
            ring.budget.spend(40)
            factors.append(constant(coefficient.exp()))
        else:
            base = applied(case, monomial, "log") or lone(ring.atom("exp", {monomial: ONE}))
            factors.append(ring.raised(base, ring.exponent(coefficient)))
    return ring.multiply(*factors)


def logarithm(case: Case, term: Polynomial) -> Polynomial:
    """That of the term's size, as a sum with a term for each factor."""
    ring = case.ring
    ((monomial, coefficient),) = absolute(case, term).items()
    ring.budget.spend(80)
    terms = [] if ring.negligible(coefficient - 1, 1) else [constant(coefficient.ln())]
    for atom, exponent in monomial:
        terms.append(scaled(applied(case, ((atom, 1),), "exp") or lone(ring.atom("log", lone(atom))), exponent))
    return ring.add(*terms)


def area_sine(case: Case, term: Polynomial) -> Polynomial:
    """asinh, as the logarithm of a sum that is positive, though intervals cannot show it."""
    ring = case.ring
    square = factored(case, ring.add(constant(1), ring.multiply(term, term)))
    inner = factored(case, ring.add(term, ring.raised(absolute(case, square), ring.exponent(HALF))))
    if not inner:  # lost to rounding
        raise Exhausted
    case.assume(inner, POSITIVE)
    return logarithm(case, inner)


def circular(case: Case, kind: str, angle: Polynomial) -> Polynomial:
    """A sine or a cosine, with whole multiples of inverse functions taken out by the addition formulas."""
    ring = case.ring
    angle = expanded(case, angle)
    for monomial, coefficient in angle.items():
        x = applied(case, monomial, "asin", "atan")
        if x is None or abs(coefficient) > 4 or not isinstance(ring.exponent(coefficient), int):
            continue
        side, is_asin = 1 if coefficient > 0 else -1, ring.atoms[monomial[0][0]].kind == "asin"
        square = factored(case, ring.add(constant(1), scaled(ring.multiply(x, x), -1 if is_asin else 1)))
        cosine = ring.raised(absolute(case, square), ring.exponent(HALF if is_asin else -HALF))
        sine = scaled(x if is_asin else ring.multiply(x, cosine), side)
        rest = ring.add(angle, {monomial: Decimal(-side)})
        other = circular(case, "cos", rest) if kind == "sin" else scaled(circular(case, "sin", rest), -1)
        return ring.add(ring.multiply(circular(case, kind, rest), cosine), ring.multiply(other, sine))
    return wave(case, kind, angle)


def odd(case: Case, kind: str, p: Polynomial) -> Polynomial:
    """asin, atan or erf."""
    term = settled(case, p)
    if (value := value_of(term)) is not None:
        if kind == "asin" and (abs(value) > 1 or case.ring.negligible(abs(value) - 1, 1)):
            value = ONE.copy_sign(value)
        return function_value(case.ring, kind, value)
    side = 1 if min(term.values()) > 0 else -1
    term = scaled(term, side)
    return scaled(_angle_of(case, kind, term) or lone(case.ring.atom(kind, term)), side)


def _angle_of(case: Case, kind: str, term: Polynomial) -> Polynomial | None:
    """The angle whose sine, for asin, or tangent, for atan, the term is, if it stays within a right angle."""
    ring = case.ring
    waves = [ring.atoms[atom] for atom in sorted(atoms_in(term)) if ring.atoms[atom].kind in ("sin", "cos")]
    if not waves or kind == "erf":
        return None
    (angle,) = waves[0].args
    if kind == "asin" and waves[0].kind == "cos":
        angle = ring.add(constant(PI / 2), scaled(angle, -1))
    image = wave(case, "sin", angle)
    if kind == "atan":
        image = ring.multiply(image, ring.raised(factored(case, wave(case, "cos", angle)), -1))
    low, high, _, _ = case.interval(ring.node(angle))
    return angle if max(-low, high) <= math.pi / 2 and not ring.add(term, scaled(image, -1)) else None


def step(case: Case, term: Polynomial) -> Polynomial:
    ring, signs = case.ring, case.signs_of(term)
    if signs <= NOT_POSITIVE:
        return {}
    if signs == POSITIVE or (case.loose and signs <= NOT_NEGATIVE):
        return constant(1)
    if case.loose:  # in terms of abs, as max and min are
        return scaled(ring.add(constant(1), ring.multiply(absolute(case, term), ring.raised(term, -1))), HALF)
    return lone(ring.atom("step", {monomial: ONE.copy_sign(c) for monomial, c in term.items()}))


def whole(case: Case, kind: str, p: Polynomial) -> Polynomial:
    """floor or round."""
    ring = case.ring
    p = expanded(case, p)
    rounding = math.floor if kind == "floor" else round
    if (value := value_of(p)) is not None:
        if abs(value) > 10**9:
            raise Exhausted
        return constant(rounding(Decimal(ring.exponent(2 * value)) / 2))
    shift = constant(math.floor(ring.exponent(p.get((), 0))) if kind == "floor" else 0)
    p = ring.add(p, scaled(shift, -1))
    low, high, _, _ = case.interval(ring.node(p))
    # An end may have been rounded across a jump, unless it is the end of a variable's own range.
    margin = 0.0 if any(ring.atoms[atom].name and p == lone(atom) for atom in atoms_in(p)) else 1e-12
    if max(-low, high) < 1e9 and rounding(low - margin * abs(low)) == rounding(high + margin * abs(high)):
        return ring.add(constant(rounding(low)), shift)
    return ring.add(opaque(case, kind, p), shift)
