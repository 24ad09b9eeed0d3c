"""Ensembles of an Itô SDE by the Euler-Maruyama method."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.movers import Interpreted, Mover
from unsatz_jax.engine.noise import Normals, draws_at, lanes_for
from unsatz_jax.engine.passage import Passage
from unsatz_jax.engine.runtime import Layout, launch, row, set_row
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.scheme import lower_to_scheme
from unsatz_jax.engine.tape import round_up
from unsatz_jax.engine.timeline import Stretch, Timeline

_FLOATS_AT_ONCE, _STEPS_AT_ONCE = 2**16, 512


def solve_sde(runs: Sequence[Passage], paths: int, step: float, rng: np.random.Generator) -> Floats:
    """The states at the knots after the first, before any jump, as [knot, state, run, path].

    Each interval between knots is cut into equal steps of at most `step`, and each step draws
    `rng.standard_normal((increments, paths))`.
    """
    program = runs[0].program
    scheme, count, lanes = lower_to_scheme(program), len(program.states), lanes_for(paths)
    mover = jax.tree.map(lambda leaf: leaf[None], Interpreted.of(scheme.structure))
    draws, rows = len(program.increments) * paths, round_up(count)
    capacity = int(np.clip(_FLOATS_AT_ONCE // (lanes * rows), 1, _STEPS_AT_ONCE))
    size = max(_FLOATS_AT_ONCE, draws)
    # A power of two, so that programs with different numbers of increments share a kernel.
    normals = Normals(rng, size, 1 << (draws + lanes).bit_length())
    read, drawn = normals.reader(), 0

    def walk(run: Passage, timeline: Timeline) -> Iterator[tuple[Stretch, Array]]:
        y = jax.device_put(np.repeat(np.pad(run.start, (0, rows - count))[None, :, None], lanes, axis=2))
        for stretch in timeline.stretches(capacity, size):
            shared = (np.int32(stretch.count), stretch.offset, np.intp(paths))
            items = (mover, mover.padded(run.coefficients(scheme, stretch)[None]), y)
            y, path = launch(_walk, Layout.SERIAL, shared, items, 1, read(stretch.block))
            yield stretch, path

    states = np.zeros((max(len(run.times) for run in runs), count, len(runs), paths))
    for i, run in enumerate(runs):
        timeline = Timeline(run.times, step, drawn, draws)
        # Each stretch is collected only after the next is under way, so noise is drawn while the kernel runs.
        for (stretch, path), _ in pairwise(chain(walk(run, timeline), [None])):  # type: ignore[misc]
            states[stretch.leg[stretch.arrives] + 1, :, i] = np.asarray(path)[0, stretch.arrives, :count, :paths]
        drawn = timeline.last_draw
    return states


def _walk(_: Layout, shared: tuple[Array, ...], item: tuple[Mover, Array, Array], noise: Array) -> tuple[Array, Array]:
    """The last states, and those after each step."""
    (count, offset, paths), (mover, table, y) = shared, item

    def step(n: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        work = mover.step(carry[0], table, n, draws_at(noise, row(offset, n), paths, y.shape[1]))
        return work, set_row(carry[1], n, mover.read(work, len(y)))

    work, path = lax.fori_loop(jnp.int32(0), count, step, (mover.load(y), jnp.zeros((len(offset), *y.shape))))
    return mover.read(work, len(y)), path
