"""Saved runs of the game and the exam, as leaderboards and as a page."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unsatz_jax.data.blocks import Block, Lines, Table, first_few
from unsatz_jax.data.files import PathLike, for_json, reporting
from unsatz_jax.episodes.display import Shown
from unsatz_jax.errors import DataError
from unsatz_jax.report.boards import Board, Curve, boards, curves
from unsatz_jax.report.entries import Entries, Entry, Progress
from unsatz_jax.report.exam_boards import ExamBoard, Sitting, exam_boards
from unsatz_jax.report.floor import floor_players, kept_in, play_floor
from unsatz_jax.report.sources import Sources, find_sources
from unsatz_jax.report.standings import grouped
from unsatz_jax.report.wording import overviews
lazy from unsatz_jax.report.runs_page import runs_page


@dataclass(frozen=True)
class RunReport(Shown):
    boards: list[Board]
    curves: list[Curve]
    exams: list[ExamBoard]
    notes: list[str]
    entries: list[Entry] = field(repr=False)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for title, rows, remarks in overviews(self.boards, self.exams):
            blocks += [Lines([title]), Table(rows), Lines(remarks)]
        return [*blocks, Lines(self.notes)]

    def to_dict(self) -> dict[str, Any]:
        parts = {name: [one.to_dict() for one in getattr(self, name)] for name in ("boards", "curves", "exams")}
        found: dict[str, Any] = for_json(parts | {"notes": self.notes})
        return found


def report_runs(
    runs: PathLike | Iterable[PathLike], path: PathLike | None = None, *, floor: str | Iterable[str] | None = None,
    seconds: float = 10.0, keep_floor: PathLike | None = None, by_run: bool = False, progress: Progress | None = None,
) -> RunReport:  # fmt: skip
    """Compare the players of saved runs. Given a path, write one page with the results and every episode.

    Args:
        runs: transcripts, the folders of runs and exams, or folders that hold those.
        floor: the built-in players to play wherever the runs lack them, or `all` or `none`. By default `prior-only`.
        seconds: for a searcher's final search.
        keep_floor: a folder for the floor's transcripts, so that it is played only once.
        by_run: keep a player's runs apart.
    """
    players, sources = floor_players(floor), find_sources(runs)
    if path is not None:
        with reporting("write", path):
            if Path(path).is_dir() or Path(path).resolve() in sources.files or Path(path).name == "run.json":
                raise DataError(f"{path} is a folder or a part of a run. Write the page to a file such as report.html.")
    labels, entries = sources.labels(), Entries(by_run, path is not None, progress or (lambda *_: None))
    sittings = [Sitting.read(folder, labels[folder], by_run) for folder in sources.exams]
    for done, transcript in enumerate(sources.transcripts, 1):
        if not kept_in(keep_floor, transcript):
            entries.add(transcript, labels[transcript.parent])
        entries.progress(done, len(sources.transcripts), "Reading")
    notes = _notes(sources, entries)
    chosen = floor is not None or keep_floor is not None
    with TemporaryDirectory() if keep_floor is None else nullcontext(keep_floor) as folder:
        notes += play_floor(entries, players, Path(folder), seconds, asked=chosen)
    report = RunReport(boards(entries.found), curves(entries.found), exam_boards(sittings), notes, entries.found)
    if path is not None:
        runs_page(report.boards, report.curves, report.exams, notes, entries.found, path)
    return report


def _some(names: Iterable[str]) -> str:
    return first_few(sorted(set(names)), 5)


def _notes(sources: Sources, entries: Entries) -> list[str]:
    """What a reader could not tell from the figures."""
    notes = []
    if sources.skipped:
        notes.append(f"Passed over, since they are not transcripts: {_some(path.name for path in sources.skipped)}.")
    if entries.copies:
        notes.append(f"{entries.copies:,} transcript(s) are exact copies of others, and are not counted again.")
    cells = grouped(entries.found, lambda entry: (entry.player, entry.terms, entry.world))
    if pooled := [key[0] for key, own in cells.items() if len({entry.run for entry in own}) > 1]:
        notes.append(f"Several runs on the same worlds are pooled for {_some(pooled)}. --by-run keeps them apart.")
    cards = grouped({entry.world.family for entry in entries.found}, lambda family: family.card.name)
    if namesakes := [name for name, families in cards.items() if len(families) > 1]:
        notes.append(f"Cards that differ are different worlds, though they share a name: {_some(namesakes)}.")
    return notes
