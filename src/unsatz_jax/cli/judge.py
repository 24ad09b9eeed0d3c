"""`unsatz judge`"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli import llm_options as llm
from unsatz_jax.cli.common import AsJson, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_blocks, printable, progress_bar
from unsatz_jax.data.llm import Access
lazy from unsatz_jax.episodes import judging

_MOST_LISTED = 20


def judge(
    sources: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Transcripts, or folders of them.")],
    model: Annotated[str, typer.Option(metavar=llm.MODEL, help="The judge.")],
    model_args: llm.ModelArgs = None,
    config: llm.Config = None,
    base_url: llm.BaseUrl = None,
    prices: llm.Prices = None,
    max_connections: llm.Connections = None,
    max_retries: llm.Retries = Access.max_retries,
    as_json: AsJson = False,
) -> None:
    """Have a language model mark the explanations in transcripts, and label their failures."""
    use_compilation_cache(gpu=False)
    terms = {"base_url": base_url, "prices": prices, "max_connections": max_connections, "max_retries": max_retries}
    found = judged(sources, llm.access(model, model_args, config, **terms))
    if as_json:
        problems = {str(path): problem for path, problem in found.problems.items()}
        episodes = [episode.to_dict() for episode in found.episodes]
        print_json({"episodes": episodes, "problems": problems, "usage": found.usage.to_dict()})
    else:
        print_blocks(found.blocks())
    if found.problems:
        raise typer.Exit(1)


def judged(sources: Sequence[Path], access: Access) -> judging.Judged:
    with progress_bar("Judging", least=2) as progress:
        found = judging.judge(sources, access, progress=progress)
    for path, problem in list(found.problems.items())[:_MOST_LISTED]:
        print(printable(f"{path} is not judged: {problem}"), file=sys.stderr)
    return found
