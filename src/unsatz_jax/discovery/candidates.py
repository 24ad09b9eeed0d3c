"""Fitted candidates, what their complexity costs, and the pool of all that a search has tried."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from unsatz_jax.discovery.forms import canonical, parameters, places, size
from unsatz_jax.language.expression import Expression

#: One form for each target.
Forms = tuple[Expression, ...]

# BIC counts only parameters, but a search also chooses each leaf and function from many.
_PER_NODE = 2.5


def penalty(nodes: Any, count: Any, cells: int) -> Any:
    """For a form of that size and that many parameters, with Hurvich and Tsai's term for few cells."""
    return _PER_NODE * nodes + count * math.log(cells) + 2 * count * (count + 1) / np.maximum(cells - count - 1, 0.5)


def _digits(value: float) -> float:
    """The share of a parameter that a fixed number is worth."""
    fraction = Fraction(value).limit_denominator(4)
    if float(fraction) == value and abs(value) <= 10:
        return (abs(value) > 2) * 0.2 + 0.15 * (fraction.denominator - 1)
    return 0.5 if float(f"{value:.1g}") == value or abs(value) == math.pi else 0.85


def key_of(forms: Forms) -> tuple[str, ...]:
    return tuple(map(canonical, forms))


@dataclass(frozen=True, eq=False)
class Candidate:
    """`sse` is weighted as in the search. `initial` has an ODE's fitted starts, [state, run]."""

    forms: Forms
    sse: float
    cells: int
    initial: Any = None

    @cached_property
    def size(self) -> int:
        return sum(map(size, self.forms))

    @cached_property
    def count(self) -> int:
        return sum(len(parameters(form)) for form in self.forms)

    @cached_property
    def score(self) -> float:
        fixed = sum(_digits(node) for form in self.forms for _, node in places(form) if isinstance(node, float))
        complexity = penalty(self.size, self.count, self.cells) + fixed * math.log(self.cells)
        return self.cells * math.log(self.sse / self.cells) + float(complexity)


class Pool:
    def __init__(self) -> None:
        self._best: dict[tuple[str, ...], Candidate] = {}
        self._tried: set[tuple[str, ...]] = set()
        self.fitted = 0

    def untried(self, proposals: Iterable[Forms]) -> list[Forms]:
        """The proposals whose canonical forms are new. They count as tried from now on."""
        fresh = {key: forms for forms in list(proposals)[::-1] if (key := key_of(forms)) not in self._tried}
        self._tried.update(fresh)
        return list(fresh.values())[::-1]

    def add(self, candidates: Sequence[Candidate]) -> None:
        for candidate in candidates:
            key = key_of(candidate.forms)
            if key not in self._best or candidate.sse < self._best[key].sse:
                self._best[key] = candidate

    def ranked(self) -> list[Candidate]:
        return sorted(self._best.values(), key=lambda candidate: candidate.score)

    def front(self) -> list[Candidate]:
        """From the smallest up, each candidate that scores best at its size and fits better than all smaller ones."""
        by_size: dict[int, Candidate] = {}
        for candidate in self.ranked():
            by_size.setdefault(candidate.size, candidate)
        front: list[Candidate] = []
        for _, candidate in sorted(by_size.items()):
            if not front or candidate.sse < 0.99 * front[-1].sse:
                front.append(candidate)
        return front
