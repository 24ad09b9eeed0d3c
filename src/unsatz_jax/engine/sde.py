"""Ensembles of an Itô SDE by the Euler-Maruyama method."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.course import Course, prepared
from unsatz_jax.engine.interpreter import Interpreter
from unsatz_jax.engine.runtime import as_one_kernel, compiled, row, set_row, when
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.engine.tape import Section, Shape, Tape
from unsatz_jax.errors import DataError

MAX_STEPS = 50_000_000
_FLOATS_AT_ONCE = 2**16


def default_step(course: Course) -> float:
    """The least of a tenth of the rows' spacing, a thousandth of the run, and a fiftieth of the fastest time
    constant at the start."""
    step = float(course.longest_step)
    for run in range(course.params.shape[1]):
        times, feeds = course.run(run)
        if (gaps := np.diff(np.unique(times))).size:
            _, jacobian = _start(course, run, times, feeds)
            rate = np.abs(np.linalg.eigvals(np.nan_to_num(jacobian))).max()
            step = min(step, np.median(gaps) / 10, gaps.sum() / 1000, 0.02 / max(rate, 1e-300))
    return float(step)


def solve_sde(course: Course, bounds: Floats, paths: int, step: float, normal: Callable[[Any], Floats]) -> Floats:
    """The states at the knots, before any jump, as [knot, state, run, path].

    Each interval between knots is cut into equal steps of at most `step`, and `bounds`, [state, 2], clip
    after each. `normal` draws standard normals of a given shape; a step takes one per increment and path.
    """
    states = np.zeros((int(course.schedule.knots.count), *course.first_states.shape, paths))
    for run in range(course.params.shape[1]):
        # Each block is collected only after the next is under way, so noise is drawn while the kernel runs.
        blocks = chain(_blocks(course, run, bounds, paths, step, normal), [None])
        for (knots, arrivals, path), _ in pairwise(blocks):  # type: ignore[misc]
            states[knots, :, run] = np.asarray(path)[arrivals]
    return states


def _blocks(
    course: Course, run: int, bounds: Floats, paths: int, step: float, normal: Callable[[Any], Floats]
) -> Iterator[tuple[Integers, Integers, Array]]:
    """For each block of steps: the knots that it reaches, the steps that reach them, and the state after each step."""
    shape, increments = course.lowered.shape, course.lowered.increments
    block = int(np.clip(_FLOATS_AT_ONCE // (paths * max(shape.states, shape.increments)), 1, 4096))
    times, feeds = course.run(run)
    pieces = np.ceil(np.diff(times) / step * (1 - 1e-9)).clip(min=1)
    if pieces.sum() > MAX_STEPS:
        raise DataError(f"a step of {step:g} needs more than the limit of {MAX_STEPS:,} steps. Pass a larger --dt.")
    ends, lengths = np.cumsum(pieces).astype(int), np.diff(times) / pieces
    y = jax.device_put(np.repeat(_start(course, run, times, feeds)[0][:, None], paths, axis=1))
    for first in range(0, ends[-1], block):
        count = min(block, ends[-1] - first)
        index = np.minimum(np.arange(first, first + block), ends[-1] - 1)
        knot = np.searchsorted(ends, index, side="right")
        piece, h = index - ends[knot] + pieces[knot], lengths[knot]
        noise, moves = np.zeros((block, shape.increments, paths)), np.flatnonzero(h[:count] > 0)
        noise[moves, :increments] = normal((len(moves), increments, paths))
        steps = (times[knot] + piece * h, h, feeds[knot], piece == 0, noise)
        y, path = _euler_maruyama(shape, course.lowered.tape, course.params[:, run], bounds, y, int(count), steps)
        arrivals = np.flatnonzero((index + 1 == ends[knot])[:count])
        yield knot[arrivals] + 1, arrivals, path


def _start(course: Course, run: int, times: Floats, feeds: Floats) -> tuple[Floats, Floats]:
    arguments = (course.params[:, run], feeds[0], times[0], course.first_states[:, run])
    y, jacobian = _start_and_jacobian(course.lowered.shape, course.lowered.tape, *arguments)
    return np.asarray(y), np.asarray(jacobian)


@partial(jax.jit, static_argnames="shape")
def _start_and_jacobian(shape: Shape, tape: Tape, params: Array, feeds: Array, t: Array, y: Array) -> Any:
    interpreter = Interpreter(shape, tape)
    registers = prepared(interpreter, params[:, None], feeds[:, None], t[None], y[:, None])
    start = y[:, None, None] + interpreter.results(registers, Section.START)
    return start[:, 0, 0], interpreter.jacobian(interpreter.place(registers, t[None], start))[..., 0]


@partial(compiled, static=("shape",))
def _euler_maruyama(shape: Shape, *arrays: Any) -> Any:
    def walk(tape: Tape, params: Array, bounds: Array, y: Array, count: Array, steps: tuple[Array, ...]) -> Any:
        interpreter, lanes = Interpreter(shape, tape), jnp.ones(y.shape[1])

        def step(i: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            registers, y, path = carry
            t, h, feeds, at_knot, noise = (row(column, i) for column in steps)

            def run(registers: Array, y: Array, section: Section) -> Array:
                return interpreter.run(interpreter.place(registers, t * lanes, y[:, None]), section)

            def jump(carry: tuple[Array, Array]) -> tuple[Array, Array]:
                registers = run(*carry, Section.ROW)
                return registers, carry[1] + interpreter.results(registers, Section.ROW)[:, 0]

            registers, y = when(at_knot, jump, (interpreter.feed(registers, feeds[:, None] * lanes), y))
            registers = run(registers, y, Section.DRIFT)
            moved = y + h * interpreter.results(registers, Section.DRIFT)[:, 0]
            registers = interpreter.run(registers, Section.NOISE)

            def add_noise(j: Array, moved: Array) -> Array:
                coefficients = interpreter.read(registers, row(tape.diffusion, j, axis=1))[:, 0]
                return moved + coefficients * (jnp.sqrt(h) * row(noise, j))

            if shape.increments:
                moved = lax.fori_loop(0, shape.increments, add_noise, moved)
            y = jnp.where(h > 0, jnp.clip(moved, bounds[:, :1], bounds[:, 1:]), y)
            return registers, y, set_row(path, i, y)

        registers = prepared(interpreter, params[:, None] * lanes, jnp.zeros((shape.feeds, len(lanes))), lanes, y)
        return lax.fori_loop(0, count, step, (registers, y, jnp.zeros((len(steps[0]), *y.shape))))[1:]

    return as_one_kernel(walk, *arrays)
