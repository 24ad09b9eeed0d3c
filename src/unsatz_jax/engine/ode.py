"""Simulating an ODE with diffrax. The vector field interprets a tape, so a new program compiles nothing."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
lazy import diffrax

from unsatz_jax.engine.course import Course, prepared
from unsatz_jax.engine.interpreter import Interpreter
from unsatz_jax.engine.kernels import Kernels
from unsatz_jax.engine.plans import EXACT
from unsatz_jax.engine.runtime import as_one_kernel, compiled, row, set_row
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.stepper import Fate, inside
from unsatz_jax.engine.sweep import Subject
from unsatz_jax.engine.tape import Section, Shape, Tape
from unsatz_jax.engine.workers import lone_worker
from unsatz_jax.errors import SimulationError

_STEPS = 2000  # between two rows
_FLOOR = 1e-13  # the absolute tolerance, over the relative one and the state's size


class Patience(NamedTuple):
    """The steps to spend on an ODE that the first attempt cannot follow."""

    implicit: float = 200_000.0
    explicit: int = 5_000_000  # between two rows


PATIENT = Patience()


class _Leg(NamedTuple):
    knot: Array  # the next to be saved
    states: Array
    elapsed: Any
    end: Any  # of the next step
    y: Array
    memory: Any  # the solver's
    control: Any  # the controller's
    steps: Array  # since the last knot


def solve_ode(course: Course, rtol: float, patience: Patience) -> Floats:
    """The states at the knots, before any jump, as [knot, state, run]."""
    states, reached = _solve_explicitly(course, rtol, _STEPS)
    if states is not None:
        return states
    if patience.implicit:
        attempt, fate = _solve_implicitly(course, rtol, patience.implicit)
        if fate == Fate.ALIVE:
            return attempt
        if fate == Fate.DIVERGED:
            passed = np.flatnonzero(np.isfinite(attempt).all(axis=(1, 2)))[:-1].max(initial=0)
            time = max(reached, float(course.schedule.knots.times[passed].min()))
            raise SimulationError(
                f"the solution becomes infinite or undefined, or sticks on a switch, at or after t = {time:.6g}"
            )
    if patience.explicit:  # neither stiff nor singular, then, but perhaps just long
        states, reached = _solve_explicitly(course, rtol, patience.explicit)
    if states is None:
        raise SimulationError(
            f"the solver ran out of steps near t = {reached:.6g}. If the solution is sound there, ask for closer times."
        )
    return states


def _solve_implicitly(course: Course, rtol: float, steps: float) -> tuple[Floats, Fate]:
    """By the stepper that fitting uses. diffrax's implicit solvers test Newton's iteration on slopes, which
    in a very stiff system are mostly rounding error, and so they stall at tight tolerances."""
    shape, (params, runs) = course.lowered.shape, course.params.shape
    tape = course.lowered.tape._replace(readouts=np.arange(1, shape.first_feed, dtype=np.int32))
    unknown_of, unused = np.arange(params * runs, dtype=np.int32).reshape(params, runs), np.zeros(1, np.int32)
    subject = Subject(tape, course.first_states, unused, unknown_of, unused, unused.astype(float), course.longest_step)
    accuracy = EXACT.accuracy(implicit=True)._replace(rtol=rtol, steps=steps)
    kernels = Kernels(lone_worker(), shape, course.schedule.knots, implicit=True)
    ((states, fate),) = kernels.predict([(subject, course.params.ravel())], accuracy)
    return states, Fate(fate)


def _solve_explicitly(course: Course, rtol: float, max_steps: int) -> tuple[Floats | None, float]:
    """The states, or else None and the time at which a run failed."""
    knots, shape = course.schedule.knots, course.lowered.shape
    states = np.zeros((len(knots.times), *course.first_states.shape))
    for run, count in enumerate(course.schedule.counts):
        ends = np.append(np.flatnonzero(knots.breaks[1 : count - 1]) + 1, count - 1)
        leg_ends = np.repeat(ends, np.diff([0, *ends[:-1], len(knots.times)]))
        limits = (float(rtol), course.longest_step, max_steps)
        arguments = (
            knots.times[:, run],
            knots.feeds[..., run],
            leg_ends,
            course.params[:, run],
            course.first_states[:, run],
        )
        states[..., run], done, reached = _solve_run(shape, course.lowered.tape, count, limits, *arguments)
        if not done:
            return None, float(reached)
    return states, np.nan


def scales(y: Array) -> Array:
    """A size for each state: its own, or for one at zero the least of the others', or else 1."""
    least = jnp.min(jnp.where(y == 0, jnp.inf, jnp.abs(y)))
    return jnp.where(y == 0, jnp.where(least < jnp.inf, least, 1.0), jnp.abs(y))


@partial(compiled, statics=1)
def _solve_run(shape: Shape, *arrays: Any) -> Any:
    """One run, leg by leg. Within a leg the inputs are constant, and nothing jumps."""

    def solve(
        tape: Tape, count: Array, limits: Any, times: Array, feeds: Array, leg_ends: Array, params: Array, y: Array
    ) -> Any:
        interpreter = Interpreter(shape, tape)
        steady = prepared(interpreter, params[:, None], feeds[0, :, None], times[:1], y[:, None])

        def next_leg(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            first, states, *_ = carry
            y, registers = row(states, first), interpreter.feed(steady, row(feeds, first)[:, None])
            registers = interpreter.run(
                interpreter.place(registers, row(times, first)[None], y[:, None, None]), Section.ROW
            )
            y += interpreter.results(registers, Section.ROW)[:, 0, 0]
            last = row(leg_ends, first)
            return last, *_solve_leg(interpreter, registers, limits, times, first, last, y, states)

        start = y + interpreter.results(steady, Section.START)[:, 0, 0]
        carry: tuple[Array, ...] = (
            jnp.zeros_like(leg_ends[0]),
            jnp.broadcast_to(start, (len(times), len(y))),
            count > 0,
            times[0],
        )
        return lax.while_loop(lambda carry: (carry[0] < count - 1) & carry[2], next_leg, carry)[1:]

    return as_one_kernel(solve, *arrays)


def _solve_leg(
    interpreter: Interpreter,
    registers: Array,
    limits: Any,
    times: Array,
    first: Array,
    last: Array,
    y: Array,
    states: Array,
) -> tuple[Array, Array, Array]:
    """Fill in `states` after the knot `first` up to `last`. Also returns whether that worked, and how far.

    diffrax's solver, controller and interpolation are stepped by hand, because `diffeqsolve` calls back into
    Python to report errors, and so cannot be part of one kernel.
    """
    rtol, longest_step, max_steps = limits
    t0, t1 = row(times, first), row(times, last)
    span = t1 - t0

    def field(elapsed: Any, y: Array, _: None) -> Array:
        placed = interpreter.place(registers, inside(t0 + elapsed, t0, t1)[None], y[:, None, None])
        return interpreter.results(interpreter.run(placed, Section.DRIFT), Section.DRIFT)[:, 0, 0]

    term, solver = diffrax.ODETerm(field), diffrax.Tsit5(scan_kind="lax")
    controller = diffrax.PIDController(rtol, rtol * _FLOOR * scales(y), dtmax=longest_step)
    order, zero = solver.error_order(term) or 0, jnp.zeros(())
    end, control = controller.init(term, zero, span, y, 1e-4 * span, None, solver.func, order)

    def step(leg: _Leg) -> _Leg:
        end = jnp.where(leg.end > span * (1 - 1e-12), span, leg.end)
        y, error, dense, memory, _ = solver.step(term, leg.elapsed, end, leg.y, None, leg.memory, False)
        error = jnp.where(jnp.isfinite(y + error), error, jnp.inf)
        kept, elapsed, next_end, _, control, _ = controller.adapt_step_size(
            leg.elapsed, end, leg.y, y, None, error, order, leg.control
        )
        kept |= span == 0
        interpolation = solver.interpolation_cls(t0=leg.elapsed, t1=end, **dense)

        def save(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            time = row(times, carry[0]) - t0
            value = jnp.where(time == leg.elapsed, leg.y, jnp.where(time == end, y, interpolation.evaluate(time)))
            return carry[0] + 1, set_row(carry[1], carry[0], value)

        knot, states = lax.while_loop(
            lambda carry: kept & (carry[0] <= last) & (row(times, carry[0]) - t0 <= end), save, (leg.knot, leg.states)
        )
        y, memory = jax.tree.map(partial(jnp.where, kept), (y, memory), (leg.y, leg.memory))
        return _Leg(knot, states, elapsed, next_end, y, memory, control, jnp.where(knot > leg.knot, 0, leg.steps + 1))

    def going(leg: _Leg) -> Array:
        moves: Array = (leg.end - leg.elapsed > 1e-14 * leg.elapsed + 1e-30 * span) | (span == 0)
        has_steps: Array = leg.steps < max_steps + 3 * span / longest_step
        return (leg.knot <= last) & moves & has_steps

    memory = solver.init(term, zero, end, y, None)
    leg = lax.while_loop(going, step, _Leg(first + 1, states, zero, end, y, memory, control, jnp.zeros_like(first)))
    return leg.states, (leg.knot > last) & jnp.isfinite(row(leg.states, last)).all(), t0 + leg.elapsed
