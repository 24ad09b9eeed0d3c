"""The best few-term sums from a large library, by a beam search that adds and removes terms."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from unsatz_jax.discovery.candidates import penalty
from unsatz_jax.discovery.terms import Library

_WIDTH, _BRANCHES, _SWEEPS, _PLAIN = 16, 6, 2, 60
_INDEPENDENT = 1e-11  # a term must keep this share of its squared length beside the others


class Subset(NamedTuple):
    score: float
    terms: tuple[int, ...]
    coefficients: Any


def without_span(rows: Any, basis: Any) -> Any:
    """What is left of each row once its part within the span of `basis` is taken out."""
    norms = np.linalg.norm(basis, axis=1)
    if not (usable := np.isfinite(norms) & (norms > 0)).any():
        return rows
    _, values, vectors = np.linalg.svd(basis[usable] / norms[usable, None], full_matrices=False)
    vectors = vectors[values > 1e-7 * values[0]]
    return rows - rows @ vectors.T @ vectors


def best_subsets(
    library: Library, columns: Any, target: Any, *, cells: int, most: int, unexplained: float = 0.0,
    starts: Sequence[tuple[int, ...]] = (), each: int = 3,
) -> list[Subset]:  # fmt: skip
    """For each number of terms, the best few sums of `columns`, [term, row], with different kinds of term.

    `unexplained` is a part of the sum of squares that no term can reach.
    """
    norms = np.linalg.norm(columns, axis=1)
    norms = np.where(np.isfinite(norms) & (norms > 0), norms, np.inf)
    units = np.nan_to_num(columns / norms[:, None])
    total, reach, lengths = target @ target, units @ target, (norms < np.inf) * 1.0
    floor, (sizes, counts) = unexplained + 1e-13 * total + 1e-300, library.sizes.T
    pools: list[dict[tuple[int, ...], tuple[float, tuple[int, ...]]]] = [{} for _ in range(most + 2)]
    gram, kinds = cache(lambda term: units @ units[term]), library.kinds.tolist()
    grown = cache(lambda size, count: penalty(size + sizes, count + counts, cells))

    def note(terms: Sequence[int], score: float) -> None:
        key, pool = tuple(sorted([kinds[term] for term in terms])), pools[len(terms)]
        if key not in pool or score < pool[key][0]:
            pool[key] = score, tuple(sorted(terms))

    def misfit(sse: Any) -> Any:
        return cells * np.log(np.maximum(sse, 0) + floor)

    def expand(terms: list[int], allowed: Any) -> None:
        rows = np.array([gram(term) for term in terms]).reshape(len(terms), len(units))
        try:
            inverse = np.linalg.inv(np.linalg.cholesky(rows[:, terms]))
        except np.linalg.LinAlgError:
            return
        shared, explained = inverse @ rows, inverse @ reach[terms]
        sse, size, count = total - explained @ explained, sizes[terms].sum(), counts[terms].sum()
        note(terms, float(misfit(sse) + penalty(size, count, cells)))
        losses = (inverse.T @ explained) ** 2 / (inverse**2).sum(axis=0)
        shorter = misfit(sse + losses) + penalty(size - sizes[terms], count - counts[terms], cells)
        for term, score in zip(terms, shorter.tolist(), strict=True):
            note([other for other in terms if other != term], score)
        if len(terms) < most:
            left = lengths - np.einsum("ij,ij->j", shared, shared)
            gains = (reach - explained @ shared) ** 2 / np.maximum(left, _INDEPENDENT)
            scores = np.where(allowed & (left > _INDEPENDENT), misfit(sse - gains) + grown(size, count), np.inf)
            best = np.argpartition(scores, few := min(5 * _BRANCHES, len(scores) - 1))[: few + 1]
            best = best[np.argsort(scores[best])]
            leaders: dict[int, int] = {}
            for term in best[scores[best] < np.inf].tolist():
                leaders.setdefault(kinds[term], term)
            for term in list(leaders.values())[:_BRANCHES]:
                note([*terms, term], float(scores[term]))

    # Plain terms go first and alone. Their sums often cancel, so that no part of one looks good by itself.
    plain = np.zeros(len(units), bool)
    plain[np.argsort(sizes + 3 * counts, kind="stable")[:_PLAIN]] = True
    seeds = [
        (),
        *(start for start in starts if len(start) <= most),
        *zip(np.flatnonzero(plain)[:_WIDTH].tolist(), strict=True),
    ]
    for allowed, sweeps in ((plain, 2), (np.ones_like(plain), _SWEEPS)):
        expanded = {tuple(sorted(seed)) for seed in seeds}
        for seed in sorted(expanded):
            expand(list(seed), allowed)
        for pool in [*pools[1 : most + 1]] * sweeps:
            for _, terms in sorted(pool.values())[:_WIDTH]:
                if terms not in expanded:
                    expanded.add(terms)
                    expand(list(terms), allowed)
    return sorted(
        (
            Subset(score, terms, np.linalg.lstsq(units[list(terms)].T, target)[0] / norms[list(terms)])
            for pool in pools
            for score, terms in sorted(pool.values())[:each]
        ),
        key=lambda subset: subset.score,
    )
