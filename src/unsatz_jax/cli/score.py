"""`unsatz score`"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd
lazy from rich.console import Console
lazy from rich.table import Column, Table

from unsatz_jax.cli.common import (
    AsJson,
    By,
    Cluster,
    DataFile,
    Map,
    Scale,
    Scaling,
    Seed,
    Starts,
    Time,
    Weights,
    check_outputs,
    listed,
    pairs,
    print_json,
    use_compilation_cache,
)
from unsatz_jax.cli.display import printable, progress_bar, say
lazy from unsatz_jax.analysis import score as scoring
lazy from unsatz_jax.analysis.ranking import cell_text, comparison
lazy from unsatz_jax.report.figures import plot_fit


def score(
    programs: Annotated[Path, typer.Argument(help='A folder of .uz files, or JSON Lines of {"id", "program"}.')],
    data: DataFile,
    out: Annotated[
        Path | None, typer.Option(metavar="F.csv", help="Write every row here. An interrupted run then resumes.")
    ] = None,
    targets: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The columns to compare, if not those that most predict.")
    ] = None,
    log: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Targets to compare on a log scale.")] = None,
    test: Annotated[Path | None, typer.Option(metavar="DATA", help="Held-out data, for a test_sse.")] = None,
    starts: Starts = 16,
    seed: Seed = 0,
    time: Time = None,
    by: By = None,
    rename: Map = None,
    weights: Weights = None,
    scale: Scaling = Scale.none,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="The rows to show.")] = 10,
    plot: Annotated[Path | None, typer.Option(metavar="F.png", help="Draw the fit of the best program.")] = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Fit many programs to one table, and rank them by BIC."""
    check_outputs([out], [programs, data, test], plot)
    use_compilation_cache(gpu=cluster is None)
    options: dict[str, Any] = {"time": time, "by": by, "weights": weights, "scale": scale.value}
    options |= {"rename": pairs(rename, "--map"), "log": listed(log)}
    try:
        with progress_bar("Fitting") as progress:
            ranking = scoring.score(
                programs, data, targets=listed(targets), test=test, starts=starts, seed=seed, out=out,
                cluster=cluster, progress=progress, **options,
            )  # fmt: skip
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to go on." if out else "Interrupted.", file=sys.stderr)
        raise typer.Exit(130) from None
    say("\n".join([comparison(ranking), *ranking.attrs["notes"]]), aside=as_json)
    if as_json:
        print_json(ranking.to_dict("records"))
    else:
        _show(ranking, top)
    if plot and ranking["status"].iloc[0] == "ok":
        plot_fit(scoring.refit(ranking, programs, data, **options), plot, title=f"rank 1: {ranking['id'].iloc[0]}")


def _show(ranking: pd.DataFrame, top: int) -> None:

    def text(value: object) -> str:
        return printable(cell_text(value)[:200])

    console = Console(markup=False, emoji=False, highlight=False)
    ranked, failed = ranking[ranking["status"] == "ok"], ranking[ranking["status"] != "ok"]
    figures = [name for name in ("sse", "bic", "test_sse", "k") if name in ranking]
    headers = [Column(name, justify="right", no_wrap=True) for name in figures]
    table = Table(
        Column("rank", justify="right"), Column("id", overflow="fold", max_width=50), *headers, "params", box=None
    )
    for row in ranked.head(top).to_dict("records"):
        table.add_row(*(text(row[name]) for name in ("rank", "id", *figures, "params")))
    if table.row_count:
        console.print(table)
    console.print(", ".join(f"{count} {status}" for status, count in ranking["status"].value_counts().items()))
    for row in failed.groupby("status").head(min(top, 3)).to_dict("records"):
        console.print(text(f"{row['id']}: {row['status']}: {row['message']}"), soft_wrap=True)
