"""Trust-region least squares within bounds, for several starts of one program at once.

Each step works in relative coordinates. A parameter that cannot change sign moves by a factor, so it can
cross orders of magnitude; any other moves by a multiple of its size. Either can reach a bound exactly.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from unsatz_jax.engine.linear import factor, solve
from unsatz_jax.engine.stepper import Fate
from unsatz_jax.engine.sweep import Measure
from unsatz_jax.engine.tape import Numbers

_LARGEST_RADIUS = 8.0
_SMALLEST_RADIUS = 1e-14
_STEP_ROUNDS = 10
_CRAWL = 1e-3  # a step is poor if it gains less than this share of the cost
_LEADING_MARGIN = 0.02  # the leading cost may come from a coarser solver


class Rules(NamedTuple):
    """When to stop."""

    iterations: Any
    gain: Any  # a start has converged when a step promises less than this share of its cost
    resolution: Any  # the relative error of predictions; smaller changes of cost cannot be measured
    patience: Any  # a start gives up if this many steps like its next would not catch up with the leader
    grace: Any  # iterations before any start gives up


class Starts(NamedTuple):
    theta: Numbers  # [unknown, start]
    typical: Numbers  # [unknown, start]: a size for each unknown, for when it comes near zero
    low: Numbers  # [unknown]
    high: Numbers  # [unknown]
    live: Any  # [start]
    nudge: Numbers  # [start]
    leading_cost: Any  # the best so far among all of the program's starts


class Outcome(NamedTuple):
    theta: Any
    measure: Measure  # at theta
    converged: Any
    blocked: Any  # whether the solver's budget refused one of the last steps


class _Proposal(NamedTuple):
    theta: Array
    promise: Array  # the fall in cost that the quadratic model predicts
    length: Array


class _Progress(NamedTuple):
    iteration: Array
    outcome: Outcome
    proposal: _Proposal
    curvature: Array  # the model's
    radius: Array
    active: Array


def descend(measure: Callable[[Array, Array, Array], Measure], starts: Starts, rules: Rules) -> Outcome:
    """Minimise from each live start. `measure` takes points, which of them matter, and the costs to beat."""

    def iterate(progress: _Progress) -> _Progress:
        iteration, (theta, here, converged, blocked), proposal, curvature, radius, active = progress
        first = iteration == 0
        error = rules.resolution * jnp.sqrt(here.magnitude)
        blur = error * (2 * jnp.sqrt(here.misfit) + error)
        # A step too small to measure is taken on the model's word: the gradient is sharper than the cost.
        unmeasurable = ~first & (proposal.promise < blur)
        to_beat = here.cost + jnp.where(unmeasurable, blur, 0.0)
        there = measure(proposal.theta, active & (proposal.promise >= 0), to_beat)
        accepted = active & (there.cost < to_beat)
        agreement = jnp.where(accepted, (here.cost - there.cost) / proposal.promise, 0.0)
        radius = jnp.where(first, radius, _next_radius(radius, proposal.length, accepted, unmeasurable, agreement))
        corrected = _secant_curvature(proposal.theta - theta, here, there, ~first & ~unmeasurable)
        curvature = jnp.where(accepted, corrected, curvature)
        theta = jnp.where(accepted, proposal.theta, theta)
        here = jax.tree.map(lambda new, old: jnp.where(accepted | first, new, old), there, here)
        blocked = jnp.where(active, blocked // 2 + 4 * (there.fate == Fate.OUT_OF_STEPS), blocked)

        proposal = _propose(theta, here._replace(curvature=curvature), radius, starts)
        enough = rules.gain * here.misfit + rules.resolution**2 * here.magnitude
        settled = ((proposal.promise >= 0) & (proposal.promise <= enough)) | (radius < _SMALLEST_RADIUS)
        leader = (
            jnp.minimum(here.cost.min(), starts.leading_cost + _LEADING_MARGIN * here.misfit)
            + blur
            + 1e-8 * here.misfit
        )
        hopeless = (iteration >= rules.grace) & (here.cost - rules.patience * proposal.promise > leader)
        active &= here.fate == Fate.ALIVE
        outcome = Outcome(theta, here, converged | (active & settled), blocked)
        return _Progress(
            iteration + 1, outcome, proposal, curvature, radius, active & ~settled & ~(hopeless & accepted)
        )

    theta, zeros = jnp.asarray(starts.theta), jnp.zeros(len(starts.live))
    curvature, codes = jnp.zeros((len(theta), *theta.shape)), zeros.astype(jnp.int32)
    unmeasured = Measure(zeros + jnp.inf, jnp.zeros_like(theta), curvature, zeros, zeros, codes)
    outcome = Outcome(theta, unmeasured, zeros > 0, codes)
    progress = _Progress(jnp.int32(0), outcome, _Proposal(theta, zeros, zeros), curvature, zeros + 1, starts.live)
    outcome = lax.while_loop(
        lambda progress: (progress.iteration <= rules.iterations) & jnp.any(progress.active), iterate, progress
    ).outcome
    return outcome._replace(blocked=outcome.blocked > 0)


def _secant_curvature(step: Array, here: Measure, there: Measure, measurable: Array) -> Array:
    """The curvature for the next step. Where residuals stay large, Gauss-Newton's is wrong and the descent
    crawls, so after a poor step a BFGS update makes it agree with the change in the gradient."""
    change, modelled = there.gradient - here.gradient, (there.curvature * step).sum(axis=1)
    bend, modelled_bend = (change * step).sum(axis=0), (modelled * step).sum(axis=0)
    crawling = measurable & (here.cost - there.cost < _CRAWL * there.misfit)
    update = change[:, None] * (change / bend) - modelled[:, None] * (modelled / modelled_bend)
    return there.curvature + jnp.where(crawling & (bend > 0.05 * modelled_bend) & (modelled_bend > 0), update, 0.0)


def _next_radius(radius: Array, length: Array, accepted: Array, unmeasurable: Array, agreement: Array) -> Array:
    longer = jnp.where(agreement > 0.7, jnp.maximum(radius, 2 * length), radius)
    measured = jnp.where(agreement < 0.25, 0.5 * length, jnp.minimum(longer, _LARGEST_RADIUS))
    refused = jnp.where(length > 0, 0.3 * jnp.minimum(length, radius), 0.3 * radius)
    return jnp.where(accepted, jnp.where(unmeasurable, 0.9 * length, measured), refused)


def _propose(theta: Array, here: Measure, radius: Array, starts: Starts) -> _Proposal:
    low, high = starts.low[:, None], starts.high[:, None]
    identity = jnp.eye(len(theta))[:, :, None]
    # The change in one unknown that would by itself move the residuals by their whole length.
    reach = jnp.sqrt(here.misfit / (identity * here.curvature).sum(axis=1))
    least = jnp.where(reach < starts.typical, reach, starts.typical)
    sign = jnp.where(low >= 0, 1.0, jnp.where(high <= 0, -1.0, 0.0))
    scale = jnp.where(sign == 0, jnp.maximum(jnp.abs(theta), least), jnp.abs(theta) + 0.1 * least)
    scale = jnp.maximum(jnp.minimum(scale, high - low), 1e-300)

    def room(bound: Numbers) -> Array:
        distance = (bound - theta) / scale
        return jnp.where(sign == 0, distance, sign * jnp.log1p(jnp.maximum(sign * distance, -1.0)))

    below, above = room(low), room(high)
    gradient, curvature = scale * here.gradient, scale[:, None] * here.curvature * scale
    step = _bounded_step(gradient, curvature, below, above, radius)
    moved = theta + scale * jnp.where(sign == 0, step, sign * jnp.expm1(sign * step))
    moved = jnp.where(step <= below, low, jnp.where(step >= above, high, jnp.clip(moved, low, high)))
    promise = -(step * (2 * gradient + (curvature * step).sum(axis=1))).sum(axis=0)
    return _Proposal(moved, promise, _norm(step))


def _bounded_step(gradient: Array, curvature: Array, below: Array, above: Array, radius: Array) -> Array:
    """Nearly minimise 2 g·s + s·H s, for below ≤ s ≤ above and |s| ≤ radius.

    Newton's method on 1/|s(λ)| finds the damping λ, as in Moré (1978). Then unknowns that cross a bound
    are pinned to it, and the others are solved for again.
    """
    identity = jnp.eye(len(gradient), dtype=bool)[:, :, None]
    diagonal = jnp.where(identity, curvature, 0.0).sum(axis=1)

    def improve(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        count, _, step, damping, pinned = carry
        damped = jnp.where(pinned, 1.0, diagonal * (1 + 1e-15) + damping + 1e-200)
        factors = factor(jnp.where(identity, damped, jnp.where(pinned[:, None] | pinned, 0.0, curvature)))
        pull = gradient + (curvature * jnp.where(pinned, step, 0.0)).sum(axis=1)
        step = solve(factors, jnp.where(pinned, step, -pull)[:, None])[:, 0]
        free = jnp.where(pinned, 0.0, step)
        length, bend = _norm(free), (free * solve(factors, free[:, None])[:, 0]).sum(axis=0)
        # Rounding can leave a singular matrix indefinite, which a little damping cures.
        unsound = ~(bend >= 0) | ((jnp.where(identity, factors, 1.0) <= 0).any(axis=(0, 1)))
        too_long = length > 1.15 * radius
        damping += jnp.where(too_long & ~unsound, length**2 / bend * (length / radius - 1), 0.0)
        damping = jnp.where(unsound, 100 * damping + 1e-15 * diagonal.max(axis=0), damping)
        crossing = ~pinned & ~too_long & ~unsound & ((step < below) | (step > above))
        step = jnp.where(crossing, jnp.clip(step, below, above), step)
        again = (too_long | unsound | crossing.any(axis=0)) & jnp.isfinite(damping)
        return count + 1, again, step, damping, pinned | crossing

    pinned = ((below >= 0) & (gradient > 0)) | ((above <= 0) & (gradient < 0))
    damping = jnp.maximum(_norm(jnp.where(pinned, 0.0, gradient)) / radius - diagonal.sum(axis=0), 0.0)
    start: tuple[Array, ...] = (jnp.int32(0), radius > 0, jnp.zeros_like(gradient), damping, pinned)
    step = lax.while_loop(lambda carry: (carry[0] < _STEP_ROUNDS) & jnp.any(carry[1]), improve, start)[2]
    return jnp.clip(step * jnp.minimum(1.0, 1.7 * radius / _norm(step)), below, above)


def _norm(vectors: Array) -> Array:
    return jnp.sqrt((vectors**2).sum(axis=0))
