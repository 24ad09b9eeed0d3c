"""Arguments, options and set-up that several commands share."""

import json
import os
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from matplotlib.backend_bases import FigureCanvasBase
lazy from platformdirs import user_cache_path

from unsatz_jax.data.files import check_writable, for_json, reporting
from unsatz_jax.errors import DataError


class Scale(StrEnum):
    none = "none"
    std = "std"
    range = "range"
    max = "max"


ProgramFile = Annotated[Path, typer.Argument(metavar="PROGRAM", help="A .uz file.")]
DataFile = Annotated[Path, typer.Argument(metavar="DATA", help="A table: CSV, TSV, Excel or Parquet.")]
Time = Annotated[str | None, typer.Option(metavar="NAME", help="The time column, if not t, time or date.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="The column that separates runs, if not experiment.")]
Map = Annotated[list[str] | None, typer.Option("--map", metavar="NAME=COLUMN", help="The column that a name means.")]
Weights = Annotated[str | None, typer.Option(metavar="NAME", help="A column that multiplies squared residuals.")]
Scaling = Annotated[Scale, typer.Option(help="Divide each column's residuals by this measure of the column.")]
Starts = Annotated[int, typer.Option(metavar="N", help="Starting points for each fit.")]
Seed = Annotated[int, typer.Option(metavar="S", help="The seed of all random choices.")]
OutputTable = Annotated[Path | None, typer.Option(metavar="F.csv", help="Write here, not to standard output.")]
Values = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter, constant or input.")
]
Step = Annotated[float | None, typer.Option("--dt", metavar="H", help="The longest step of an SDE.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def listed(values: list[str] | None) -> list[str]:
    """The items of an option that may be repeated, or given with commas."""
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]


def pairs(values: list[str] | None, option: str) -> dict[str, str]:
    found = {}
    for value in values or ():
        for item in listed([value]) if value.count("=") > 1 else [value]:
            name, sign, text = item.partition("=")
            if not (name.strip() and sign and text.strip()):
                raise DataError(f"{option} takes NAME=VALUE, not {item!r}")
            found[name.strip()] = text.strip()
    return found


def named_numbers(values: list[str] | None, option: str) -> dict[str, float]:
    try:
        return {name: float(text) for name, text in pairs(values, option).items()}
    except ValueError as error:
        raise DataError(f"{option} takes numbers: {error}") from None


def print_json(value: Any) -> None:
    print(json.dumps(for_json(value), indent=2, allow_nan=False))


def check_outputs(outputs: list[Path | None], inputs: list[Path | None], plot: Path | None = None) -> None:
    """Refuse, before any work, an output that cannot be written or that the command also reads."""
    for output in filter(None, [*outputs, plot]):
        if output.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".parquet"):
            raise DataError(
                f"cannot write {output}: unsatz writes no {output.suffix} files. Tables are written as .csv."
            )
        check_writable(output)
        with reporting("write", output):
            if output.is_file() and any(source and source.exists() and output.samefile(source) for source in inputs):
                raise DataError(f"{output} is an input of this command. Write the result to another file.")
    if plot and plot.suffix and plot.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise DataError(f"cannot write {plot}: end a figure's name in .png, .svg or .pdf")


def use_compilation_cache(*, gpu: bool = True) -> None:
    """Keep compiled kernels on disk, and start a GPU only if it may serve. JAX's own variables come first."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("unsatz") / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    warnings.filterwarnings("ignore", r"Error \w+ persistent compilation cache")  # a full disk only costs time here
    if not gpu:
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
