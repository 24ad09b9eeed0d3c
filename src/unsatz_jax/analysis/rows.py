"""What the jobs share that run a program with known parameters, and answer for each row of a table."""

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


def result_frame(program: Program, dataset: Dataset, given: TableLike | None, results: pd.DataFrame) -> pd.DataFrame:
    """The experiment, time and input columns before the results, which have each row once for each path."""
    columns, found, paths = dataset.columns, dataset.columns.match(program), len(results) // len(dataset.table)
    numeric = [*([columns.time] if program.states else []), *(found[v.name] for v in program.inputs)]
    frame = pd.DataFrame({name: dataset.values(name) for name in numeric}, index=range(len(dataset.table)))
    if columns.by and columns.by not in frame:
        frame.insert(0, columns.by, dataset.table[columns.by].to_numpy())
    if paths > 1:
        frame = frame.iloc[np.tile(frame.index, paths)].reset_index(drop=True)
        label = "path_" if "path" in (*frame, *results) else "path"
        frame.insert(0, label, np.repeat(np.arange(paths), len(dataset.table)))
    frame = pd.concat([frame.rename(columns={name: f"{name}_" for name in results}), results], axis=1)
    keeps_index = isinstance(given, pd.DataFrame) and paths == 1 and not any(given.index.names)
    return frame.set_axis(dataset.table.index) if keeps_index else frame
