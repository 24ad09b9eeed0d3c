"""Ensembles of an Itô SDE by the Euler-Maruyama method."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.movers import Interpreted, Mover, narrow_width
from unsatz_jax.engine.noise import Normals, draws_at, lanes_for
from unsatz_jax.engine.passage import Passage
from unsatz_jax.engine.runtime import launch, row, set_row
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.engine.scheme import lower_to_scheme
from unsatz_jax.engine.tape import round_up
from unsatz_jax.engine.timeline import Stretch, Timeline

_FLOATS_AT_ONCE, _MORE_FLOATS_AT_ONCE = 2**16, 2**19
_FEW_STEPS, _MANY_STEPS = 512, 4096  # in one kernel call


class _Order(NamedTuple):
    """What one set does in a kernel call."""

    count: Any
    offset: Any  # [step]
    leg: Any  # [step], from the stretch's first
    table: Any  # [step, slot]
    departs: Any  # whether a run begins
    start: Any  # [state]


def solve_sde(runs: Sequence[Passage], paths: int, step: float, rng: np.random.Generator, sets: int = 1) -> Floats:
    """The states at the knots after the first, before any jump, as [knot, state, run, path].

    Each interval between knots is cut into equal steps of at most `step`, and each step draws
    `rng.standard_normal((increments, paths))`. The runs are `sets` equal groups, each of which draws the same stream.
    """
    program = runs[0].program
    scheme, count, lanes = lower_to_scheme(program), len(program.states), lanes_for(paths)
    mover = Interpreted.of(scheme.structure)
    draws, rows = len(program.increments) * paths, round_up(count)
    at_once = _MORE_FLOATS_AT_ONCE if sets > 1 or 16 * draws > _FLOATS_AT_ONCE else _FLOATS_AT_ONCE
    most = _MANY_STEPS if max(np.ptp(run.times) for run in runs) > _MANY_STEPS * step else _FEW_STEPS
    # A stretch ends with its block of noise, so room for more saves a short call after each.
    capacity, legs = np.clip([2 * at_once // lanes, _FLOATS_AT_ONCE // (lanes * rows)], 1, most).tolist()
    size = max(at_once, draws)
    # A power of two, so that programs with different numbers of increments share a kernel.
    read = Normals(rng, size, 1 << int(draws + lanes).bit_length()).reader()

    def stretches(group: Integers) -> Iterator[tuple[int, Stretch]]:
        drawn = 0
        for i in group.tolist():
            timeline = Timeline(runs[i].times, step, drawn, draws)
            yield from ((i, stretch) for stretch in timeline.stretches(capacity, size, most_legs=legs))
            drawn = timeline.last_draw

    def order(run: Passage, stretch: Stretch) -> _Order:
        table, start = run.coefficients(scheme, stretch), np.append(run.start, np.zeros(rows - count))
        leg = stretch.leg - stretch.leg[0]
        return _Order(np.int32(stretch.count), stretch.offset, leg, table, stretch.index[0] == 0, start)

    def walk() -> Iterator[tuple[dict[int, tuple[int, Stretch]], Array]]:
        groups = list(map(stretches, np.arange(len(runs)).reshape(sets, -1)))
        pending, y = [next(group, None) for group in groups], jax.device_put(np.zeros((sets, rows, lanes)))
        while waiting := {k: own for k, own in enumerate(pending) if own}:
            block = min(stretch.block for _, stretch in waiting.values())
            due = {k: own for k, own in waiting.items() if own[1].block == block}
            orders = {k: order(runs[i], stretch) for k, (i, stretch) in due.items()}
            idle = next(iter(orders.values()))._replace(count=np.int32(0), departs=np.False_)
            items = _Order(*map(np.array, zip(*(orders.get(k, idle) for k in range(sets)), strict=True)))
            items = items._replace(table=mover.padded(items.table, narrow_width(scheme.structure)))
            y, ends = launch(_walk, legs, (mover, np.intp(paths)), (items, y), sets, read(block))
            yield due, ends
            pending = [next(groups[k], None) if k in due else own for k, own in enumerate(pending)]

    states = np.zeros((max(len(run.times) for run in runs), count, len(runs), paths))
    # Each stretch is collected only after the next is under way, so noise is drawn while the kernel runs.
    for (due, ends), _ in pairwise(chain(walk(), [None])):  # type: ignore[misc]
        for k, (i, stretch) in due.items():
            arrived = stretch.leg[stretch.arrives]
            states[arrived + 1, :, i] = np.asarray(ends)[k, arrived - stretch.leg[0], :count, :paths]
    return states


def _walk(legs: int, shared: tuple[Mover, Array], item: tuple[_Order, Array], noise: Array) -> tuple[Array, Array]:
    """The last states, and those at the end of each leg."""
    (mover, paths), (order, y) = shared, item

    def step(n: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        work = mover.step(carry[0], order.table, n, draws_at(noise, row(order.offset, n), paths, y.shape[1]))
        return work, set_row(carry[1], row(order.leg, n), mover.read(work, len(y)))

    work = mover.load(jnp.where(order.departs, order.start[:, None], y))
    work, ends = lax.fori_loop(jnp.int32(0), order.count, step, (work, jnp.zeros((legs, *y.shape))))
    return mover.read(work, len(y)), ends
