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
from unsatz_jax.engine.runtime import as_one_kernel, compiled
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.stepper import inside
from unsatz_jax.engine.tape import Section, Shape, Tape
from unsatz_jax.errors import SimulationError

_LEGS_AT_ONCE = 64
_DONE, _OUT_OF_STEPS, _STUCK = range(3)


class _Attempt(NamedTuple):
    implicit: bool
    max_steps: int  # in one leg
    saves: int  # knots in one leg
    floor: float  # the absolute tolerance, over the relative one and the largest state
    shortest: float  # step, as a share of the leg


_EXPLICIT = _Attempt(False, 10_000, 32, 1e-13, 1e-15)
# It lands on every knot, because its interpolation is of low order.
_IMPLICIT = _Attempt(True, 20_000, 1, 1e-5, 1e-30)
_PATIENT = _EXPLICIT._replace(max_steps=1_000_000)


class _Legs(NamedTuple):
    """Stretches of time over which the inputs are constant. A leg begins with the start or with the jumps."""

    times: Any  # [leg, 1 + saves]
    feeds: Any
    params: Any
    first_states: Any
    is_start: Any


def solve_ode(course: Course, rtol: float) -> Floats:
    """The states at the knots, before any jump, as [knot, state, run]. A stiff run is solved implicitly."""
    states = np.zeros((int(course.schedule.knots.count), *course.first_states.shape))
    pending = np.arange(states.shape[2])
    failures = _attempt(course, pending, _EXPLICIT, rtol, states)
    if failures:
        stiff = _attempt(course, np.array(list(failures)), _IMPLICIT, rtol, states)
        long = [run for run in stiff if failures[run][0] == _OUT_OF_STEPS]
        failures = {run: failures[run] for run in stiff if run not in long}
        if long and not failures:
            failures = _attempt(course, np.array(long), _PATIENT, rtol, states)
    for code, time in failures.values():
        if code == _STUCK:
            raise SimulationError(f"the solution becomes infinite or undefined near t = {time:.6g}")
        raise SimulationError(
            f"the solver ran out of steps near t = {time:.6g}. If the solution is sound there, ask for closer times."
        )
    return states


def _attempt(course: Course, runs: Any, attempt: _Attempt, rtol: float, states: Floats) -> dict[int, tuple[int, float]]:
    """Fill in `states` for some runs. Returns how and when each that failed did so."""
    legs, spans = [], []
    for run in runs:
        times, feeds, breaks = course.run(run)
        edges = np.append(np.flatnonzero(breaks[:-1]), len(times) - 1)
        for begin, end in pairwise(edges):
            for first in range(begin, end, attempt.saves):
                knots = np.arange(first, first + attempt.saves + 1).clip(max=end)
                legs.append(
                    (times[knots], feeds[first], course.params[:, run], course.first_states[:, run], first == 0)
                )
                spans.append((run, knots[1:]))
    failures: dict[int, tuple[int, float]] = {}
    y = np.zeros(len(course.first_states))
    for first in range(0, len(legs), _LEGS_AT_ONCE):
        batch = legs[first : first + _LEGS_AT_ONCE]
        if all(run in failures for run, _ in spans[first : first + len(batch)]):
            continue
        padded = _Legs(*map(np.array, zip(*batch, *batch[:1] * (_LEGS_AT_ONCE - len(batch)), strict=True)))
        results = _solve_legs(course.lowered.shape, attempt, course.lowered.tape, padded, len(batch), y, rtol)
        y, paths, codes, reached = map(np.asarray, results)
        for i, (run, knots) in enumerate(spans[first : first + len(batch)]):
            states[knots, :, run] = paths[i]
            if codes[i] != _DONE:
                failures.setdefault(int(run), (int(codes[i]), float(reached[i])))
    return failures


def _at_point(shape: Shape, jacobian: bool, tape: Tape, registers: Array, t: Array, y: Array) -> Array:
    interpreter = Interpreter(shape, tape)
    registers = interpreter.place(registers, t[None], y[:, None, None])
    if jacobian:
        return interpreter.jacobian(registers)[..., 0]
    return interpreter.results(interpreter.run(registers, Section.DRIFT), Section.DRIFT)[:, 0, 0]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _drift(shape: Shape, tape: Tape, registers: Array, t: Array, y: Array) -> Array:
    return as_one_kernel(partial(_at_point, shape, False), tape, registers, t, y)


@_drift.defjvp
def _drift_along_states(shape: Shape, args: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    """Only an implicit solver differentiates this field, and only by the states."""
    return _drift(shape, *args), as_one_kernel(partial(_at_point, shape, True), *args) @ tangents[-1]


def _solve_leg(shape: Shape, attempt: _Attempt, tape: Tape, leg: _Legs, y: Array, rtol: Array) -> tuple[Array, ...]:
    t0, t1 = leg.times[0], leg.times[-1]

    def begin(tape: Tape, leg: _Legs, y: Array) -> tuple[Array, Array]:
        interpreter = Interpreter(shape, tape)
        registers = prepared(interpreter, leg.params[:, None], leg.feeds[:, None], leg.times[:1], y[:, None])
        start = leg.first_states + interpreter.results(registers, Section.START)[:, 0, 0]
        registers = interpreter.run(registers, Section.ROW)
        return registers, jnp.where(leg.is_start, start, y + interpreter.results(registers, Section.ROW)[:, 0, 0])

    registers, y = as_one_kernel(begin, tape, leg, y)

    def field(elapsed: Any, y: Array, _: None) -> Array:
        return _drift(shape, tape, registers, inside(t0 + elapsed, t0, t1), y)

    span, slope = t1 - t0, field(0.0, y, None)
    size = jnp.max(jnp.abs(y))
    size = jnp.where(size > 0, size, jnp.max(jnp.abs(slope)) * span)
    controller = diffrax.PIDController(
        rtol, rtol * attempt.floor * jnp.where(size > 0, size, 1e-6), dtmin=attempt.shortest * span, force_dtmin=False
    )
    sound = jnp.isfinite(y).all() & (jnp.isfinite(slope).all() | (span == 0))
    elapsed = jnp.where(sound, leg.times[1:] - t0, 0.0)
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Kvaerno5() if attempt.implicit else diffrax.Tsit5(),
        0.0,
        elapsed[-1],
        1e-4 * span + 1e-300,
        y,
        saveat=diffrax.SaveAt(subs=[diffrax.SubSaveAt(ts=elapsed), diffrax.SubSaveAt(t1=True)]),
        stepsize_controller=controller,
        adjoint=diffrax.ForwardMode(),
        max_steps=attempt.max_steps,
        throw=False,
    )
    assert solution.ts is not None and solution.ys is not None
    path = jnp.where((elapsed == 0)[:, None], y, solution.ys[0])
    done = sound & (solution.result == diffrax.RESULTS.successful) & jnp.isfinite(path).all()
    code = jnp.where(solution.result == diffrax.RESULTS.max_steps_reached, _OUT_OF_STEPS, _STUCK)
    return jnp.where(done, path[-1], jnp.nan), path, jnp.where(done, _DONE, code), t0 + solution.ts[1][0]


@partial(compiled, static=("shape", "attempt"))
def _solve_legs(shape: Shape, attempt: _Attempt, tape: Tape, legs: _Legs, count: Array, y: Array, rtol: Array) -> Any:
    def next_leg(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        y, *results = _solve_leg(shape, attempt, tape, jax.tree.map(lambda leaf: leaf[i], legs), carry[0], rtol)
        return y, *(rows.at[i].set(result) for rows, result in zip(carry[1:], results, strict=True))

    size = len(legs.times)
    empty = (jnp.zeros((size, attempt.saves, len(y))), jnp.zeros(size, int), jnp.zeros(size))
    return lax.fori_loop(0, count, next_leg, (y, *empty))
