"""The normal form of each node in a case: its value as a polynomial, and the conditions for it to be defined."""

from functools import cache, cached_property
from typing import NamedTuple

from unsatz_jax.language.equivalence import functions
from unsatz_jax.language.equivalence.cases import NEGATIVE, NOT_NEGATIVE, NOT_POSITIVE, POSITIVE, ZERO, Case
from unsatz_jax.language.equivalence.factoring import expanded, factored
from unsatz_jax.language.equivalence.polynomials import Polynomial, atoms_in, constant, literal, lone, scaled, value_of
from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.parser import parse

#: Operators in terms of others, with the same domains. More than two arguments fold from the left.
SPELLINGS = {
    "subtract": "a - b",
    "divide": "a*b^-1",
    "sqrt": "a^0.5",
    "cbrt": "sign(a)*abs(a)^(1/3)",
    "hypot": "sqrt(a^2 + b^2)",
    "maximum": "(a + b + abs(a - b))/2",
    "minimum": "(a + b - abs(a - b))/2",
    "expm1": "exp(a) - 1",
    "log2": "log(a)/log(2)",
    "log10": "log(a)/log(10)",
    "log1p": "log(1 + a)",
    "erfc": "1 - erf(a)",
    "tan": "sin(a)/cos(a)",
    "cot": "cos(a)/sin(a)",
    "acos": "pi/2 - asin(a)",
    "atan2": "where(b == 0, sign(a)*pi/2, atan(a/b) + where(b > 0, 0, where(a < 0, -pi, pi)))",
    "sinh": "(exp(a) - exp(-a))/2",
    "cosh": "(exp(a) + exp(-a))/2",
    "tanh": "(exp(2*a) - 1)/(exp(2*a) + 1)",
    "acosh": "log(a + sqrt(a - 1)*sqrt(a + 1))",
    "atanh": "(log(1 + a) - log(1 - a))/2",
    "ceil": "-floor(-a)",
    "sign": "step(a) - step(-a)",
    "less": "step(b - a)",
    "greater": "step(a - b)",
    "less_equal": "1 - step(a - b)",
    "greater_equal": "1 - step(b - a)",
    "equal": "1 - step(abs(a - b))",
    "not_equal": "step(abs(a - b))",
}


@cache
def _spelling(operator: str) -> Expression:
    return parse(f"input a, b; output y = {SPELLINGS[operator]}").definitions[0].expression


class Condition(NamedTuple):
    """Something that must hold of some atoms. Equal conditions hold at the same points."""

    claim: object
    atoms: frozenset[int]


class Undefined(Exception):
    """A node that is defined nowhere in the case."""


class Form:
    def __init__(self, case: Case, node: int, value: Polynomial, conditions: frozenset[Condition]) -> None:
        self.case, self.node, self.value, self.conditions = case, node, value, conditions

    @cached_property
    def term(self) -> Polynomial:
        return factored(self.case, self.value)

    @cached_property
    def signed(self) -> Polynomial:
        """The term, once all that the node shows about its sign is known."""
        if not self.conditions:  # otherwise the node shows nothing about the points where it is undefined
            self.case.learn(self.term, self.node)
        return self.term


class Normaliser:
    """`forms` holds None for a node that is defined nowhere."""

    def __init__(self, case: Case, order: list[int]) -> None:
        self.case, self.ring, self.graph = case, case.ring, case.ring.graph
        self.forms: dict[int, Form | None] = {}
        # Conditions within conditions are numbered, since comparing them in full could take exponential time.
        self._branches: dict[object, int] = {}
        # A fitted root may start just inside the range, so forms are compared where they are defined.
        self._trusts_domains = case.loose and all(self.graph.nodes[index].operator != "where" for index in order)
        for index in order:
            self._form(index)

    def _form(self, index: int) -> Form | None:
        if index in self.forms:
            return self.forms[index]
        operator, indices, number, name = self.graph.nodes[index]
        args = [self.forms[arg] for arg in indices]
        self.ring.budget.spend(15 + sum(1 + len(arg.conditions) / 10 for arg in args if arg))
        form: Form | None
        if not args:
            form = Form(self.case, index, self._variable(name) if name else literal(number), frozenset())
        elif operator == "where":
            form = self._where(index, *args)
        elif not all(args):
            form = None
        elif operator in SPELLINGS:
            spelled = indices[0]
            for other in indices[1:] or indices:
                spelled = self._spelled(_spelling(operator), {"a": spelled, "b": other})
            form = self.forms[spelled]
            form = form and Form(self.case, index, form.value, form.conditions)
        else:
            defined = [arg for arg in args if arg]
            conditions = {condition for arg in defined for condition in arg.conditions}
            try:
                form = Form(self.case, index, self._apply(operator, defined, conditions), frozenset(conditions))
            except Undefined:
                form = None
        self.forms[index] = form
        return form

    def _spelled(self, expression: Expression, scope: dict[str, int]) -> int:
        if isinstance(expression, Call):
            index = self.graph.call(expression.operator, *[self._spelled(arg, scope) for arg in expression.args])
        else:
            index = self.graph.add(expression, scope)
        self._form(index)
        return index

    def _variable(self, name: str) -> Polynomial:
        ring, case = self.ring, self.case
        if name in case.values:
            terms = []
            for monomial, coefficient in case.values[name].items():
                powers = [ring.raised(factored(case, self._variable(ring.atoms[a].name)), e) for a, e in monomial]
                terms.append(ring.multiply(constant(coefficient), *powers))
            return ring.add(*terms)
        if name in case.box and len(case.box[name].values) == 1:
            return literal(case.box[name].low)
        return lone(ring.atom("variable", name=name))

    def _where(self, index: int, test: Form | None, a: Form | None, b: Form | None) -> Form | None:
        ring = self.ring
        if test is None:
            return None
        if (truth := value_of(test.term)) is not None:
            chosen = a if truth else b
            return chosen and Form(self.case, index, chosen.value, test.conditions | chosen.conditions)
        first, second = a.value if a else {}, b.value if b else {}
        if self.case.loose or first == second:
            value = ring.add(second, ring.multiply(test.value, ring.add(first, scaled(second, -1))))
        else:
            value = functions.opaque(self.case, "where", test.value, first, second)
        conditions = test.conditions
        if not (a and b) or a.conditions or b.conditions:
            choice = functions.opaque(self.case, "where", test.value, constant(1), {})
            branches = (a and a.conditions, b and b.conditions)
            claim = self._branches.setdefault(branches, len(self._branches))
            conditions |= {Condition(claim, frozenset(atoms_in(choice)))}
        return Form(self.case, index, value, conditions)

    def _apply(self, operator: str, args: list[Form], conditions: set[Condition]) -> Polynomial:
        case, ring, a = self.case, self.ring, args[0]
        match operator:
            case "add":
                return ring.add(*[expanded(case, arg.value) for arg in args])
            case "negate":
                return scaled(a.value, -1)
            case "multiply":
                varying = sum(value_of(arg.value) is None for arg in args)
                return ring.multiply(*[arg.term if varying > 1 else arg.value for arg in args])
            case "power":
                return self._power(a, args[1], conditions)
            case "exp":
                return functions.exponential(case, a.value)
            case "log":
                if case.signs_of(a.signed) <= NOT_POSITIVE:
                    raise Undefined
                self._not_negative(a.term, conditions)
                self._not_zero(a.term, conditions)
                return functions.logarithm(case, a.term)
            case "asinh":
                return functions.area_sine(case, a.term)
            case "abs":
                return functions.absolute(case, a.signed)
            case "step":
                return functions.step(case, a.signed)
            case "sin" | "cos":
                return functions.circular(case, operator, a.value)
            case "floor" | "round":
                return functions.whole(case, operator, a.value)
        if operator == "asin":
            for side in (-1, 1):
                self._not_negative(factored(case, ring.add(constant(1), scaled(a.value, side))), conditions)
        return functions.odd(case, operator, a.value)

    def _power(self, base: Form, exponent: Form, conditions: set[Condition]) -> Polynomial:
        case, ring = self.case, self.ring
        if (number := value_of(exponent.term)) is not None:
            power = ring.exponent(number)
            if power < 0:
                self._not_zero(base.signed, conditions)
            if isinstance(power, int):
                return ring.raised(base.term, power)
            self._not_negative(base.signed, conditions)
            return ring.raised(functions.absolute(case, base.term), power)
        if case.loose and base.signed:
            self._not_negative(base.term, conditions)
        signs = case.signs_of(base.signed)
        if signs == POSITIVE or (case.loose and base.term):
            return functions.exponential(case, ring.multiply(exponent.value, functions.logarithm(case, base.term)))
        if signs == ZERO and case.signs_of(exponent.signed) == NEGATIVE:
            raise Undefined
        if signs == ZERO and case.signs_of(exponent.term) == POSITIVE:
            return {}
        value = functions.opaque(case, "power", base.value, exponent.value)
        if not (signs <= NOT_NEGATIVE and case.signs_of(exponent.signed) <= NOT_NEGATIVE):
            conditions.add(Condition("defined", frozenset(atoms_in(value))))
        return value

    def _not_zero(self, term: Polynomial, conditions: set[Condition]) -> None:
        if self.case.signs_of(term) == ZERO:
            raise Undefined
        for index, exponent in next(iter(term)):
            atom = self.ring.atoms[index]
            if exponent < 0 or 0 not in self.case.signs(index) or atom.kind == "cos":
                continue
            # As in the table's tan and cot: no float is a zero of cos, and only 0 is one of sin.
            if atom.kind in ("abs", "sin", "asin", "atan", "erf"):
                self._not_zero(factored(self.case, atom.args[0]), conditions)
            else:
                conditions.add(Condition("not zero", frozenset([index])))

    def _not_negative(self, term: Polynomial, conditions: set[Condition]) -> None:
        signs = self.case.signs_of(term)
        if signs == NEGATIVE:
            raise Undefined
        if self._trusts_domains and term:
            self.case.assume(term, NOT_NEGATIVE)
        elif not signs <= NOT_NEGATIVE:
            ((monomial, coefficient),) = term.items()
            side, unsettled = coefficient > 0, []
            for atom, exponent in monomial:
                factor = self.case.factor_signs(atom, exponent)
                side ^= factor == NEGATIVE
                if len(factor) > 1:
                    unsettled.append((atom, -1 in factor))
            conditions.add(Condition((side, tuple(unsettled)), frozenset(atom for atom, _ in unsettled)))
