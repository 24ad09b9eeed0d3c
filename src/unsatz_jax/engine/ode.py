"""Simulating an ODE with diffrax. The vector field interprets a tape, so a new program compiles nothing."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.course import Course, prepared
from unsatz_jax.engine.interpreter import Interpreter
from unsatz_jax.engine.kernels import Kernels, lone_worker
from unsatz_jax.engine.plans import EXACT
from unsatz_jax.engine.runtime import as_one_kernel, compiled
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.stepper import Fate, inside
from unsatz_jax.engine.sweep import Subject
from unsatz_jax.engine.tape import Section, Shape, Tape
from unsatz_jax.errors import SimulationError

_LEGS_AT_ONCE = 64
_SAVES = 32  # knots in one leg
_STEPS, _PATIENT_STEPS = 2000, 1_000_000  # in one leg
_IMPLICIT_STEPS = 200_000.0
_FLOOR = 1e-13  # the absolute tolerance, over the relative one and the largest state


class _Legs(NamedTuple):
    """Stretches of time over which the inputs are constant. A leg begins with the start or with the jumps."""

    times: Any  # [leg, 1 + saves]
    feeds: Any
    params: Any
    first_states: Any
    is_start: Any


def solve_ode(course: Course, rtol: float) -> Floats:
    """The states at the knots, before any jump, as [knot, state, run]."""
    states, reached = _solve_explicitly(course, rtol, _STEPS)
    if states is not None:
        return states
    states, fate = _solve_implicitly(course, rtol)
    if fate == Fate.ALIVE:
        return states
    if fate == Fate.DIVERGED:
        passed = np.flatnonzero(np.isfinite(states).all(axis=(1, 2)))[:-1].max(initial=0)
        time = max(reached, float(course.schedule.knots.times[passed].min()))
        raise SimulationError(f"the solution becomes infinite or undefined at or after t = {time:.6g}")
    # Neither stiff nor singular, then, but perhaps just long.
    states, reached = _solve_explicitly(course, rtol, _PATIENT_STEPS)
    if states is None:
        raise SimulationError(
            f"the solver ran out of steps near t = {reached:.6g}. If the solution is sound there, ask for closer times."
        )
    return states


def _solve_implicitly(course: Course, rtol: float) -> tuple[Floats, Fate]:
    """By the stepper that fitting uses. diffrax's implicit solvers test Newton's iteration on slopes, which
    in a very stiff system are mostly rounding error, and so they stall at tight tolerances."""
    shape, (params, runs) = course.lowered.shape, course.params.shape
    tape = course.lowered.tape._replace(readouts=np.arange(1, shape.first_feed, dtype=np.int32))
    unknown_of, unused = np.arange(params * runs, dtype=np.int32).reshape(params, runs), np.zeros(1, np.int32)
    subject = Subject(tape, course.first_states, unused, unknown_of, unused, unused.astype(float))
    accuracy = EXACT.accuracy(implicit=True)._replace(rtol=rtol, steps=_IMPLICIT_STEPS)
    kernels = Kernels(lone_worker(), shape, course.schedule.knots, implicit=True)
    ((states, fate),) = kernels.predict([(subject, course.params.ravel())], accuracy)
    return states, Fate(fate)


def _solve_explicitly(course: Course, rtol: float, max_steps: int) -> tuple[Floats | None, float]:
    """The states, or else None and the time at which a run failed."""
    legs, spans = [], []
    for run in range(course.params.shape[1]):
        times, feeds, breaks = course.run(run)
        for begin, end in pairwise([*np.flatnonzero(breaks[:-1]), len(times) - 1]):
            for first in range(begin, end, _SAVES):
                knots = np.minimum(np.arange(first, first + _SAVES + 1), end)
                legs.append(
                    (times[knots], feeds[first], course.params[:, run], course.first_states[:, run], first == 0)
                )
                spans.append((run, knots[1:]))
    states = np.zeros((int(course.schedule.knots.count), *course.first_states.shape))
    y = np.zeros(len(course.first_states))
    for first in range(0, len(legs), _LEGS_AT_ONCE):
        batch = legs[first : first + _LEGS_AT_ONCE]
        padded = _Legs(*map(np.array, zip(*batch, *batch[:1] * (_LEGS_AT_ONCE - len(batch)), strict=True)))
        results = _solve_legs(course.lowered.shape, max_steps, course.lowered.tape, padded, len(batch), y, float(rtol))
        y, paths, done, reached = map(np.asarray, results)
        if not done:
            return None, float(reached)
        for (run, knots), path in zip(spans[first : first + len(batch)], paths, strict=False):
            states[knots, :, run] = path
    return states, np.nan


@partial(compiled, static=("shape", "max_steps"))
def _solve_legs(shape: Shape, max_steps: int, tape: Tape, legs: _Legs, count: Array, y: Array, rtol: Array) -> Any:
    def next_leg(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        i, y, paths, *_ = carry
        path, done, reached = _solve_leg(shape, max_steps, tape, jax.tree.map(lambda leaf: leaf[i], legs), y, rtol)
        return i + 1, path[-1], paths.at[i].set(path), done, reached

    start: tuple[Any, ...] = (0, y, jnp.zeros((len(legs.times), _SAVES, len(y))), True, 0.0)
    return lax.while_loop(lambda carry: (carry[0] < count) & carry[3], next_leg, start)[1:]


def _solve_leg(shape: Shape, max_steps: int, tape: Tape, leg: _Legs, y: Array, rtol: Array) -> tuple[Array, ...]:
    def begin(tape: Tape, leg: _Legs, y: Array) -> tuple[Array, Array]:
        interpreter = Interpreter(shape, tape)
        registers = prepared(interpreter, leg.params[:, None], leg.feeds[:, None], leg.times[:1], y[:, None])
        start = leg.first_states + interpreter.results(registers, Section.START)[:, 0, 0]
        registers = interpreter.run(registers, Section.ROW)
        return registers, jnp.where(leg.is_start, start, y + interpreter.results(registers, Section.ROW)[:, 0, 0])

    def drift(tape: Tape, registers: Array, t: Array, y: Array) -> Array:
        interpreter = Interpreter(shape, tape)
        registers = interpreter.run(interpreter.place(registers, t[None], y[:, None, None]), Section.DRIFT)
        return interpreter.results(registers, Section.DRIFT)[:, 0, 0]

    def field(elapsed: Any, y: Array, _: None) -> Array:
        return as_one_kernel(drift, tape, registers, inside(t0 + elapsed, t0, t1), y)

    t0, t1 = leg.times[0], leg.times[-1]
    registers, y = as_one_kernel(begin, tape, leg, y)
    span, slope = t1 - t0, field(0.0, y, None)
    size = jnp.max(jnp.abs(y))
    size = jnp.where(size > 0, size, jnp.max(jnp.abs(slope)) * span)
    atol = rtol * _FLOOR * jnp.where(size > 0, size, 1e-6)
    sound = jnp.isfinite(y).all() & (jnp.isfinite(slope).all() | (span == 0))
    elapsed = jnp.where(sound, leg.times[1:] - t0, 0.0)
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5(),
        0.0,
        elapsed[-1],
        1e-4 * span + 1e-300,
        y,
        saveat=diffrax.SaveAt(subs=[diffrax.SubSaveAt(ts=elapsed), diffrax.SubSaveAt(t1=True)]),
        stepsize_controller=diffrax.PIDController(rtol, atol, dtmin=1e-15 * span, force_dtmin=False),
        adjoint=diffrax.ForwardMode(),
        max_steps=max_steps,
        throw=False,
    )
    assert solution.ts is not None and solution.ys is not None
    path = jnp.where((elapsed == 0)[:, None], y, solution.ys[0])
    done = sound & (solution.result == diffrax.RESULTS.successful) & jnp.isfinite(path).all()
    return path, done, t0 + solution.ts[1][0]
