"""Storing measured budgets in cards, whose other text stays as its author wrote it."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from unsatz_jax.data.files import PathLike, read_text, replacing
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.budgets import Budget
from unsatz_jax.worlds.card import MAX_BUDGET, Card
from unsatz_jax.worlds.catalog import _shipped_family, card_files, card_text, read_card
from unsatz_jax.worlds.family import TWINS

_STRING_OR_COMMENT = re.compile(r"""(?s)"{3}(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*""")
_LINE_BREAK = "\0"  # stands for one within a string, and TOML allows it nowhere
# Comments after a table's last entry belong to whatever follows.
_TABLES = re.compile(r"\n*^\[hidden\.calibration\b.*((\n[ \t]*(#.*)?(?=\n))*\n[ \t]*[^\s#\[].*)*", re.MULTILINE)
_PUBLIC = re.compile(r"^\[public\].*\n((?!\[).*\n)*", re.MULTILINE)
_BEFORE_CONTROLS = re.compile(r"^(?=controls\s*=)|\n(?=\n*\Z)", re.MULTILINE)  # or else the table's end


def card_paths(sources: PathLike | Iterable[PathLike]) -> dict[str, Path]:
    """The file of each family."""
    paths: dict[str, Path] = {}
    for path in card_files(sources):
        if not path.samefile(other := paths.setdefault(read_card(path).name, path)):
            raise DataError(f"{other} and {path} have the same name. Save their budgets one at a time.")
    return paths


def save_budgets(budgets: Iterable[Budget], cards: PathLike | Iterable[PathLike]) -> list[Card]:
    """Store results in the hidden part of their cards, which are named as for `calibrate`.

    Once both twins have one at the card's own noise, the public budget is twice the larger of theirs. A twin without
    a budget counts as the top of its ladder.
    """
    paths, families = card_paths(cards), dict[str, dict[str, Any]]()
    for budget in budgets:
        name, _, twin = budget.world.partition(":")
        if name not in paths:
            raise DataError(f"none of these cards is that of {budget.world}")
        families.setdefault(name, {})[twin] = budget.calibration
    return [_save(paths[name], results) for name, results in families.items()]


def _save(path: Path, results: Mapping[Any, Any]) -> Card:
    card = read_card(path)
    stored = {twin: found for twin in TWINS if (found := results.get(twin, card.hidden.calibration.get(twin)))}
    needs = [found.budget or found.settings.ladder[-1] for found in stored.values() if found.settings.noise is None]
    budget = min(2 * max(needs), MAX_BUDGET) if len(needs) == len(TWINS) else card.public.budget
    public, hidden = card.public.model_copy(update={"budget": budget}), card.hidden
    card = card.model_copy(update={"public": public, "hidden": hidden.model_copy(update={"calibration": stored})})
    text = _edited(read_text(path), card)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\r\n" if b"\r\n" in path.read_bytes() else "\n")
    _shipped_family.cache_clear()
    return card


def _edited(text: str, card: Card) -> str:
    """The old text with the card's budget and calibration. One in an unusual layout is written afresh."""

    def with_budget(table: re.Match[str]) -> str:
        line = f"budget = {card.public.budget}"
        changed, count = re.subn(r"(?m)^budget\s*=\s*\w+", line, table[0])
        return changed if count else _BEFORE_CONTROLS.sub(rf"\g<0>{line}\n", changed, count=1)

    for start in (text, card_text(card)):
        # A line of prose may look like a table's header or an entry.
        masked = _STRING_OR_COMMENT.sub(lambda found: found[0].replace("\n", _LINE_BREAK), start)
        edited = _PUBLIC.sub(with_budget, _TABLES.sub("", masked), count=1).replace(_LINE_BREAK, "\n").rstrip() + "\n"
        for twin, found in card.hidden.calibration.items():
            edited += "\n".join(
                ["", f"[hidden.calibration.{twin}]", *_entries(found.model_dump(exclude_none=True)), ""]
            )
        with suppress(ValueError):
            if Card.model_validate(tomllib.loads(edited)) == card:
                return edited
    raise DataError(f"the budget cannot be written into the card {card.name}")


def _entries(table: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} = " + (f"{{ {', '.join(_entries(value))} }}" if isinstance(value, dict) else json.dumps(value))
        for key, value in table.items()
    ]
