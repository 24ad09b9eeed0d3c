"""The likelihood of an SDE's readings by a central-difference Kalman filter (Nørgaard, Poulsen and Ravn 2000).

It follows a mean and a covariance through Euler-Maruyama steps, which is exact for a linear model and right to second
order otherwise. Lanes are the last axis: each has its own parameters and its own stretch of data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.runtime import as_one_kernel, compiled, row, set_aside, set_row, total
from unsatz_jax.engine.shelf import Kernel
from unsatz_jax.language.expression import call
from unsatz_jax.language.program import Definition, Observation, Program
lazy from unsatz_jax.engine.model import Model

_REACH = 3**0.5  # in standard deviations; it gives a Gaussian's fourth moment
_ROUNDING = 1e-12  # of a variance
_LIGHT_STEP = 4096  # states³ × parameters × lanes

Belief = tuple[Array, Array]  # a mean, [state, lane], and a covariance, [state, state, lane]


class Lanes(NamedTuple):
    """A lane starts at knot 0, and observes from knot 1 on."""

    count: Any  # of the knots that matter
    joint: Any  # [lane]: the knots up to this one inform the belief, but add nothing to the evidence
    times: Any  # [knot, lane]
    pieces: Any  # [knot, lane]: the steps that lead to it
    feeds: Any  # [knot, feed, lane]
    observed: Any  # [knot, target, lane], with NaN for a gap
    start: Any  # [state, lane], with NaN where the program says
    start_slopes: Any  # [state, target, lane]: how a start moves with the error of the reading that gave it
    least_variance: Any  # [target]


class Evidence(NamedTuple):
    """For each lane: the negative log-likelihood, its gradient and Fisher's information."""

    nll: Any
    gradient: Any
    information: Any
    predicted: Any  # [knot, (mean, variance), target, lane], from the knots before
    beliefs: Any  # [(at the joint, at the end), mean and then each row of the covariance, state, lane]


def _outer(a: Array, b: Array) -> Array:
    """a bᵀ in each lane, for [row, column, lane]."""
    a, b = set_aside((a, b))
    return total(jnp.moveaxis(a[:, None] * b[None], 2, 0))


def _root(covariance: Array) -> Array:
    """A Cholesky factor, with a zero column for each direction that is known exactly."""
    columns, rest = [], covariance
    for i in range(len(covariance)):
        open_ = rest[i, i] > _ROUNDING * covariance[i, i]
        columns.append(jnp.where(open_, rest[i] * lax.rsqrt(jnp.where(open_, rest[i, i], 1.0)), 0.0))
        rest = rest - columns[-1][:, None] * columns[-1]
    return jnp.stack(columns, axis=1)


def _differences(values: Array) -> tuple[Array, Array, Array]:
    """The mean of a function, [..., point, lane], and its linear and quadratic parts along each direction."""
    values = set_aside(values)
    centre = values[..., :1, :]
    # A point outside the function's domain says nothing about its slope.
    up, down = jnp.split(jnp.where(jnp.isnan(values[..., 1:, :]), centre, values[..., 1:, :]) - centre, 2, axis=-2)
    bend = (up + down) / (2 * _REACH**2)
    return centre[..., 0, :] + total(jnp.moveaxis(bend, -2, 0)), (up - down) / (2 * _REACH), 2**0.5 * bend


@dataclass(frozen=True)
class Filter:
    """An observation without `sd` is exact."""

    program: Program
    observations: tuple[Observation, ...]

    @staticmethod
    def of(program: Program, observations: Sequence[Observation]) -> Filter:
        """Programs that differ only in their parameters' values and ranges share a compiled filter."""
        params = tuple(replace(p, value=None, bounds=(-np.inf, np.inf)) for p in program.params)
        return Filter(replace(program, params=params, observations=()), tuple(observations))

    @cached_property
    def _extended(self) -> Program:
        """The program whose outputs are the readings, their noise levels, and the jumps' amounts."""
        wanted = [call(o.scale, o.name) if o.scale else o.name for o in self.observations]
        wanted += [o.sd or 0.0 for o in self.observations] + [jump.amount for jump in self.program.jumps]
        definitions = [replace(definition, is_output=False) for definition in self.program.definitions]
        definitions += [Definition(f"output {i}", expression, True) for i, expression in enumerate(wanted)]
        return replace(self.program, definitions=tuple(definitions), jumps=())

    def _model(self, theta: Array) -> Model:
        return Model({p.name: value for p, value in zip(self.program.params, theta, strict=True)}, self._extended)

    def _inputs(self, feeds: Array) -> dict[str, Array]:
        return {variable.name: feeds[i] for i, variable in enumerate(self.program.inputs)}

    def _outputs(self, theta: Array, t: Array, y: Array, feeds: Array) -> list[Array]:
        """The readings, their noise levels and the jumps' amounts."""
        values = self._model(theta).outputs(self._inputs(feeds), t, y).values()
        targets = len(self.observations)
        return jnp.split(jnp.stack([jnp.broadcast_to(v, y.shape[1:]) for v in values]), [targets, 2 * targets])

    def _clipped(self, y: Array) -> Array:
        bounds = [state.bounds for state in self.program.states]
        return jnp.stack([jnp.clip(x, *b) if np.isfinite(b).any() else x for x, b in zip(y, bounds, strict=True)])

    def _around(self, belief: Belief) -> tuple[Array, Array]:
        """The covariance's root, and points, [state, point, lane]: the mean, and a pair along each direction."""
        root = set_aside(_root(belief[1]))
        return root, belief[0][:, None] + _REACH * jnp.concatenate([0 * root[:, :1], root, -root], axis=1)

    def _moved(self, points: Array) -> Belief:
        mean, linear, quadratic = _differences(points)
        return mean, _outer(linear, linear) + _outer(quadratic, quadratic)

    def start(self, theta: Array, lanes: Lanes) -> Belief:
        declared = self._model(theta).initial_state(self._inputs(lanes.feeds[0]))
        mean = jnp.where(jnp.isnan(lanes.start), declared.reshape(len(declared), -1), lanes.start)
        root = lanes.start_slopes * self._outputs(theta, lanes.times[0], mean, lanes.feeds[0])[1]
        return mean, _outer(root, root)

    def jump(self, theta: Array, belief: Belief, t: Array, feeds: Array) -> Belief:
        points, names = self._around(belief)[1], [state.name for state in self.program.states]
        amounts, moved = self._outputs(theta, t, points, feeds)[2], list(points)
        for jump, amount, fires in zip(self.program.jumps, amounts, feeds[len(self.program.inputs) :], strict=True):
            moved[names.index(jump.state)] += jnp.where(fires != 0, amount, 0.0)
        return self._moved(jnp.stack(moved))

    def step(self, theta: Array, belief: Belief, t: Array, h: Array, feeds: Array) -> Belief:
        model, points = self._model(theta), set_aside(self._around(belief)[1])
        at = t, self._clipped(points), self._inputs(feeds)
        mean, covariance = self._moved(points + h * model(*at))
        noise, slopes, _ = _differences(model.diffusion(*at))
        slopes = slopes.reshape(len(mean), -1, len(h))
        moved = self._clipped(mean), covariance + h * (_outer(noise, noise) + _outer(slopes, slopes))
        return jnp.where(h > 0, moved[0], belief[0]), jnp.where(h > 0, moved[1], belief[1])

    def update(
        self, theta: Array, belief: Belief, t: Array, feeds: Array, observed: Array, least: Array
    ) -> tuple[Belief, Array, Array]:
        """The new belief; each reading's error and log variance, given those before it; and the forecast."""
        root, points = self._around(belief)
        readings, sd, _ = self._outputs(theta, t, self._clipped(points), feeds)
        expected, linear, quadratic = _differences(readings)
        noise = sd[:, 0] ** 2 + (quadratic**2).sum(axis=1) + least[:, None]
        # Along the root's columns the prior is standard normal, and the readings come one at a time.
        shift, spread, surprises = 0 * belief[0], jnp.eye(len(root))[..., None] + 0 * root, []
        for y, mean, slopes, own in zip(observed, expected, linear, noise, strict=True):
            seen, shared = ~jnp.isnan(y), (spread * slopes).sum(axis=1)
            variance = jnp.where(seen, own + jnp.abs((slopes * shared).sum(axis=0)), 1.0)
            error, shared = jnp.where(seen, y - mean - (slopes * shift).sum(axis=0), 0.0), jnp.where(seen, shared, 0.0)
            shift, spread = shift + shared * (error / variance), spread - shared[:, None] * (shared / variance)
            surprises.append(jnp.stack([error, jnp.log(variance)]))
        belief = self._clipped(belief[0] + (root * shift).sum(axis=1)), _outer(_outer(root, spread), root)
        return belief, jnp.stack(surprises, axis=1), jnp.stack([expected, noise + (linear**2).sum(axis=1)])


def evidence(kalman: Filter, theta: Any, lanes: Lanes) -> Evidence:
    """`theta` is [parameter, lane].

    A light step is mostly scheduling, which one kernel saves. A heavy one is mostly sums, which it does slowly.
    """
    if len(kalman.program.states) ** 3 * theta.size > _LIGHT_STEP:
        return _scheduled(kalman, theta, lanes)
    with jax.default_device("cpu"):
        return _in_one_kernel(kalman, theta, lanes)


@partial(compiled, statics=1)
def _in_one_kernel(kalman: Filter, theta: Array, lanes: Lanes) -> Evidence:
    return as_one_kernel(partial(_filtered, kalman), theta, lanes)


def _filtered(kalman: Filter, theta: Array, lanes: Lanes) -> Evidence:
    """A belief travels with its derivatives, so steps cost no memory."""
    count, width = theta.shape
    directions = jnp.broadcast_to(jnp.eye(count)[..., None], (count, count, width))

    def carried(function: Callable[..., Any], held: tuple[Any, Any], *args: Any) -> Any:
        """A value with its derivatives, [parameter, ...], from a belief with its own."""

        def along(direction: Array, slope: Any) -> Any:
            return jax.jvp(lambda theta, belief: function(theta, belief, *args), (theta, held[0]), (direction, slope))

        return jax.vmap(along, out_axes=(None, 0))(directions, held[1])

    def leg(k: Array, carry: tuple[Any, Evidence]) -> tuple[Any, Evidence]:
        held, sums = carry
        t, end, feeds, pieces = (
            row(lanes.times, k - 1),
            row(lanes.times, k),
            row(lanes.feeds, k - 1),
            row(lanes.pieces, k),
        )
        h = (end - t) / jnp.maximum(pieces, 1)
        held = carried(kalman.jump, held, t, feeds) if kalman.program.jumps else held
        held = lax.fori_loop(
            0, pieces.max(), lambda i, held: carried(kalman.step, held, t + i * h, h * (i < pieces), feeds), held
        )
        observed = row(lanes.observed, k)
        (belief, (error, log_variance), forecast), (slopes, changes, _) = carried(
            kalman.update, held, end, row(lanes.feeds, k), observed, lanes.least_variance
        )
        counted, precision = k > lanes.joint, jnp.exp(-log_variance / 2)
        z, changes = error * precision, jnp.concatenate([changes[:, 0] * precision, changes[:, 1] / 2**0.5], axis=1)
        nll = (z**2 + log_variance + np.log(2 * np.pi) * ~jnp.isnan(observed)).sum(axis=0) / 2
        changes = jnp.where(counted, changes, 0.0)
        return (belief, slopes), Evidence(
            sums.nll + jnp.where(counted, nll, 0.0),
            sums.gradient + (changes * jnp.concatenate([z, (1 - z**2) / 2**0.5])).sum(axis=1),
            sums.information + _outer(changes, changes),
            set_row(sums.predicted, k, forecast),
            jax.tree.map(partial(jnp.where, counted), sums.beliefs, belief),
        )

    held = carried(lambda theta, _: kalman.start(theta, lanes), (None, None))
    predicted = jnp.zeros((len(lanes.times), 2, *lanes.observed.shape[1:]))
    empty = Evidence(jnp.zeros(width), 0 * theta, 0 * directions, predicted, held[0])
    (last, _), sums = lax.fori_loop(1, lanes.count, leg, (held, empty))
    beliefs = [jnp.concatenate([mean[None], covariance]) for mean, covariance in (sums.beliefs, last)]
    found: Evidence = sums._replace(beliefs=jnp.stack(beliefs))
    return found


_scheduled = Kernel(_filtered, statics=1)
