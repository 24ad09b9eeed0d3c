"""Running a tape on many lanes at once, with forward derivatives.

The register file has the axes [register, channel, lane]. Channel 0 holds values, and each further channel
their derivatives along one direction. A lane is one start in one experiment, one path, or one row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from unsatz_jax.engine.instructions import CHEAP_INSTRUCTIONS, INSTRUCTIONS, Instruction
from unsatz_jax.engine.runtime import copied, row, set_row, set_rows
from unsatz_jax.engine.tape import Section, Shape, Tape


def with_value(value: Array, tangents: Array) -> Array:
    """`tangents`, [..., channel, lane], with `value` in channel 0."""
    channel = lax.broadcasted_iota(jnp.int32, tangents.shape, tangents.ndim - 2)
    return jnp.where(channel == 0, value[..., None, :], tangents)


def _chain(value: Array, partials: Sequence[Array], args: Sequence[Array]) -> Array:
    first, *rest = (slope * arg for slope, arg in zip(partials, args, strict=True))
    return with_value(value, sum(rest, first))


def _execute(instruction: Instruction, args: Sequence[Array]) -> Array:
    args = args[: instruction.arity]
    values = [arg[0] for arg in args]
    value = instruction.value(*values)
    return value[None] if len(args[0]) == 1 else _chain(value, instruction.partials(*values), args)


def _operands(registers: Array, line: Array) -> list[Array]:
    return [row(registers, line[i]) for i in (2, 3, 4)]


def _value_and_partials(instruction: Instruction, *values: Array) -> list[Array]:
    used = values[: instruction.arity]
    unused = [jnp.zeros_like(value) for value in values[instruction.arity :]]
    return [instruction.value(*used), *instruction.partials(*used), *unused]


def _step(opcodes: int, line: Array, registers: Array) -> Array:
    instructions = INSTRUCTIONS[:opcodes]

    def direct(instruction: Instruction, registers: Array, line: Array) -> Array:
        return _execute(instruction, _operands(registers, line))

    def costly(registers: Array, line: Array) -> Array:
        # A switch of its own computes each function once per lane, and not once per channel.
        args = _operands(registers, line)
        branches = [partial(_value_and_partials, i) for i in instructions[CHEAP_INSTRUCTIONS:]]
        value, *partials = lax.switch(line[0] - CHEAP_INSTRUCTIONS, branches, *(arg[0] for arg in args))
        return _chain(value, partials, args)

    branches: list[Callable[..., Any]] = [partial(direct, instruction) for instruction in instructions]
    if registers.shape[1] > 1:
        branches[CHEAP_INSTRUCTIONS:] = [costly]
    return set_row(registers, line[1], lax.switch(line[0], branches, registers, line))


_traced_step = jax.jit(_step, static_argnums=0)


@dataclass(frozen=True)
class Interpreter:
    """A tape inside traced code."""

    shape: Shape
    tape: Tape

    def with_params(self, params: Array, *, derivatives: bool) -> Array:
        """A register file for `params`, [parameter, lane], with a channel for each if `derivatives`."""
        count, lanes = params.shape
        channels = 1 + count * derivatives
        numbers = jnp.broadcast_to(self.tape.numbers[:, None], (self.shape.registers, lanes))
        return set_rows(_constant(numbers, channels), self.shape.first_param, _seeded(params, channels))

    def feed(self, registers: Array, feeds: Array) -> Array:
        return set_rows(registers, self.shape.first_feed, feeds[:, None]) if self.shape.feeds else registers

    def place(self, registers: Array, time: Array, states: Array) -> Array:
        """Set the time, [lane], and the states, [state, channel, lane]."""
        return set_rows(set_rows(registers, 0, time[None, None]), 1, states)

    def states(self, registers: Array) -> Array:
        return registers[1 : self.shape.first_feed]

    def run(self, registers: Array, section: Any) -> Array:
        def step(position: Array, registers: Array) -> Array:
            line = lax.dynamic_slice(self.tape.code, (jnp.int32(section), position, jnp.int32(0)), (1, 1, 5))
            registers = _traced_step(self.shape.opcodes, line[0, 0], registers)
            return registers

        registers = lax.fori_loop(jnp.int32(0), row(self.tape.lengths, section), step, registers)
        return registers

    def read(self, registers: Array, indices: Any) -> Array:
        if 0 < len(indices) <= 4:  # slices fuse where a gather does not
            return jnp.stack([copied(row(registers, index)) for index in indices])
        return registers.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def results(self, registers: Array, section: Any) -> Array:
        return self.read(registers, row(self.tape.results, section))

    def jacobian(self, registers: Array) -> Array:
        """d(drift)/d(state) as [state, state, lane], at the values in `registers`."""
        channels = 1 + self.shape.states
        values = registers[:, 0]
        seeded = set_rows(_constant(values, channels), 1, _seeded(self.states(values), channels))
        return self.results(self.run(seeded, Section.DRIFT), Section.DRIFT)[:, 1:]


def _constant(values: Array, channels: int) -> Array:
    """Values, [row, lane], whose derivatives are all zero."""
    return with_value(values, jnp.zeros((len(values), channels, values.shape[1])))


def _seeded(values: Array, channels: int) -> Array:
    """Variables, [variable, lane], each with the derivative 1 in a channel of its own."""
    count, lanes = values.shape
    return with_value(values, jnp.broadcast_to(jnp.eye(count, channels, 1)[:, :, None], (count, channels, lanes)))
