"""What the `unsatz enso` commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import check_outputs
from unsatz_jax.errors import DataError
lazy from unsatz_jax.enso.sources import CSV_FILES

Obs = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A folder of observations, or twin for a synthetic record. Default: as fetched."),
]


def span_of_years(text: str | None, option: str) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,4})\s*[-–:,]\s*(\d{1,4})", text.strip())) or int(match[1]) > int(match[2]):
        raise DataError(f"{option} takes the first year and then the last, such as 1981-2010, not {text!r}")
    return int(match[1]), int(match[2])


def check_enso_outputs(
    outputs: list[Path | None], inputs: list[str | Path | None], obs: str | None, plot: Path | None = None
) -> None:
    observed = [Path(obs, name) for name in CSV_FILES] if obs else []
    check_outputs(outputs, [*map(Path, filter(None, inputs)), *observed], plot)
