"""What must be equal for two programs to be equivalent, as pairs of nodes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unsatz_jax.language.equivalence.budget import Budget
from unsatz_jax.language.equivalence.domain import Box, Ranges, box_of, declared_bounds
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.expression import Expression, names_in, walk
from unsatz_jax.language.program import UNBOUNDED, Bounds, Program, State

_MOST_RENAMINGS = 120


class Claim(NamedTuple):
    """Two nodes that should be equal. If they differ, the programs do too only if the claim is `decisive`."""

    subject: str
    pair: tuple[int, int]
    decisive: bool = True


class Matching(NamedTuple):
    """The claims under one pairing of the states. `obstacle` is what they leave out, which rules out a proof."""

    claims: list[Claim]
    box: Box
    obstacle: str | None = None


def matchings(
    graph: Graph, programs: tuple[Program, Program], names: Sequence[str], ranges: Ranges, budget: Budget
) -> Iterator[Matching]:
    """One for two laws. For equations, one for each way to pair the hidden states, starting with that by name."""
    declared = declared_bounds(programs[0]) + declared_bounds(programs[1])
    if not programs[0].states:
        first, second = map(graph.scope, programs)
        yield Matching([Claim(name, (first[name], second[name])) for name in names], box_of(declared, ranges))
        return
    states = [_states_behind(program, names, budget) for program in programs]
    visible = _visible(programs, names)
    hidden = [{state.name for state in states[i]} - visible[i].keys() for i in (0, 1)]
    own, other = (sorted(hidden[i], key=lambda name: (name not in hidden[0] & hidden[1], name)) for i in (0, 1))
    taken = {name for name, _ in declared} | set(names)
    labels = tuple(name + "'" * (name in taken) for name in own)
    pairable = len(own) == len(other)
    orders = itertools.permutations(labels) if pairable else [tuple(f"{name}''" for name in other)]
    a = _Side(graph, programs[0], states[0], visible[0] | dict(zip(own, labels, strict=True)), budget)
    unlikely = []
    for number, order in enumerate(itertools.islice(orders, _MOST_RENAMINGS)):
        b = _Side(graph, programs[1], states[1], visible[1] | dict(zip(other, order, strict=True)), budget)
        unseen, claims, reads_alike = {*labels, *order}, [], True
        for subject, pair, about in _claims(graph, a, b, names, budget):
            parts = [graph.below([root]) if unseen and pair[0] != pair[1] else [] for root in pair]
            budget.spend(2 + sum(map(graph.size, parts)))
            read, read_too = (unseen.intersection(graph.names(part)) for part in parts)
            claims.append(Claim(subject, pair, about is not None and unseen.isdisjoint([*about, *read, *read_too])))
            reads_alike &= read == read_too
        obstacle = _obstacle(a, b) if pairable else "they have different numbers of hidden states"
        matching = Matching(claims, _box(a, b, unseen, declared, ranges), obstacle)
        # A pairing under which the equations read different states is seldom right, so it gets only what work is left.
        if reads_alike or not number:
            yield matching
        else:
            unlikely.append(matching)
    yield from unlikely


def _visible(programs: tuple[Program, Program], names: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """For each program, the states that both show under one compared name, each with that name."""
    shown = [_shown_states(program, names) for program in programs]
    first: dict[str, str] = {}
    second: dict[str, str] = {}
    for name in names:
        if name in shown[0] and name in shown[1] and shown[0][name] not in first and shown[1][name] not in second:
            first[shown[0][name]] = second[shown[1][name]] = name
    return first, second


def _box(a: _Side, b: _Side, hidden: set[str], declared: list[tuple[str, Bounds]], ranges: Ranges) -> Box:
    start = min(-math.inf if side.program.t0 is None else side.program.t0 for side in (a, b))
    bounds = [*declared, ("t", (start, math.inf))]
    for label in a.states | b.states:
        found = [side.states[label].bounds for side in (a, b) if label in side.states]
        if label in hidden:  # they may be paired wrongly, with bounds that do not even overlap
            found = [(min(low for low, _ in found), max(high for _, high in found))]
        bounds += [(label, ends) for ends in found]
    renamed = {label: ranges[s.name] for side in (b, a) for label, s in side.states.items() if s.name in ranges}
    return box_of(bounds, renamed | dict(ranges))


def _expressions(program: Program, state: State) -> list[Expression]:
    jumps = [jump.amount for jump in program.jumps if jump.state == state.name]
    return [state.drift, *(coefficient for _, coefficient in state.noise), *jumps]


def _states_behind(program: Program, names: Sequence[str], budget: Budget) -> list[State]:
    """The states that can affect what is compared."""
    reads = {d.name: names_in(d.expression) for d in program.definitions}
    reads |= {s.name: [name for e in _expressions(program, s) for name in names_in(e)] for s in program.states}
    budget.spend(sum(map(len, reads.values())))
    found, pending = set(names), list(names)
    while pending:
        new = set(reads.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return [state for state in program.states if state.name in found]


def _shown_states(program: Program, names: Sequence[str]) -> dict[str, str]:
    """The state that each compared name is, or merely copies."""
    copies = {state.name: state.name for state in program.states}
    for definition in program.definitions:
        if isinstance(definition.expression, str) and definition.expression in copies:
            copies[definition.name] = copies[definition.expression]
    return {name: copies[name] for name in names if name in copies}


class _Side:
    """A program in the graph, with its states under the labels that both programs use."""

    def __init__(self, graph: Graph, program: Program, states: list[State], labels: dict[str, str], budget: Budget):
        parts = [d.expression for d in program.definitions] + [e for s in states for e in _expressions(program, s)]
        budget.spend(8 * sum(1 for part in parts for _ in walk(part)) + 5 * len(program.params + program.consts))
        self.program = program
        self.states = {labels[state.name]: state for state in states}
        self.scope = graph.scope(program, {name: graph.variable(label) for name, label in labels.items()})
        self.noise = {
            label: {increment: graph.add(coefficient, self.scope) for increment, coefficient in state.noise}
            for label, state in self.states.items()
        }
        #: The scope at the initial time, in which a state without an initial value stays a variable.
        self.start = graph.scope(program, {} if program.t0 is None else {"t": graph.number(program.t0)})
        values = {
            state.name: self.scope[state.name] if state.initial is None else graph.add(state.initial, self.start)
            for state in states
        }
        self.start = graph.scope(program, self.start | values)
        inputs = {variable.name for variable in program.inputs}
        jumps = [jump for jump in program.jumps if jump.state in labels]
        budget.spend(len(jumps) * sum(1 for d in program.definitions for _ in walk(d.expression)))
        reads = [program.uses([jump.amount]) for jump in jumps]
        #: Each jump's state, the inputs that fire it, and its amount.
        self.jumps = [
            (labels[jump.state], sorted(read & inputs), graph.add(jump.amount, self.scope))
            for jump, read in zip(jumps, reads, strict=True)
        ]
        if all(read.isdisjoint(labels) for read in reads):  # then their order cannot matter
            self.jumps.sort(key=lambda jump: jump[:2])

    def covariance(self, graph: Graph, first: str, second: str) -> int:
        a, b = self.noise[first], self.noise[second]
        products = [graph.call("multiply", a[increment], b[increment]) for increment in a if increment in b]
        return graph.call("add", *products) if products else graph.number(0.0)


def _claims(
    graph: Graph, a: _Side, b: _Side, names: Sequence[str], budget: Budget
) -> Iterator[tuple[str, tuple[int, int], tuple[str, ...] | None]]:
    """The subject of each claim, its nodes, and the states that it is about, or None if it is never decisive."""
    labels = [label for label in a.states if label in b.states]
    same_start = a.program.t0 == b.program.t0
    for name in names:
        yield name, (a.scope[name], b.scope[name]), ()
    for label in labels:
        yield f"the drift of {label}", (_drift(graph, a, label), _drift(graph, b, label)), (label,)
        first, second = a.states[label], b.states[label]
        if same_start and first.initial is not None and second.initial is not None:
            yield f"the initial value of {label}", (a.start[first.name], b.start[second.name]), (label,)
    noisy = [label for label in labels if a.noise[label] or b.noise[label]]
    for i, j in itertools.combinations_with_replacement(noisy, 2):
        budget.spend(5 + 4 * (len(a.noise[i]) + len(b.noise[i])))
        subject = f"the noise variance of {i}" if i == j else f"the noise covariance of {i} and {j}"
        yield subject, (a.covariance(graph, i, j), b.covariance(graph, i, j)), (i, j)
    if _triggers(a) == _triggers(b):
        for (label, inputs, amount), (_, _, other) in zip(a.jumps, b.jumps, strict=True):
            # Where a state has several jumps, they may differ and still add up alike.
            alone = sum(jump[0] == label for jump in a.jumps) == 1
            yield f"the jump of {label} at {', '.join(inputs)}", (amount, other), (label,) if alone else None
    if same_start and all(state.initial is not None for side in (a, b) for state in side.states.values()):
        # Whatever the hidden states mean, the outputs must start alike.
        for name in names:
            if name not in labels:
                yield f"the initial value of {name}", (a.start[name], b.start[name]), ()


def _drift(graph: Graph, side: _Side, label: str) -> int:
    return graph.add(side.states[label].drift, side.scope)


def _triggers(side: _Side) -> list[tuple[str, list[str]]]:
    return [jump[:2] for jump in side.jumps]


def _obstacle(a: _Side, b: _Side) -> str | None:
    for label, first in a.states.items():
        second = b.states[label]
        if (first.initial is None) != (second.initial is None):
            return f"only one gives {label} an initial value"
        if first.initial is not None and a.program.t0 != b.program.t0:
            return "they start at different times"
        clips = [state.bounds if side.program.kind == "sde" else UNBOUNDED for side, state in ((a, first), (b, second))]
        if clips[0] != clips[1]:
            return f"they clip {label} at different bounds"
    return None if _triggers(a) == _triggers(b) else "their jumps fire at different inputs or act on different states"
