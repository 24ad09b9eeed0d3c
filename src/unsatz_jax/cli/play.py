"""`unsatz play`, `serve` and `replay`"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from unsatz_jax.cli import llm_options as llm
from unsatz_jax.cli.common import AsJson, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_blocks, print_table, printable, progress_bar
from unsatz_jax.cli.judge import judged
from unsatz_jax.cli.worlds import WORLD, PrivateSeed
from unsatz_jax.data.llm import Access, Usage
from unsatz_jax.episodes.display import table
from unsatz_jax.errors import DataError
lazy from unsatz_jax.cli.terminal import play_at_terminal
lazy from unsatz_jax.episodes import transcript
lazy from unsatz_jax.episodes.metrics import summarise
lazy from unsatz_jax.episodes.model_play import play_model
lazy from unsatz_jax.episodes.players import load_player
lazy from unsatz_jax.episodes.result import Result
lazy from unsatz_jax.episodes.run import new_folder, open_run
lazy from unsatz_jax.episodes.run import play as play_worlds
lazy from unsatz_jax.episodes.terms import Terms

_MOST_LISTED = 20
_PLAYER = "prior-only, fixed-search or adaptive-search; FILE.py with play(briefing, history); or JSON Lines of actions."

Worlds = Annotated[list[str], typer.Argument(metavar="WORLD...", help=WORLD)]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="For the transcripts. The same command resumes there.")]
Rules = Annotated[str, typer.Option(metavar="standard|paper", help="The rule set.")]
Setting = Annotated[str, typer.Option(metavar="discovery|identification", help="Whether candidate laws are shown.")]
Protocol = Annotated[str, typer.Option(metavar="adaptive|fixed|prior-only", help="Who chooses the experiments.")]
Budget = Annotated[int | None, typer.Option(metavar="N", help="The number of experiments. Default: the card's.")]
Noise = Annotated[float | None, typer.Option(metavar="SHARE", help="Of each readout's spread. Default: the card's.")]
Repeats = Annotated[int, typer.Option(metavar="N", help="Episodes in each world.")]


def _folder(out: Path | None) -> Path:
    if out is None:
        print(f"To resume, pass --out {(out := new_folder())}", file=sys.stderr)
    return out


def play(
    worlds: Worlds,
    out: Out = None,
    player: Annotated[str | None, typer.Option(metavar="NAME|FILE", help=_PLAYER)] = None,
    model: Annotated[str | None, typer.Option(metavar=llm.MODEL, help="A language model to play.")] = None,
    judge: Annotated[str | None, typer.Option(metavar=llm.MODEL, help="One to mark its explanations.")] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="For a built-in player's final search.")] = 10.0,
    rules: Rules = "standard",
    setting: Setting = "discovery",
    protocol: Protocol = "adaptive",
    budget: Budget = None,
    noise: Noise = None,
    repeats: Repeats = 1,
    seed: PrivateSeed = None,
    model_args: llm.ModelArgs = None,
    config: llm.Config = None,
    base_url: llm.BaseUrl = None,
    token_limit: llm.TokenLimit = None,
    cost_limit: llm.CostLimit = None,
    prices: llm.Prices = None,
    max_connections: llm.Connections = None,
    max_retries: llm.Retries = Access.max_retries,
    as_json: AsJson = False,
) -> None:
    """Play the discovery game at the terminal, or let a language model or a script play it."""
    use_compilation_cache(gpu=False)
    if model and player:
        raise DataError("give --model or --player, and not both")
    if not model and any((judge, model_args, config, base_url, token_limit, cost_limit, prices)):
        raise DataError("an option for a language model needs --model. `unsatz judge` marks any transcript.")

    terms = Terms.of(rules=rules, setting=setting, protocol=protocol, budget=budget, noise=noise)
    if model:
        shared: dict[str, Any] = {"prices": prices, "max_connections": max_connections, "max_retries": max_retries}
        own: dict[str, Any] = {"base_url": base_url, "token_limit": token_limit, "cost_limit": cost_limit}
        models = llm.access(model, model_args, config, **own, **shared), Access(judge, **shared) if judge else None
        _play_model(worlds, *models, out, as_json, repeats=repeats, seed=seed, **terms.model_dump())
        return
    with redirect_stdout(sys.stderr if player or as_json else sys.stdout):
        if player:
            results = _play_script(worlds, player, seconds, out, repeats=repeats, seed=seed, **terms.model_dump())
        else:
            results = _play_person(worlds, out, terms, repeats, seed)
    _report(results, as_json)
    if any(result.status == "unfinished" for result in results):
        raise typer.Exit(1)


def _play_script(worlds: list[str], player: str, seconds: float, out: Path | None, **options: Any) -> list[Result]:
    script = load_player(player, seconds)
    with progress_bar("Playing", least=16) as progress:
        return play_worlds(worlds, script, _folder(out), name=Path(player).name, progress=progress, **options)


def _play_person(worlds: list[str], out: Path | None, terms: Terms, repeats: int, seed: int | None) -> list[Result]:
    with open_run(worlds, _folder(out), terms, player="person", repeats=repeats, seed=seed, both=False) as run:
        if not all(play_at_terminal(episode) for _, episode in run.unfinished()):
            print(f"Saved. The same command, with --out {run.folder}, goes on from here.")
            raise typer.Exit(1)  # with no results, which would tell the twin
        return run.results()


def _play_model(
    worlds: list[str], model: Access, judge: Access | None, out: Path | None, as_json: bool, **options: Any
) -> None:
    with redirect_stdout(sys.stderr):
        model, judge, out = model.ready(), judge and judge.ready(), _folder(out)
        with progress_bar("Playing", least=2) as progress:
            episodes = play_model(worlds, model, out, progress=progress, **options)
        labelled = judged([out], judge) if judge else None
    episodes = labelled.episodes if labelled else episodes
    _report([episode.result for episode in episodes], as_json, [episode.to_dict() for episode in episodes])
    if not as_json:
        if labelled:
            print_blocks(labelled.blocks())
        print(f"The player used {sum((episode.usage for episode in episodes if episode.usage), Usage())}.")
    if outages := sum(bool(episode.outage) for episode in episodes):
        print(f"{outages} episode(s) met an outage. The same command, with --out {out}, resumes them.", file=sys.stderr)
    if outages or (labelled and labelled.problems):
        raise typer.Exit(1)


def serve(
    worlds: Worlds,
    out: Out = None,
    rules: Rules = "standard",
    setting: Setting = "discovery",
    protocol: Protocol = "adaptive",
    budget: Budget = None,
    noise: Noise = None,
    repeats: Repeats = 1,
    seed: PrivateSeed = None,
) -> None:
    """Serve episodes to an agent, as an MCP server on standard input and output."""
    use_compilation_cache(gpu=False)
    from unsatz_jax.episodes.server import build_server  # at once, so that a missing extra leaves no run behind

    terms = Terms.of(rules=rules, setting=setting, protocol=protocol, budget=budget, noise=noise)
    with open_run(worlds, _folder(out), terms, player="mcp", repeats=repeats, seed=seed, both=False) as run:
        build_server(run).run("stdio")


def replay(
    sources: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Transcripts, or folders of them.")],
    as_json: AsJson = False,
) -> None:
    """Score transcripts again from their actions, and check them against the recorded scores."""
    use_compilation_cache(gpu=False)
    replays = transcript.replay(sources)
    _report([found.result for found in replays], as_json)
    for found in (found for found in replays if found.difference):
        print(printable(f"{found.path} differs from its record: {found.difference}"), file=sys.stderr)
    if any(found.difference for found in replays):
        raise typer.Exit(1)


def _report(results: Sequence[Result], as_json: bool, episodes: Sequence[dict[str, Any]] = ()) -> None:
    summaries = summarise(results)
    if as_json:
        episodes = episodes or [result.to_dict() for result in results]
        print_json({"summary": [row.to_dict() for row in summaries], "episodes": episodes})
        return
    if len(results) <= _MOST_LISTED:
        print_table(table(results).rows)
    if len(results) > 2:
        print(end="\n" * (len(results) <= _MOST_LISTED))
        print_table(table(summaries).rows)
        print("Rates have 95% intervals. F1 is the share of failures that gave no answer that could be scored.")
    notes = {result.message.split("\n")[0]: result.world for result in results if result.message}
    for message, world in list(notes.items())[:_MOST_LISTED]:
        print(printable(f"{world}: {message}"))
