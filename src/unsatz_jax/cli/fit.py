"""`unsatz fit`"""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from unsatz_jax.cli.common import (
    AsJson,
    By,
    DataFile,
    Map,
    ProgramFile,
    Scale,
    Scaling,
    Seed,
    Starts,
    Step,
    Time,
    Weights,
    check_outputs,
    pairs,
    print_json,
    use_compilation_cache,
)
from unsatz_jax.cli.display import say
lazy from unsatz_jax.analysis import fit as fitting
lazy from unsatz_jax.report.figures import plot_fit


def fit(
    program: ProgramFile,
    data: DataFile,
    starts: Starts = 64,
    seed: Seed = 0,
    time: Time = None,
    by: By = None,
    each: Annotated[str | None, typer.Option(metavar="NAME", help="Fit each group of this column separately.")] = None,
    rename: Map = None,
    weights: Weights = None,
    scale: Scaling = Scale.none,
    dt: Step = None,
    plot: Annotated[Path | None, typer.Option(metavar="F.png", help="Draw the fit and its residuals.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a program's parameters to a table."""
    check_outputs([], [program, data], plot)
    use_compilation_cache()
    options: dict[str, Any] = {"starts": starts, "seed": seed, "time": time, "by": by, "weights": weights}
    options |= {"rename": pairs(rename, "--map"), "scale": scale.value, "dt": dt}
    results = fitting.fit_each(program, data, each, **options) if each else {"": fitting.fit(program, data, **options)}
    if not as_json:
        say("\n\n".join(f"{each} {label}\n{result}" if each else str(result) for label, result in results.items()))
    else:
        remarks = (line for r in results.values() if r.compared for line in (r.comparison(), *r.notes))
        say("\n".join(dict.fromkeys(remarks)), aside=True)
        print_json([{"group": label, **r.to_dict()} for label, r in results.items()] if each else results[""].to_dict())
    if plot:
        for number, (label, result) in enumerate(results.items(), 1):
            suffix = f"-{label if re.fullmatch(r'[A-Za-z0-9_.]{1,40}', label) else f'group-{number}'}" if each else ""
            if result.status == "ok":
                plot_fit(result, plot.with_stem(plot.stem + suffix), title=f"{each} {label}" if each else program.name)
    if any(result.status != "ok" for result in results.values()):
        raise typer.Exit(1)
