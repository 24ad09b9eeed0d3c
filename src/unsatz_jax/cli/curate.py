"""`unsatz worlds curate`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from unsatz_jax.cli import llm_options as llm
from unsatz_jax.cli.common import AsJson, listed, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_blocks, progress_bar
from unsatz_jax.data.llm import Access
from unsatz_jax.errors import DataError
lazy from unsatz_jax import worlds
lazy from unsatz_jax.episodes.model_play import play_model
lazy from unsatz_jax.episodes.players import BUILT_IN, load_player
lazy from unsatz_jax.episodes.run import new_folder, play
lazy from unsatz_jax.worlds import Pilot, World


def _option(metavar: str, text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **limits)


def _pilot(source: str, seconds: float, model: Access | None, out: Path) -> Pilot:
    player = load_player(source, seconds)
    name = f"{source} ({seconds:g} s)" if source in BUILT_IN else Path(source).name
    if model:
        name, _ = model.label, model.opened()

    def solves(world: World, budget: int) -> bool:
        # A folder for each try, or a player that has been mended would be held to its old transcript.
        folder = out / "pilots" / new_folder().name
        if model:
            result = play_model(world, model, folder, budget=budget)[0].result
        else:
            (result,) = play(world, player, folder, name=name, budget=budget)
        if result.status not in ("scored", "invalid_answer"):  # or a broken player would let every card through
            raise DataError(result.message)
        return result.weak_success

    return Pilot(name, solves)


def curate(
    out: Annotated[Path, _option("DIR", "The folder for the cards. The same one resumes a run.")],
    model: Annotated[str, _option(llm.MODEL, "The extractor.")],
    reviewer: Annotated[str, _option(llm.MODEL, "The reviewer, which should be another model.")],
    papers: Annotated[Path | None, typer.Argument(metavar="[PAPERS]", help="A folder of papers.")] = None,
    table: Annotated[Path | None, _option("F.csv", "Their dates and DOIs. Default: PAPERS/papers.csv.")] = None,
    cutoff: Annotated[str | None, _option("DATE", "The player's knowledge cutoff.")] = None,
    earlier_preprints: Annotated[
        bool, typer.Option("--earlier-preprints", help="Keep a paper whose preprint is not after the cutoff.")
    ] = False,
    first: Annotated[str | None, _option("DATE", "In place of PAPERS: a window's first day.", "--from")] = None,
    last: Annotated[str | None, _option("DATE", "Its last day.", "--until")] = None,
    journal: Annotated[list[str] | None, _option("ISSN", "Its journals.")] = None,
    links: Annotated[Path | None, _option("F.csv", "Columns doi and arxiv, for what no DOI links.")] = None,
    crossref_url: Annotated[str | None, _option("URL", "Crossref's address, if not its usual one.")] = None,
    arxiv_url: Annotated[str | None, _option("URL", "arXiv's address, if not its usual one.")] = None,
    mailto: Annotated[str | None, _option("ADDRESS", "Your contact, for Crossref.")] = None,
    pause: Annotated[float, _option("S", "Between requests to arXiv.")] = 3.0,
    limit: Annotated[int, _option("N", "The most papers that the models read.")] = 100,
    pilot: Annotated[str, _option("NAME|FILE", "The player that screens out easy cards.")] = "adaptive-search",
    pilot_model: Annotated[str | None, _option(llm.MODEL, "A model to screen with, in place of --pilot.")] = None,
    seconds: Annotated[float, _option("S", "For a built-in pilot's search.")] = 10.0,
    seed: Annotated[int | None, _option("S", "Of the counterfactuals. Default: a private one.")] = None,
    model_args: llm.ModelArgs = None,
    config: llm.Config = None,
    base_url: llm.BaseUrl = None,
    reviewer_arg: Annotated[list[str] | None, _option("NAME=VALUE", "The reviewer's --model-arg.")] = None,
    reviewer_generate: Annotated[list[str] | None, _option("NAME=VALUE", "The reviewer's --generate.")] = None,
    reviewer_url: Annotated[str | None, _option("URL", "The reviewer's --base-url.")] = None,
    token_limit: Annotated[int | None, _option("N", "For each paper and model.", min=1)] = None,
    cost_limit: Annotated[float | None, _option("DOLLARS", "For each paper and model. Needs --prices.", min=0)] = None,
    prices: llm.Prices = None,
    connections: llm.Connections = None,
    retries: llm.Retries = Access.max_retries,
    as_json: AsJson = False,
) -> None:
    """Make cards from papers: one model extracts a law, another reviews it, and code checks both."""
    use_compilation_cache(gpu=False)

    source: Path | worlds.Window
    if papers and not (first or last or journal or links):
        source = papers
    elif first and last and journal and not papers:
        source = worlds.Window(first, last, listed(journal), links, crossref_url, arxiv_url, mailto, pause)
    else:
        raise DataError("give either a folder of papers, or a window: --from, --until and --journal")
    terms: dict[str, Any] = {"token_limit": token_limit, "cost_limit": cost_limit, "prices": prices}
    terms |= {"max_connections": connections, "max_retries": retries}
    screen = llm.access(pilot_model, None, None, **terms) if pilot_model else None
    with redirect_stdout(sys.stderr), progress_bar("Curating", least=10) as progress:
        result = worlds.curate(
            source, out, extractor=llm.access(model, model_args, config, base_url=base_url, **terms),
            reviewer=llm.access(reviewer, reviewer_arg, reviewer_generate, base_url=reviewer_url, **terms),
            pilot=_pilot(pilot, seconds, screen, out), table=table, cutoff=cutoff,
            earlier_preprints=earlier_preprints, limit=limit, seed=seed, progress=progress,
        )  # fmt: skip
    if as_json:
        print_json(result.to_dict())
    else:
        print_blocks(result.blocks())
    if any(outcome.status == "outage" for outcome in result.outcomes):
        print(
            "Some papers met an outage. The same command tries them again, and repeats nothing else.", file=sys.stderr
        )
        raise typer.Exit(1)
