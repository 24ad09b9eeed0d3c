"""Fit one program to a table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.analysis.fit_result import FitResult
from unsatz_jax.analysis.fit_sde import SdeFit
from unsatz_jax.analysis.options import check_effort, check_step
from unsatz_jax.analysis.statistics import (
    OUTCOMES,
    bic,
    cell_count,
    negative_log_likelihood,
    standard_errors,
    undetermined,
)
from unsatz_jax.data.columns import Columns
from unsatz_jax.data.dataset import Binding, ColumnScaling, Dataset, Target
from unsatz_jax.data.programs import ProgramLike, load_program
from unsatz_jax.data.tables import TableLike, load_table
from unsatz_jax.engine.plans import THOROUGH
from unsatz_jax.engine.problem import Problem, build_problem
from unsatz_jax.engine.schedule import Floats, Rows
from unsatz_jax.engine.search import search
from unsatz_jax.engine.solution import Solution
from unsatz_jax.engine.stepper import Fate
from unsatz_jax.engine.unknowns import Unknowns
from unsatz_jax.engine.workers import lone_worker
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Observation, Program


def fit(
    program: ProgramLike,
    data: TableLike,
    *,
    starts: int = 64,
    seed: int = 0,
    time: str | None = None,
    by: str | None = None,
    rename: Mapping[str, str] | None = None,
    weights: str | None = None,
    scale: ColumnScaling = "none",
    dt: float | None = None,
) -> FitResult:
    """Fit by multistart least squares, or by likelihood if the program is an SDE or gives noise levels.

    Args:
        program: a `Program`, its text, or a `.uz` file.
        data: a DataFrame or a file, with a row for each time or condition.
        starts: the number of starting points. The first has the declared values.
        seed: the seed of the other starting points.
        time: the time column; by default `t` or `time`.
        by: the column that separates runs which share the parameters; by default `experiment`.
        rename: the column for each name in the program that differs from it, as in `{"I": "cases"}`.
        weights: a column by which each row's squared residuals are multiplied.
        scale: divide each column's residuals by its "std", "range" or "max".
        dt: the longest step of an SDE.
    """
    check_effort(starts, seed)
    check_step(dt)
    program = load_program(program)
    if program.increments and (weights or scale != "none"):
        raise DataError("an SDE's likelihood weights its own cells, so it takes neither --weights nor --scale")
    dataset = Dataset(data, time=time, by=by, rename=rename, weights=weights, scale=scale)
    if program.increments:
        return _fit_sde(program, dataset, _comparisons(program, dataset), starts, seed, dt)
    return fit_comparing(program, dataset, _comparisons(program, dataset), starts=starts, seed=seed)


def _bound(
    program: Program, dataset: Dataset, compared: Mapping[str, Observation]
) -> tuple[Binding, Unknowns, FitResult]:
    """The last is the result of a fit that has no value."""
    binding = dataset.bind(program, [Target(column, observation.scale) for column, observation in compared.items()])
    if not (cells := cell_count(binding.rows)):
        raise DataError("nothing to compare: every measurement has a weight of zero or lacks an input")
    sought, names = Unknowns(program, binding.rows, list(compared.values())), {o.name: c for c, o in compared.items()}
    return binding, sought, FitResult(*OUTCOMES[Fate.DIVERGED], names, cells, sought.count, 0, program, dataset)


def _fit_sde(
    program: Program, dataset: Dataset, compared: Mapping[str, Observation], starts: int, seed: int, dt: float | None
) -> FitResult:
    # A hidden state starts at zero, as it does in a free run.
    hidden = {state.name for state in program.states if state.initial is None} - {o.name for o in compared.values()}
    started = replace(program, states=tuple(replace(s, initial=0.0) if s.name in hidden else s for s in program.states))
    binding, sought, result = _bound(started, dataset, compared)
    points = sought.draw(starts, seed)
    result = replace(result, program=program, starts=points.shape[1])
    if found := SdeFit(started, binding, compared, sought, dt).run(points):
        n, residuals = cell_count(found.rows), _residuals(result, binding, found.rows, found.predicted)
        result = replace(
            _with_values(result, sought, points, found.theta, found.information),
            status="ok", message="", n=n, sse=float((residuals["residual"] ** 2).sum()), nll=found.nll,
            bic=2 * found.nll + result.k * math.log(n), starts_agreed=found.agreed, converged=found.converged,
            residuals=residuals,
        )  # fmt: skip
    notes = [f"Fitted by likelihood, in steps of {found.step:.3g}. Residuals are one row ahead."] if found else []
    if hidden:
        notes.append(f"{', '.join(sorted(hidden))}: not measured, and taken to start at zero.")
    return replace(result, notes=[*notes, *_notes(result, binding)])


def fit_comparing(
    program: Program, dataset: Dataset, compared: Mapping[str, Observation], *, starts: int = 1, seed: int = 0,
    first_start: Floats | None = None,
) -> FitResult:  # fmt: skip
    """Fit to the given columns. `first_start` has a value for each unknown."""
    binding, _, result = _bound(program, dataset, compared)
    problem = build_problem(
        program, binding.rows, list(compared.values()), binding.first_states, starts=starts, seed=seed
    )
    if first_start is not None:
        problem.starts[: problem.unknowns, 0] = first_start
    (solution,) = search([problem], THOROUGH, lone_worker())
    status, message = OUTCOMES[solution.fate]
    result = replace(result, status=status, message=message, starts=problem.starts.shape[1])
    if result.status == "ok":
        result = _with_estimates(result, problem, solution, binding)
    return replace(result, notes=list(_notes(result, binding, solution)))


def fit_each(program: ProgramLike, data: TableLike, each: str, **options: Any) -> dict[str, FitResult]:
    """Fit separately to each group of rows that shares a value in the column `each`. Takes `fit`'s options.

    A group that cannot be fitted gets the status `data_error`, unless that is so for all of them.
    """
    program, whole = load_program(program), load_table(data)
    groups = Dataset(whole, by=Columns(whole.columns, None, None, None, {}).find(each, "--each"))
    results, errors = {}, []
    for run, table in groups.table.groupby(groups.run):
        label = groups.run_names[run]  # type: ignore[call-overload]
        try:
            results[label] = fit(program, table, **options)
        except DataError as error:
            errors.append(error)
            results[label] = FitResult("data_error", str(error), {}, 0, 0, 0, program, groups)
    if len(errors) == len(results):
        raise errors[0]
    return results


def _comparisons(program: Program, dataset: Dataset) -> dict[str, Observation]:
    """Each column to compare, and how."""
    columns = dataset.columns
    columns.check_renamed(program)
    declared = {observation.name: observation for observation in program.observations}
    predicted = columns.predicted(program)
    for name in declared.keys() - predicted.values():
        raise DataError(f"{name} is observed, but has no column. Pass --map {name}=COLUMN. {columns.listing()}")
    compared = {c: declared.get(name, Observation(name)) for c, name in predicted.items() if dataset.has_values(c)}
    if not compared:
        raise columns.nothing_to_compare(program)
    lacking = [observation.name for observation in compared.values() if observation.sd is None]
    if 0 < len(lacking) < len(compared) and not program.increments:
        raise DataError(f"some compared columns have a noise level, so all need one. Add: observe {lacking[0]} sd ...")
    return compared


def _with_values(
    result: FitResult, sought: Unknowns, starts: Floats, theta: Floats, curvature: Floats, sse: float | None = None
) -> FitResult:
    """With `sse`, the noise level is estimated from it. Otherwise the curvature is Fisher's information."""
    names, bounds = sought.names(result.dataset.run_names), sought.bounds
    free = (theta > bounds[:, 0]) & (theta < bounds[:, 1])
    freedom = result.n - int(free.sum())
    variance = 1.0 if sse is None else sse / freedom if freedom > 0 else math.nan
    errors = np.full(len(theta), np.nan)
    errors[free] = standard_errors(curvature[np.ix_(free, free)], variance)
    params, vague = dict(zip(names, theta.tolist(), strict=True)), undetermined(theta, errors, bounds, starts)
    return replace(
        result,
        params=params,
        stderr=dict(zip(names, errors.tolist(), strict=True)),
        at_bound=[name for name, is_free in zip(names, free, strict=True) if not is_free],
        undetermined=[name for name, flag in zip(names, vague, strict=True) if flag],
        program=result.program.with_values({name: value for name, value in params.items() if "[" not in name}),
    )


def _with_estimates(result: FitResult, problem: Problem, solution: Solution, binding: Binding) -> FitResult:
    rows, sse = problem.rows, None if problem.has_noise_levels else solution.sse
    return replace(
        _with_values(result, problem.sought, problem.starts, solution.theta, solution.curvature, sse),
        sse=solution.sse,
        bic=bic(solution.sse, rows, result.k),
        nll=negative_log_likelihood(rows, solution.readouts) if problem.has_noise_levels else None,
        starts=solution.starts,
        starts_agreed=solution.agreed,
        converged=solution.converged,
        residuals=_residuals(result, binding, binding.rows, solution.readouts),
    )


def _residuals(result: FitResult, binding: Binding, rows: Rows, readouts: Floats) -> pd.DataFrame:
    """`row` is a position in the table. Values are on the scale of comparison, and without weights."""
    row, target = np.nonzero(rows.weights)
    observed, predicted = rows.observed[row, target], readouts[row, target]
    cells = {"row": binding.positions[row], "name": np.array(list(result.compared))[target]}
    frame = pd.DataFrame(cells | {"observed": observed, "predicted": predicted, "residual": observed - predicted})
    return frame.sort_values("row", kind="stable", ignore_index=True)


def _notes(result: FitResult, binding: Binding, solution: Solution | None = None) -> Iterator[str]:
    dataset, program = result.dataset, result.program
    if binding.first_states and not program.increments:
        yield (
            f"The initial values of {', '.join(binding.first_states)} come from each experiment's first row, "
            "and are taken as exact. If that row is noisy, fit them, or the standard errors will be too small."
        )
    yield from dataset.notes([program], result.compared.values())
    if binding.dropped:
        yield f"{binding.dropped} row(s) lack an input and were left out."
    if program.states and dataset.has_repeated_times():
        yield "Rows with the same time are taken as replicates. If they are separate runs, pass --by NAME."
    for jump, fires in zip(program.jumps, binding.rows.feeds[:, len(program.inputs) :].T, strict=True):
        if len(fires) > 2 and fires.all():
            yield f"The jump of {jump.state} fires at every row. Leave its input empty where there is no dose."
    if result.status != "ok":
        return
    if solution and solution.stiff:
        yield "The equations are stiff, and were solved implicitly."
    if not result.converged:
        yield "The best start was still improving when its iterations ran out."
    if solution and solution.rival is not None and not result.undetermined:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in zip(result.params, solution.rival, strict=True))
        yield f"Other values fit equally well: {values[:300]}. Narrower ranges can rule them out."
    if result.starts_agreed == 1 and result.starts > 1:
        yield "Only one start found this optimum, so there may be a better one. Try more --starts."
