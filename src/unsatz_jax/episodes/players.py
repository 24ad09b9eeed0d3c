"""Scripted players from files."""

import runpy
import sys
from pathlib import Path
from typing import Any

from unsatz_jax.data.files import read_text
from unsatz_jax.episodes.run import Player
from unsatz_jax.errors import DataError


def load_player(source: str) -> Player:
    """`FILE.py`, whose function `play` is the player, or `FILE.py:NAME`; or a file with one action on each line."""
    file, _, name = source.rpartition(":") if ".py:" in source else (source, "", "play")
    text = read_text(file)
    if not file.endswith(".py"):
        lines = [line for line in text.split("\n") if line.strip()]
        return lambda _, history: lines[len(history)] if len(history) < len(lines) else None
    sys.path.insert(0, str(Path(file).resolve().parent))  # as when Python runs a script
    try:
        player: Any = runpy.run_path(file).get(name)
    except Exception as error:  # it is the user's code
        raise DataError(f"{file} raised {type(error).__name__}: {error}") from None
    if not callable(player):
        raise DataError(f"{file} needs a function {name}(briefing, history) that returns an action")
    return player  # type: ignore[no-any-return]
