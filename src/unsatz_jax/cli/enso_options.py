"""What the `unsatz enso` commands share."""

from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import check_outputs

Obs = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A folder of observations, or twin for a synthetic record. Default: as fetched."),
]


def check_enso_outputs(outputs: list[Path | None], inputs: list[str | Path | None], obs: str | None) -> None:
    from unsatz_jax.enso.sources import CSV_FILES

    check_outputs(outputs, [*map(Path, filter(None, inputs)), *(Path(obs or "", name) for name in CSV_FILES if obs)])
