"""Looking for a point at which two nodes differ. float64 proposes points, and high precision confirms them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsatz_jax.language.equivalence.budget import Budget
from unsatz_jax.language.equivalence.domain import Box, Span
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.equivalence.sampling import Floats, confined, evaluate, shortened, spread
from unsatz_jax.language.equivalence.witness import confirm
from unsatz_jax.language.operators import COMPARISONS

_CELLS = 3_000_000  # the most values held at once
_CONFIRMED = 3  # candidates of each kind that one batch sends to high precision
_TARGETS, _STARTS, _TRIALS, _ROUNDS = 24, 2, 12, 18
_ZERO, _NEAREST_HALF = -1, -2  # landmarks, which stand in the place of a node
_SUDDEN_AT_HALVES = ("floor", "ceil", "round", "asin", "acos", "acosh", "atanh", "log1p")


class Difference(NamedTuple):
    point: dict[str, float]
    values: str


class Search:
    """Differences below `floor`, relative to the values, are passed over."""

    def __init__(self, graph: Graph, pair: tuple[int, int], box: Box, floor: float, budget: Budget) -> None:
        self.graph, self.pair, self.floor, self.budget = graph, pair, floor, budget
        budget.spend(300)
        self.order = graph.below(pair)
        self.size = graph.size(self.order)
        budget.spend(self.size)
        self.names = graph.names(self.order)
        budget.spend(400 * len(self.names))
        self.spans = [box.get(name, Span()) for name in self.names]
        self.random = np.random.default_rng(0)
        self.batch = max(8, _CELLS // (2 * self.size))
        with np.errstate(all="ignore"):
            self.points = spread(self.spans, min(512, self.batch) if self.names else 1, self.random)

    def broadly(self) -> Difference | None:
        with np.errstate(all="ignore"):
            return self._among(self.points)

    def closely(self) -> Difference | None:
        """Near the constants, near every kink, threshold and peak, and then below the precision of float64."""
        with np.errstate(all="ignore"):
            if self.names:
                numbers = [self.graph.nodes[index].value for index in self.order]
                marks = np.unique([*numbers, *np.negative(numbers), *np.arange(-6, 7) / 2])
                if found := self._among(self._around(np.tile(marks, (len(self.names), 1)))):
                    return found
                centres, visited = self._closing_in()
                short = np.hstack([shortened(centres, digits) for digits in (3, 6, 9, 12)])
                if found := self._among(np.hstack([confined(short, self.spans), self._around(short), *visited])):
                    return found
            count = self.points.shape[1]
            plain = {*range(min(3, count)), *(() if self.floor else range(0, count, count // 8 + 1))}
            return self._confirmed(self.points, sorted(plain))

    def _values(self, points: Floats, noise: Floats | None = None) -> dict[int, Floats]:
        self.budget.spend(self.size * (3 + points.shape[1] / 200))
        return evaluate(self.graph, self.order, self.names, points, noise)

    def _among(self, points: Floats) -> Difference | None:
        points = points[:, : 4 * self.batch]
        parts = [self._gaps(points[:, first : first + self.batch]) for first in range(0, points.shape[1], self.batch)]
        gap, clear = np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])
        # Among gaps that are plain to see, the first is taken, unless it is so far out that it may be an overflow.
        remote = (np.abs(points) > 30).sum(axis=0)
        ranked = np.lexsort((remote, -np.minimum(gap, 1e-2)))
        ranked = ranked[gap[ranked] > max(self.floor, 1e-13)]
        chosen = []
        for kind in (ranked[clear[ranked]], ranked[~clear[ranked]]):
            chosen += [*kind[:_CONFIRMED], *kind[_CONFIRMED :: len(kind) // _CONFIRMED + 1]]
        return self._confirmed(points, chosen)

    def _gaps(self, points: Floats) -> tuple[Floats, NDArray[np.bool]]:
        """The relative gap at each point, and whether it survives noise far above that of rounding."""
        noise = 1 + 3e-14 * self.random.standard_normal(2 * points.shape[1])
        values, shaken = self._values(points), self._values(points, noise)
        (a, b), (c, d) = ([found[index] for index in self.pair] for found in (values, shaken))
        one_undefined = np.isnan(a) != np.isnan(b)
        gap = np.where(one_undefined, 1e-2, np.nan_to_num(np.abs(a - b) / np.maximum(np.abs(a), np.abs(b))))
        steady = (np.abs(a - b) > np.abs(a - c) + np.abs(b - d)) | (one_undefined & (np.isnan(c) != np.isnan(d)))
        return gap, steady & ~np.isinf(np.array(list(values.values()))).any(axis=0)

    def _confirmed(self, points: Floats, columns: list[int]) -> Difference | None:
        for coordinates in dict.fromkeys(tuple(points[:, column].tolist()) for column in columns):
            point = dict(zip(self.names, coordinates, strict=True))
            if values := confirm(self.graph, self.pair, point, self.floor, self.budget):
                return Difference(point, values)
        return None

    def _around(self, marks: Floats) -> Floats:
        """Points whose coordinates are each ordinary, on a mark, or just beside one."""
        count = min(1536, self.batch)
        self.budget.spend(len(self.names) * count / 5)
        points = self.points[:, self.random.integers(self.points.shape[1], size=count)]
        for row, span in enumerate(self.spans):
            inside = np.unique(marks[row][(span.low <= marks[row]) & (marks[row] <= span.high)])
            if inside.size:
                x = self.random.choice(inside, count)
                offsets = self.random.choice([-1, 0, 1], count) * 10.0 ** self.random.uniform(-10, -1, count)
                moved = x + offsets * np.where(x == 0, min(span.high - span.low, 1.0), x)
                points[row] = np.where(self.random.random(count) < 0.75, moved, points[row])
        return confined(points, self.spans)

    def _targets(self) -> list[tuple[int, int]]:
        """Pairs of nodes, or a node and a landmark, at whose meeting something sudden can happen."""
        nodes = self.graph.nodes
        varying: set[int] = set()
        targets = []
        for index in self.order:
            operator, args, _, name = nodes[index]
            if name or not varying.isdisjoint(args):
                varying.add(index)
                if operator in (*COMPARISONS.values(), "maximum", "minimum"):
                    targets += [(index, (arg, args[i - 1])) for i, arg in enumerate(args) if i or len(args) > 2]
                elif operator == "add":
                    targets.append((index, (index, _ZERO)))
                elif operator not in ("multiply", "negate", "where"):
                    read = args[1:] if operator == "divide" else args
                    mark = _NEAREST_HALF if operator in _SUDDEN_AT_HALVES else _ZERO
                    targets += [(index, (arg, mark)) for arg in read if arg in varying]
        first, second = (set(self.graph.below([root])) for root in self.pair)
        targets.sort(key=lambda target: target[0] in first and target[0] in second)  # what they share comes last
        return list(dict.fromkeys(pair for _, pair in targets))[:_TARGETS]

    def _closing_in(self) -> tuple[Floats, list[Floats]]:
        """Random descents to where each target is least in size: where they end, and every point that they try."""
        targets = self._targets()[: self.batch // (_STARTS * _TRIALS)] * _STARTS
        if not targets:
            return self.points[:, :1], []

        def distances(values: dict[int, Floats], columns: list[slice]) -> Floats:
            rows = []
            for (a, b), at in zip(targets, columns, strict=True):
                x = values[a][at]
                rows.append(x if b == _ZERO else x - (np.round(2 * x) / 2 if b == _NEAREST_HALF else values[b][at]))
            gaps: Floats = np.nan_to_num(np.abs(rows), nan=np.inf)
            return gaps

        walkers = np.arange(len(targets))
        sizes = distances(self._values(self.points), [slice(None)] * len(targets))
        # The second start of each target sees few points, so that it may settle on another of its zeros.
        sizes[len(targets) // _STARTS :, 16:] = np.inf
        centres, best = self.points[:, sizes.argmin(axis=1)], sizes.min(axis=1)
        widths = np.array([[span.high - span.low] for span in self.spans])
        scales = np.minimum(widths, np.where(centres == 0, 1.0, np.maximum(np.abs(centres), 1e-2 * widths.clip(0, 1))))
        radii, visited = np.full(len(targets), 0.1), []
        own = [slice(i * _TRIALS, (i + 1) * _TRIALS) for i in walkers]
        for _ in range(_ROUNDS):
            shape = (len(self.names), len(targets), _TRIALS)
            self.budget.spend(100 + len(self.names) * (20 + len(targets)))
            lengths = radii[:, None] * 10.0 ** self.random.uniform(-1.5, 0.5, shape[1:])
            moved = self.random.choice([-1, 1], shape) * (self.random.random(shape) < 0.4 + 0.6 / len(self.names))
            trials = (centres[..., None] + scales[..., None] * lengths * moved).reshape(len(self.names), -1)
            visited.append(confined(trials, self.spans))
            sizes = distances(self._values(visited[-1]), own)
            winners = sizes.argmin(axis=1)
            better = sizes[walkers, winners] < best
            centres = np.where(better, visited[-1][:, walkers * _TRIALS + winners], centres)
            best = np.minimum(best, sizes[walkers, winners])
            radii = np.where(better, lengths[walkers, winners], radii / 10)
        return centres, visited
