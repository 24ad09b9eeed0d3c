"""Fitting each of many programs to each of many data sets.

In `sweep`, the lanes of a kernel share one table. Here each fit has its own, and the number of experiments is the
length of a loop, so one compiled kernel serves every replicate at every budget.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.descent import Rules, Starts, descend
from unsatz_jax.engine.instructions import INSTRUCTIONS
from unsatz_jax.engine.interpreter import Interpreter, with_value
from unsatz_jax.engine.plans import Round, Solver
from unsatz_jax.engine.runtime import engine_settings, largest, launch, row, total
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.engine.stepper import Accuracy, Fate, Stepper, at_rest
from unsatz_jax.engine.sweep import Design, Measure
from unsatz_jax.engine.tape import Section, Shape, Tape, lower_to_tape, round_up
from unsatz_jax.engine.workers import Worker
from unsatz_jax.language.expression import Expression
from unsatz_jax.language.program import Program, Variable

_COLUMNS = 4  # experiments of one fit that run side by side
#: Fits that share the lanes of a kernel, for a law and for a system.
GROUP = {False: 16, True: 8}
_POOL = {False: 2048, True: 16_384}  # knots, which hold the default ladder
_CPU_ITEMS = 32  # in one call


class Tables(NamedTuple):
    """Data sets of equally many experiments. A law's has one knot. A run starts at its first, and observes later."""

    times: Floats  # [set, experiment, knot]
    feeds: Floats  # [set, experiment, knot, input]
    observed: Floats  # [set, experiment, knot, target]
    root_weights: Floats  # the same; zero where nothing is observed


class Model(NamedTuple):
    shape: Shape
    tape: Tape
    params: int
    longest_step: float


def lower_model(program: Program, inputs: Sequence[str], targets: Sequence[str], span: float) -> Model:
    """With inputs and targets padded, so that programs of one size share a kernel whatever their world."""
    feeds = tuple(map(Variable, [*inputs, *(f"idle {i}" for i in range(len(inputs), _feed_count(len(inputs))))]))
    readouts: list[Expression] = [*targets, *[0.0] * (_target_count(len(targets)) - len(targets))]
    lowered = lower_to_tape(replace(program, inputs=feeds), readouts)
    return Model(lowered.shape, lowered.tape, len(program.params), float(lowered.timing.longest_step(span)))


def _feed_count(inputs: int) -> int:
    return round_up(inputs, (8,))


def _target_count(targets: int) -> int:
    return round_up(targets, (2, 8))


class _Shared(NamedTuple):
    accuracy: Accuracy
    knots: Any  # in one experiment
    targets: Any
    data_size: Any


class _Item(NamedTuple):
    """One program, and one group of fits."""

    tape: Tape
    longest_step: Any
    first: Any  # knot of the pool
    blocks: Any  # of `_COLUMNS` experiments
    theta: Any  # [parameter, fit]
    live: Any  # [fit]
    goal: Any  # [fit]


class Fits(NamedTuple):
    theta: Floats  # [parameter, fit]
    sse: Floats  # [fit]; infinite where the program has no value
    curvature: Floats  # [parameter, parameter] of the best fit, if asked for


def _by_fit(lanes: Array) -> Array:
    return lanes.reshape(*lanes.shape[:-1], _COLUMNS, -1)


def _walk[Tally](
    design: Design, shared: _Shared, item: _Item, pool: Array, derivatives: bool,
    add: Callable[[Array, Array, Tally], Tally], beaten: Callable[[Tally], Array], tally: Tally,
) -> tuple[Tally, Array]:  # fmt: skip
    """Show `add` each weighted residual, [channel, lane], and its observation. Lanes are columns × fits."""
    shape, tape = design.shape, item.tape
    interpreter = Interpreter(shape, tape)
    stepper = Stepper(interpreter, shared.accuracy, design.implicit, item.longest_step, shared.data_size)
    registers = interpreter.with_params(jnp.tile(item.theta, _COLUMNS), derivatives=derivatives)

    def feeds(knot: Array) -> Array:
        return knot[1 : 1 + shape.feeds]

    def observe(registers: Array, knot: Array, real: Array, tally: Tally) -> tuple[Array, Tally]:
        registers = interpreter.run(interpreter.feed(registers, feeds(knot)), Section.ROW)

        def add_target(i: Array, tally: Tally) -> Tally:
            observed, weight = (row(knot, 1 + shape.feeds + at + i) for at in (0, len(tape.readouts)))
            readout = row(registers, row(tape.readouts, i))
            residual = jnp.where(real & (weight > 0), weight * with_value(readout[0] - observed, readout), 0.0)
            return add(residual, real * weight * observed, tally)

        return registers, lax.fori_loop(0, shared.targets, add_target, tally)

    def block(carry: tuple[Array, Array, Array, Tally]) -> tuple[Array, Array, Array, Tally]:
        number, registers, fate, tally = carry
        real, first = number < item.blocks, item.first + jnp.minimum(number, item.blocks - 1) * shared.knots
        start = row(pool, first)
        if not shape.states:
            registers, tally = observe(registers, start, real, tally)
            return number + 1, registers, fate, tally

        def at_knot(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            k, motion, stale, fate, tally = carry
            before, knot = row(pool, first + k - 1), row(pool, first + k)
            motion = motion._replace(fate=jnp.tile(fate, _COLUMNS))
            motion, stale = stepper.advance(motion, before[0], real * knot[0], stale)
            registers, tally = observe(interpreter.place(motion.registers, knot[0], motion.y), knot, real, tally)
            fate = largest(_by_fit(motion.fate))
            fate = jnp.where((fate == Fate.ALIVE) & beaten(tally), Fate.DROPPED, fate)
            stale |= jnp.any(feeds(knot) != feeds(before))
            return k + 1, motion._replace(registers=registers), stale, fate, tally

        registers = interpreter.place(
            interpreter.feed(registers, feeds(start)), start[0], interpreter.states(registers)
        )
        registers = interpreter.run(registers, Section.START)
        y = interpreter.results(registers, Section.START)
        motion = at_rest(registers, y, jnp.tile(fate, _COLUMNS), shared.accuracy)
        _, motion, _, fate, tally = lax.while_loop(
            lambda carry: (carry[0] < shared.knots) & jnp.any(carry[3] == Fate.ALIVE),
            at_knot,
            (jnp.int32(1), motion, jnp.bool(True), fate, tally),
        )
        return number + 1, motion.registers, fate, tally

    registers = registers if shape.states else interpreter.run(registers, Section.START)
    fate = jnp.where(item.live, Fate.ALIVE, Fate.DROPPED).astype(jnp.int32)
    *_, fate, tally = lax.while_loop(
        lambda carry: jnp.any((carry[0] < item.blocks) & (carry[2] == Fate.ALIVE)),
        block,
        (jnp.int32(0), registers, fate, tally),
    )
    return tally, fate


def _fit_one(design: Design, shared: tuple[_Shared, Rules, Any, Any], item: _Item, pool: Array) -> tuple[Array, ...]:
    common, rules, leading_cost, keep_signs = shared

    def add(residual: Array, observed: Array, tally: tuple[Array, Array]) -> tuple[Array, Array]:
        return tally[0] + residual[:, None] * residual, tally[1] + observed**2

    def measure(theta: Array, live: Array, to_beat: Array) -> Measure:
        def beaten(tally: tuple[Array, Array]) -> Array:
            return jnp.logical_not(total(_by_fit(tally[0][0, 0])) - item.goal <= to_beat)

        zeros = jnp.zeros((1 + len(theta), 1 + len(theta), _COLUMNS * len(live)))
        here = item._replace(theta=theta, live=live)
        tally, fate = _walk(design, common, here, pool, True, add, beaten, (zeros, zeros[0, 0]))
        gram, magnitude = (total(jnp.moveaxis(_by_fit(lanes), -2, 0)) for lanes in tally)
        fate = jnp.where(jnp.isfinite(gram.sum(axis=(0, 1))), fate, Fate.DIVERGED)
        # The descent sees the excess over the goal, so that one leading cost of zero serves all data sets.
        excess = jnp.where(fate == Fate.ALIVE, jnp.maximum(gram[0, 0] - item.goal, 0.0), jnp.inf)
        return Measure(excess, jnp.where(excess > 0, gram[1:, 0], 0.0), gram[1:, 1:], gram[0, 0], magnitude, fate)

    typical = jnp.where(item.theta == 0, 1.0, jnp.abs(item.theta))
    low, high = (jnp.where(keep_signs & (side * item.theta[:, 0] < 0), 0.0, side * jnp.inf) for side in (-1, 1))
    starts = Starts(item.theta, typical, low, high, item.live, 0 * item.goal, leading_cost)
    theta, found, *_ = descend(measure, starts, rules)
    sse = jnp.where(found.cost < jnp.inf, found.misfit, jnp.inf)
    best = jnp.where(sse == sse.min(), jnp.arange(len(sse)), 0).max()
    return theta, sse, row(found.curvature, best, axis=2)


def _worst_one(design: Design, shared: _Shared, item: _Item, pool: Array) -> tuple[Array]:
    def add(residual: Array, _: Array, worst: Array) -> Array:
        return jnp.where(residual[0] == residual[0], jnp.maximum(worst, jnp.abs(residual[0])), jnp.inf)

    zeros = jnp.zeros(_COLUMNS * len(item.live))
    worst, fate = _walk(design, shared, item, pool, False, add, lambda worst: largest(_by_fit(worst)) > 1, zeros)
    return (jnp.where(fate == Fate.ALIVE, largest(_by_fit(worst)), jnp.inf),)


@dataclass(frozen=True)
class Replicates:
    """Fits that are packed for a worker. Build them with `of`."""

    worker: Worker
    implicit: bool
    pool: Array  # [knot, (time, feeds, observations, root weights), lane]
    firsts: Integers  # [group]
    blocks: Integers  # [group]
    count: int
    facts: tuple[Any, ...]  # `_Shared`, after its accuracy

    @staticmethod
    def of(tables: Tables, sets: Integers, sizes: Integers, worker: Worker, implicit: bool = False) -> Replicates:
        """Fit i has the first `sizes[i]` experiments of the set `sets[i]`. Like sizes should be neighbours."""
        (_, experiments, knots, targets), count = tables.observed.shape, len(sets)
        group = GROUP[knots > 1]
        sets, sizes = (np.pad(values, (0, -count % group)).reshape(-1, group) for values in (sets, sizes))
        blocks = -(-sizes.max(axis=1) // _COLUMNS)
        firsts, owner = np.cumsum(blocks) - blocks, np.repeat(np.arange(len(blocks)), blocks)
        # [block, column, fit]
        experiment = ((np.arange(len(owner)) - firsts[owner])[:, None] * _COLUMNS + np.arange(_COLUMNS))[..., None]
        real = (experiment < sizes[owner, None])[..., None, None]
        widths = [1, _feed_count(tables.feeds.shape[-1]), *[_target_count(targets)] * 2]
        pool = np.zeros((round_up(len(owner) * knots, (_POOL[knots > 1],), growth=4), sum(widths), _COLUMNS * group))
        for at, table in zip(np.cumsum(widths) - widths, (tables.times[..., None], *tables[1:]), strict=True):
            taken = (real * table[sets[owner, None], experiment.clip(max=experiments - 1)]).transpose(0, 3, 4, 1, 2)
            pool[: len(owner) * knots, at : at + table.shape[-1]] = taken.reshape(-1, table.shape[-1], pool.shape[-1])
        facts = np.int32(knots), np.int32(targets), np.float64(np.abs(tables.observed).max() or 1.0)
        with engine_settings():
            return Replicates(
                worker, implicit, jax.device_put(pool, worker.device), firsts * knots, blocks, count, facts
            )

    def fit(
        self, models: Sequence[Model], starts: Sequence[Floats], round_: Round, resolution: float,
        goals: Sequence[Any] | None = None, *, one_table: bool = False, keep_signs: bool = False,
    ) -> list[Fits]:  # fmt: skip
        """Descend from each model's starts, [parameter, fit] or [parameter, 1].

        A fit stops when its sse is down to its goal, and is not made if that is NaN. With the round's patience it gives
        up when its goal is out of reach, or with `one_table` when the best of its group is. `keep_signs` holds each
        parameter to its sign in the group's first start, where it moves by factors and so can follow a limit.
        """
        rules = Rules(*map(float, (round_.iterations, round_.gain, resolution, round_.patience, round_.grace)))
        shared = self._shared(round_.solver), rules, np.float64(np.inf if one_table else 0.0), np.bool_(keep_signs)
        found = self._run(_fit_one, shared, models, starts, goals or [0.0] * len(models))
        return [
            Fits(
                self._joined(theta)[: m.params],
                self._joined(sse),
                curvature[sse.min(1).argmin(), : m.params, : m.params],
            )
            for m, (theta, sse, curvature) in zip(models, found, strict=True)
        ]

    def within(self, models: Sequence[Model], points: Sequence[Floats], solver: Solver) -> list[Any]:
        """For each model and fit, whether no weighted residual exceeds 1."""
        found = self._run(_worst_one, self._shared(solver), models, points, [0.0] * len(models))
        return [self._joined(worst) <= 1 for (worst,) in found]

    def _shared(self, solver: Solver) -> _Shared:
        return _Shared(solver.accuracy(self.implicit), *self.facts)

    def _joined(self, groups: Floats) -> Floats:
        """[group, ..., member] as [..., fit]."""
        return np.moveaxis(groups, 0, -2).reshape(*groups.shape[1:-1], -1)[..., : self.count]

    def _run(
        self,
        one: Callable[..., Any],
        shared: Any,
        models: Sequence[Model],
        points: Sequence[Floats],
        goals: Sequence[Any],
    ) -> list[Any]:
        """For each model, its results with the group as their first axis."""
        gpu, groups, group = self.worker.gpu, len(self.blocks), self.pool.shape[-1] // _COLUMNS
        alike: dict[Shape, list[int]] = {}
        for i, model in enumerate(models):
            # An opcode that is not used costs nothing, and one kernel fewer to compile is much.
            shape = model.shape._replace(opcodes=len(INSTRUCTIONS))
            alike.setdefault(shape, []).append(i)
        results: list[Any] = [None] * len(models)
        for shape, members in alike.items():
            tapes: Any = list(map(np.array, zip(*(models[i].tape for i in members), strict=True)))
            steps = np.array([models[i].longest_step for i in members])
            theta: Any = np.ones((len(members), shape.params, groups * group))
            goal: Any = np.full((len(members), groups * group), np.nan)
            for n, i in enumerate(members):
                theta[n, : models[i].params, : self.count], goal[n, : self.count] = points[i], goals[i]
            theta, goal = theta.reshape(len(members), -1, groups, group), goal.reshape(-1, groups, group)
            parts, items = [], len(members) * groups
            capacity = items if gpu else _CPU_ITEMS
            for first in range(0, items, capacity):
                m, g = np.divmod(np.arange(first, first + capacity).clip(max=items - 1), groups)
                places = self.firsts[g].astype(np.int32), self.blocks[g].astype(np.int32)
                aims = ~np.isnan(goal[m, g]), np.nan_to_num(goal[m, g])
                batch = _Item(Tape(*(leaf[m] for leaf in tapes)), steps[m], *places, theta[m, :, g], *aims)
                with engine_settings(), jax.default_device(self.worker.device):
                    design, count = Design(shape, self.implicit), min(capacity, items - first)
                    parts.append(launch(one, design, shared, batch, count, self.pool, gpu=gpu))
            arrays = [np.concatenate(list(map(np.asarray, column))) for column in zip(*parts, strict=True)]
            for n, i in enumerate(members):
                results[i] = [array[n * groups : (n + 1) * groups] for array in arrays]
        return results
