"""`unsatz smooth`"""

from typing import Annotated

import typer

from unsatz_jax.cli.common import (
    By,
    DataFile,
    Map,
    OutputTable,
    ProgramFile,
    Seed,
    Step,
    Time,
    check_outputs,
    named_numbers,
    pairs,
    use_compilation_cache,
)
from unsatz_jax.cli.display import say
lazy from unsatz_jax.analysis import smooth as smoothing
lazy from unsatz_jax.data.tables import write_csv


def smooth(
    program: ProgramFile,
    data: DataFile,
    out: OutputTable = None,
    sd: Annotated[
        list[str] | None, typer.Option("--sd", metavar="NAME=SD", help="The noise level of a measured state or output.")
    ] = None,
    spread: Annotated[
        list[str] | None, typer.Option(metavar="NAME=SD", help="The uncertainty of a state's initial value.")
    ] = None,
    members: Annotated[int, typer.Option(metavar="N", help="The size of the ensemble.")] = 1000,
    lag: Annotated[int | None, typer.Option(metavar="N", help="The later rows that inform each row.")] = None,
    values: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter or constant.")
    ] = None,
    dt: Step = None,
    seed: Seed = 0,
    time: Time = None,
    by: By = None,
    rename: Map = None,
) -> None:
    """Estimate an SDE's states, hidden ones too, from noisy measurements."""
    check_outputs([out], [program, data])
    use_compilation_cache(gpu=False)
    table = smoothing.smooth(
        program, data, sd=named_numbers(sd, "--sd"), spread=named_numbers(spread, "--spread"),
        params=named_numbers(values, "--set"), members=members, lag=lag, dt=dt, seed=seed, time=time, by=by,
        rename=pairs(rename, "--map"),
    )  # fmt: skip
    observed = ", ".join(n if n == c else f"{n} (column {c})" for n, c in table.attrs["observed"].items())
    say("\n".join([f"observed: {observed}; lag: {table.attrs['lag']} rows", *table.attrs["notes"]]), aside=True)
    print(write_csv(table, out) or "", end="")
