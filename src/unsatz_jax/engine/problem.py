"""A program joined to its data: everything that a search needs, as arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from unsatz_jax.engine.magnitudes import guess_magnitudes
from unsatz_jax.engine.schedule import Floats, Rows, Schedule, schedule_law, schedule_runs
from unsatz_jax.engine.starts import draw_starts
from unsatz_jax.engine.sweep import Subject
from unsatz_jax.engine.tape import PARAMETER_COUNTS, Shape, lower_to_tape, round_up
from unsatz_jax.errors import DataError
from unsatz_jax.language.expression import call
from unsatz_jax.language.program import Observation, Program, Variable

MAX_UNKNOWNS = 1000
_LAW_COLUMNS = 8
_LANES = {"law": 64, "ode": 32}  # measured: wider is cheaper per lane, but a stiff lane holds up more
_MOST_FLOATS = 2**23  # in the lanes of one kernel, unless one start needs more
_SCOUTED_ROWS = {"law": 1024, "ode": 256}


@dataclass(frozen=True, eq=False)
class Problem:
    """The unknowns are the parameters in order, each once or once per run, and then padding."""

    params: tuple[Variable, ...]
    shape: Shape
    subject: Subject
    rows: Rows
    schedule: Schedule
    scouting: Schedule  # the same, or for a long table a sample of its rows
    group: int  # starts that share the lanes of a kernel
    low: Floats  # [unknown]
    high: Floats
    starts: Floats  # [unknown, start]
    unknowns: int  # without the padding
    redraw: Callable[[int], Floats]  # so many other starts

    @property
    def has_noise_levels(self) -> bool:
        return bool(len(self.subject.tape.readouts) > self.rows.observed.shape[1])


def alike(problems: Sequence[Problem]) -> list[list[Problem]]:
    """The problems in groups that can share a call of a kernel."""
    groups: dict[tuple[object, ...], list[Problem]] = {}
    for problem in problems:
        key = (problem.shape, problem.schedule, len(problem.low), problem.has_noise_levels)
        groups.setdefault(key, []).append(problem)
    return list(groups.values())


def build_problem(
    program: Program,
    rows: Rows,
    compared: Sequence[Observation],
    first_states: Mapping[str, Floats],
    *,
    starts: int | Floats,
    seed: int,
) -> Problem:
    """`compared` has an entry for each target of `rows`, and `first_states` a value for each run.

    `starts` is their number, or the points themselves, [unknown, start].
    """
    readouts = [call(o.scale, o.name) if o.scale else o.name for o in compared]
    noise_levels = [o.sd for o in compared if o.sd is not None]
    lowered = lower_to_tape(program, readouts + noise_levels)
    shape = lowered.shape
    params = tuple(_positive(p) if p.name in noise_levels else p for p in program.params)
    copies = np.array([rows.runs if p.per_experiment else 1 for p in params], int)
    unknowns = int(copies.sum())
    if unknowns > MAX_UNKNOWNS:
        raise DataError(
            f"with a value per experiment there are {unknowns:,} to fit, past the limit of {MAX_UNKNOWNS:,}. "
            "Fit the experiments separately with --each."
        )
    kind = "ode" if program.states else "law"
    schedule, scouting = _schedules(
        rows, kind, shape.feeds, len(program.jumps), program.t0, lowered.timing.switches, unknowns > len(params)
    )
    columns = len(schedule.run)

    padded = max(shape.params, round_up(unknowns, PARAMETER_COUNTS))
    parameter_of = np.zeros(padded, np.int32)
    parameter_of[:unknowns] = np.repeat(np.arange(len(params)), copies)
    unknown_of = np.zeros((shape.params, columns), np.int32)
    unknown_of[: len(params)] = (np.cumsum(copies) - copies)[:, None] + np.outer(copies > 1, schedule.run)
    acts_in = np.zeros((padded, columns))
    acts_in[unknown_of[: len(params)], np.arange(columns)] = 1.0
    initial, state_target = np.zeros((shape.states, columns)), np.full(shape.states, -1, np.int32)
    targets = {observation.name: i for i, observation in enumerate(compared)}
    for i, state in enumerate(program.states):
        initial[i], state_target[i] = first_states.get(state.name, 0.0), targets.get(state.name, -1)

    def guess() -> Floats:
        inputs, measured, time_scale = _typical_sizes(rows)
        sizes = dict(zip([v.name for v in program.inputs], inputs, strict=False))
        return guess_magnitudes(program, sizes | dict(zip(targets, measured, strict=True)), time_scale)

    def draw(count: int, seed: int) -> Floats:
        points = np.ones((padded, count if params else 1))
        if params:
            points[:unknowns] = np.repeat(draw_starts(params, guess, count, seed), copies, axis=0)
        return points

    low, high = np.zeros(padded), np.full(padded, 2.0)
    low[:unknowns], high[:unknowns] = np.repeat(np.reshape([p.bounds for p in params], (-1, 2)), copies, axis=0).T
    longest_step = np.float64(lowered.timing.longest_step(schedule.span))
    subject = Subject(lowered.tape, initial, state_target, unknown_of, parameter_of, acts_in, longest_step)
    floats_per_lane = (shape.registers + 10 * shape.states + shape.params) * (1 + shape.params)
    group = 1 << max(min(_LANES[kind], _MOST_FLOATS // floats_per_lane) // columns, 1).bit_length() - 1
    points = (
        np.vstack([starts, np.ones((padded - unknowns, starts.shape[1]))])
        if isinstance(starts, np.ndarray)
        else draw(starts, seed)
    )
    redraw = partial(draw, seed=seed + 1)
    return Problem(params, shape, subject, rows, schedule, scouting, group, low, high, points, unknowns, redraw)


def _positive(noise_level: Variable) -> Variable:
    low, high = noise_level.bounds
    return replace(noise_level, bounds=(max(low, 0.0), high)) if high > 0 else noise_level


@lru_cache(maxsize=8)
def _typical_sizes(rows: Rows) -> tuple[list[float], list[float], float]:
    """Those of the feeds and of the targets, and a time midway by ratio between a row's and a run's."""

    def typical(values: Floats) -> float:
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        return float(np.median(sizes)) if sizes.size else 1.0

    gaps = np.diff(rows.time)[np.diff(rows.run) == 0]
    time_scale = math.sqrt(typical(gaps) * (gaps.sum() / rows.runs or typical(rows.time)))
    return list(map(typical, rows.feeds.T)), list(map(typical, rows.measured.T)), time_scale


@lru_cache(maxsize=8)
def _schedules(
    rows: Rows, kind: str, feeds: int, jumps: int, t0: float | None, switches: tuple[float, ...], by_run: bool
) -> tuple[Schedule, Schedule]:
    def schedule(rows: Rows) -> Schedule:
        if kind == "law":
            return schedule_law(rows, feeds, None if by_run else _LAW_COLUMNS)
        return schedule_runs(rows, feeds, jumps, t0, switches)

    whole, sample = schedule(rows), _sample(rows, kind, jumps, by_run)
    return whole, whole if 2 * len(sample.run) > len(rows.run) else schedule(sample)


def _sample(rows: Rows, kind: str, jumps: int, by_run: bool) -> Rows:
    """A fixed random choice of observations, with every row at which something happens to the states."""
    seen = rows.weights > 0
    pool = rows.run if kind == "ode" or by_run else np.zeros_like(rows.run)
    chance = np.zeros(len(pool))
    for target in seen.T:
        chance = np.maximum(chance, target * _SCOUTED_ROWS[kind] / np.bincount(pool, target).clip(1)[pool])
    kept = np.random.default_rng(0).random(len(pool)) < chance
    weights = rows.weights / np.clip(chance, 1e-300, 1)[:, None] * kept[:, None]
    kept |= np.diff(rows.run, prepend=-1) > 0
    if kind == "ode":
        kept |= (rows.feeds != np.roll(rows.feeds, 1, axis=0)).any(axis=1)
        kept |= rows.feeds[:, rows.feeds.shape[1] - jumps :].any(axis=1)
    columns = (rows.run, rows.time, rows.feeds, rows.measured, rows.observed, weights)
    return Rows(*(column[kept] for column in columns))  # type: ignore[arg-type]
