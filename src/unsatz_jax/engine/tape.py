"""Lowering: a program as arrays of instructions, which one compiled interpreter can run for any program."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jax import Array
from numpy.typing import NDArray

from unsatz_jax.engine.graph import Graph, Vertex
from unsatz_jax.engine.instructions import COMMON_INSTRUCTIONS, INSTRUCTIONS, OPCODES
from unsatz_jax.engine.timing import Timing, timing_of
from unsatz_jax.language.expression import Expression, call
from unsatz_jax.language.program import Program

PARAMETER_COUNTS = (4, 8, 12, 16)


class Section(IntEnum):
    """The parts of a tape. The first three yield one value per state."""

    START = 0  # initial values, after all that depends on parameters alone
    ROW = 1  # jumps, and the readouts
    DRIFT = 2
    NOISE = 3  # as the diffusion matrix


def round_up(n: int, ladder: Sequence[int] = (0, 1, 2, 3, 4, 6, 8), growth: int = 2) -> int:
    """The next of a few standard sizes, so that programs share compiled code."""
    for size in ladder:
        if size >= n:
            return size
    return growth * round_up(math.ceil(n / growth), ladder, growth)


class Shape(NamedTuple):
    """The padded sizes of a tape. Tapes of one shape run on the same compiled code.

    Registers are laid out as time, states, feeds, parameters, and then numbers and working space.
    """

    states: int
    feeds: int
    params: int
    increments: int
    workspace: int
    length: int
    opcodes: int

    @property
    def first_feed(self) -> int:
        return 1 + self.states

    @property
    def first_param(self) -> int:
        return self.first_feed + self.feeds

    @property
    def zero(self) -> int:
        return self.first_param + self.params

    @property
    def registers(self) -> int:
        return self.zero + 2 + self.workspace


Numbers = Array | NDArray[np.float64]
Indices = Array | NDArray[np.int32]


class Tape(NamedTuple):
    code: Indices  # [section, position, (opcode, destination, a, b, c)]
    lengths: Indices  # [section]
    numbers: Numbers  # [register]
    results: Indices  # [section, state]: registers
    readouts: Indices  # [readout]: registers, valid after ROW
    diffusion: Indices  # [state, increment]: registers, valid after NOISE


@dataclass(frozen=True)
class Lowered:
    """A tape, and the names behind its registers.

    Its feeds are the inputs, and then one flag per jump that says whether it fires.
    """

    shape: Shape
    tape: Tape
    params: tuple[str, ...]
    increments: int
    timing: Timing


def jump_flag(index: int) -> str:
    return f"jump {index}"


def feed_names(program: Program) -> list[str]:
    return [v.name for v in program.inputs] + [jump_flag(i) for i in range(len(program.jumps))]


def lower_to_tape(
    program: Program,
    readouts: Sequence[Expression],
    *,
    known: Mapping[str, float] | None = None,
    noise: bool = False,
) -> Lowered:
    """Lower a program. `known` fixes parameters to numbers; without `noise`, an SDE keeps only its drift."""
    graph = Graph(program, known or {})
    zero = graph.number(0.0)
    params = tuple(p.name for p in program.params if p.name not in (known or {}))
    feeds = feed_names(program)
    increments = program.increments if noise else ()
    states = program.states

    jumps: dict[str, list[Expression]] = {state.name: [] for state in states}
    for i, jump in enumerate(program.jumps):
        jumps[jump.state].append(call("where", jump_flag(i), jump.amount, 0.0))
    noise_terms = [dict(state.noise) for state in states]
    roots = [
        [zero if state.initial is None else graph.add(state.initial) for state in states],
        [graph.add(call("add", *amounts)) if amounts else zero for amounts in jumps.values()],
        [graph.add(state.drift) for state in states],
        [graph.add(terms[name]) if name in terms else zero for terms in noise_terms for name in increments],
    ]
    roots[Section.ROW] += [graph.add(readout) for readout in readouts]

    sizes = Shape(
        round_up(len(states)), round_up(len(feeds), (0, 2, 8)), round_up(len(params), PARAMETER_COUNTS),
        round_up(len(increments)), workspace=0, length=0, opcodes=0,
    )  # fmt: skip
    leaves = {"t": 0}
    for first, names in ((1, [s.name for s in states]), (sizes.first_feed, feeds), (sizes.first_param, params)):
        leaves.update(zip(names, range(first, first + len(names)), strict=True))
    assembler = _Assembler(graph, roots, leaves, sizes.zero)
    sections, results = assembler.assemble()

    common = all(line[0] < COMMON_INSTRUCTIONS for section in sections for line in section)
    shape = sizes._replace(
        workspace=round_up(assembler.next_register - sizes.zero - 2, (64,), growth=4),
        length=round_up(max(map(len, sections)), (64,), growth=4),
        opcodes=COMMON_INSTRUCTIONS if common else len(INSTRUCTIONS),
    )
    # Padding computes zeros into a register that nothing reads, so running past a section's end is harmless.
    code = np.full((len(Section), shape.length, 5), shape.zero, np.int32)
    code[..., :2] = (0, shape.zero + 1)
    per_state = np.full((Section.NOISE, shape.states), shape.zero, np.int32)
    for i, section in enumerate(sections):
        if section:
            code[i, : len(section)] = section
    per_state[:, : len(states)] = [registers[: len(states)] for registers in results[: Section.NOISE]]
    diffusion = np.full((shape.states, shape.increments), shape.zero, np.int32)
    if increments:
        diffusion[: len(states), : len(increments)] = np.reshape(results[Section.NOISE], (len(states), -1))
    numbers = np.zeros(shape.registers)
    numbers[list(assembler.numbers)] = list(assembler.numbers.values())
    tape = Tape(
        code,
        np.array([len(section) for section in sections], np.int32),
        numbers,
        per_state,
        np.array(results[Section.ROW][len(states) :], np.int32),
        diffusion,
    )
    return Lowered(shape, tape, params, len(increments), timing_of(graph, graph.reachable(roots[Section.DRIFT])))


class _Assembler:
    """Orders the graph into sections and gives out registers, reusing them to stay in the fastest cache."""

    def __init__(self, graph: Graph, roots: list[list[int]], leaves: dict[str, int], zero: int) -> None:
        self.graph, self.roots, self.leaves, self.zero = graph, roots, leaves, zero
        self.next_register = zero + 2
        self.numbers: dict[int, float] = {}
        self._lasting: dict[int, int] = {graph.number(0.0): zero}
        self._working: list[int] = []

    def assemble(self) -> tuple[list[list[tuple[int, ...]]], list[list[int]]]:
        """The instructions of each section, and the registers that then hold its roots."""
        needed = [self.graph.reachable(roots) for roots in self.roots]
        steady = sorted({v for vertices in needed for v in vertices} - self.graph.varying)
        varying = [[v for v in vertices if v in self.graph.varying] for vertices in needed]
        read_later = {arg for vertices in varying for v in vertices for arg in self.graph.vertices[v].args}
        kept = read_later.union(*self.roots).intersection(steady)
        self._lasting.update((v, self._fresh()) for v in sorted(kept))
        varying[Section.START] = steady + varying[Section.START]
        emitted = [self._emit(vertices, roots) for vertices, roots in zip(varying, self.roots, strict=True)]
        return [code for code, _ in emitted], [registers for _, registers in emitted]

    def _fresh(self) -> int:
        self.next_register += 1
        return self.next_register - 1

    def _lasting_register(self, vertex: int) -> int:
        if vertex not in self._lasting:
            if vertex in self.graph.numbers:
                self._lasting[vertex] = self._fresh()
                self.numbers[self._lasting[vertex]] = self.graph.numbers[vertex]
            else:
                self._lasting[vertex] = self.leaves[self.graph.vertices[vertex].operator]
        return self._lasting[vertex]

    def _emit(self, order: list[int], roots: list[int]) -> tuple[list[tuple[int, ...]], list[int]]:
        if not order:
            return [], [self._lasting_register(root) for root in roots]
        steps = {vertex: self.graph.vertices[vertex] for vertex in order}
        reads = Counter([arg for step in steps.values() for arg in step.args] + roots)
        self._fuse_products(steps, reads)
        held: dict[int, int] = {}
        free = self._working[::-1]
        code = []
        for vertex, (operator, args) in steps.items():
            sources = [held[arg] if arg in held else self._lasting_register(arg) for arg in args]
            for arg in args:
                reads[arg] -= 1
                if reads[arg] == 0 and arg in held:
                    free.append(held[arg])
            if vertex in self._lasting:
                destination = self._lasting[vertex]
            else:
                if not free:
                    self._working.append(self._fresh())
                    free.append(self._working[-1])
                destination = held[vertex] = free.pop()
            code.append((OPCODES[operator], destination, *sources, self.zero, self.zero)[:5])
        return code, [held[root] if root in held else self._lasting_register(root) for root in roots]

    def _fuse_products(self, steps: dict[int, Vertex], reads: Counter[int]) -> None:
        """Make c ± a*b one instruction where nothing else reads the product."""
        for vertex, (operator, args) in list(steps.items()):
            if operator not in ("add", "subtract"):
                continue
            for other, product in (args, args[::-1]) if operator == "add" else (args,):
                is_product = product in steps and steps[product].operator == "multiply"
                if is_product and reads[product] == 1 and product not in self._lasting:
                    steps[vertex] = Vertex(f"multiply_{operator}", (*steps.pop(product).args, other))
                    break
