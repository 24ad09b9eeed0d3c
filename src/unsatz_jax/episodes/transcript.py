"""An episode as JSON Lines: a start, which holds all that a replay needs, then its turns, then its result."""

import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from unsatz_jax.data.files import PathLike, naming, replacing, reporting
from unsatz_jax.episodes.episode import Episode
from unsatz_jax.episodes.result import Result
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import Card, Record, first_problem
from unsatz_jax.worlds.family import Twin, World, family_from_json

FORMAT = 1
_AGREEMENT = 1e-5  # another processor or library version rounds differently
_COMPARED_SCORES = ("status", "ps", "weak_success", "strict_success", "same_form", "extrapolation_ps")


class _Start(Record):
    type: Literal["start"] = "start"
    format: int = FORMAT
    player: str
    twin: Twin
    terms: Terms
    seed: str  # in digits, since other readers of JSON round long numbers
    card: Card

    def episode(self) -> Episode:
        """Before its first action."""
        return Episode(World(family_from_json(self.card.model_dump_json()), self.twin), self.terms, int(self.seed))


def private_file(path: Path, text: str) -> None:
    """Create a file, whole or not at all, that only its owner can read."""
    with replacing(path) as draft:
        draft.touch(0o600)
        draft.write_text(text, encoding="utf-8")


def _alike(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_alike(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_alike, a, b, strict=True))
    if isinstance(a, float) and isinstance(b, int | float):
        return math.isclose(a, b, rel_tol=_AGREEMENT, abs_tol=1e-12)
    return bool(a == b)


@dataclass(frozen=True)
class Replay:
    """`difference` says where the scores depart from the recorded ones, and is empty if they do not."""

    path: Path
    result: Result
    difference: str


@dataclass(frozen=True)
class Transcript:
    path: Path

    def start(self, world: World, terms: Terms, seed: int, player: str) -> None:
        start = _Start(player=player, twin=world.twin, terms=terms, seed=str(seed), card=world.card)
        private_file(self.path, json.dumps(start.model_dump()) + "\n")

    def append(self, kind: str, record: dict[str, Any]) -> None:
        """Whole or not at all, since a line that a full disk cut short would spoil the next."""
        line = (json.dumps({"type": kind, **record}) + "\n").encode()
        with reporting("write", self.path), self.path.open("ab", buffering=0) as file:
            end = file.tell()
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError:
                file.truncate(end)
                raise

    def follow(self, episode: Episode, *, equivalence: bool, notes: dict[str, Any] | None = None) -> None:
        """Write the episode's further turns, with any `notes`, and its result when it ends."""
        unwritten: list[dict[str, Any]] = []  # a turn that met a full disk was still taken, and a replay needs it

        def write(turn: dict[str, Any]) -> None:
            unwritten.append(turn | (notes or {}))
            while unwritten:
                self.append("turn", unwritten[0])
                del unwritten[0]
            if episode.done:
                self.append("result", episode.result(equivalence=equivalence).to_dict())

        episode.on_turn = write

    def read(self) -> tuple[_Start, list[dict[str, Any]], str]:
        """The start, the records after it, and the text without any last line that a kill cut short."""
        with reporting("read", self.path):
            lines = self.path.read_text(encoding="utf-8-sig").split("\n")
        records: list[dict[str, Any]] = []
        for number, line in enumerate(lines, 1):
            try:
                records += [json.loads(line)] if line.strip() else []
            except ValueError, RecursionError:
                if number < len(lines):
                    raise DataError(f"{self.path}, line {number}: this is not JSON") from None
                lines.pop()
        with naming(self.path):
            if not (records and all(isinstance(r, dict) for r in records) and records[0].get("type") == "start"):
                raise DataError("this is not an episode's transcript")
            if records[0].get("format") != FORMAT:
                raise DataError(f"its format is {records[0].get('format')!r}, and this version reads {FORMAT}")
            try:
                start = _Start.model_validate(records[0])
            except ValidationError as error:
                raise DataError(first_problem(error)) from None
            turns = [record for record in records if record.get("type") == "turn"]
            if not (start.seed.isdecimal() and all("action" in t and isinstance(t.get("reply"), dict) for t in turns)):
                raise DataError("its seed or one of its turns is damaged")
        return start, records[1:], "".join(f"{line}\n" for line in lines if line.strip())

    def recorded_result(self) -> Result | None:
        last = next((record for record in self.read()[1] if record.get("type") == "result"), None)
        try:
            return (last and Result(**{field.name: last[field.name] for field in fields(Result)})) or None
        except KeyError as error:
            raise DataError(f"{self.path}: its result lacks {error}") from None

    def episode(self) -> Episode:
        """The episode after its recorded actions. It is an error if they now get other replies."""
        start, records, _ = self.read()
        episode = start.episode()
        for number, turn in enumerate((record for record in records if record.get("type") == "turn"), 1):
            reply = {} if episode.done else episode.step(turn["action"]).reply
            if not all(_alike(reply.get(key), turn["reply"].get(key)) for key in ("status", "measurements")):
                raise DataError(f"{self.path}: turn {number} does not get the reply that is recorded")
        return episode

    def mend(self) -> None:
        """Drop a last line that was cut short, so that another can follow."""
        with reporting("write", self.path):
            if not self.path.read_bytes().endswith(b"\n"):
                private_file(self.path, self.read()[2])

    def resume(self) -> Episode:
        """The episode where it stopped, writing on to this file."""
        episode = self.episode()
        self.mend()
        if episode.done and not self.recorded_result():
            self.append("result", episode.result().to_dict())
        self.follow(episode, equivalence=True)
        return episode

    def replay(self) -> Replay:
        result, recorded = self.episode().result(), self.recorded_result()
        pairs = [(name, getattr(result, name), getattr(recorded, name, None)) for name in _COMPARED_SCORES]
        found = [f"{name} is {new}, not {old}" for name, new, old in pairs if old is not None and not _alike(new, old)]
        return Replay(self.path, result, "; ".join(found))


def transcripts_in(sources: PathLike | Iterable[PathLike]) -> list[Transcript]:
    paths: list[Path] = []
    for source in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        with reporting("read", source):
            found = sorted(source.glob("[!.]*.jsonl")) if source.is_dir() else [source]
        if not found:
            raise DataError(f"{source} has no transcripts")
        paths += found
    return list(map(Transcript, dict.fromkeys(paths)))


def replay(sources: PathLike | Iterable[PathLike]) -> list[Replay]:
    """Play transcripts, or folders of them, again from their actions, and score them anew."""
    return [transcript.replay() for transcript in transcripts_in(sources)]
