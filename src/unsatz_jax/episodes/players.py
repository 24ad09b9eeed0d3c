"""Players by name or from files."""

import logging
import runpy
import sys
from pathlib import Path
from typing import Any

from unsatz_jax.data.files import read_text
from unsatz_jax.episodes.run import Player
from unsatz_jax.errors import DataError
lazy from unsatz_jax.episodes.searchers import Searcher

BUILT_IN = ("prior-only", "fixed-search", "adaptive-search")


def load_player(source: str, seconds: float = 10.0) -> Player:
    """A built-in player's name; `FILE.py`, whose function `play` is the player, or `FILE.py:NAME`; or a file with
    one action on each line. `seconds` are those of a built-in player's final search."""
    if source in BUILT_IN:
        return Searcher(source, seconds)
    if not Path(source.partition(".py:")[0]).suffix and not Path(source).exists():
        raise DataError(f"{source} is no file and no built-in player. Those are: {', '.join(BUILT_IN)}.")
    file, _, name = source.rpartition(":") if ".py:" in source else (source, "", "play")
    text = read_text(file)
    if not file.endswith(".py"):
        return _reciting(file, text)
    sys.path.insert(0, str(Path(file).resolve().parent))  # as when Python runs a script
    try:
        player: Any = runpy.run_path(file).get(name)
    except Exception as error:  # it is the user's code
        raise DataError(f"{file} raised {type(error).__name__}: {error}") from None
    if not callable(player):
        raise DataError(f"{file} needs a function {name}(briefing, history) that returns an action")
    return player  # type: ignore[no-any-return]


def _reciting(file: str, text: str) -> Player:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    warned: set[str] = set()

    def play(_: dict[str, Any], history: list[dict[str, Any]]) -> str | None:
        # A file cannot read its replies, so its author is told of a line that gave no data.
        if 0 < len(history) <= len(lines) and (reply := history[-1]["reply"])["status"] != "VALID":
            warning = f"{file}, line {lines[len(history) - 1][0]}: {reply['status']} {reply['message']!r}"
            if warning not in warned:
                warned.add(warning)
                logging.getLogger(__name__).warning(warning)
        return lines[len(history)][1] if len(history) < len(lines) else None

    return play
