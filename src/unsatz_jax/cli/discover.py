"""`unsatz discover` and `unsatz baselines`"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import (
    AsJson,
    By,
    DataFile,
    Seed,
    Time,
    check_outputs,
    listed,
    print_json,
    use_compilation_cache,
)
from unsatz_jax.cli.display import print_blocks
from unsatz_jax.cli.resuming import journal_for
from unsatz_jax.data.files import write_text
lazy from unsatz_jax.discovery import discover as search

Inputs = Annotated[list[str] | None, typer.Option(metavar="A,B", help="A law's inputs. Without them, ODEs.")]
Targets = Annotated[list[str] | None, typer.Option(metavar="Y,Z", help="The columns to explain. Default: the others.")]
Terms = Annotated[list[str] | None, typer.Option("--term", metavar="TEMPLATE", help="A further term, as erf(k*x).")]


def discover(
    data: DataFile,
    inputs: Inputs = None,
    targets: Targets = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="The time limit, apart from compiling.")] = 30.0,
    terms: Terms = None,
    out: Annotated[Path | None, typer.Option(metavar="F.uz", help="Write the chosen program here too.")] = None,
    seed: Seed = 0,
    time: Time = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Search for a law or a system of ODEs that explains a table."""
    check_outputs([out], [data])
    use_compilation_cache(gpu=False)
    with journal_for(out, "discover", data, inputs, targets) as journal:
        found = search.discover(
            data, inputs=listed(inputs), targets=listed(targets), seconds=seconds, terms=terms or (), seed=seed,
            time=time, by=by, journal=journal,
        )  # fmt: skip
        if as_json:
            print_json(found.to_dict())
        else:
            print_blocks(found.blocks())
        if out:
            write_text(out, str(found.program))


def baselines(
    data: DataFile,
    inputs: Inputs = None,
    targets: Targets = None,
    count: Annotated[int, typer.Option(metavar="N", help="The most programs to make.")] = 1000,
    near: Annotated[Path | None, typer.Option(metavar="PROGRAM", help="A textbook law, and its neighbours.")] = None,
    kinds: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these kinds.")] = None,
    terms: Terms = None,
    out: Annotated[Path | None, typer.Option(metavar="F.jsonl", help="Write here, not to standard output.")] = None,
    seed: Seed = 0,
    time: Time = None,
    by: By = None,
) -> None:
    """Make simple programs for a table, as JSON Lines for `score`."""
    check_outputs([out], [data, near])
    found = search.baselines(
        data, inputs=listed(inputs), targets=listed(targets), count=count, near=near, kinds=listed(kinds) or None,
        terms=terms or (), seed=seed, time=time, by=by,
    )  # fmt: skip
    text = "".join(json.dumps({"id": each.id, "program": str(each.program)}) + "\n" for each in found)
    if out:
        write_text(out, text)
        print(f"wrote {len(found):,} programs to {out}", file=sys.stderr)
    else:
        print(text, end="")
