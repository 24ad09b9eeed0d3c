"""Where a law is undefined or infinite, by interval arithmetic and bisection."""

import heapq
import math
from itertools import count

from unsatz_jax.errors import DataError
from unsatz_jax.language.equivalence.domain import Ranges, Span, box_of, declared_bounds
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.equivalence.intervals import Doubt, Interval, enclose
from unsatz_jax.language.expression import apply_to_floats
from unsatz_jax.language.program import Program

_FAR = 1e30  # where an unbounded range is cut off
_NARROW = 1e-11  # the relative width at which a box counts as a point
_EDGE_COST = 8
_HUGE = 1e8  # a value that, in so narrow a box, shows a pole


def undefined_point(program: Program, ranges: Ranges, *, boxes: int = 2000) -> dict[str, float] | None:
    """A point at which, or arbitrarily near which, some node of a law's outputs is undefined or infinite.

    `ranges` overrides the declared ranges. The answer is None if there is no such point, or if none is found in
    at most `boxes` boxes.
    """
    if program.states:
        raise DataError("only a law can be searched for undefined points, and this program has states")
    graph = Graph()
    scope = graph.scope(program)
    roots = [scope[name] for name in program.outputs]
    order = graph.below(roots)
    declared = declared_bounds(program)
    domain = box_of(declared, ranges)
    whole = {name: _bounded(domain[name]) for name, _ in declared}
    ticket = count()
    pending = [(0, 0, next(ticket), whole)]
    # Intervals never clear the edge of a root that only touches zero, so edges get just a part of the work.
    while pending and boxes > 0:
        priority, depth, _, box = heapq.heappop(pending)
        boxes -= _EDGE_COST if priority > 0 else 1
        doubts = _doubts(graph, order, roots, enclose(graph, order, box))
        if not doubts:
            continue
        centre = {name: span.middle() for name, span in box.items()}
        points = [centre, {name: s.low for name, s in box.items()}, {name: s.high for name, s in box.items()}]
        values = [_evaluate(graph, order, point) for point in points]
        for point, found in zip(points, values, strict=True):
            if any(math.isnan(found[root]) for root in roots):
                return point
        for doubt, index, guards in doubts:
            names = [name for name in graph.names(graph.below([index, *guards])) if _width(box[name], whole[name])]
            if names:
                name = max(names, key=lambda name: _width(box[name], whole[name]))
                # A pole is followed down at once. An edge is crossed on an open set, which breadth finds sooner.
                priority = -depth - 1 if doubt is Doubt.POLE else depth + 1
                for half in box[name].halves():
                    heapq.heappush(pending, (priority, depth + 1, next(ticket), box | {name: half}))
                break
            # A `where` may step around the very point, as for sin(x)/x.
            if doubt is Doubt.POLE and (not guards or any(abs(found[index]) > _HUGE for found in values)):
                return centre
    return None


def _bounded(span: Span) -> Span:
    low = min(-_FAR, 2 * span.high) if math.isinf(span.low) else span.low
    return Span(low, max(_FAR, 2 * low) if math.isinf(span.high) else span.high, span.values)


def _width(span: Span, whole: Span) -> float:
    """How much a side needs cutting, which is 0 once it counts as a point."""
    if span.values:
        return float(len(span.values) > 1)
    size = max(-span.low, span.high)
    if span.low <= 0 <= span.high:
        size = max(size, min(whole.high - whole.low, 1.0))
    width = (span.high - span.low) / size
    return width if width > _NARROW else 0.0


def _doubts(
    graph: Graph, order: list[int], roots: list[int], intervals: dict[int, Interval]
) -> list[tuple[Doubt, int, tuple[int, ...]]]:
    """The nodes that may fail, poles first, each with the undecided conditions under which alone it counts."""
    guards: dict[int, tuple[int, ...]] = dict.fromkeys(roots, ())
    doubts = []
    for index in reversed(order):
        if index not in guards:
            continue
        low, high, _, doubt = intervals[index]
        operator, args, _, _ = graph.nodes[index]
        if not doubt and math.isinf(high - low) and all(math.isfinite(sum(intervals[arg][:2])) for arg in args):
            doubt = Doubt.POLE
        if doubt:
            doubts.append((doubt, index, guards[index]))
        reached = [(arg, guards[index]) for arg in args]
        if operator == "where":
            condition = intervals[args[0]]
            if condition.low == condition.high:
                del reached[2 if condition.low else 1]
            else:
                reached[1:] = [(arg, (*guards[index], args[0])) for arg in args[1:]]
        for arg, under in reached:
            guards[arg] = min(guards.get(arg, under), under, key=len)
    return sorted(doubts, key=lambda found: (-found[0], found[1]))


def _evaluate(graph: Graph, order: list[int], point: dict[str, float]) -> dict[int, float]:
    """The value of each node, with NaN for one that is infinite too."""
    values: dict[int, float] = {}
    for index in order:
        operator, args, value, name = graph.nodes[index]
        if args:
            value = apply_to_floats(operator, *[values[arg] for arg in args])
        values[index] = point[name] if name else value if math.isfinite(value) else math.nan
    return values
