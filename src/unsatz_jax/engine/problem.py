"""A program joined to its data: everything that a search needs, as arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from unsatz_jax.engine.schedule import Floats, Rows, Schedule, schedule_law, schedule_runs
from unsatz_jax.engine.scouting import sampled, thinned
from unsatz_jax.engine.sweep import Subject
from unsatz_jax.engine.tape import PARAMETER_COUNTS, Shape, lower_to_tape, round_up
from unsatz_jax.engine.unknowns import Unknowns
from unsatz_jax.language.expression import call
from unsatz_jax.language.program import Observation, Program

_LAW_COLUMNS = 8
_LANES = {"law": 64, "ode": 32}  # measured: wider is cheaper per lane, but a stiff lane holds up more
_MOST_FLOATS = 2**23  # in the lanes of one kernel, unless one start needs more


@dataclass(frozen=True, eq=False)
class Problem:
    """Arrays of unknowns have those that are sought, and then padding."""

    sought: Unknowns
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
    thin: bool = False,
) -> Problem:
    """`compared` has an entry for each target of `rows`, and `first_states` a value for each run.

    `starts` is their number, or the points themselves, [unknown, start].
    With `thin`, smooth runs are scouted on few rows.
    """
    readouts = [call(o.scale, o.name) if o.scale else o.name for o in compared]
    noise_levels = [o.sd for o in compared if o.sd is not None]
    lowered = lower_to_tape(program, readouts + noise_levels)
    shape = lowered.shape
    sought = Unknowns(program, rows, compared)
    params, copies, unknowns = program.params, sought.copies, sought.count
    kind = "ode" if program.states else "law"
    targets = {observation.name: i for i, observation in enumerate(compared)}
    thin &= all(state.name in targets for state in program.states)  # a hidden one needs every row's evidence
    schedule, scouting = _schedules(
        rows, kind, shape.feeds, len(program.jumps), program.t0, lowered.timing.switches, unknowns > len(params), thin
    )
    columns = len(schedule.run)

    padded = max(shape.params, round_up(unknowns, PARAMETER_COUNTS))
    parameter_of = np.zeros(padded, np.int32)
    parameter_of[:unknowns] = np.repeat(np.arange(len(params)), copies)
    unknown_of = np.zeros((shape.params, columns), np.int32)
    unknown_of[: len(params)] = sought.of_runs(schedule.run)
    acts_in = np.zeros((padded, columns))
    acts_in[unknown_of[: len(params)], np.arange(columns)] = 1.0
    initial, state_target = np.zeros((shape.states, columns)), np.full(shape.states, -1, np.int32)
    for i, state in enumerate(program.states):
        initial[i], state_target[i] = first_states.get(state.name, 0.0), targets.get(state.name, -1)

    def with_padding(points: Floats) -> Floats:
        return np.vstack([points, np.ones((padded - unknowns, points.shape[1]))])

    def redraw(count: int) -> Floats:
        return with_padding(sought.draw(count, seed + 1))

    low, high = np.zeros(padded), np.full(padded, 2.0)
    low[:unknowns], high[:unknowns] = sought.bounds.T
    longest_step = np.float64(lowered.timing.longest_step(schedule.span))
    subject = Subject(lowered.tape, initial, state_target, unknown_of, parameter_of, acts_in, longest_step)
    floats_per_lane = (shape.registers + 10 * shape.states + shape.params) * (1 + shape.params)
    group = 1 << max(min(_LANES[kind], _MOST_FLOATS // floats_per_lane) // columns, 1).bit_length() - 1
    points = with_padding(starts if isinstance(starts, np.ndarray) else sought.draw(starts, seed))
    return Problem(sought, shape, subject, rows, schedule, scouting, group, low, high, points, unknowns, redraw)


@lru_cache(maxsize=8)
def _schedules(
    rows: Rows, kind: str, feeds: int, jumps: int, t0: float | None, switches: tuple[float, ...], by_run: bool,
    thin: bool,
) -> tuple[Schedule, Schedule]:  # fmt: skip
    def schedule(rows: Rows) -> Schedule:
        if kind == "law":
            return schedule_law(rows, feeds, None if by_run else _LAW_COLUMNS)
        return schedule_runs(rows, feeds, jumps, t0, switches)

    whole, sample = schedule(rows), sampled(rows, kind, jumps, by_run)
    if 2 * len(sample.run) > len(rows.run):
        sample = thinned(rows, jumps) if thin and kind == "ode" else rows
    return whole, whole if len(sample.run) == len(rows.run) else schedule(sample)
