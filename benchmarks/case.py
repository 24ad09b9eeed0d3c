"""One row of the table of commands."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

import harness


@dataclass(frozen=True)
class Peer:
    name: str
    run: Callable
    gap: Callable  # between our answer and that of `run`
    tolerance: float
    scale: float = 1  # the whole job over the part that `run` does
    remark: Callable | None = None  # on both answers, for the table


@dataclass(frozen=True)
class Case:
    command: list
    call: Callable | None  # pickled for a fresh process, so a partial of a function of unsatz or of calls.py
    peer: Peer | None = None
    most_seconds: float | None = None  # for the warm command
    unseen: list | None = None  # a command on a new program, which is held to the same seconds
    run: Callable = harness.run_command


@contextmanager
def in_copy(folder):
    """Each run starts from the inputs alone, since a command that found its own results would only resume."""
    with tempfile.TemporaryDirectory() as name, chdir(shutil.copytree(folder, name, dirs_exist_ok=True)):
        yield


def written(name, content):
    """Save a text or a table among the case's inputs, which are in the current folder."""
    if isinstance(content, str):
        Path(name).write_text(content, encoding="utf-8")
    else:
        content.to_csv(name, index=False)
    return name


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]
