"""The values that each variable may take."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Bounds, Program

#: For each name, a closed interval or a finite set of allowed values.
type Ranges = Mapping[str, tuple[float, float] | frozenset[float]]


class Span(NamedTuple):
    """A closed interval or, if it has `values`, only those, in increasing order."""

    low: float = -math.inf
    high: float = math.inf
    values: tuple[float, ...] = ()

    @classmethod
    def of(cls, values: Iterable[float]) -> Span:
        ordered = tuple(sorted(values))
        return cls(ordered[0], ordered[-1], ordered)

    def middle(self) -> float:
        """Where to cut. It is geometric across many decades, so that small values are reached as soon as large."""
        if self.values:
            return self.values[len(self.values) // 2]
        if self.low < 0 < self.high:
            return 0.0
        near, far = sorted((abs(self.low), abs(self.high)))
        if math.isinf(far):
            size = min(max(16 * near, 1.0), 1e308)
        elif far > 1e3 * (near or 1.0):
            size = math.sqrt(near or 1.0) * math.sqrt(far)
        else:
            size = near / 2 + far / 2
        return size if self.high > 0 else -size

    def halves(self) -> tuple[Span, Span]:
        if self.values:
            cut = len(self.values) // 2
            return Span.of(self.values[:cut]), Span.of(self.values[cut:])
        middle = self.middle()
        return Span(self.low, middle), Span(middle, self.high)


type Box = dict[str, Span]


def declared_bounds(program: Program) -> list[tuple[str, Bounds]]:
    """Those of the inputs, and of the parameters that have no value."""
    return [(v.name, v.bounds) for v in program.inputs + program.params if v.value is None]


def box_of(declared: Iterable[tuple[str, Bounds]], ranges: Ranges) -> Box:
    """The intersection of the declared ranges of each name, unless `ranges` gives it another."""
    box: Box = {}
    for name, (low, high) in declared:
        before = box.get(name, Span())
        low, high = max(low, before.low), min(high, before.high)
        if low > high and name not in ranges:
            raise DataError(f"the two programs give {name} ranges that do not overlap")
        box[name] = Span.of([low]) if low == high else Span(low, high)
    return box | {name: _span(name, allowed) for name, allowed in ranges.items()}


def _span(name: str, allowed: tuple[float, float] | frozenset[float]) -> Span:
    if not isinstance(allowed, frozenset | set):
        low, high = map(float, allowed)
        if low < high:
            return Span(low, high)
        if low != high:
            raise DataError(f"the range of {name} is [{low:g}, {high:g}]. Put the lower end first.")
        allowed = frozenset([low])
    if not allowed or not all(map(math.isfinite, allowed)):
        raise DataError(f"the allowed values of {name} must be one or more finite numbers")
    return Span.of(map(float, allowed))
