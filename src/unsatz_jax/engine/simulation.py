"""A program's states and outputs at given rows, whatever its kind."""

from collections.abc import Mapping

import jax
import numpy as np

from unsatz_jax.engine.course import Course, read_out
from unsatz_jax.engine.ode import PATIENT, Patience, solve_ode
from unsatz_jax.engine.passage import default_step, passages
from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.engine.schedule import Floats, Rows, schedule_runs
from unsatz_jax.engine.sde import solve_sde
from unsatz_jax.engine.tape import lower_to_tape
from unsatz_jax.errors import SimulationError
from unsatz_jax.language.program import UNBOUNDED, Program


def simulate_rows(
    program: Program,
    rows: Rows,
    values: Mapping[str, Floats],
    first_states: Mapping[str, Floats],
    *,
    rtol: float,
    paths: int,
    step: float | None,
    seed: int,
    patience: Patience = PATIENT,
    sets: int = 1,
) -> Floats:
    """[state or output, row, path]. `values` and `first_states` give a number for each run.

    An SDE's runs may be several `sets` that meet the same noise. One that diverges is then no error.
    """
    shared = {name: float(value[0]) for name, value in values.items() if (value == value[0]).all()}
    lowered = lower_to_tape(program, program.outputs, known=shared)
    shape = lowered.shape
    params = _padded([values[name] for name in lowered.params], shape.params, rows.runs)
    y = np.zeros((shape.states, len(rows.run), 1))
    # A chain of steps with noise drawn by NumPy is faster on the CPU.
    with engine_settings(), jax.default_device("cpu"):
        if program.states:
            schedule = schedule_runs(rows, shape.feeds, len(program.jumps), program.t0, lowered.timing.switches)
            if program.increments or (program.kind == "sde" and any(s.bounds != UNBOUNDED for s in program.states)):
                runs = passages(program, schedule, values, first_states)
                step = step or default_step(runs, lowered.timing.longest_step(schedule.span))
                at_knots = solve_sde(runs, paths, step, np.random.default_rng(seed), sets)
            else:
                initial = [first_states.get(state.name, np.zeros(rows.runs)) for state in program.states]
                course = Course(lowered, schedule, params, _padded(initial, shape.states, rows.runs))
                at_knots = solve_ode(course, rtol, patience)[..., None]
            y = at_knots[schedule.knot, :, schedule.column].transpose(1, 0, 2)
            if sets == 1:
                _check_finite(y, rows.time)
        lanes = y.shape[1] * y.shape[2]
        outputs = np.empty((0, lanes))
        if program.outputs:
            per_row = (params[:, rows.run], _padded(list(rows.feeds.T), shape.feeds, len(rows.run)), rows.time)
            repeated = (np.repeat(array, y.shape[2], axis=-1) for array in per_row)
            outputs = read_out(lowered, *repeated, _padded(list(y.reshape(-1, lanes)), shape.states, lanes))  # type: ignore[call-arg]
    return np.concatenate([y[: len(program.states)], outputs.reshape(len(outputs), *y.shape[1:])])


def _padded(rows: list[Floats], count: int, width: int) -> Floats:
    return np.vstack([*rows, np.zeros((count - len(rows), width))])


def _check_finite(y: Floats, time: Floats) -> None:
    if not np.isfinite(y).all():
        broken = np.asarray(~np.isfinite(y).all(axis=0))
        raise SimulationError(
            f"{broken.any(axis=0).sum()} of {y.shape[2]} path(s) became infinite or undefined, the first by "
            f"t = {time[broken.any(axis=1)].min():.6g}. Pass a smaller --dt, or bound a state: state x in [0, inf]."
        )
