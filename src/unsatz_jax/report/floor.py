"""The built-in players, played wherever the runs hold no episode of theirs."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from unsatz_jax.data.files import PathLike
from unsatz_jax.episodes.players import BUILT_IN, load_player
from unsatz_jax.episodes.run import play
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.episodes.transcript import transcripts_in
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.report.entries import Entries, Entry
from unsatz_jax.worlds.family import World

MOST_UNASKED = 500  # episodes of the floor that are played by default
_PREFIX = "floor-"
RUN = "played for this report"


def floor_players(names: str | Iterable[str] | None) -> list[str]:
    asked = ["prior-only"] if names is None else [names] if isinstance(names, str) else list(names)
    for name in set(asked) - {*BUILT_IN, "all", "none"}:
        raise DataError(f"{name} is no built-in player. --floor takes {', '.join(BUILT_IN)}, all or none.")
    return [name for name in BUILT_IN if name in asked or "all" in asked]


def useful(player: str, terms: Terms) -> bool:
    """Without a choice of experiments the searchers are one player, and without data all three are."""
    return player in BUILT_IN[: {"prior-only": 1, "fixed": 2, "adaptive": 3}[terms.protocol]]


def kept_in(folder: PathLike | None, transcript: Path) -> bool:
    """Such a transcript is not one of the runs. It is taken up, and finished, when the floor is played."""
    run = transcript.parent
    return folder is not None and run.name.startswith(_PREFIX) and run.parent == Path(folder).resolve()


def _missing(entries: list[Entry], players: list[str]) -> list[tuple[str, Terms, World]]:
    met = {(entry.record.player, entry.terms, entry.world) for entry in entries if entry.floor}
    cases = dict.fromkeys((entry.terms, entry.world) for entry in entries)
    return [(p, *case) for p in players for case in cases if useful(p, case[0]) and (p, *case) not in met]


def play_floor(entries: Entries, players: list[str], folder: Path, seconds: float, *, asked: bool) -> list[str]:
    """Add one episode for each world and terms, from the transcripts' own cards. Gives notes on what is left out."""
    missing, problems = _missing(entries.found, players), {}
    if len(missing) > MOST_UNASKED and not asked:
        return [f"The floor was not played, since it needs {len(missing):,} episodes. --floor prior-only plays them."]
    for done, (name, terms, world) in enumerate(missing, 1):
        # A run for each episode, so that a folder that is kept serves any later report that needs it.
        plan = f"{terms.model_dump_json()}{seconds}{world.twin}{world.card.model_dump_json()}"
        out = folder / f"{_PREFIX}{name}-{hashlib.sha256(plan.encode()).hexdigest()[:16]}"
        try:
            # These players cannot use a known seed, and with one the same runs meet the same hidden inputs.
            play(world, load_player(name, seconds), out, seed=0, name=name, **terms.model_dump())
        except UnsatzError as error:
            if asked:
                raise
            problems[name] = f"{name} could not be played on {world.name}: {error}"
        else:
            entries.add(transcripts_in(out)[0].path, RUN)
        entries.progress(done, len(missing), f"Playing {name}")
    return list(problems.values())
