"""Runge-Kutta steps with error control, where each lane has its own clock, step size and fate.

The tableaus are diffrax's. Its solvers are not used here because they take one decision for a whole
array, or under `vmap` put lanes first. States carry their derivative channels along, so the result has the
exact derivatives of the steps taken.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
lazy import diffrax

from unsatz_jax.engine.interpreter import Interpreter
from unsatz_jax.engine.linear import factor, solve
from unsatz_jax.engine.runtime import largest, row, set_row, when
from unsatz_jax.engine.shelf import shelved
from unsatz_jax.engine.tape import Section

_MAX_STAGES = 7
_NEWTON_ITERATIONS = 8
_NEWTON_TOLERANCE = 0.03  # as a share of the step's tolerance
_SHORTEST_STEP = 1e-13  # as a share of the time since the last row
_LARGEST_STATE = 1e150
_MANY_REFUSALS = 10
_RAISED_FLOORS = (1e-5, 1e-6)  # of a state's own peak, and of the largest


class Fate(IntEnum):
    ALIVE = 0
    DROPPED = 1  # idle, or already worse than the point to beat
    DIVERGED = 2
    OUT_OF_STEPS = 3


class Method(NamedTuple):
    """A tableau whose last stage is the solution, as data, so that explicit methods share compiled code."""

    stages: Any
    weights: Any  # [stage, earlier stage]
    nodes: Any  # [stage]
    error: Any  # [stage]
    diagonal: Any  # zero for an explicit method
    exponent: Any  # of the step-size rule


@cache
def method(name: str) -> Method:
    """`Bosh3` or `Tsit5`, or `KenCarp4` for the implicit half of that pair."""
    return shelved(("tableau", name), partial(_read_from_diffrax, name))  # importing it takes half a second


def _read_from_diffrax(name: str) -> Method:
    solver = getattr(diffrax, name)
    tableau = solver.tableau.tableaus[1] if name == "KenCarp4" else solver.tableau
    stages = tableau.num_stages
    weights, (nodes, error) = np.zeros((_MAX_STAGES, _MAX_STAGES)), np.zeros((2, _MAX_STAGES))
    for stage, lower in enumerate(tableau.a_lower, start=1):
        weights[stage, :stage] = lower
    nodes[1:stages], error[:stages] = tableau.c, tableau.b_error
    diagonal = tableau.a_diagonal[-1] if tableau.implicit else 0.0
    return Method(np.int32(stages), weights, nodes, error, float(diagonal), -1 / int(name[-1]))


class Accuracy(NamedTuple):
    """A step may err by rtol (|y| + floor peak), where `peak` is the largest that the state has been.

    So no unit is assumed. A state that rises from zero has no scale of its own, and may err by a further
    rtol floor² of the largest state. Where many steps are refused, the error is rounding noise or a jump,
    and the floors are raised.

    A lane may take `steps` steps, and for each row one more and a hundredth as many again.
    """

    method: Method
    rtol: Any
    floor: Any
    steps: Any
    stride: Any  # multiplies a program's longest step


class Motion(NamedTuple):
    registers: Array
    y: Array  # [state, channel, lane]
    slope: Array  # at y
    slopes: Array  # [stage, state, channel, lane]: working space
    peak: Array  # [state, lane]
    anchored: Array  # [state, lane]: whether its start or a jump has given it a size
    step: Array  # [lane], as are the rest
    steps_left: Array
    refusals: Array  # since the last row
    fate: Array


def at_rest(registers: Array, y: Array, fate: Array, accuracy: Accuracy) -> Motion:
    slopes, peak, lanes = jnp.zeros((_MAX_STAGES, *y.shape)), jnp.zeros_like(y[:, 0]), jnp.zeros(y.shape[-1])
    anchored = y[:, 0] != 0
    return Motion(registers, y, slopes[0], slopes, peak, anchored, lanes + jnp.inf, lanes + accuracy.steps, lanes, fate)


def inside(t: Array, t0: Array, t1: Array) -> Array:
    """A time kept off the ends of its interval, so that it is on the right side of a switch at either."""
    margin = jnp.minimum(4e-16 * jnp.maximum(jnp.abs(t0), jnp.abs(t1)) + 1e-300, 0.25 * (t1 - t0))
    return jnp.clip(t, t0 + margin, t1 - margin)


@dataclass(frozen=True)
class Stepper:
    interpreter: Interpreter
    accuracy: Accuracy
    implicit: bool
    longest_step: Array
    data_size: Array  # stands in for the largest state where all rise from zero

    def advance(self, motion: Motion, t0: Array, t1: Array, stale: Array) -> tuple[Motion, Array]:
        """Take each live lane from t0 to t1. `stale`, before and after, says that the first slope is out of date."""
        span, longest = t1 - t0, self.longest_step * self.accuracy.stride

        def moving(motion: Motion, elapsed: Array) -> Array:
            return (motion.fate == Fate.ALIVE) & (elapsed < span)

        def attempt(carry: tuple[Motion, Array, Array]) -> tuple[Motion, Array, Array]:
            motion, elapsed, first_stage = carry
            active = moving(motion, elapsed)
            step = jnp.minimum(motion.step, longest)
            lands = 1.05 * step >= span - elapsed
            h = jnp.where(active, jnp.where(lands, span - elapsed, step), 0.0)
            motion, error = self._stages(motion, t0 + elapsed, h, (t0, t1), first_stage)
            motion, accepted = self._judge(motion, error, h, active, h <= _SHORTEST_STEP * elapsed, lands)
            return motion, jnp.where(accepted, jnp.where(lands, span, elapsed + h), elapsed), jnp.int32(1)

        allowance = 1 + self.accuracy.steps / 100 + 3 * span / longest
        motion = motion._replace(steps_left=motion.steps_left + allowance, refusals=jnp.zeros_like(span))
        carry = (motion, jnp.zeros_like(span), 1 - jnp.int32(stale))
        motion, _, first_stage = lax.while_loop(lambda carry: jnp.any(moving(carry[0], carry[1])), attempt, carry)
        return motion, first_stage == 0

    def _size(self, motion: Motion, peak: Array) -> Array:
        return jnp.maximum(largest(peak), jnp.where(largest(motion.anchored), 0.0, self.data_size))

    def _tolerance(self, motion: Motion, y: Array) -> Array:
        magnitude = jnp.maximum(jnp.abs(motion.y[:, 0]), jnp.abs(y))
        peak, floor = jnp.maximum(motion.peak, magnitude), self.accuracy.floor
        own, shared = (
            jnp.maximum(usual, jnp.where(motion.refusals >= _MANY_REFUSALS, raised, 0.0))
            for usual, raised in zip((floor, floor**2), _RAISED_FLOORS, strict=True)
        )
        borrowed = jnp.where(motion.anchored, 0.0, shared * self._size(motion, peak))
        tolerance: Array = self.accuracy.rtol * (magnitude + own * peak + borrowed) + 1e-300
        return tolerance

    def _slope(self, registers: Array, time: Array, y: Array) -> tuple[Array, Array]:
        registers = self.interpreter.run(self.interpreter.place(registers, time, y), Section.DRIFT)
        return registers, self.interpreter.results(registers, Section.DRIFT)

    def _stages(
        self, motion: Motion, t: Array, h: Array, interval: tuple[Array, Array], first_stage: Array
    ) -> tuple[Motion, Array]:
        """Leaves the step's result in the state registers, and returns its error, [state, lane]."""
        method, place = self.accuracy.method, self.interpreter.place
        registers = motion.registers
        if self.implicit:
            registers = place(registers, inside(t, *interval), motion.y)
            jacobian = self.interpreter.jacobian(registers)
            factors = factor(jnp.eye(len(jacobian))[:, :, None] - h * method.diagonal * jacobian)

        def stage(s: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            registers, slopes, error = carry
            y = lax.switch(s, _COMBINATIONS, motion.y, h, row(method.weights, s), slopes)
            time = inside(t + row(method.nodes, s) * h, *interval)
            if self.implicit:
                gain = jnp.where(s == 0, 0.0, h * method.diagonal)
                guess = y + jnp.where(s == 0, 0.0, gain * row(slopes, jnp.maximum(s - 1, 0)))
                registers, slope, solved = self._solve_stage(motion, registers, time, y, gain, guess, factors)
                error = jnp.where(solved, error, jnp.inf)
            else:
                registers, slope = self._slope(registers, time, y)
            return registers, set_row(slopes, s, slope), error + (h * row(method.error, s)) * slope[:, 0]

        error = (h * method.error[0]) * motion.slope[:, 0]
        carry = (registers, set_row(motion.slopes, 0, motion.slope), jnp.where(first_stage > 0, error, 0.0))
        registers, slopes, error = lax.fori_loop(first_stage, method.stages, stage, carry)
        if self.implicit:
            # Unfiltered, the estimate for a stiff component stays large however well it is followed.
            error = solve(factors, error[:, None])[:, 0]
        return motion._replace(registers=registers, slopes=slopes), error

    def _solve_stage(
        self, motion: Motion, registers: Array, time: Array, base: Array, gain: Array, z: Array, factors: Array
    ) -> tuple[Array, Array, Array]:
        """Solve z = base + gain f(z) by simplified Newton, for values and derivatives together."""

        def iterate(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            registers, z, _, unsolved, count = carry
            registers, slope = self._slope(registers, time, z)
            change = jnp.where(unsolved & (gain > 0), solve(factors, base + gain * slope - z), 0.0)
            size = largest(jnp.abs(change[:, 0]) / self._tolerance(motion, z[:, 0]))
            # Derivatives converge one iteration behind values, so there are at least two.
            unsolved &= (gain > 0) & ((size > _NEWTON_TOLERANCE) | (count == 0))
            return registers, z + change, slope, unsolved, count + 1

        def unfinished(carry: tuple[Array, ...]) -> Array:
            return jnp.any(carry[3]) & (carry[4] < _NEWTON_ITERATIONS)

        start: tuple[Array, ...] = (registers, z, jnp.zeros_like(z), jnp.ones_like(gain, bool), jnp.int32(0))
        registers, z, slope, unsolved, _ = lax.while_loop(unfinished, iterate, start)
        slope = jnp.where(gain > 0, (z - base) * (1 / gain), slope)
        return self.interpreter.place(registers, time, z), slope, ~unsolved

    def _judge(
        self, motion: Motion, error: Array, h: Array, active: Array, shortest: Array, lands: Array
    ) -> tuple[Motion, Array]:
        """Accept or reject each lane's step, and choose its next."""
        method = self.accuracy.method
        y = self.interpreter.states(motion.registers)
        size = largest(jnp.abs(y[:, 0]))
        ratio = largest(jnp.abs(error) / self._tolerance(motion, y[:, 0]))
        ratio = jnp.where((ratio == ratio) & (size == size), ratio, jnp.inf)
        # No step is short enough to pass a jump in the slope of a state that has been zero until now.
        passes_jump = shortest & (largest(jnp.abs(error)) <= self.accuracy.rtol * self._size(motion, motion.peak))
        passes_jump &= ratio < jnp.inf
        accepted = active & ((ratio <= 1) | passes_jump)
        growth = jnp.clip(0.9 * jnp.exp(method.exponent * jnp.log(ratio + 1e-30)), 0.1, 8.0)
        step = jnp.where(accepted, jnp.maximum(h * growth, jnp.where(lands, motion.step, 0.0)), h * growth)
        step = jnp.where(passes_jump, 2 * h, step)
        steps_left = motion.steps_left - active
        undefined = ~(largest(jnp.abs(motion.slopes[0, :, 0])) < jnp.inf)
        diverged = undefined | jnp.where(accepted, size > _LARGEST_STATE, shortest)
        fate = jnp.where(active & (steps_left < 0), Fate.OUT_OF_STEPS, motion.fate)

        def accept(old: tuple[Array, Array]) -> tuple[Array, Array]:
            slope = jnp.where(accepted, row(motion.slopes, method.stages - 1), motion.slopes[0])
            return jnp.where(accepted, self.interpreter.states(motion.registers), old[0]), slope

        judged = Motion(
            motion.registers,
            *when(jnp.any(active), accept, (motion.y, motion.slope)),
            motion.slopes,
            jnp.where(accepted, jnp.maximum(motion.peak, jnp.abs(y[:, 0])), motion.peak),
            motion.anchored,
            jnp.where(active, step, motion.step),
            steps_left,
            motion.refusals + (active & ~accepted),
            jnp.where(active & diverged, Fate.DIVERGED, fate),
        )
        return judged, accepted


def _combination(terms: int, y: Array, h: Array, weights: Array, slopes: Array) -> Array:
    return y + h * sum(weights[j] * slopes[j] for j in range(terms)) if terms else y


# One branch for each stage, so that each sum is a single pass over just the slopes that it needs.
_COMBINATIONS = [partial(_combination, terms) for terms in range(_MAX_STAGES)]
