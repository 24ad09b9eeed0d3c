"""`unsatz enso`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, Cluster, Seed, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_blocks, progress_bar
from unsatz_jax.cli.enso_data import fetch, indices
from unsatz_jax.cli.enso_exam import exam, regrade
from unsatz_jax.cli.enso_options import Obs, check_enso_outputs
from unsatz_jax.cli.enso_simplify import simplify
from unsatz_jax.cli.enso_tune import tune
from unsatz_jax.cli.resuming import journal_for
lazy from unsatz_jax import enso
lazy from unsatz_jax.data.tables import write_csv
lazy from unsatz_jax.enso.entrants import load_one
lazy from unsatz_jax.enso.summary import grade_blocks, plume_blocks
lazy from unsatz_jax.report.enso_figures import plot_plume
lazy from unsatz_jax.report.enso_page import report_grades

app = typer.Typer(
    help="Grade, tune and simplify stochastic models of El Niño, and forecast with them.", no_args_is_help=True
)

_MODEL = "A .uz file, a submission folder, or a built-in name"
Trust = Annotated[bool, typer.Option("--trust", help="Run a submission's code without isolation.")]
TimeLimit = Annotated[float, typer.Option(metavar="SECONDS", help="For each of a submission's experiments.")]
MemoryLimit = Annotated[float, typer.Option(metavar="GB", help="For each of a submission's experiments.")]
Out = Annotated[Path | None, typer.Option(metavar="F.csv", help="Write the table here too.")]


@app.command()
def grade(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help=f"{_MODEL}; or a folder or JSON Lines of many.")
    ],
    obs: Obs = None,
    seed: Annotated[int, typer.Option(metavar="S", help="The first seed. 0 is the paper's.")] = 0,
    seeds: Annotated[int, typer.Option(metavar="N", help="Average this many seeds, for error bars and ranks.")] = 1,
    params: Annotated[Path | None, typer.Option(metavar="TABLE", help="Grade each row as a parameter set.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="F.html", help="Draw the diagnostics on one page.")] = None,
    out: Out = None,
    trust: Trust = False,
    time_limit: TimeLimit = 1200.0,
    memory_limit: MemoryLimit = 4.0,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Give models the exam's scores. After an interruption, the same command goes on."""
    # Starting a GPU takes longer than grading a few models.
    collections = [model for model in models if os.path.exists(model) and not model.endswith(".uz")]  # noqa: PTH110
    use_compilation_cache(gpu=cluster is None and (bool(params or collections) or len(models) >= 64))
    check_enso_outputs([out, report], [params, *models], obs)

    with journal_for(out or report, "grade", models, params) as journal:
        with progress_bar("Grading", least=16) as progress:
            grades = enso.grade_many(
                models, obs, params=params, seed=seed, seeds=seeds, evidence=bool(report), progress=progress,
                isolation=enso.Isolation(trust, time_limit, memory_limit), cluster=cluster, journal=journal,
            )  # fmt: skip
        standings, lone = enso.standings(grades), len(grades) == 1 and not params
        if as_json:
            print_json(standings[0].to_dict() if lone else [standing.to_dict() for standing in standings])
        if lone and grades[0].status in ("parse_error", "invalid"):
            load_one(models[0])  # raises the error, with its caret
        if not as_json:
            print_blocks(grade_blocks(standings))
        if out:
            write_csv(enso.to_frame(grades), out)
        if report:
            report_grades(grades, report)
    if not any(grade.status == "ok" for grade in grades):
        raise typer.Exit(1)


@app.command()
def show(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Without one, list them.")] = None,
    card: Annotated[bool, typer.Option("--card", help="Print its model card.")] = False,
) -> None:
    """Print a built-in model's text."""
    print(enso.show(name, card=card) if name else "\n".join([*enso.builtin_names(), ""]), end="")


@app.command()
def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A .uz file or a built-in name.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to make.")],
) -> None:
    """Write a program as a submission folder in the authors' format."""
    print(f"wrote {enso.export(model, out)}", file=sys.stderr)


@app.command()
def forecast(
    model: Annotated[str, typer.Argument(metavar="[MODEL]", help=f"{_MODEL}.")] = "top-agent",
    obs: Obs = None,
    start: Annotated[str | None, typer.Option("--from", metavar="YYYY-MM", help="Default: the latest month.")] = None,
    leads: Annotated[int, typer.Option(metavar="N", help="Months ahead.")] = 12,
    members: Annotated[int, typer.Option(metavar="N", help="The size of the ensemble.")] = 1000,
    seed: Seed = 0,
    out: Out = None,
    plot: Annotated[Path | None, typer.Option(metavar="F.png", help="Draw the plume.")] = None,
    trust: Trust = False,
    time_limit: TimeLimit = 1200.0,
    memory_limit: MemoryLimit = 4.0,
    as_json: AsJson = False,
) -> None:
    """Run an ensemble from the latest observed month."""
    use_compilation_cache(gpu=False)
    check_enso_outputs([out], [model], obs, plot)

    isolation = enso.Isolation(trust, time_limit, memory_limit)
    plume = enso.forecast(model, obs, start=start, leads=leads, members=members, seed=seed, isolation=isolation)
    if as_json:
        print_json(plume.to_dict())
    else:
        print_blocks(plume_blocks(plume))
    if out:
        write_csv(plume.table, out)
    if plot:
        plot_plume(plume, plot)


for command in (tune, simplify, fetch, indices, exam, regrade):
    app.command()(command)
