"""Two ways to take a scheme's step on many paths: interpreted, or unrolled into code of its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.instructions import INSTRUCTIONS, OPCODES
from unsatz_jax.engine.runtime import copied, row, set_aside, set_row, set_rows
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.scheme import SUM_WIDTHS, Structure
from unsatz_jax.engine.tape import round_up

_COMMON = ("multiply", "divide", "maximum", "minimum", "abs", "sqrt", "exp", "tanh")
_CHEAP = ("kick", "sum", "multiply", "divide", "maximum", "minimum", "abs")
_LINEAR = ("add", "subtract", "negate", "multiply_add", "multiply_subtract")
#: Each operator with its number of sources. The common ones come first, so a kernel can leave out the rest.
_OPERATIONS = (
    ("kick", 2),
    *(("sum", width) for width in SUM_WIDTHS),
    *((name, INSTRUCTIONS[OPCODES[name]].arity) for name in _COMMON),
    *((i.name, i.arity) for i in INSTRUCTIONS if i.name not in _COMMON + _LINEAR),
)
_COMMON_OPERATIONS = 1 + len(SUM_WIDTHS) + len(_COMMON)
_MOST_SLOTS, _SLOTS_PER_LINE = 1 + SUM_WIDTHS[-1], 4
_MOST_STACKED = 8  # XLA fuses nothing into a longer concatenation

#: A step's standard normals for every path, given the number of a noise row.
Draws = Callable[[Any], Array]


def _is(coefficient: Any, value: float) -> bool:
    """Whether a coefficient is plain and has this value, so that it need cost nothing."""
    return isinstance(coefficient, float) and coefficient == value


def _linear(constant: Any, terms: Sequence[tuple[Any, Array]]) -> Any:
    parts = [] if _is(constant, 0) else [constant]
    parts += [r if _is(k, 1) else k * r for k, r in terms if not _is(k, 0)]
    return reduce(jnp.add, parts) if parts else 0.0


def _result(operator: str, k: Sequence[Any], r: Sequence[Array], draws: Draws, noise_row: Any) -> Array:
    """A line's result, as `Line` defines it."""
    if operator == "sum":
        result = _linear(k[0], list(zip(k[1:], r, strict=False)))
    elif operator == "kick":
        result = r[0] + _linear(k[1], [(k[0], r[1])]) * draws(noise_row)
        result = result if _is(k[2], -math.inf) else jnp.where(result < k[2], k[2], result)
        result = result if _is(k[3], math.inf) else jnp.where(result > k[3], k[3], result)
    elif operator in ("maximum", "minimum") and _is(k[2], 0):
        # A comparison is one instruction, and a maximum that passes on NaN is five.
        limit = jnp.asarray(k[3], r[0].dtype)
        value = _linear(jnp.where(limit == limit, k[1], limit), [(k[0], r[0])])
        result = jnp.where(value < limit if operator == "maximum" else value > limit, limit, value)
    else:
        operands = (_linear(k[2 * i + 1], [(k[2 * i], source)]) for i, source in enumerate(r))
        result = INSTRUCTIONS[OPCODES[operator]].differentiable(*(jnp.full_like(r[0], x) for x in operands))
    return jnp.broadcast_to(result, r[0].shape)


def narrow_width(structure: Structure) -> int:
    """The least of a few widths at which `Interpreted` can read a structure's coefficients."""
    return round_up(len(structure.plain) + _MOST_SLOTS, (32,), growth=4)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Unrolled:
    """Fast, but compiled for each structure. It works on a tuple of rows, or if `stacked` on one array.

    On a CPU, a stack is made in one operation that reads the noise where it lies. On a GPU, each of its elements would
    compute every row.
    """

    structure: Structure = field(metadata={"static": True})
    stacked: bool = field(default=False, metadata={"static": True})

    @staticmethod
    def of(structure: Structure, *, on_gpu: bool) -> Unrolled:
        return Unrolled(structure, not on_gpu and structure.kept <= _MOST_STACKED)

    def padded(self, table: Floats) -> Floats:
        return table

    def load(self, y: Any) -> Any:
        return jnp.asarray(y) if self.stacked else tuple(y)

    def reload(self, work: Any, y: Array) -> Any:
        return self.load(y)

    def read(self, work: Any, count: int) -> Array:
        return jnp.asarray(work[:count])

    def step(self, work: Any, table: Array, phase: Array, draws: Draws) -> Any:
        lines, plain, registers = self.structure.lines, self.structure.plain, dict(enumerate(work))
        numbers = set_aside(row(table, phase))
        if not self.stacked:
            rows = sorted({line.row for line in lines if line.operator == "kick"})
            draws = dict(zip(rows, set_aside(jnp.array(list(map(draws, rows)))), strict=True)).__getitem__
        for line, end in zip(lines, [*(line.first for line in lines[1:]), len(plain)], strict=True):
            k = [numbers[slot] if plain[slot] is None else plain[slot] for slot in range(line.first, end)]
            sources = [registers[i] for i in line.sources]
            result = _result(line.operator, k, sources, draws, line.row)
            # Each row of a stack would compute again what it shares with the others.
            registers[line.destination] = set_aside(result) if self.stacked and line.operator not in _CHEAP else result
        return self.load([registers[i] for i in range(len(work))])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Interpreted:
    """Any structure on one compiled kernel, for each of a few sizes. It works on registers, [register, path]."""

    code: Any  # [line, (operation, destination, first slot, noise row, sources…)]
    length: Any
    registers: int = field(metadata={"static": True})
    operations: int = field(metadata={"static": True})

    @staticmethod
    def of(structure: Structure) -> Interpreted:
        lines = structure.lines
        size = round_up(max(len(lines), 1 + len(structure.plain) // _SLOTS_PER_LINE), (64,), growth=4)
        code = np.zeros((size, 4 + SUM_WIDTHS[-1]), np.int32)
        for words, (operator, destination, sources, first, noise_row) in zip(code, lines, strict=False):
            opcode = _OPERATIONS.index((operator, len(sources)))
            words[: 4 + len(sources)] = (opcode, destination, first, noise_row, *sources)
        operations = _COMMON_OPERATIONS if code[:, 0].max() < _COMMON_OPERATIONS else len(_OPERATIONS)
        return Interpreted(code, np.int32(len(lines)), round_up(structure.registers, (32,), growth=4), operations)

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.code.shape[-2], self.registers, self.operations

    def padded(self, table: Floats, width: int = 0) -> Floats:
        """A table of coefficients, by default at a width that serves every structure of this kernel."""
        wide = np.zeros((*table.shape[:-1], width or _SLOTS_PER_LINE * self.code.shape[-2] + _MOST_SLOTS))
        wide[..., : table.shape[-1]] = table
        return wide

    def load(self, y: Array) -> Any:
        return self.reload(jnp.zeros((self.registers, y.shape[1])), y)

    def reload(self, work: Any, y: Array) -> Any:
        return set_rows(work, 0, y)

    def read(self, work: Any, count: int) -> Array:
        states: Array = copied(work[:count])
        return states

    def step(self, work: Any, table: Array, phase: Array, draws: Draws) -> Any:
        def branch(operator: str, arity: int, registers: Array, line: Array) -> Array:
            words = jnp.unstack(line)
            k = lax.dynamic_slice(table, (phase, words[2]), (1, _MOST_SLOTS), allow_negative_indices=False)
            sources = [row(registers, word) for word in words[4 : 4 + arity]]
            return _result(operator, jnp.unstack(k.ravel()), sources, draws, words[3])

        def execute(position: Array, registers: Array) -> Array:
            line = row(self.code, position)
            branches = [partial(branch, *operation) for operation in _OPERATIONS[: self.operations]]
            return set_row(registers, line[1], lax.switch(line[0], branches, registers, line))

        return lax.fori_loop(jnp.int32(0), self.length, execute, work)


#: `load` turns states, [state, path], into what `step` works on, and `read` gives back the first of them.
#: `step` takes its coefficients from row `phase` of a `padded` table.
type Mover = Unrolled | Interpreted
