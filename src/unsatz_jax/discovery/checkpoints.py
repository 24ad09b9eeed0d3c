"""A search's best candidates in a journal, so that it can go on with the time that it has left."""

from typing import Any

from unsatz_jax.data.journal import Journal
from unsatz_jax.data.resuming import packed, unpacked
from unsatz_jax.discovery.candidates import Candidate, Pool
from unsatz_jax.discovery.rounds import Search
from unsatz_jax.engine.clock import clock
from unsatz_jax.language.expression import Call, Expression

_LEADERS = 50


def run_kept(search: Search, seconds: float, journal: Journal | None, key: str) -> tuple[Pool, float]:
    """The search's pool, and how many of its seconds were spent before this call."""
    if journal is None:
        return search.run(seconds), 0.0
    pool, began = search.pool, clock.now()
    finished, spent, pool.fitted, saved = journal.open().get(key, (False, 0.0, 0, []))
    pool.add([_decoded(*candidate) for candidate in saved])

    def keep(finished: bool = False) -> None:
        best = dict.fromkeys([*pool.ranked()[:_LEADERS], *pool.front()])
        journal.add({key: (finished, spent + clock.now() - began, pool.fitted, list(map(_encoded, best)))})

    if not finished:
        search.run(seconds - spent, after_round=keep)
        keep(finished=True)
    return pool, spent


def _encoded(candidate: Candidate) -> list[Any]:
    initial = None if candidate.initial is None else packed(candidate.initial)
    return [candidate.forms, float(candidate.sse), int(candidate.cells), initial]


def _decoded(forms: list[Any], sse: float, cells: int, initial: list[Any] | None) -> Candidate:
    return Candidate(tuple(map(_tree, forms)), sse, cells, initial and unpacked(initial))


def _tree(node: Any) -> Expression:
    return Call(node[0], tuple(map(_tree, node[1])), node[2]) if isinstance(node, list) else node
