"""Taking files out of a folder that the agent may be changing at that very moment."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from unsatz_jax.data.files import reporting

MOST_FILES, MOST_BYTES = 100, 8 * 2**20
_MOST_ENTRIES = 10_000
PROGRAM, CODE = "model.uz", "model.py"


@dataclass
class Copy:
    files: dict[str, bytes] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)  # reasons, for the agent

    @property
    def digest(self) -> str:
        parts = (
            name.encode() + b"\0" + hashlib.sha256(content).digest() for name, content in sorted(self.files.items())
        )
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def write(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        with reporting("write", folder):
            folder.mkdir(parents=True)
            for name, content in self.files.items():
                (folder / name).write_bytes(content)


def _read(path: Path, most: int) -> bytes | None:
    """None unless it is a plain file. That is decided on the open file, so a link or a pipe cannot be swapped in."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        return None
    with os.fdopen(descriptor, "rb") as file:
        return file.read(most)


def collect(folder: Path, wanted: Callable[[str], bool]) -> Copy:
    """The wanted files directly in a folder that is a mount point, and so cannot itself be replaced."""
    copy, left = Copy(), MOST_BYTES
    folder.chmod(0o700)
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in islice(entries, _MOST_ENTRIES))
    for name in filter(wanted, names):
        if not name.isprintable() or (content := _read(folder / name, left + 1)) is None:
            copy.refused.append(f"{name!a} is not a plain, readable file")
            continue
        copy.files[name], left = content, left - len(content)
        if left < 0 or len(copy.files) > MOST_FILES:
            return Copy(refused=[f"the files are past the limit of {MOST_FILES} files or {MOST_BYTES // 2**20} MB"])
    return Copy(copy.files, copy.refused[:MOST_FILES])


def collect_submission(folder: Path) -> Copy:
    """It has no files unless one of them is a model."""
    copy = collect(folder, lambda name: name in (PROGRAM, "model_card.md"))
    if PROGRAM in copy.files:
        return copy
    code = collect(folder, lambda name: name.endswith(".py") or name in ("params.json", "model_card.md"))
    return Copy(code.files if CODE in code.files else {}, list(dict.fromkeys(copy.refused + code.refused)))
