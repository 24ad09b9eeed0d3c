"""The entry point: it gathers the commands, and turns errors into messages and exit codes."""

import gc
import io
import os
import sys

import typer

from unsatz_jax.cli import enso, worlds
from unsatz_jax.cli.budget import budget
from unsatz_jax.cli.check import check
from unsatz_jax.cli.discover import baselines, discover
from unsatz_jax.cli.display import say
from unsatz_jax.cli.equivalent import equivalent
from unsatz_jax.cli.fit import fit
from unsatz_jax.cli.judge import judge
from unsatz_jax.cli.play import play, replay, serve
from unsatz_jax.cli.report import report
from unsatz_jax.cli.score import score
from unsatz_jax.cli.simulate import simulate
from unsatz_jax.cli.smooth import smooth
from unsatz_jax.errors import SimulationError, UnsatzError

app = typer.Typer(
    help="Write scientific models as short programs; fit, simulate and rank thousands at a time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    check,
    simulate,
    fit,
    score,
    smooth,
    discover,
    baselines,
    equivalent,
    budget,
    play,
    serve,
    replay,
    judge,
    report,
):
    app.command()(command)
app.add_typer(worlds.app, name="worlds")
app.add_typer(enso.app, name="enso")


def run() -> None:
    """The command, as a process of its own."""
    # Python would spend half a second searching the libraries' objects for garbage, while importing and on exit.
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            app(arguments, prog_name="unsatz")
        finally:
            sys.stdout.flush()
    except UnsatzError as error:
        say(f"error: {error}", aside=True)
        sys.exit(1 if isinstance(error, SimulationError) else 2)
    except OSError as error:  # above all from standard output, which any print may find full or closed
        if not isinstance(error, BrokenPipeError):
            say(f"error: {error}", aside=True)
        if sys.stdout is sys.__stdout__:  # or Python would fail again as it flushes on exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(2)
