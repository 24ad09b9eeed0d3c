"""`unsatz enso tune`"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, Seed, print_json, use_compilation_cache
from unsatz_jax.cli.display import printable, progress_bar
from unsatz_jax.cli.enso_options import Obs, check_enso_outputs, span_of_years
from unsatz_jax.errors import DataError
lazy from unsatz_jax import enso
lazy from unsatz_jax.enso.tuning import listed_scores

_LOGGED_EVERY = 50


class Track(StrEnum):
    exam = "exam"
    open = "open"


def tune(
    program: Annotated[str, typer.Argument(metavar="PROGRAM", help="A .uz file or a built-in name, with parameters.")],
    obs: Obs = None,
    track: Annotated[Track, typer.Option(help="exam sees 1980-2014; open also earlier SST and events.")] = Track.exam,
    out: Annotated[
        Path | None, typer.Option(metavar="F.uz", help="Default: NAME-TRACK.uz, in the current folder.")
    ] = None,
    steps: Annotated[int, typer.Option(metavar="N", help="Of gradient ascent. 0 gives the regression.")] = 600,
    anchor: Annotated[float, typer.Option(metavar="A", help="How firmly to hold to the regression.")] = 1e-4,
    hold_out: Annotated[str | None, typer.Option(metavar="YYYY-YYYY", help="Hide these years, and score them.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Fit a model's parameters to the exam by gradient. After an interruption, the same command goes on."""
    target, span = out or Path(f"{Path(program).stem}-{track.value}.uz"), span_of_years(hold_out, "--hold-out")
    years = range(span[0], span[1] + 1) if span else range(0)
    if out is None and target.exists():
        raise DataError(f"{target} exists. Pass --out, with that name to replace it.")
    check_enso_outputs([target], [program], obs)
    use_compilation_cache(gpu=False)

    with progress_bar("Regressing and compiling") as bar:

        def progress(done: int, scores: dict[str, float]) -> None:
            bar(done, steps, *[f"Rehearsed composite {scores['composite']:.3f}"] if scores else [])
            if scores and done % _LOGGED_EVERY == 0:
                print(f"step {done}: {listed_scores(scores)}", file=sys.stderr)

        tuned = enso.tune(
            program, obs, track=track.value, steps=steps, anchor=anchor, hold_out=years, seed=seed, out=target,
            progress=progress,
        )  # fmt: skip
    if as_json:
        print_json(tuned.to_dict() | {"out": str(target)})
        return
    print(*map(printable, tuned.sentences()), sep="\n")
    if tuned.steps < steps:
        print(f"The models after step {tuned.steps:,} were unstable.")
    print(printable(f"Wrote {target}. For the exam's own scores, grade it."))
