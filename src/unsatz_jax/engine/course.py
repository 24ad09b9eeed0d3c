"""What a simulation follows: a tape with values for its parameters, through the knots of a schedule."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from jax import Array

from unsatz_jax.engine.interpreter import Interpreter
from unsatz_jax.engine.runtime import as_one_kernel, compiled
from unsatz_jax.engine.schedule import Floats, Schedule
from unsatz_jax.engine.tape import Lowered, Section, Shape, Tape

_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Course:
    lowered: Lowered
    schedule: Schedule
    params: Floats  # [parameter, run], padded
    first_states: Floats  # [state, run], padded

    @property
    def longest_step(self) -> np.float64:
        longest: np.float64 = np.float64(self.lowered.timing.longest_step(self.schedule.span))
        return longest


def prepared(interpreter: Interpreter, params: Array, feeds: Array, t: Array, y: Array) -> Array:
    """Registers after START, for values whose last axis is the lane."""
    registers = interpreter.feed(interpreter.with_params(params, derivatives=False), feeds)
    return interpreter.run(interpreter.place(registers, t, y[:, None]), Section.START)


@partial(compiled, statics=1)
def _readouts(shape: Shape, *arrays: Any) -> Array:
    def read(tape: Tape, params: Array, feeds: Array, t: Array, y: Array) -> Array:
        interpreter = Interpreter(shape, tape)
        registers = interpreter.run(prepared(interpreter, params, feeds, t, y), Section.ROW)
        return interpreter.read(registers, tape.readouts)[:, 0]

    return as_one_kernel(read, *arrays)


def read_out(lowered: Lowered, params: Floats, feeds: Floats, t: Floats, y: Floats) -> Floats:
    """The tape's readouts, [readout, row], for arguments whose last axis is the row."""
    blocks = []
    for first in range(0, len(t), _ROWS_AT_ONCE):
        rows = np.arange(first, first + _ROWS_AT_ONCE).clip(max=len(t) - 1)
        blocks.append(_readouts(lowered.shape, lowered.tape, *(a[..., rows] for a in (params, feeds, t, y))))
    return np.hstack(blocks)[:, : len(t)]
