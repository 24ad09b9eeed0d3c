"""Many different laws against one set of values, as one stream of instructions on one compiled kernel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.batch import share_out
from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.instructions import INSTRUCTIONS, OPCODES, Instruction
from unsatz_jax.engine.runtime import as_one_kernel, compiled, engine_settings, row, set_row
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.tape import round_up
from unsatz_jax.engine.workers import Worker, lone_worker
from unsatz_jax.language.program import Program

_LANES, _INPUTS, _OUTPUTS = 512, 16, 8
_LINES, _REGISTERS = 8192, 64
_NUMBER = -1
#: Beside the instructions, a line may compare its operand with an output's values.
_COMPARE = len(INSTRUCTIONS)


@dataclass(frozen=True, slots=True)
class LawCode:
    lines: Floats  # [line, (opcode, destination, three registers, three numbers in place of registers)]
    registers: int


def lower_law(program: Program, inputs: Sequence[str], outputs: Sequence[str]) -> LawCode:
    """For a law without parameters. The first registers hold the inputs."""
    graph = Graph(program, {})
    roots = list(map(graph.add, outputs))
    held = {graph.add(name): i for i, name in enumerate(inputs) if any(v.name == name for v in program.inputs)}
    steps = [
        (vertex, OPCODES[graph.vertices[vertex].operator], graph.vertices[vertex].args)
        for vertex in graph.reachable(roots)
    ]
    reads, free, count, lines = Counter([*roots, *(arg for _, _, args in steps for arg in args)]), [], _INPUTS, []

    def operands(args: Sequence[int]) -> list[float]:
        padded = [*args, *[args[0]] * (3 - len(args))]
        return [*(held.get(arg, _NUMBER) for arg in padded), *(graph.numbers.get(arg, 0.0) for arg in padded)]

    for vertex, opcode, args in steps:
        sources = operands(args)
        for arg in args:
            reads[arg] -= 1
            if reads[arg] == 0 and held.get(arg, 0) >= _INPUTS:
                free.append(held[arg])
        held[vertex], count = (free.pop(), count) if free else (count, count + 1)
        lines.append([opcode, held[vertex], *sources])
    lines += [[_COMPARE, i, *operands([root])] for i, root in enumerate(roots)]
    return LawCode(np.array(lines, float), count)


def _operand(registers: Array, line: Array, i: int) -> Array:
    register = line[2 + i].astype(jnp.int32)
    return jnp.where(register == _NUMBER, line[5 + i], row(registers, jnp.maximum(register, 0)))


def _execute(instruction: Instruction, registers: Array, line: Array) -> Array:
    result = instruction.value(*(_operand(registers, line, i) for i in range(instruction.arity)))
    return jnp.where(jnp.abs(result) < jnp.inf, result, jnp.nan)


def _largest(values: Array) -> Array:
    """Of values that are not NaN. XLA's own reduction is not vectorised."""
    while len(values) > 16:
        first, second = jnp.split(values, 2)
        values = jnp.where(first > second, first, second)
    return values.max()


@partial(compiled, statics=1)
def _errors(size: int, lines: Array, *arrays: Any) -> Array:
    """[comparison, (sum, largest)] of the errors."""

    def run(comparisons: Array, inputs: Array, truth: Array, weights: Array, real: Array, lines: Array) -> Array:
        count, ends = comparisons[0], comparisons[1:]

        def execute(position: Array, registers: Array) -> Array:
            line, branches = row(lines, position), [partial(_execute, instruction) for instruction in INSTRUCTIONS]
            return set_row(
                registers, line[1].astype(jnp.int32), lax.switch(line[0].astype(jnp.int32), branches, registers, line)
            )

        def compare(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            registers = lax.fori_loop(row(ends, i) + 1, row(ends, i + 1), execute, carry[0])
            line = row(lines, row(ends, i + 1))
            output = line[1].astype(jnp.int32)
            errors = jnp.abs(_operand(registers, line, 0) - row(truth, output)) * row(weights, output)
            return registers, set_row(carry[1], i, jnp.stack([errors @ real, _largest(errors)]))

        start = jnp.pad(inputs, ((0, size - _INPUTS), (0, 0))), jnp.zeros((len(lines), 2))
        results: Array = lax.fori_loop(jnp.int32(0), count, compare, start)[1]
        return results

    return as_one_kernel(run, *arrays, large=(lines,))


def law_errors(laws: Sequence[LawCode], inputs: Floats, truth: Floats, tolerance: Floats) -> Floats:
    """[law, (mean, largest)] of |value - truth|/tolerance, which is NaN if any node is not finite at any point.

    `inputs` is [input, point], and the others are [output, point].
    """
    if not laws:
        return np.empty((0, 2))
    (outputs, points), blocks = truth.shape, []
    for first in range(0, points, _LANES):
        lanes = np.arange(first, first + _LANES)
        arrays = zip((inputs, truth, 1 / tolerance), (_INPUTS, _OUTPUTS, _OUTPUTS), strict=True)
        padded = [np.resize(array.take(lanes, axis=1, mode="clip"), (rows, _LANES)) for array, rows in arrays]
        blocks.append([*padded, (lanes < points).astype(float)])
    stream, starts = np.concatenate([law.lines for law in laws]), np.cumsum([0, *(len(law.lines) for law in laws)])
    size = round_up(max(law.registers for law in laws), (_REGISTERS,), growth=4)
    capacity, cpu = round_up(int(np.diff(starts).max()), (_LINES,), growth=4), lone_worker()
    chunks, first, share = [], 0, min(capacity, max(1024, -(-len(stream) // cpu.threads)))
    while first < len(laws):
        end = max(first + 1, int(np.searchsorted(starts, starts[first] + share, side="right")) - 1)
        chunks.append(range(first, end))
        first = end

    def run(chunk: range, worker: Worker) -> Floats:
        lines = np.resize(stream[starts[chunk.start] : starts[chunk.stop]], (capacity, stream.shape[1]))
        count = len(chunk) * outputs
        ends = np.resize([count, -1, *np.flatnonzero(lines[:, 0] == _COMPARE)[:count]], capacity + 2).astype(np.int32)
        with engine_settings(), jax.default_device(worker.device):
            found = np.array([np.asarray(_errors(size, lines, ends, *block))[:count] for block in blocks])
        sums, largest = found.reshape(len(blocks), len(chunk), outputs, 2).transpose(3, 1, 0, 2)
        means = sums.sum(axis=(1, 2)) / truth.size
        return np.column_stack([means, np.where(np.isnan(means), np.nan, largest.max(axis=(1, 2)))])

    done = dict(share_out(run, chunks, [cpu] * min(cpu.threads, len(chunks))))
    return np.concatenate([done[chunk] for chunk in chunks])
