"""Run a program, on a grid of times or at the rows of a table."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from unsatz_jax.analysis.options import check_seed, check_step, check_whole
from unsatz_jax.analysis.rows import result_frame, with_run_values
from unsatz_jax.data.dataset import Dataset
from unsatz_jax.data.programs import ProgramLike, load_program
from unsatz_jax.data.tables import TableLike
from unsatz_jax.engine.simulation import simulate_rows
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Program

MAX_ROWS = 20_000_000
_RTOL = 1e-9


def simulate(
    program: ProgramLike,
    at: TableLike | None = None,
    *,
    until: float | None = None,
    every: float | None = None,
    params: Mapping[str, float] | None = None,
    paths: int = 1,
    dt: float | None = None,
    seed: int = 0,
    rtol: float = _RTOL,
    time: str | None = None,
    by: str | None = None,
    rename: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Simulate a law, an ODE or an SDE.

    Args:
        program: a `Program`, its text, or a `.uz` file.
        at: a table of times, inputs and first rows. The result has a row for each of its rows, in its order.
        until: without `at`, the last time. The first is that of the initial values, or zero.
        every: the spacing of the times; by default a hundredth of the run.
        params: values for parameters and constants, and for inputs that are to be constant. The key
            `"ka[label]"` gives one experiment's value of a parameter that has one per experiment.
        paths: the number of paths of an SDE. With more than one, the result has a `path` column.
        dt: the longest Euler-Maruyama step.
        seed: the seed of an SDE's noise.
        rtol: the relative tolerance of an ODE's steps.

    The other arguments are those of `fit`.

    Returns:
        The experiment, time and input columns, and then a column for each state and output.
    """
    program = load_program(program)
    check_seed(seed)
    check_whole(paths=paths)
    if paths < 1 or (paths > 1 and not program.increments):
        raise DataError("--paths is at least 1, and more only for a program with noise")
    check_step(dt)
    if not 1e-13 <= rtol <= 0.1:
        raise DataError("--rtol is between 1e-13 and 0.1")
    if (at is None) == (until is None) or (at is not None and every is not None):
        raise DataError("give either --until T --every DT, or --at DATA")
    values = dict(params or {})
    constant = {v.name: values.pop(v.name) for v in program.inputs if v.name in values}
    for name in (name for name, value in constant.items() if not math.isfinite(value)):
        raise DataError(f"the input {name} needs a finite value")
    if at is None:
        assert until is not None
        dataset = Dataset(_grid(program, until, every, constant), constant=constant)
    else:
        dataset = Dataset(at, time=time, by=by, rename=rename, constant=constant)
    return simulate_dataset(program, dataset, at, values, paths=paths, dt=dt, seed=seed, rtol=rtol)


def simulate_dataset(
    program: Program, dataset: Dataset, at: TableLike | None, values: dict[str, float], *, paths: int = 1,
    dt: float | None = None, seed: int = 0, rtol: float = _RTOL,
) -> pd.DataFrame:  # fmt: skip
    """`simulate`, once its options are checked and the table `at` is read."""
    _check_rows(len(dataset.table) * paths)
    dataset.columns.check_renamed(program)
    program, run_values = with_run_values(program, values, dataset.run_names)
    binding = dataset.bind(program, ())
    results = simulate_rows(
        program, binding.rows, run_values, binding.first_states, rtol=rtol, paths=paths, step=dt, seed=seed
    )[:, np.argsort(binding.positions)]

    predicted = results.transpose(0, 2, 1).reshape(len(results), -1)
    return result_frame(program, dataset, at, dict(zip(program.predicted, predicted, strict=True)))


def _check_rows(count: float) -> None:
    if count > MAX_ROWS:
        raise DataError(f"the result would have more than the limit of {MAX_ROWS:,} rows")


def _grid(program: Program, until: float, every: float | None, constant: Mapping[str, float]) -> pd.DataFrame:
    if not program.states:
        raise DataError("a law has no time to run over. Give its inputs with --at DATA.")
    if program.jumps:
        raise DataError("jumps fire at the rows of a table. Give the times and the doses with --at DATA.")
    for variable in program.inputs:
        if variable.name not in constant:
            raise DataError(f"the input {variable.name} needs values: pass --at DATA, or --set {variable.name}=VALUE")
    t0 = program.t0 or 0.0
    every = (until - t0) / 100 if every is None else every
    if not (t0 < until < math.inf and 0 < every < math.inf):
        raise DataError(f"--until is after the start, t = {t0:g}, and --every is positive")
    _check_rows((until - t0) / every)
    times = t0 + every * np.arange(math.floor((until - t0) / every + 1e-9) + 1)
    # Rounding turns 0.30000000000000004 into the 0.3 that was meant.
    digits = 14 - math.floor(math.log10(max(abs(t0), abs(until))))
    return pd.DataFrame({"t": np.maximum(times.round(digits), t0) if digits < 300 else times})
