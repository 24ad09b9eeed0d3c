"""What the jobs share that run a program with known parameters, and answer for each row of a table."""

from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.data.dataset import Dataset
from unsatz_jax.data.tables import TableLike
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Program


def with_run_values(program: Program, values: dict[str, float], runs: list[str]) -> tuple[Program, dict[str, Floats]]:
    """The program with the given values, and each parameter's value in each run."""
    per_run = {p.name for p in program.params if p.per_experiment}
    own = {key: value for key, value in values.items() if "[" in key and key.partition("[")[0] in per_run}
    program = program.with_values({key: value for key, value in values.items() if key not in own})
    for key, value in own.items():
        name, _, label = key.removesuffix("]").partition("[")
        if label not in runs:
            raise DataError(f"{key}: the table has no experiment {label}")
        program.with_values({name: value})  # checks the range
    run_values = {}
    for parameter in program.params:
        found = [own.get(f"{parameter.name}[{run}]", parameter.value) for run in runs]
        if None in found:
            name = parameter.name
            raise DataError(f"the parameter {name} has no value. Write param {name} = ..., or pass --set {name}=VALUE.")
        run_values[parameter.name] = np.array(found, float)
    return program, run_values


def result_frame(
    program: Program, dataset: Dataset, given: TableLike | None, results: dict[str, Floats]
) -> pd.DataFrame:
    """The experiment, time and input columns before the results, which have each row once for each path."""
    columns, found, rows = dataset.columns, dataset.columns.match(program), len(dataset.table)
    numeric = [*([columns.time] if program.states else []), *(found[v.name] for v in program.inputs)]
    leading: dict[Any, Any] = {name: dataset.values(name) for name in numeric}
    if columns.time in leading and dataset.dates is not None:
        leading[columns.time] = dataset.table[columns.time].to_numpy()
    if columns.by and columns.by not in leading:
        leading = {columns.by: dataset.table[columns.by].to_numpy()} | leading
    if (paths := len(next(iter(results.values()))) // rows) > 1:
        label = "path_" if "path" in (*leading, *results) else "path"
        leading = {label: np.repeat(np.arange(paths), rows)} | {k: np.tile(own, paths) for k, own in leading.items()}
    keeps_index = isinstance(given, pd.DataFrame) and paths == 1 and not any(given.index.names)
    named = {f"{name}_" if name in results else name: own for name, own in leading.items()}
    return pd.DataFrame(named | results, index=dataset.table.index if keeps_index else None, copy=paths == 1)
