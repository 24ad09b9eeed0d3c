"""Cards on disk, and the names by which worlds are chosen."""

import os
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import ValidationError
lazy import tomli_w

from unsatz_jax.data.files import PathLike, naming, read_text, reporting, write_text
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import suggestion
from unsatz_jax.worlds.card import Card, first_problem
from unsatz_jax.worlds.checking import problems
from unsatz_jax.worlds.family import TWINS, Family, Twin, World

MAX_CARD_CHARACTERS = 262_144
_SHIPPED = Path(__file__).with_name("cards")

#: A world; or a family, collection, card or folder, perhaps followed by :original or :counterfactual.
WorldLike = World | Family | PathLike
WorldsLike = WorldLike | Iterable[WorldLike]


def read_card(path: PathLike) -> Card:
    text = read_text(path, MAX_CARD_CHARACTERS + 1)
    with naming(path):
        if len(text) > MAX_CARD_CHARACTERS:
            raise DataError(f"a card has at most {MAX_CARD_CHARACTERS:,} characters")
        try:
            return Card.model_validate(tomllib.loads(text))
        except ValidationError as error:
            raise DataError(first_problem(error)) from None
        except (ValueError, RecursionError) as error:
            raise DataError(f"this is not TOML: {error}") from None


def card_text(card: Card) -> str:
    fields = {"format": card.format} | card.model_dump(exclude_defaults=True)
    return tomli_w.dumps(fields, multiline_strings=True)


def write_card(card: Card, path: PathLike) -> None:
    write_text(path, card_text(card))


@cache
def _shipped() -> dict[str, list[Path]]:
    """The files of each collection and of each family."""
    collections = {name: _cards_in(_SHIPPED / name) for name in ("historical", "temporal", "dynamical")}
    every = [path for paths in collections.values() for path in paths]
    return {"all": every} | collections | {path.stem: [path] for path in every}


@cache
def _shipped_family(path: Path) -> Family:
    return Family(read_card(path))


def _cards_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() == ".toml" and path.name[0] != ".")


def _located(source: PathLike) -> tuple[list[Path], Twin | None]:
    text = os.fspath(source)
    name, _, suffix = text.rpartition(":")
    twin = next((twin for twin in TWINS if name and twin == suffix.lower()), None)
    path = Path(name if twin else text)
    if isinstance(source, str) and (found := _shipped().get(name if twin else text)):
        return found, twin
    with reporting("read", path):
        if text and path.is_file():
            return [path], twin
        if text and path.is_dir():
            if not (found := _cards_in(path)):
                raise DataError(f"{path} has no .toml cards")
            return found, twin
    near = suggestion(text, [f"{known}{end}" for known in _shipped() for end in ("", *(f":{t}" for t in TWINS))])
    raise DataError(f"{text} is no world, collection, card or folder.{near} `unsatz worlds list` has the names.")


def card_files(sources: PathLike | Iterable[PathLike]) -> list[Path]:
    each = [sources] if isinstance(sources, str | os.PathLike) else sources
    return [path for source in each for path in _located(source)[0]]


def _each(sources: WorldsLike) -> Iterable[WorldLike]:
    return [sources] if isinstance(sources, World | Family | str | os.PathLike) else sources


def _family(path: Path, checked: bool) -> Family:
    if path.is_relative_to(_SHIPPED):  # the tests check these
        return _shipped_family(path)
    family = Family(read_card(path))
    if checked and (found := problems(family)):
        raise DataError(f"{path}: {found[0]}")
    return family


def choices(sources: WorldsLike, *, checked: bool = True) -> Iterator[tuple[World, ...]]:
    """For each family that the sources name, the twin that they ask for, or both."""
    for source in _each(sources):
        if isinstance(source, World | Family):
            yield source.worlds if isinstance(source, Family) else (source,)
            continue
        paths, twin = _located(source)
        for family in (_family(path, checked) for path in paths):
            yield (World(family, twin),) if twin else family.worlds


def load_worlds(sources: WorldsLike = "all") -> list[World]:
    """The worlds that names, cards or folders stand for. A card that fails `check` is an error."""
    return [world for choice in choices(sources) for world in choice]


def one_choice(source: WorldLike, *, checked: bool = True) -> tuple[World, ...]:
    first, *others = choices(source, checked=checked)
    if others:
        raise DataError(f"{source} holds {1 + len(others)} families, and this takes one")
    return first


@dataclass(frozen=True)
class CardCheck:
    card: str
    problems: list[str]

    @property
    def status(self) -> str:
        return "invalid" if self.problems else "ok"


def check(sources: PathLike | Iterable[PathLike] = "all") -> list[CardCheck]:
    """Check each card's schema, units, finiteness, separation and public text."""
    checks = []
    for path in card_files(sources):
        try:
            found = problems(Family(read_card(path)))
        except DataError as error:
            found = [str(error).removeprefix(f"{path}: ")]
        checks.append(CardCheck(path.stem if path.is_relative_to(_SHIPPED) else str(path), found))
    return checks
