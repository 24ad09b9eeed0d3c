"""Episodes as a report keeps them: their outcome, what makes them comparable, and their turns packed small."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from unsatz_jax.episodes.players import BUILT_IN
from unsatz_jax.episodes.records import Recorded, recorded
from unsatz_jax.episodes.result import Result
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.episodes.transcript import Transcript
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.report.stories import episode_story, packed
from unsatz_jax.worlds.card import MAX_BUDGET
from unsatz_jax.worlds.family import Family, World

Progress = Callable[[int, int, str], None]


@dataclass(frozen=True)
class Entry:
    player: str
    run: str
    terms: Terms
    world: World  # equal only if the cards are, whatever their names
    record: Recorded  # without its turns
    story: bytes

    @property
    def result(self) -> Result:
        return self.record.result

    @property
    def floor(self) -> bool:
        return self.record.player in BUILT_IN


class _ReadOnce(Transcript):
    @cached_property
    def content(self) -> tuple[Any, list[dict[str, Any]], str]:
        return super().read()

    def read(self) -> tuple[Any, list[dict[str, Any]], str]:
        return self.content


def _comparable(terms: Terms) -> Terms:
    """One spelling for terms that mean the same."""
    if terms.protocol == "prior-only":
        return terms.model_copy(update={"budget": None})
    return terms.model_copy(update={"budget": terms.budget_on(None)}) if terms.paper else terms  # type: ignore[arg-type]


def _checked(record: Recorded, world: World) -> Recorded:
    """A result that was edited must not move a figure unnoticed."""
    result = record.result
    sound = {
        "twin": result.twin == world.twin,
        "ps": 0 <= result.ps <= 1,
        "extrapolation_ps": 0 <= (result.extrapolation_ps or 0) <= 1,
        "attempts": 0 <= result.attempts <= len(record.turns) + MAX_BUDGET,
        "cost": not record.usage or 0 <= (record.usage.cost or 0) < math.inf,
    }
    for name in (name for name in sound if not sound[name]):
        raise DataError(f"its {name} is damaged")
    return record


@dataclass
class Entries:
    """`by_run` names each player after its run too. Without `stories`, the turns are dropped."""

    by_run: bool
    stories: bool
    progress: Progress
    found: list[Entry] = field(default_factory=list)
    copies: int = 0
    _seen: set[bytes] = field(default_factory=set)
    _families: dict[str, Family] = field(default_factory=dict)

    def add(self, path: Path, run: str) -> None:
        transcript = _ReadOnce(path)
        # A copy of a run is no further evidence, and would narrow the intervals.
        if (digest := hashlib.sha256(transcript.read()[2].encode()).digest()) in self._seen:
            self.copies += 1
        else:
            self._seen.add(digest)
            self.found.append(self._entry(transcript, run))

    def _entry(self, transcript: Transcript, run: str) -> Entry:
        start = transcript.read()[0]
        card = start.card.model_dump_json(exclude={"hidden": {"calibration"}})
        world = World(self._families.setdefault(card, Family(start.card)), start.twin)
        try:
            record, story = _checked(recorded(transcript), world), b""
            if self.stories:
                # A transcript does not hold the fixed design's readings. Those of a dynamical world would need JAX.
                known = start.terms.protocol == "fixed" and not world.card.public.time
                given = start.episode().observations if known else []
                story = packed(episode_story(record, given))
        except UnsatzError as error:
            named = str(error).startswith(str(transcript.path))
            raise DataError(str(error) if named else f"{transcript.path}: {error}") from None
        player = f"{record.player} ({run})" if self.by_run else record.player
        return Entry(player, run, _comparable(start.terms), world, replace(record, turns=[]), story)
