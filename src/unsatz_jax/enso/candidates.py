"""A program without some of its groups of terms, refitted and written as an ordinary program."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from unsatz_jax.enso.admission import SUBSTEPS
from unsatz_jax.enso.expansion import Monomial, Polynomial
from unsatz_jax.enso.refit import Noise, Refit
from unsatz_jax.enso.term_groups import Anatomy, Group
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.language.expression import Call, Expression, call, joined
from unsatz_jax.language.program import Program, State, Variable

_COLUMNS = 120


class Mechanism(NamedTuple):
    nonlinear: bool  # drift
    multiplicative: bool  # noise

    def __str__(self) -> str:
        return f"{'non' * self.nonlinear}linear-{'multiplicative' if self.multiplicative else 'additive'}"


@dataclass(frozen=True)
class Candidate:
    """`size` counts the terms of the drift, the noises, and each time that a noise reads a state or `t`."""

    text: str
    removed: frozenset[Group] = field(compare=False)
    size: int
    mechanism: Mechanism


class _Equation(NamedTuple):
    drift: Polynomial
    noise: Noise
    reads: set[str]
    size: int
    mechanism: Mechanism


class Reducer:
    def __init__(self, anatomy: Anatomy, refit: Refit) -> None:
        self.groups = tuple(anatomy.groups)
        self._anatomy, self._algebra, self._refit = anatomy, anatomy.algebra, refit
        self._program = anatomy.algebra.program
        self._equations: dict[tuple[str, frozenset[Group]], _Equation] = {}
        self._noises: dict[tuple[str, frozenset[Group]], Noise] = {}

    def without(self, removed: Iterable[Group]) -> Candidate:
        removed = frozenset(removed)
        equations = {state.name: self._equation(state, removed) for state in self._program.states}
        needed = list(NAMES)
        for name in needed:  # a hidden state goes once nothing that the five depend on reads it
            needed += equations[name].reads - {*needed, "t"}
        kept = {name: equation for name, equation in equations.items() if name in needed}
        mechanism = Mechanism(*map(any, zip(*(equation.mechanism for equation in kept.values()), strict=True)))
        text = "".join(f"{part}\n" for line in str(self._assembled(kept)).splitlines() for part in _wrapped(line))
        return Candidate(text, removed, sum(equation.size for equation in kept.values()), mechanism)

    def _equation(self, state: State, removed: Collection[Group]) -> _Equation:
        own = frozenset(group for group in removed if group.state == state.name)
        if (state.name, own) not in self._equations:
            of_noise = frozenset(group for group in own if not self._anatomy.groups[group])
            if (state.name, of_noise) not in self._noises:
                self._noises[state.name, of_noise] = self._refit.noise(state, [group.kind for group in of_noise])
            noise = self._noises[state.name, of_noise]
            drift = self._refit.drift(state.name, self._anatomy.left(state.name, own))
            factors = [factor for _, factors in noise.values() for factor in factors]
            in_noise = {name for factor in factors for name in self._algebra.reads(factor)}
            self._equations[state.name, own] = _Equation(
                drift,
                noise,
                in_noise.union(*map(self._anatomy.states_in, drift)),
                len(drift) + len(noise) + sum(map(self._algebra.mentions, factors)),
                Mechanism(any(map(self._anatomy.is_nonlinear, drift)), bool(in_noise - {"t"})),
            )
        return self._equations[state.name, own]

    def _drift(self, drift: Polynomial) -> Expression:
        """With the seasons of each shape in one bracket."""
        seasons: dict[Monomial, list[tuple[Monomial, float]]] = {}
        for (season, shape), coefficient in sorted(drift.items(), key=lambda item: item[0].season):
            seasons.setdefault(shape, []).append((season, coefficient))
        written, parts = self._algebra.written, []
        for shape in dict.fromkeys(term.shape for term in drift):
            if len(seasons[shape]) == 1 or not shape:
                parts += [(k, written(season + shape, *_size(k))) for season, k in seasons[shape]]
            else:
                parts.append((1.0, written(shape, _sum([(k, written(s, *_size(k))) for s, k in seasons[shape]]))))
        return _sum(parts)

    def _assembled(self, equations: dict[str, _Equation]) -> Program:
        """An increment that would lose its place in the order of first use keeps it with a size of zero.

        Every candidate then draws the original's noise, so that their grades are paired.
        """
        sides: dict[str, list[tuple[float, Expression]]] = {}
        drawn: set[str] = set()
        for state in self._program.states:
            noise: Noise = {}
            if state.name in equations:
                noise = equations[state.name].noise
                side = sides[state.name] = [(1.0, call("multiply", self._drift(equations[state.name].drift), "dt"))]
            for increment, _ in state.noise:
                if increment in noise or increment not in drawn:
                    number, factors = noise.get(increment, (0.0, []))
                    side.append((number, joined("multiply", [*_size(number), *factors, increment])))
                drawn.add(increment)
        # Fitted numbers carry no units, so the units go.
        states = [
            replace(s, differential=_sum(sides[s.name]), unit=None) for s in self._program.states if s.name in sides
        ]
        roots = [part for state in states for part in (state.differential, state.initial) if part is not None]
        used = self._program.uses(roots) | {SUBSTEPS}
        return _declaring(self._program, used, states)


def _declaring(program: Program, used: set[str], states: list[State]) -> Program:
    """The states, with those of the program's names that they use."""

    def variables(declared: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(replace(variable, unit=None) for variable in declared if variable.name in used)

    definitions = tuple(replace(d, is_output=False, unit=None) for d in program.definitions if d.name in used)
    return Program(variables(program.params), variables(program.consts), (), tuple(states), definitions, t0=program.t0)


def _size(number: float) -> list[Expression]:
    return [] if abs(number) == 1 else [abs(number)]


def _sum(parts: list[tuple[float, Expression]]) -> Expression:
    """Of parts that each take the sign of their number."""
    first = [_negated_in_front(part) if k < 0 else part for k, part in parts[:1]]
    return joined("add", first + [call("negate", part) if k < 0 else part for k, part in parts[1:]])


def _negated_in_front(node: Expression) -> Expression:
    """-2*x, which is printed without brackets."""
    if isinstance(node, Call) and node.operator in ("multiply", "divide"):
        return call(node.operator, _negated_in_front(node.args[0]), *node.args[1:])
    return call("negate", node)


def _wrapped(line: str) -> list[str]:
    """A long equation in brackets, over several lines."""
    name, _, side = line.partition(" = ")
    if len(line) <= _COLUMNS or "*dt" not in side:
        return [line]
    indent = " " * len(f"{name} = ")
    first, *others = _pieces(f"({side})", _COLUMNS - len(indent))
    lines = [f"{name} = {first}"]
    for piece in others:
        if len(lines[-1] + piece) > _COLUMNS:
            lines.append(indent)
        lines[-1] += piece
    return lines


def _pieces(text: str, width: int) -> list[str]:
    """Cut before the signs that are in the fewest brackets, until every piece fits."""
    depths = list(accumulate((character == "(") - (character == ")") for character in text))
    signs = [sign.start() for sign in re.finditer(r"(?<=.) [-+] ", text)]
    if len(text) <= width or not signs:
        return [text]
    least = min(depths[sign] for sign in signs)
    cuts = [0, *(sign for sign in signs if depths[sign] == least), len(text)]
    return [piece for start, end in pairwise(cuts) for piece in _pieces(text[start:end], width)]
