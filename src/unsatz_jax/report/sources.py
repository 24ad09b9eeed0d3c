"""Finding the transcripts and exams that a report is asked for."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from unsatz_jax.data.files import PathLike, reporting
from unsatz_jax.episodes.exam import record
from unsatz_jax.errors import DataError

MAX_EPISODES = 200_000
_DEEPEST = 4


@dataclass
class Sources:
    transcripts: list[Path] = field(default_factory=list)
    exams: list[Path] = field(default_factory=list)  # folders
    skipped: list[Path] = field(default_factory=list)  # JSON Lines of another kind

    @property
    def files(self) -> list[Path]:
        return [*self.transcripts, *(folder / record.FILE for folder in self.exams)]

    def labels(self) -> dict[Path, str]:
        """For each run's folder, as much of the end of its path as tells it from the others. Pages get passed on."""
        folders = {*(path.parent for path in self.transcripts), *self.exams}
        labels: dict[Path, str] = {}
        length = 0
        while len(set(labels.values())) < len(folders):
            length += 1
            labels = {folder: "/".join(folder.parts[-length:]) for folder in folders}
        return labels

    def _add(self, path: Path, depth: int) -> None:
        if not path.is_dir():
            if path.name == record.FILE:
                self.exams.append(path.parent)
            else:
                self.transcripts.append(path)
        elif record.is_exam(path):  # the other files there are the agent's
            self.exams.append(path)
        else:
            is_run = (path / "run.json").exists()
            for child in sorted(child for child in path.iterdir() if child.name[0] != "."):
                if child.suffix == ".jsonl" and child.is_file():
                    ours = (is_run and child.name[0].isdigit()) or _starts_an_episode(child)
                    (self.transcripts if ours else self.skipped).append(child.resolve())
                elif depth and child.is_dir():
                    self._add(child.resolve(), depth - 1)


def _starts_an_episode(path: Path) -> bool:
    with path.open("rb") as file:
        # Without zeros, so that a transcript in UTF-16 is refused by name and not passed over.
        start = file.read(1 << 20).replace(b"\0", b"").lstrip().partition(b"\n")[0]
    return b'"start"' in start and b'"card"' in start


def find_sources(runs: PathLike | Iterable[PathLike]) -> Sources:
    """In files, and in folders down to four levels. What is named twice counts once."""
    found = Sources()
    for source in map(Path, [runs] if isinstance(runs, str | os.PathLike) else runs):
        before = len(found.transcripts) + len(found.exams)
        with reporting("read", source):
            source.stat()
            found._add(source.resolve(), _DEEPEST)
        if len(found.transcripts) + len(found.exams) == before:
            raise DataError(f"{source} holds no transcripts and no exams. Give the --out folder of a run.")
    found = Sources(*(list(dict.fromkeys(paths)) for paths in (found.transcripts, found.exams, found.skipped)))
    if not 1 <= (count := len(found.files)) <= MAX_EPISODES:
        raise DataError(f"a report takes from 1 to {MAX_EPISODES:,} episodes and exams, not {count:,}")
    return found
