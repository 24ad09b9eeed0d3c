"""`unsatz enso exam` and `regrade`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli import llm_options as llm
from unsatz_jax.cli.common import AsJson, named_numbers, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_blocks, progress_bar
from unsatz_jax.cli.enso_options import Obs
from unsatz_jax.data.llm import Access
from unsatz_jax.episodes.exam.setup import Minutes, Setup
lazy from unsatz_jax.episodes.exam.marking import grade_exam
lazy from unsatz_jax.episodes.exam.record import Exam
lazy from unsatz_jax.episodes.exam.run import sit_exam

Seeds = Annotated[int | None, typer.Option(metavar="N", help="Average each grade over this many seeds. At first, 1.")]
_DURATIONS = ", ".join(f"{name}={value:g}" for name, value in vars(Minutes()).items())


def exam(
    model: Annotated[str, typer.Option(metavar=llm.MODEL, help="The language model that sits the exam.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The exam's folder. The same command resumes it.")],
    obs: Obs = None,
    fields: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Raw fields. Without them, start at phase B.")
    ] = None,
    anonymise: Annotated[bool, typer.Option("--anonymise", help="Number the years from 1.")] = False,
    counterfactual: Annotated[bool, typer.Option("--counterfactual", help="Observe a secretly mutated model.")] = False,
    world_seed: Annotated[int | None, typer.Option(metavar="S", help="Of that mutation. Default: random.")] = None,
    minutes: Annotated[list[str] | None, typer.Option(metavar="NAME=N", help=f"Default: {_DURATIONS}.")] = None,
    patience: Annotated[
        int, typer.Option(metavar="N", help="How often in a row to resume an agent that only talks.")
    ] = Setup.patience,
    seeds: Seeds = None,
    model_args: llm.ModelArgs = None,
    config: llm.Config = None,
    base_url: llm.BaseUrl = None,
    token_limit: llm.TokenLimit = None,
    cost_limit: llm.CostLimit = None,
    prices: llm.Prices = None,
    retries: llm.Retries = Access.max_retries,
    as_json: AsJson = False,
) -> None:
    """Put a language model through the exam, and grade its checkpoints."""
    use_compilation_cache(gpu=False)

    durations = Minutes.of(named_numbers(minutes, "--minutes"))
    setup = Setup(obs, fields, anonymise, counterfactual, world_seed, durations, patience)
    access = llm.access(
        model, model_args, config, base_url=base_url, token_limit=token_limit, cost_limit=cost_limit, prices=prices,
        max_retries=retries,
    )  # fmt: skip
    with progress_bar("Grading", least=9) as progress:
        result = sit_exam(
            access, out, setup, seeds=seeds, say=lambda line: print(line, file=sys.stderr), progress=progress
        )
    _show(result, as_json)
    if not result.over:
        raise typer.Exit(1)


def regrade(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="An exam's folder.")],
    seeds: Seeds = None,
    again: Annotated[bool, typer.Option("--again", help="Also those that have a grade on these seeds.")] = False,
    as_json: AsJson = False,
) -> None:
    """Grade an exam's checkpoints, without its language model."""
    use_compilation_cache(gpu=False)

    with progress_bar("Grading", least=9) as progress:
        result = grade_exam(folder, seeds=seeds, again=again, progress=progress)
    _show(result, as_json)


def _show(exam: Exam, as_json: bool) -> None:
    if as_json:
        print_json(exam.to_dict())
    else:
        print_blocks(exam.blocks())
