"""`unsatz simulate`"""

from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import (
    By,
    Map,
    OutputTable,
    ProgramFile,
    Seed,
    Step,
    Time,
    Values,
    check_outputs,
    named_numbers,
    pairs,
    use_compilation_cache,
)
lazy from unsatz_jax.analysis import simulate as simulation
lazy from unsatz_jax.data.tables import write_csv


def simulate(
    program: ProgramFile,
    until: Annotated[float | None, typer.Option(metavar="T", help="The last time.")] = None,
    every: Annotated[float | None, typer.Option(metavar="DT", help="The spacing of the rows.")] = None,
    at: Annotated[Path | None, typer.Option(metavar="DATA", help="Give a row for each row of this table.")] = None,
    out: OutputTable = None,
    values: Values = None,
    paths: Annotated[int, typer.Option(metavar="N", help="The number of paths of an SDE.")] = 1,
    dt: Step = None,
    seed: Seed = 0,
    rtol: Annotated[float, typer.Option(metavar="R", help="The relative tolerance of an ODE's steps.")] = 1e-9,
    time: Time = None,
    by: By = None,
    rename: Map = None,
) -> None:
    """Run a program, and write a column for each state and output."""
    check_outputs([out], [program, at])
    params = named_numbers(values, "--set")
    use_compilation_cache(gpu=False)
    table = simulation.simulate(
        program, at, until=until, every=every, params=params, paths=paths, dt=dt, seed=seed, rtol=rtol,
        time=time, by=by, rename=pairs(rename, "--map"),
    )  # fmt: skip
    print(write_csv(table, out) or "", end="")
