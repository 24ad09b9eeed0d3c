"""`unsatz budget`"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, Cluster, Seed, check_outputs, listed, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_blocks, progress_bar
from unsatz_jax.cli.resuming import journal_for
from unsatz_jax.cli.worlds import WORLD
from unsatz_jax.data.blocks import Table
from unsatz_jax.errors import DataError
lazy from unsatz_jax.report.budget_page import report_budgets
lazy from unsatz_jax.worlds.budget_cards import card_paths, save_budgets
lazy from unsatz_jax.worlds.budget_summary import budget_blocks, table
lazy from unsatz_jax.worlds.budgets import calibrate, stored_budgets
lazy from unsatz_jax.worlds.catalog import card_files


def budget(
    worlds: Annotated[list[str], typer.Argument(metavar="WORLD...", help=WORLD)],
    ladder: Annotated[str, typer.Option(metavar="N,N,...", help="The budgets to try.")] = "4,8,16,32,64",
    replicates: Annotated[int, typer.Option(metavar="N", help="Random designs at each budget.")] = 50,
    noise: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of each readout's spread. Default: the card's noise.")
    ] = None,
    rivals: Annotated[int, typer.Option(metavar="N", help="Baseline programs to screen.")] = 1000,
    kept: Annotated[int, typer.Option(metavar="N", help="How many of the best rivals meet every replicate.")] = 30,
    seed: Seed = 0,
    save: Annotated[
        bool, typer.Option("--save", help="Store the results, and the public budget, in the cards.")
    ] = False,
    stored: Annotated[bool, typer.Option("--stored", help="Show what the cards hold, and measure nothing.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="F.html", help="Draw the curves.")] = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Measure how many experiments each world needs. After an interruption, the same command goes on."""
    use_compilation_cache()

    if stored and save:
        raise DataError("--stored measures nothing, so there is nothing to --save")
    try:
        sizes = sorted(set(map(int, listed([ladder]))))
    except ValueError:
        raise DataError(f"--ladder takes whole numbers, such as 4,8,16, not {ladder[:50]!r}") from None
    check_outputs([report], [*(card_paths(worlds).values() if save else card_files(worlds))])
    with nullcontext() if stored else journal_for(report, "budget", worlds) as journal:
        if stored:
            if not (results := stored_budgets(worlds)):
                raise DataError("these cards hold no calibration. Measure one with --save in place of --stored.")
        else:
            with progress_bar("Calibrating") as progress:
                results = calibrate(
                    worlds, ladder=sizes, replicates=replicates, noise=noise, rivals=rivals, kept=kept, seed=seed,
                    cluster=cluster, progress=progress, journal=journal,
                )  # fmt: skip
        if as_json:
            print_json([result.to_dict() for result in results])
        else:
            detailed = results if len(results) <= 2 else []
            print_blocks([Table(table(results)), *(block for result in detailed for block in budget_blocks(result))])
        for card in save_budgets(results, worlds) if save else ():
            print(f"saved {card.name}, whose public budget is {card.public.budget}", file=sys.stderr)
        if report:
            report_budgets(results, report)
