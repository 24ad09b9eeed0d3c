"""Points of a box, and the float64 values of a graph at many points at once."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsatz_jax.language.equivalence.domain import Span
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.operators import COMPARISONS, OPERATORS

#: Points have a row for each variable and a column for each point.
type Floats = NDArray[np.float64]

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "negate": np.negative,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "cot": lambda x: 1 / np.tan(x),
    "step": lambda x: np.heaviside(x, 0.0),
}


def evaluate(
    graph: Graph, order: list[int], names: list[str], points: Floats, noise: Floats | None = None
) -> dict[int, Floats]:
    """NaN where a node is undefined. Each result is multiplied by a slice of `noise`, which is two rows long."""
    count = points.shape[1]
    rows = dict(zip(names, points, strict=True))
    values: dict[int, Floats] = {}
    for index in order:
        operator, indices, number, name = graph.nodes[index]
        if not indices:
            values[index] = rows[name] if name else np.full(count, number)
            continue
        args = [values[arg] for arg in indices]
        function, domain = _FUNCTIONS.get(operator) or getattr(np, operator), OPERATORS[operator].domain
        value = reduce(function, args) if OPERATORS[operator].arity is None else function(*args)
        if operator in COMPARISONS.values():
            value = np.where(np.isnan(args[0]) | np.isnan(args[1]), np.nan, value)
        elif domain and operator != "hypot":
            value = np.where(domain(*args), value, np.nan)
        values[index] = value if noise is None else value * noise[index % count :][:count]
    return values


def shortened(x: Floats, digits: int) -> Floats:
    """Rounded to some significant digits, which is how thresholds and poles are usually written."""
    places = digits - 1 - np.floor(np.log10(np.abs(x)))
    scale = 10.0 ** np.abs(places)
    result = np.where(places > 0, np.round(x * scale) / scale, np.round(x / scale) * scale)
    return np.where(np.abs(places) <= 22, result, x) + 0.0


def confined(points: Floats, spans: Sequence[Span]) -> Floats:
    """Each point moved into the box, or onto an allowed value."""
    result = np.empty_like(points)
    for row, (x, span) in enumerate(zip(points, spans, strict=True)):
        x = np.clip(np.nan_to_num(x), span.low, span.high)
        result[row] = np.array(span.values)[np.searchsorted(span.values, x)] if span.values else x
    return result


def spread(spans: Sequence[Span], count: int, random: np.random.Generator) -> Floats:
    """Even points, then corners, then points over many decades and near the ends. The plainest come first."""
    points = np.empty((len(spans), count))
    for row, span in enumerate(spans):
        points[row] = random.choice(span.values, count) if span.values else _along(span, count, random)
    ends = [[x for x in dict.fromkeys((s.low, s.high, s.middle())) if math.isfinite(x)] for s in spans]
    for column, corner in enumerate(itertools.islice(itertools.product(*ends), count // 8), count // 8):
        points[:, column] = corner
    return confined(points, spans)


def _along(span: Span, count: int, random: np.random.Generator) -> Floats:
    low, high, _ = span
    first = low if math.isfinite(low) else min(high, 0.0) - max(5.0, abs(high) if math.isfinite(high) else 0.0)
    last = high if math.isfinite(high) else max(low, 0.0) + max(5.0, abs(first))
    share = (random.permutation(count) + random.random(count)) / count
    even = first * (1 - share) + last * share
    decades = 10.0 ** (random.uniform(-12, 12, count) * random.choice([0.25, 0.5, 1.0], count))
    least = math.log10(min(abs(first), abs(last))) if first * last > 0 else math.log10(max(-first, last)) - 12
    logarithmic = 10.0 ** random.uniform(least, math.log10(max(-first, last)), count)
    sides = random.choice([-1.0, 1.0], count)
    near_end = np.where(sides > 0, first, last) + sides * (last - first) * 10.0 ** random.uniform(-9, -1, count)
    usual = np.choose(random.integers(5, size=count), [even, sides * decades, sides * logarithmic, near_end, even * 0])
    x = np.where((np.arange(count) >= count // 2) & (low <= usual) & (usual <= high), usual, even)
    short = shortened(x, 4)
    return np.where(np.abs(short - x) < 1e-3 * (last - first), short, x)
