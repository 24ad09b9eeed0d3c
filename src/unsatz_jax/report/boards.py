"""Fair comparisons: the players on a board met the same worlds on the same terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

from unsatz_jax.episodes.players import BUILT_IN
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.report.entries import Entry
from unsatz_jax.report.floor import useful
from unsatz_jax.report.standings import Standing, Success, grouped
from unsatz_jax.worlds.family import World


@dataclass(frozen=True)
class Board:
    terms: Terms
    worlds: list[str]
    collections: list[str]
    standings: list[Standing]  # by weak ESR, then PS
    left_out: dict[str, int]  # the other players on these terms, and how many of these worlds each met
    floor_missing: list[str]
    compared_with: str | None  # the built-in player of `ps_over_floor`
    entries: dict[str, list[Entry]] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return asdict(replace(self, entries={}), dict_factory=_plain)


@dataclass(frozen=True)
class Point:
    player: str
    floor: bool
    budget: float  # the mean over the worlds, where each had its card's
    success: Success


@dataclass(frozen=True)
class Curve:
    """Success against budget, on the same worlds at every point."""

    terms: Terms  # but for the budget
    worlds: list[str]
    points: list[Point]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_plain)


def _plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value.model_dump() if key == "terms" else value for key, value in fields if key != "entries"}


def _fields[Key](groups: Mapping[Key, list[Entry]]) -> Iterator[tuple[frozenset[World], dict[Key, list[Entry]]]]:
    """Sets of worlds, each with the episodes there of all the groups that met the whole set.

    The sets are each group's own, and the one that all share. The floor makes a set only if it would be on no other.
    """
    met = {key: frozenset(entry.world for entry in own) for key, own in groups.items()}
    sets = [met[key] for key in met if not groups[key][0].floor] or list(met.values())
    sets.append(frozenset.intersection(*sets))
    sets = list(dict.fromkeys(filter(None, sets)))
    sets += dict.fromkeys([own for own in met.values() if not any(worlds <= own for worlds in sets)])
    for worlds in sets:
        yield worlds, {k: [e for e in groups[k] if e.world in worlds] for k in groups if worlds <= met[k]}


def _names(worlds: frozenset[World]) -> list[str]:
    return sorted(world.name for world in worlds)


def _ranked(standings: list[Standing]) -> list[Standing]:
    def merit(standing: Standing) -> tuple[float, float]:
        return round(standing.weak_esr.percent, 6), round(standing.ps.value, 9)

    merits = [merit(standing) for standing in standings if not standing.floor]
    standings = sorted(sorted(standings, key=lambda standing: standing.player), key=merit, reverse=True)
    return [s if s.floor else replace(s, rank=1 + sum(other > merit(s) for other in merits)) for s in standings]


def boards(entries: Sequence[Entry]) -> list[Board]:
    """Those with the most players, and then the most worlds, come first."""
    found = []
    for terms, on_terms in grouped(entries, lambda entry: entry.terms).items():
        players = grouped(on_terms, lambda entry: entry.player)
        for worlds, own in _fields(players):
            floors = [player for player in own if own[player][0].floor]
            best = max(floors, key=lambda player: Success.of(own[player]).ps.value, default=None)
            standings = _ranked([Standing.of(each, own[best] if best else []) for each in own.values()])
            others = {p: len(worlds & {entry.world for entry in players[p]}) for p in sorted(players.keys() - own)}
            present = {own[player][0].record.player for player in floors}
            missing = [player for player in BUILT_IN if useful(player, terms) and player not in present]
            collections = sorted({world.card.collection for world in worlds})
            found.append(Board(terms, _names(worlds), collections, standings, others, missing, best, own))

    def order(board: Board) -> tuple[int, int, int, str]:
        ranked = sum(not standing.floor for standing in board.standings)
        return -ranked, -len(board.worlds), -(board.terms.budget or 0), repr(board.terms)

    return sorted(found, key=order)


def curves(entries: Sequence[Entry]) -> list[Curve]:
    """Wherever some player met the same worlds on two budgets or more."""
    found, limited = [], (entry for entry in entries if entry.result.budget)
    for terms, on_terms in grouped(limited, lambda entry: entry.terms.model_copy(update={"budget": None})).items():
        for worlds, cells in _fields(grouped(on_terms, lambda entry: (entry.player, entry.terms.budget))):
            if len(cells) > len({player for player, _ in cells}):
                budget = {key: key[1] or fmean(world.card.public.budget for world in worlds) for key in cells}
                points = [Point(key[0], own[0].floor, budget[key], Success.of(own)) for key, own in cells.items()]
                found.append(Curve(terms, _names(worlds), sorted(points, key=lambda p: (p.floor, p.player, p.budget))))
    return sorted(found, key=lambda curve: -len(curve.points))
