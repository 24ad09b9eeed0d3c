"""`unsatz report`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, listed, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_blocks, progress_bar
lazy from unsatz_jax.report.runs import report_runs

_RUNS = "Folders of runs or exams, folders that hold those, or single transcripts."
_FLOOR = (
    "Built-in players to play where the runs lack them: prior-only (the default), fixed-search, adaptive-search, "
    "all or none."
)


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUNS...", help=_RUNS)],
    out: Annotated[Path | None, typer.Option(metavar="F.html", help="Write the page, with every episode.")] = None,
    floor: Annotated[list[str] | None, typer.Option(metavar="NAME,...", help=_FLOOR)] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="For the final search of the floor's searchers.")] = 10.0,
    keep_floor: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the floor's transcripts, so that it is played only once.")
    ] = None,
    by_run: Annotated[bool, typer.Option("--by-run", help="Keep a player's runs apart.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare the players of saved runs and exams, in leaderboards and as one HTML page."""
    use_compilation_cache(gpu=False)

    with progress_bar("Reading", least=16) as progress:
        found = report_runs(
            runs, out, floor=listed(floor) or None, seconds=seconds, keep_floor=keep_floor, by_run=by_run,
            progress=progress,
        )  # fmt: skip
    if as_json:
        print_json(found.to_dict())
        return
    print_blocks(found.blocks())
    print(f"wrote {out}" if out else "--out F.html writes the whole report.", file=sys.stderr)
