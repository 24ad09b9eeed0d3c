"""A planned list of episodes in a folder. Opening the folder again goes on where it stopped."""

import hashlib
import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
lazy from platformdirs import user_data_path

from unsatz_jax.analysis.options import check_whole, private_seed
from unsatz_jax.data.files import PathLike, read_text
from unsatz_jax.episodes.actions import as_sent
from unsatz_jax.episodes.display import Listing
from unsatz_jax.episodes.episode import Episode
from unsatz_jax.episodes.result import Result
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.episodes.transcript import FORMAT, Transcript, private_file
from unsatz_jax.errors import DataError
from unsatz_jax.locks import folder_lock, holding
from unsatz_jax.worlds.catalog import WorldsLike, choices
from unsatz_jax.worlds.family import World

MAX_EPISODES = 1_000_000

#: Gives the next action, from the briefing and the turns so far. None gives up for now.
Player = Callable[[dict[str, Any], list[dict[str, Any]]], object]


def episode_seed(rng: np.random.Generator) -> int:
    return int.from_bytes(rng.bytes(16), "little")


@dataclass(frozen=True)
class Run:
    folder: Path
    transcripts: list[Transcript]
    worlds: list[World]  # of each transcript

    def unfinished(self) -> Iterator[tuple[Transcript, Episode]]:
        for transcript in self.transcripts:
            if not transcript.recorded_result() and not (episode := transcript.resume()).done:
                yield transcript, episode

    def results(self) -> list[Result]:
        """One for each planned episode."""
        return [transcript.recorded_result() or transcript.episode().result() for transcript in self.transcripts]


def new_folder() -> Path:
    return user_data_path("unsatz") / "runs" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(3)}"


@contextmanager
def open_run(
    worlds: WorldsLike, out: PathLike | None, terms: Terms, *, player: str, repeats: int, seed: int | None, both: bool
) -> Iterator[Run]:
    """Where no twin is named, `both` plays each in turn, and otherwise one is drawn in secret."""
    chosen, folder = list(choices(worlds)), new_folder() if out is None else Path(out)
    check_whole(repeats=repeats)
    if not 1 <= repeats * len(chosen) <= MAX_EPISODES // 2:
        raise DataError(f"a run has from 1 to {MAX_EPISODES:,} episodes. Check the worlds and --repeats.")
    names = "".join(f"{[world.name for world in choice]}{choice[0].card.model_dump_json()}" for choice in chosen)
    plan = {"format": FORMAT, "worlds": hashlib.sha256(names.encode()).hexdigest(), "player": player}
    plan |= terms.model_dump() | {"repeats": repeats, "seed": str(private_seed(seed))}
    with holding(folder_lock(folder)):
        rng = np.random.default_rng(_agreed_seed(folder, plan, seed_given=seed is not None))
        planned: list[World] = []
        for choice in chosen * repeats:
            planned += choice if both else [choice[rng.integers(len(choice))]]
        # In a random order, so that an episode's place does not tell its twin.
        transcripts, planned = [], [planned[i] for i in rng.permutation(len(planned))]
        for number, world in enumerate(planned, 1):
            transcripts.append(Transcript(folder / f"{number:06d}-{world.card.name}.jsonl"))
            own_seed = episode_seed(rng)
            if not transcripts[-1].path.exists():
                transcripts[-1].start(world, terms, own_seed, player)
        yield Run(folder, transcripts, planned)


def _agreed_seed(folder: Path, plan: dict[str, Any], seed_given: bool) -> int:
    path = folder / "run.json"
    if not path.exists():
        if any(folder.glob("[0-9]*-*.jsonl")):
            raise DataError(f"{folder} has transcripts, but no run.json. Give --out another folder.")
        private_file(path, json.dumps(plan, indent=2) + "\n")
    try:
        earlier = json.loads(read_text(path))
        seed, differing = (
            int(earlier["seed"]),
            [k for k in plan if earlier[k] != plan[k] and (k != "seed" or seed_given)],
        )
    except ValueError, KeyError, TypeError, RecursionError:
        raise DataError(f"{path} is not the plan of a run. Give --out another folder.") from None
    if differing:
        raise DataError(
            f"{folder} holds a run that differs in: {', '.join(differing)}. "
            "Repeat its options to resume it, or give --out another folder."
        )
    return seed


def play(
    worlds: WorldsLike, player: Player, out: PathLike | None = None, *, repeats: int = 1, seed: int | None = None,
    name: str = "python", progress: Callable[[int, int], None] | None = None, **terms: Any,
) -> list[Result]:  # fmt: skip
    """Let a function play each world, and keep the transcripts in `out`. The same call resumes a run that stopped.

    Args:
        player: takes the briefing and the list of turns, each with `action` and `reply`, and gives an action.
            If it raises an error or gives None, that episode stays unfinished and the others go on.
        seed: by default a private one is drawn.
        name: of the player, for the transcripts.
        terms: `rules`, `setting`, `protocol`, `budget` and `noise`.
    """
    with open_run(worlds, out, Terms.of(**terms), player=name, repeats=repeats, seed=seed, both=True) as run:
        places, reasons = {transcript: i for i, transcript in enumerate(run.transcripts)}, {}
        for transcript, episode in run.unfinished():
            reasons[places[transcript]] = _played(episode, player)
            if progress:
                progress(places[transcript] + 1, len(places))
        return Listing(replace(one, message=reasons.get(i) or one.message) for i, one in enumerate(run.results()))


def _played(episode: Episode, player: Player) -> str:
    """Why the player stopped, if that was before the end."""
    briefing, history = episode.briefing, episode.history
    while not episode.done:
        try:
            action = player(briefing, history)
        except Exception as error:  # the player is the user's code
            return f"the player raised {type(error).__name__}: {error}"
        if action is None:
            return "the player gave no action"
        history = [*history, {"action": as_sent(action), "reply": episode.step(action).reply}]
    return ""
