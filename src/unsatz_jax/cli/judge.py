"""`unsatz judge`"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from unsatz_jax.cli import llm_options as llm
from unsatz_jax.cli.common import AsJson, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_table, printable, progress_bar
from unsatz_jax.data.llm import Access

if TYPE_CHECKING:
    from unsatz_jax.episodes.judging import Judged
    from unsatz_jax.episodes.records import Recorded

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
        print_labels(found.episodes)
        print(f"The judge used {found.usage}.")
    if found.problems:
        raise typer.Exit(1)


def judged(sources: Sequence[Path], access: Access) -> "Judged":
    from unsatz_jax.episodes.judging import judge

    with progress_bar("Judging", least=2) as progress:
        found = judge(sources, access, progress=progress)
    for path, problem in list(found.problems.items())[:_MOST_LISTED]:
        print(printable(f"{path} is not judged: {problem}"), file=sys.stderr)
    return found


def print_labels(episodes: "Sequence[Recorded]") -> None:
    rows = [["player", "episodes", "judged", "SES before", "SES", "failure labels"]]
    for player in dict.fromkeys(episode.player for episode in episodes):
        own = [episode for episode in episodes if episode.player == player]
        found = [episode.judgement for episode in own if episode.judgement]
        rows.append([player, str(len(own)), str(len(found))])
        for marks in ([judgement.before for judgement in found], [judgement.after for judgement in found]):
            scores = [each.ses for each in marks if each.ses is not None]
            rows[-1].append(f"{fmean(scores):.2f} of {len(scores)}" if scores else "")
        labels = Counter(label for episode in own for label in episode.failure_labels)
        rows[-1].append(", ".join(f"{label} in {count}" for label, count in sorted(labels.items())))
    print_table(rows)
    print("SES and the labels F2 to F5 are model-labelled.")
