"""One pass of a program through the data, for several starts at once: its cost, gradient and curvature."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from unsatz_jax.engine.interpreter import Interpreter, with_value
from unsatz_jax.engine.runtime import row, set_row, total, when
from unsatz_jax.engine.schedule import Knots
from unsatz_jax.engine.stepper import Accuracy, Fate, Motion, Stepper, at_rest
from unsatz_jax.engine.tape import Indices, Numbers, Section, Shape, Tape


class Design(NamedTuple):
    """What a kernel is compiled for, beside the shapes of its arrays."""

    shape: Shape
    implicit: bool


class Subject(NamedTuple):
    """A program, ready for one schedule. An unknown is a parameter, or its value in one run.

    The tape's readouts are the targets on their scales, and then their noise levels if it has any.
    """

    tape: Tape
    first_states: Numbers  # [state, column]: initial values taken from the data, else zero
    state_target: Indices  # [state]: the target that measures it, or -1
    unknown_of: Indices  # [parameter, column]
    parameter_of: Indices  # [unknown]
    acts_in: Numbers  # [unknown, column]: 1 or 0
    longest_step: Any


class Measure(NamedTuple):
    """The last axis of each field is the start. `cost` is the sum of squares, or with noise levels
    twice the negative log-likelihood less its constant."""

    cost: Array
    gradient: Array  # of half the cost
    curvature: Array  # of half the cost: Gauss-Newton's, or Fisher's information
    misfit: Array  # the squared length of the residuals that `gradient` and `curvature` describe
    magnitude: Array  # the squared length of the data, weighted alike
    fate: Array


def predict(design: Design, knots: Knots, accuracy: Accuracy, subject: Subject, theta: Array) -> tuple[Array, Array]:
    """The readouts, [knot, readout, column], and the fate, for the one point `theta`."""

    def record(k: Array, readouts: Array, table: Array) -> tuple[Array, Array]:
        return set_row(table, k, readouts[:, 0]), jnp.zeros(1, bool)

    table = jnp.full((len(knots.times), len(subject.tape.readouts), knots.times.shape[1]), jnp.nan)
    live = jnp.ones(1, bool)
    table, fate = _walk(design, knots, accuracy, subject, theta[:, None], live, None, record, table)
    return table, fate[0]


def measure(
    design: Design, knots: Knots, accuracy: Accuracy, subject: Subject, theta: Array, live: Array, nudge: Array,
    to_beat: Array,
) -> Measure:  # fmt: skip
    """Measure the points `theta`, [unknown, start]. A start is dropped once its cost passes `to_beat`.

    After each row, a measured state moves the share `nudge` of the way to its measurement. That makes
    the cost much smoother than that of a free run, though with a slightly different optimum.
    """
    starts, (targets, columns) = len(live), knots.observed.shape[1:]
    has_noise_levels = len(subject.tape.readouts) > targets

    def per_start(lanes: Array) -> Array:
        return lanes.reshape(*lanes.shape[:-1], columns, starts).sum(axis=-2)

    def add_row(k: Array, readouts: Array, tally: tuple[Array, Array, Array]) -> tuple[Any, Array]:
        gram, cost, magnitude = tally
        observed, weight = (_tiled(row(table, k), starts) for table in (knots.observed, knots.root_weights))
        seen = weight > 0
        if has_noise_levels:
            sd = jnp.where(readouts[targets:, 0] > 0, readouts[targets:, 0], jnp.nan)
            weight = jnp.where(seen, weight / sd, 0.0)
        z = jnp.where(seen, weight * (readouts[:targets, 0] - observed), 0.0)
        residuals = with_value(z, jnp.where(seen[:, None], weight[:, None] * readouts[:targets], 0.0))
        cost += total(z * z)
        if has_noise_levels:
            # These rows add the noise level's share of the likelihood's gradient and information.
            spread = with_value((1 - z * z) / 2**0.5, 2**0.5 / sd[:, None] * readouts[targets:])
            residuals = jnp.concatenate([residuals, jnp.where(seen[:, None], spread, 0.0)])
            cost += total(jnp.where(seen, 2 * jnp.log(sd), 0.0))
        beaten = ~(per_start(cost) <= (jnp.inf if has_noise_levels else to_beat))
        gram = when(jnp.any(seen), lambda gram: _add_outer_products(gram, residuals), gram)
        return (gram, cost, magnitude + total((weight * observed) ** 2)), beaten

    channels, zeros = 1 + design.shape.params, jnp.zeros(columns * starts)
    tally = (jnp.zeros((channels, channels, columns * starts)), zeros, zeros)
    (gram, cost, magnitude), fate = _walk(design, knots, accuracy, subject, theta, live, nudge, add_row, tally)

    gram = gram.reshape(channels, channels, columns, starts)

    def add_column(column: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        acts = row(subject.acts_in, column, axis=1)[:, None] > 0
        own = row(gram, column, axis=2)[1 + subject.parameter_of]
        curvature = jnp.where(acts[:, None] & acts, own[:, 1 + subject.parameter_of], 0.0)
        return sums[0] + jnp.where(acts, own[:, 0], 0.0), sums[1] + curvature

    gradient, curvature = lax.fori_loop(
        0, columns, add_column, (jnp.zeros_like(theta), jnp.zeros((len(theta), *theta.shape)))
    )
    cost = per_start(cost)
    is_finite = jnp.isfinite(cost + curvature.sum(axis=(0, 1)))
    fate = jnp.where(is_finite | (fate == Fate.OUT_OF_STEPS), fate, Fate.DIVERGED)
    cost = jnp.where(fate == Fate.ALIVE, cost, jnp.inf)
    return Measure(cost, gradient, curvature, gram[0, 0].sum(axis=0), per_start(magnitude), fate)


def _walk[Tally](
    design: Design, knots: Knots, accuracy: Accuracy, subject: Subject, theta: Array, live: Array,
    nudge: Array | None, visit: Callable[[Array, Array, Tally], tuple[Tally, Array]], tally: Tally,
) -> tuple[Tally, Array]:  # fmt: skip
    """Go from knot to knot, showing the readouts to `visit`, which may drop starts. Lanes are columns × starts.

    Derivatives are carried unless `nudge` is None.
    """
    interpreter = Interpreter(design.shape, subject.tape)
    stepper = Stepper(interpreter, accuracy, design.implicit, subject.longest_step, knots.data_size)
    starts, columns = len(live), knots.times.shape[1]
    params = theta[subject.unknown_of].reshape(design.shape.params, columns * starts)
    registers = interpreter.with_params(params, derivatives=nudge is not None)
    y = with_value(_tiled(subject.first_states, starts), jnp.zeros_like(interpreter.states(registers)))
    nudging = jnp.bool(False) if nudge is None else jnp.any(nudge > 0)

    def at_knot(carry: tuple[Array, Motion, Array, Array, Tally]) -> tuple[Array, Motion, Array, Array, Tally]:
        k, motion, stale, fate, tally = carry
        before, time = (_tiled(row(knots.times, i), starts) for i in (jnp.maximum(k - 1, 0), k))
        if design.shape.states:
            moving = jnp.tile(fate, columns)
            motion, stale = stepper.advance(motion._replace(fate=moving), before, time, stale)
            fate = motion.fate.reshape(columns, starts).max(axis=0)
        section = jnp.where(k == 0, Section.START, Section.ROW)
        registers = interpreter.feed(motion.registers, _tiled(row(knots.feeds, k), starts))
        registers = interpreter.run(interpreter.place(registers, time, motion.y), section)
        tally, beaten = visit(k, interpreter.read(registers, subject.tape.readouts), tally)
        y, anchored = motion.y, motion.anchored
        if design.shape.states:
            if nudge is not None:
                y = when(nudging, lambda y: _nudged(y, knots, k, subject, nudge), y)

            def jump(before: tuple[Array, Array]) -> tuple[Array, Array]:
                change = interpreter.results(registers, section)
                return before[0] + change, before[1] | (change[:, 0] != 0)

            y, anchored = when(row(knots.breaks, k), jump, (y, anchored))
        fate = jnp.where(beaten & (fate == Fate.ALIVE), Fate.DROPPED, fate)
        return (
            k + 1,
            motion._replace(registers=registers, y=y, anchored=anchored),
            stale | nudging | row(knots.breaks, k),
            fate,
            tally,
        )

    fate = jnp.where(live, Fate.ALIVE, Fate.DROPPED).astype(jnp.int32)
    carry = (jnp.int32(0), at_rest(registers, y, jnp.tile(fate, columns), accuracy), jnp.bool(True), fate, tally)
    *_, fate, tally = lax.while_loop(
        lambda carry: (carry[0] < knots.count) & jnp.any(carry[3] == Fate.ALIVE), at_knot, carry
    )
    return tally, fate


def _nudged(y: Array, knots: Knots, k: Array, subject: Subject, nudge: Array) -> Array:
    target = jnp.maximum(subject.state_target, 0)
    seen = (row(knots.root_weights, k)[target] > 0) & (subject.state_target >= 0)[:, None]
    share = (seen[:, :, None] * nudge).reshape(len(y), -1)
    measured = _tiled(row(knots.measured, k)[target], len(nudge))
    return with_value(y[:, 0] + share * (measured - y[:, 0]), (1 - share[:, None]) * y)


def _tiled(columns: Any, starts: int) -> Array:
    """[..., column] as [..., lane]."""
    *leading, count = columns.shape
    return jnp.broadcast_to(columns[..., None], (*leading, count, starts)).reshape(*leading, count * starts)


def _add_outer_products(gram: Array, residuals: Array) -> Array:
    def add(gram: Array, residual: Array) -> Array:
        return gram + residual[:, None] * residual

    # Few rows are written out, so that the matrix is read and written once for all of them.
    gram = lax.fori_loop(0, len(residuals), lambda i, gram: add(gram, row(residuals, i)), gram, unroll=4)
    return gram
