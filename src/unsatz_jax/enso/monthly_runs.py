"""The kernels that run a model freely and keep its monthly values: ensembles, and one very long chain."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.movers import Mover
from unsatz_jax.engine.noise import draws_at, lanes_for
from unsatz_jax.engine.runtime import row, set_row
from unsatz_jax.enso.draws import SEGMENT_STEPS, SEGMENTS
from unsatz_jax.enso.protocol import RUN_MONTHS, STEPS_IN_A_MONTH, forecast_steps

_HALF_MONTH = STEPS_IN_A_MONTH // 2
_JOINT_TOLERANCE = 1e-10


class Pace(NamedTuple):
    substeps: Any
    rows: Any  # of noise, for each substep


def _monthly_sums(
    mover: Mover, table: Array, pace: Pace, y: Array, phase: Any, noise: Array, offset: Any, *, steps: int, paths: int,
    kept: int,
) -> tuple[Array, Array]:  # fmt: skip
    """The last states, and [month, variable, lane]: the sums of the states within half a month of each whole time."""

    def substep(n: Array, work: Any) -> Any:
        draws = draws_at(noise, offset + n * pace.rows * paths, paths, y.shape[1])
        return mover.step(work, table, lax.rem(phase + n, len(table)).astype(jnp.int32), draws)

    def step(n: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        work = lax.fori_loop(n * pace.substeps, (n + 1) * pace.substeps, substep, carry[0])
        month = lax.div(n + 1 + _HALF_MONTH, STEPS_IN_A_MONTH)
        return work, set_row(carry[1], month, row(carry[1], month) + mover.read(work, kept))

    sums = jnp.zeros(((steps + _HALF_MONTH) // STEPS_IN_A_MONTH + 1, kept, y.shape[1]))
    work, sums = lax.fori_loop(0, np.int64(steps), step, (mover.load(y), sums))
    return mover.read(work, len(y)), sums


def free_run(_: None, pace: Pace, item: tuple[Mover, Array, Array], noise: Array) -> tuple[Array, Array]:
    """Monthly TC and TE, [variable, month], and how many segments the run got through with all states finite.

    All segments run at once, and then again from where those before them ended, until every joint closes. The
    result is the one chain. A model that forgets its start needs two or three passes, and none more than `SEGMENTS`.
    """
    mover, table, start = item
    lane = jnp.arange(lanes_for(SEGMENTS))

    def again(carry: Any) -> Any:
        starts = carry[0]
        ends, sums = _monthly_sums(mover, table, pace, starts, 0, noise, 0, steps=SEGMENT_STEPS, paths=SEGMENTS, kept=2)
        finite = jnp.isfinite(ends).all(axis=0)
        wanted = jnp.where((lane > 0) & jnp.roll(finite, 1), jnp.roll(ends, 1, axis=1), starts)
        # Each joint is judged by the sizes up to it, since later segments may still be far off.
        sizes = jnp.abs(wanted) + jnp.abs(ends[:, :1])
        joined = (jnp.abs(wanted - starts) <= _JOINT_TOLERANCE * sizes).all(axis=0)
        exact, sound = (jnp.min(jnp.where(flags, SEGMENTS, lane)).clip(max=SEGMENTS) for flags in (joined, finite))
        return wanted, sums, sound, (exact == SEGMENTS) | (sound < exact), carry[4] + 1

    months = SEGMENT_STEPS // STEPS_IN_A_MONTH
    first = (start[:, None] + 0.0 * lane, jnp.zeros((months + 1, 2, len(lane))), lane[0], jnp.array(False), lane[0])
    sums, sound = lax.while_loop(lambda c: ~c[3] & (c[4] < SEGMENTS), again, first)[1:3]
    # The month at a joint has states from both sides, and the run's last has only those up to its end.
    following = jnp.where(lane + 1 < SEGMENTS, jnp.roll(sums[0], -1, axis=1), 0.0)
    sums = jnp.concatenate([sums[1:-1], (sums[-1] + following)[None]])[..., :SEGMENTS]
    counts = jnp.where(jnp.arange(RUN_MONTHS) + 1 < RUN_MONTHS, STEPS_IN_A_MONTH, _HALF_MONTH + 1)
    return sums.transpose(1, 2, 0).reshape(2, RUN_MONTHS) / counts, sound


class Outlook(NamedTuple):
    """The design of `forecasts`."""

    leads: int
    members: int
    kept: int  # variables
    mean: bool  # whether to give the member mean alone


def forecasts(
    outlook: Outlook, shared: tuple[Pace, Array, Array], item: tuple[Mover, Array, Array], noise: Array
) -> Array:
    """Monthly values, [start, lead, variable, member], from observed states, [start, variable], and their months."""
    (pace, observed, months), (mover, table, start) = shared, item
    steps, members = forecast_steps(outlook.leads), outlook.members

    def forecast(i: Array) -> Array:
        y = jnp.concatenate([row(observed, i), start[observed.shape[1] :]])[:, None] + jnp.zeros(lanes_for(members))
        phase, offset = (
            row(months, i) * STEPS_IN_A_MONTH * pace.substeps,
            i * steps * pace.substeps * pace.rows * members,
        )
        _, sums = _monthly_sums(
            mover, table, pace, y, phase, noise, offset, steps=steps, paths=members, kept=outlook.kept
        )
        values = sums[1 : outlook.leads + 1, :, :members] / STEPS_IN_A_MONTH
        return values.mean(axis=-1) if outlook.mean else values

    values: Array = lax.map(forecast, jnp.arange(len(months)))
    return values
