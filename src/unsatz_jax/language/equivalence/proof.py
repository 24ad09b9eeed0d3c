"""Proving that two nodes are defined at the same points and equal there, case by case."""

import math
from collections.abc import Iterator
from decimal import Decimal, localcontext

from unsatz_jax.language.equivalence import functions
from unsatz_jax.language.equivalence.cases import NEGATIVE, NOT_NEGATIVE, NOT_POSITIVE, POSITIVE, ZERO, Case
from unsatz_jax.language.equivalence.domain import Box
from unsatz_jax.language.equivalence.factoring import cleared, factored
from unsatz_jax.language.equivalence.normal import Form, Normaliser
from unsatz_jax.language.equivalence.polynomials import ARITHMETIC, Polynomial, Ring, atoms_in, constant, scaled

_EACH_SIGN = (NEGATIVE, ZERO, POSITIVE)


def proved(ring: Ring, pair: tuple[int, int], box: Box) -> bool:
    ring.budget.spend(50)
    order = ring.graph.below(pair)
    pending: list[Iterator[Case]] = [iter([Case(ring, box)])]
    with localcontext(ARITHMETIC):
        while pending:
            case = next(pending[-1], None)
            if case is None:
                pending.pop()
                continue
            known = len(ring.sums)
            a, b = map(Normaliser(case, order).forms.get, pair)
            if _agree(case, a, b):
                continue
            if len(ring.sums) > known:  # sums that were met late may divide those that were met early
                a, b = map(Normaliser(case, order).forms.get, pair)
                if _agree(case, a, b):
                    continue
            parts = _parts(case, a, b, ring.graph.names(order))
            if parts is None:
                return False
            pending.append(parts)
    return True


def _agree(case: Case, a: Form | None, b: Form | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.conditions == b.conditions and _is_zero(case, case.ring.add(a.value, scaled(b.value, -1)))


def _is_zero(case: Case, p: Polynomial, depth: int = 3) -> bool:
    if not p or (case.facts and not factored(case, p)):
        return True
    _, body = cleared(case, p)
    if len(body) < 2 or not depth:
        return not body
    forms = [p, body] if len(p) == 2 and p.keys() != body.keys() else [body]
    return any(_is_zero(case, other, depth - 1) for form in forms for other in _with_the_same_zeros(case, form))


def _with_the_same_zeros(case: Case, p: Polynomial) -> Iterator[Polynomial]:
    """Polynomials that vanish only where this one does, and that are free of a root, a logarithm or an angle."""
    ring = case.ring
    if len(p) > 40:
        return
    for root in sorted({atom for m in p for atom, e in m if not isinstance(e, int) and 2 * e % 1 == 0})[-2:]:
        rooted = {m: c for m, c in p.items() if not isinstance(dict(m).get(root, 0), int)}
        a, b = factored(case, rooted), factored(case, {m: c for m, c in p.items() if m not in rooted})
        if ring.atoms[root].kind != "exp" and case.signs_of(ring.multiply(a, b)) <= NOT_POSITIVE:
            yield ring.add(ring.multiply(a, a), scaled(ring.multiply(b, b), -1))
    terms = [{monomial: coefficient} for monomial, coefficient in p.items()]
    roots = [e for monomial in p for atom, e in monomial if not isinstance(e, int) and ring.atoms[atom].kind != "exp"]
    if len(p) == 2 and roots and case.signs_of(ring.multiply(*terms)) <= NOT_POSITIVE:
        power = ring.exponent(1 / min(map(abs, roots)))
        a, b = (ring.raised(functions.absolute(case, term), power) for term in terms)
        yield ring.add(a, scaled(b, -1))
    has_exponential = any(ring.atoms[atom].kind == "exp" for atom in atoms_in(p))
    if len(p) == 2 and has_exponential and set(map(case.signs_of, terms)) == {POSITIVE, NEGATIVE}:
        yield ring.add(functions.logarithm(case, terms[0]), scaled(functions.logarithm(case, terms[1]), -1))
    elif unit := _least_coefficient(case, p, "log"):
        if all(abs(coefficient) < 1000 * unit for coefficient in p.values()):
            yield ring.add(functions.exponential(case, scaled(p, 1 / unit)), constant(-1))
    elif unit := _least_coefficient(case, p, "asin", "atan"):
        angle = scaled(p, 1 / unit)
        low, high, _, _ = case.interval(ring.node(angle))
        if max(-low, high) < math.pi - 1e-9:
            yield functions.circular(case, "sin", angle)
        elif max(-low, high) < math.tau - 1e-9:
            yield ring.add(functions.circular(case, "cos", angle), constant(-1))


def _least_coefficient(case: Case, p: Polynomial, *kinds: str) -> Decimal | None:
    return min((abs(c) for monomial, c in p.items() if functions.applied(case, monomial, *kinds)), default=None)


def _parts(case: Case, a: Form | None, b: Form | None, names: list[str]) -> Iterator[Case] | None:
    """Cases that cover this one, split on something that the two do not share."""
    ring = case.ring
    conditions = (a.conditions if a else frozenset()) ^ (b.conditions if b else frozenset())
    tested = {atom for condition in conditions for atom in condition.atoms}
    residue = cleared(case, ring.add(a.value, scaled(b.value, -1))) if a and b else ()
    for involved in (atoms_in(*residue[1:]) | tested, atoms_in(*residue)):
        inside = ring.within(involved)
        for atom in map(ring.atoms.__getitem__, inside):
            if atom.kind == "abs" and case.signs_of(atom.args[0]) >= {-1, 1}:
                return case.split(min(atoms_in(atom.args[0])), (NOT_POSITIVE, NOT_NEGATIVE))
            if atom.kind in ("step", "power") and (parts := _by_sign(case, atoms_in(*atom.args))):
                return parts
        if parts := _by_sign(case, {atom for atom in tested if ring.atoms[atom].kind not in ("where", "power")}):
            return parts
    for name in names:
        if name in case.box and len(case.box[name].values) > 1 and name not in case.values:
            return case.each_value(name)
    return None


def _by_sign(case: Case, atoms: set[int]) -> Iterator[Case] | None:
    for atom in sorted(atoms):
        if len(case.signs(atom)) > 1:
            found = case.ring.atoms[atom]
            return case.split(min(atoms_in(*found.args)) if found.kind == "abs" else atom, _EACH_SIGN)
    return None
