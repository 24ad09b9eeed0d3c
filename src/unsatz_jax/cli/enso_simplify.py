"""`unsatz enso simplify`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_blocks, progress_bar
from unsatz_jax.cli.enso_options import Obs, check_enso_outputs
from unsatz_jax.cli.resuming import journal_for
lazy from unsatz_jax import enso
lazy from unsatz_jax.enso.simplification_summary import simplification_blocks


def simplify(
    program: Annotated[str, typer.Argument(metavar="PROGRAM", help="A .uz file or a built-in name.")],
    obs: Obs = None,
    seed: Annotated[int, typer.Option(metavar="S", help="The first of the search's three seeds.")] = 0,
    seeds: Annotated[int, typer.Option(metavar="N", help="Confirm the finalists on this many further seeds.")] = 8,
    out: Annotated[Path | None, typer.Option(metavar="F.uz", help="Write the chosen reduction here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the smallest part of a model that scores as well, and name its mechanism."""
    use_compilation_cache(gpu=False)
    check_enso_outputs([out], [program], obs)

    with journal_for(out, "simplify", program) as journal:
        with progress_bar("Simplifying") as progress:
            found = enso.simplify(program, obs, seed=seed, seeds=seeds, progress=progress, journal=journal)
        if as_json:
            print_json(found.to_dict())
        else:
            print_blocks(simplification_blocks(found))
        if out and found.chosen:
            found.chosen.save(out)
            print(f"wrote {out}", file=sys.stderr)
    if found.chosen is None:
        raise typer.Exit(1)
