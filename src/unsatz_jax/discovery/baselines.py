"""Seeded families of simple programs, as a floor for any result and as rivals to any law."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from unsatz_jax.analysis.options import check_seed, check_whole
from unsatz_jax.discovery.forms import (
    canonical,
    free,
    is_a,
    parameters,
    places,
    put,
    refilled,
    rewritten,
    sides,
    sum_of,
    tidy,
)
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.discovery.terms import Library, library_terms, monomials
from unsatz_jax.errors import DataError
from unsatz_jax.language.expression import Call, Expression, call, joined
from unsatz_jax.language.operators import COMPARISONS
from unsatz_jax.language.program import Program, Variable

KINDS = ("constant", "textbook", "polynomial", "power_law", "sparse_sum", "neighbour")
MAX_COUNT = 1_000_000
_MOST_PARAMETERS, _MISSES = 32, 200


class Baseline(NamedTuple):
    id: str
    kind: str
    program: Program


def freed(program: Program) -> Program:
    """The same structure, with each constant that it reads as a parameter that starts at that value."""
    used = program.uses(side for _, side in sides(program))
    constants = [constant for constant in program.consts if constant.name in used]
    params = tuple(Variable(constant.name, constant.value, unit=constant.unit) for constant in constants)
    return replace(
        program, params=program.params + params, consts=tuple(c for c in program.consts if c not in constants)
    )


def canonical_form(program: Program) -> tuple[Any, ...]:
    """Equal for programs that differ only in the order of their parts, or in their parameters' names and values."""
    names = {parameter.name for parameter in program.params}

    def anonymous(node: Expression) -> Expression:
        return free(1.5) if node in names else node

    return tuple(sorted((name, canonical(tidy(rewritten(side, anonymous)))) for name, side in sides(program)))


def _sum_of(terms: Sequence[Expression]) -> Expression:
    return sum_of(terms, repeat(1.0))


class _Families:
    def __init__(self, interface: Interface, given: Program | None, terms: Sequence[str], seed: int) -> None:
        self.interface, self.given, self.rng = interface, given, np.random.default_rng(seed)
        self.names = [name for name, values in interface.samples.items() if np.ptp(values) > 0]
        every = library_terms(interface.samples, terms, ratios=not interface.dynamic)
        library = Library.of(every, interface.samples)
        firsts = np.unique(library.kinds, return_index=True)[1]
        self.terms = [library.terms[i] for i in firsts]
        chances = np.exp(-0.7 * library.sizes[firsts].sum(axis=1))
        self.chances = chances / chances.sum()

    def _for_all(self, form: Expression) -> Program:
        """Its coefficients have no values, so that a fit infers their sizes from the data."""
        return _unstarted(self.interface.program([form] * len(self.interface.targets)))

    def _terms(self, count: int) -> list[Expression]:
        count = min(count, len(self.terms))
        return [self.terms[i] for i in self.rng.choice(len(self.terms), count, replace=False, p=self.chances)]

    def constant(self) -> Iterator[Program]:
        yield self._for_all(free(1))

    def textbook(self) -> Iterator[Program]:
        yield from [self.given, freed(self.given)] if self.given else []

    def polynomial(self) -> Iterator[Program]:
        for count in range(len(self.names), 0, -1):
            for chosen in islice(combinations(self.names, count), 64):
                for degree in range(1, 6 if count == 1 else 4):
                    yield self._for_all(_sum_of(list(islice(monomials(chosen, degree), _MOST_PARAMETERS + 1))))

    def power_law(self) -> Iterator[Program]:
        positive = [name for name in self.names if self.interface.samples[name].min() > 0]
        for count in range(len(positive), 0, -1):
            for chosen in islice(combinations(positive, count), 64):
                law = call("multiply", free(1), *(call("power", name, free(0.999)) for name in chosen))
                yield from map(self._for_all, (law, call("add", law, free(1))))

    def sparse_sum(self) -> Iterator[Program]:
        while True:
            forms = [_sum_of(self._terms(int(self.rng.integers(1, 5)))) for _ in self.interface.targets]
            yield _unstarted(self.interface.program(forms))

    def neighbour(self) -> Iterator[Program]:
        while self.given:
            program = freed(self.given.without_noise())
            for _ in range(self.rng.integers(1, 3)):
                program = self._changed(program)
            used = program.uses([*(side for _, side in sides(program)), *(s.initial or 0.0 for s in program.states)])
            yield replace(program, params=tuple(p for p in program.params if p.name in used), observations=())

    def _changed(self, program: Program) -> Program:
        """With a part dropped, raised to a power, scaled by a term, joined by one, or replaced by one."""
        name, side = sides(program)[self.rng.integers(len(sides(program)))]
        spots = [spot for spot in places(side) if not is_a(spot[1], *COMPARISONS.values())]
        (path, node), (term,) = spots[self.rng.integers(len(spots))], self._terms(1)
        small = call("multiply", free(0.1), term)
        options = [call("multiply", node, call("add", 1.0, small)), call("add", node, small)]
        options += [
            call("multiply", free(1.1), term),
            call("multiply", node, call("power", call("abs", node), free(0.1))),
        ]
        if isinstance(node, Call) and node.operator in ("add", "multiply"):
            rest = [*node.args]
            del rest[self.rng.integers(len(rest))]
            options += [joined(node.operator, rest)] * 3
        side = put(side, path, options[self.rng.integers(len(options))])
        taken = {*(v.name for v in (*program.params, *program.consts, *program.inputs)), *dict(sides(program))}
        names = (new for new in self.interface.parameter_names() if new not in taken)
        added = tuple(Variable(new, value) for value, new in zip(parameters(side), names, strict=False))
        side = refilled(side, iter(parameter.name for parameter in added))
        # A definition that reads a readout could come to read itself.
        if name in program.uses([side]) and name not in (state.name for state in program.states):
            return program
        return replace(
            program, params=program.params + added,
            definitions=tuple(replace(d, expression=side) if d.name == name else d for d in program.definitions),
            states=tuple(replace(s, drift=side) if s.name == name else s for s in program.states),
        )  # fmt: skip


def _unstarted(program: Program) -> Program:
    return replace(program, params=tuple(replace(p, value=None) if p.value == 1 else p for p in program.params))


def generate_baselines(
    interface: Interface, count: int = 1000, *, given: Program | None = None, kinds: Sequence[str] = KINDS,
    terms: Sequence[str] = (), seed: int = 0,
) -> list[Baseline]:  # fmt: skip
    """Up to `count` programs with different canonical forms. The kinds take turns.

    Args:
        given: the textbook law, which is listed as it is and with its constants freed, and has the neighbours.
        terms: further templates for the library.
    """
    check_seed(seed)
    check_whole(count=count)
    if not 1 <= count <= MAX_COUNT:
        raise DataError(f"the count is between 1 and {MAX_COUNT:,}, not {count}")
    for kind in (kind for kind in kinds if kind not in KINDS):
        raise DataError(f"there is no kind of baseline {kind}. They are: {', '.join(KINDS)}.")
    families = _Families(interface, given, terms, seed)
    streams: dict[str, Iterator[Program]] = {kind: getattr(families, kind)() for kind in kinds}
    found: dict[Any, Baseline] = {}
    while streams and len(found) < count:
        for kind in list(streams)[: count - len(found)]:
            usable = (p for p in islice(streams[kind], _MISSES) if len(p.params) <= _MOST_PARAMETERS)
            if (program := next((p for p in usable if canonical_form(p) not in found), None)) is None:
                del streams[kind]
            else:
                found[canonical_form(program)] = Baseline(f"{kind}-{len(found) + 1}", kind, program)
    return list(found.values())
