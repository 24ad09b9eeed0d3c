"""The ensemble Kalman smoother with perturbed observations and a fixed lag (Evensen and van Leeuwen 2000)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.gpu.launcher import Gpu
from unsatz_jax.engine.linear import factor, solve
from unsatz_jax.engine.movers import Mover
from unsatz_jax.engine.noise import Normals, draws_at
from unsatz_jax.engine.runtime import launch, row, set_row, total, when
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.engine.timeline import Stretch, Timeline

_STEPS_AT_ONCE = 512


def _each(function: Callable[[Any], Array], items: Any) -> Array:
    """Written out for few items, since XLA copies what a loop reads if it is later changed in place."""
    results: Array = jnp.stack([function(item) for item in items]) if len(items) <= 8 else lax.map(function, items)
    return results


def _products(rows: Array, others: Array) -> Array:
    """`others @ rows.T`. Inside a kernel, XLA vectorises products with a vector, but not those with a matrix."""
    return _each(lambda other: rows @ other, others)


def moments(ensembles: Array, members: Any) -> Array:
    """[(mean, standard deviation), ...] of ensembles, [..., lane], whose spare lanes are zero."""
    real = (jnp.arange(ensembles.shape[-1]) < members).astype(float)
    mean = ensembles @ real / members
    return jnp.stack([mean, jnp.sqrt((ensembles - mean[..., None]) ** 2 @ real / members)])


def assimilate(window: Array, H: Array, y: Array, E: Array, members: Any) -> Array:
    """Update ensembles, [..., lane], with one observation y, whose NaN values are not used.

    H is what each member predicts for y, and E its draw of y's errors.
    """
    real, seen = jnp.arange(H.shape[1]) < members, ~jnp.isnan(y)
    used = seen[:, None] & real
    H, E = jnp.where(used, H, 0.0), jnp.where(used, E, 0.0)
    A = jnp.where(used, H - (H @ real.astype(H.dtype) / members)[:, None], 0.0)
    spread = _products(A, A) + _products(E, E) + jnp.diag(~seen)
    gain = solve(factor(spread[..., None]), _products(window.reshape(-1, len(real)), A)[..., None])
    # The condition always holds. It keeps XLA from computing these again for each row of the window.
    innovations = when(members > 0, lambda E: jnp.where(used, y[:, None] + E - H, 0.0), E)
    return window + total(gain * innovations[:, None]).reshape(window.shape)


class _Plan(NamedTuple):
    arrivals: Any  # how many rows it reaches
    phase: Any  # [step]
    offset: Any  # [step]
    first_step: Any  # [leg], and then the count of steps. The last leg ends before its row.
    first_row: Any
    errors_offset: Any  # [row]
    values: Any  # [row, observed], as is `sd`
    sd: Any
    observed: Any
    sd_factors: Any
    members: Any
    bounds: Any


def _stretch(_: None, plan: _Plan, item: tuple[Mover, Array, Array], noise: Array) -> tuple[Array, ...]:
    """The window, with the current ensemble after it; the moments of each row that left it; and its own."""
    mover, table, ensembles = item
    slots, (kept, lanes) = len(ensembles) - 1, ensembles.shape[1:]
    real = jnp.arange(lanes) < plan.members

    def arrive(arrival: Array, carry: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
        work, window, finished = carry
        X, slot = mover.read(work, kept), lax.rem(plan.first_row + arrival, slots)
        errors = draws_at(noise, row(plan.errors_offset, arrival), plan.members, lanes)
        H = _each(partial(row, X), plan.observed)
        E = row(plan.sd, arrival)[:, None] * _each(errors, np.arange(len(H)))
        E = E if plan.sd_factors is None else E * _each(partial(row, X), plan.sd_factors)

        def update(window: Array) -> Array:
            window = assimilate(window, H, row(plan.values, arrival), E, plan.members)
            return window if plan.bounds is None else jnp.where(real, jnp.clip(window, *plan.bounds.T[..., None]), 0.0)

        # The condition always holds. It makes each change a stage of its own, which then works in place.
        window = when(arrival >= 0, lambda window: set_row(window, slot, jnp.where(real, X, 0.0)), window)
        window = when(arrival >= 0, update, window)
        finished = set_row(finished, arrival, moments(row(window, lax.rem(slot + 1, slots)), plan.members))
        return mover.reload(work, row(window, slot)), window, finished

    def step(n: Array, work: Any) -> Any:
        return mover.step(work, table, row(plan.phase, n), draws_at(noise, row(plan.offset, n), plan.members, lanes))

    def leg(i: Array, carry: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
        work = lax.fori_loop(row(plan.first_step, i), row(plan.first_step, i + 1), step, carry[0])
        return when(i < plan.arrivals, partial(arrive, i), (work, *carry[1:]))

    start = mover.load(ensembles[-1]), ensembles[:-1], jnp.zeros((len(plan.values), 2, kept))
    work, window, finished = lax.fori_loop(jnp.int32(0), plan.arrivals + 1, leg, start)
    pending = moments(window.reshape(-1, lanes), plan.members).reshape(2, slots, kept).swapaxes(0, 1)
    return jnp.concatenate([window, mover.read(work, kept)[None]]), finished, pending


@dataclass(frozen=True)
class Record:
    """What is observed at the end of each leg."""

    variables: Integers  # [observed]: which of the ensemble's
    values: Floats  # [row, observed], with NaN for a gap
    sd: Floats  # [row, observed]
    sd_factors: Integers | None = None  # [observed]: variables that multiply `sd`, member by member


@dataclass
class Smoother:
    """Runs a batch of models through a record, on the same noise. Each row is updated by the `lag` after it."""

    mover: Mover  # with the batch's axis first
    count: int  # of the batch's models that are wanted
    coefficients: Callable[[Stretch], tuple[Any, Integers]]  # a table, [model, phase, slot], and each step's phase
    timeline: Timeline
    normals: Normals
    record: Record
    members: int
    lag: int
    gpu: Gpu | None = None
    bounds: Floats | None = None  # [variable, (low, high)], which clip after each update

    def run(self, start: Floats, stops: tuple[int, ...]) -> list[Floats]:
        """For each stop, the moments of the rows before it, given those rows alone: [model, row, moment, variable].

        `start` is the ensemble, [model, variable, lane], at the timeline's first time.
        """
        timeline, record, slots = self.timeline, self.record, self.lag + 1
        ensembles: Any = np.zeros((len(start), slots + 1, *start.shape[1:]))
        ensembles[:, -1] = start
        most_rows = 1 + _STEPS_AT_ONCE // int(timeline.pieces.min())
        read, finished, results, reached = self.normals.reader(), [], [], 0
        for stop in stops:
            for stretch in timeline.stretches(_STEPS_AT_ONCE, self.normals.size, range(reached, stop)):
                table, phase = self.coefficients(stretch)
                arrivals = np.flatnonzero(stretch.arrives)
                steps = np.append(arrivals, np.zeros(most_rows - len(arrivals), np.intp))
                rows, firsts = stretch.leg[steps], np.full(most_rows + 2, stretch.count, np.int32)
                firsts[: len(arrivals) + 1] = np.append(0, arrivals + 1)
                plan = _Plan(
                    np.int32(len(arrivals)), phase.astype(np.int32), stretch.offset, firsts, np.intp(reached),
                    stretch.offset[steps] + timeline.draws[rows], record.values[rows], record.sd[rows],
                    record.variables, record.sd_factors, np.intp(self.members), self.bounds,
                )  # fmt: skip
                # Noise is drawn while the last call runs, but its blocks must not pile up in a queue.
                noise, items = read(stretch.block), (self.mover, table, jax.block_until_ready(ensembles))  # type: ignore[no-untyped-call]
                ensembles, left, pending = launch(_stretch, None, plan, items, self.count, noise, gpu=self.gpu)
                finished.append((left, len(arrivals)))
                reached += len(arrivals)
            last = np.asarray(pending)[:, np.arange(stop - self.lag, stop) % slots]
            results.append(np.concatenate([*(np.asarray(part)[:, :n] for part, n in finished), last], 1)[:, self.lag :])
        return results
