"""Where a card's experiments can be, and the sets of them that the game uses. None of these consults the law."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import numpy as np
lazy from scipy.stats.qmc import Halton

from unsatz_jax.worlds.card import Card, Control
from unsatz_jax.worlds.trials import Floats, Setup, Trials

HIDDEN_POINTS = 512
_BEYOND = 0.25  # of a range's width, on each side
_LATER = 1.5  # times the duration
_DIAGNOSTIC = 8
_GRID = {1: 32, 2: 5, 3: 3}  # values of each control, by their number


def _is_logarithmic(low: float, high: float) -> bool:
    return 0 < 100 * low <= high


def _spread_over(shares: Floats, low: float, high: float) -> Floats:
    values = low * (high / low) ** shares if _is_logarithmic(low, high) else low + (high - low) * shares
    return values.clip(low, high)


def _at(control: Control, shares: Floats) -> Floats:
    """A control's values, from shares between 0 and 1."""
    if control.allowed_values:
        values: Floats = np.take(control.values, (shares * len(control.values)).astype(int), mode="clip")
        return values
    return _spread_over(shares, *control.bounds)


class Domain:
    """Points are arrays, [point, numeric control]."""

    def __init__(self, card: Card) -> None:
        self.card, self.time = card, card.public.time
        self.controls = [control for control in card.public.controls if control.numeric]
        self.names = [control.name for control in self.controls]
        self.low, self.high = np.array([control.bounds for control in self.controls]).T
        self.size = math.prod(len(c.allowed_values) if c.allowed_values else math.inf for c in self.controls)

    @property
    def ranges(self) -> dict[str, Any]:
        return {control.name: control.extent for control in self.controls}

    def trials(self, points: Floats) -> Trials:
        return Trials.at_points(dict(zip(self.names, np.ascontiguousarray(points.T), strict=True)))

    def setups(self, points: Floats) -> list[Setup]:
        texts: Any = {c.name: c.allowed_values[0] for c in self.card.public.controls if c.allowed_values}
        every = (texts | dict(zip(self.names, point, strict=True)) for point in points.tolist())
        return [Setup({control.name: own[control.name] for control in self.card.public.controls}) for own in every]

    def _points(self, shares: Floats) -> Floats:
        return np.column_stack(list(map(_at, self.controls, shares.T, strict=True)))

    def _halton(self, count: int) -> Floats:
        return self._points(Halton(len(self.controls), scramble=False).random(count))

    def _farthest(self, candidates: Floats, chosen: Floats, count: int) -> list[int]:
        """The next `count` candidates by maximin distance, or as many as are new."""
        widths = np.where(self.high > self.low, self.high - self.low, 1.0)
        nearest, picks = np.full(len(candidates), np.inf), list[int]()

        def take(point: Floats) -> None:
            np.minimum(nearest, (((candidates - point) / widths) ** 2).sum(axis=1), out=nearest)

        for point in chosen:
            take(point)
        while len(picks) < count and nearest.max(initial=0) > 0:
            # Rounded, so that a tie goes to the first on every machine.
            picks.append(int(np.argmax(nearest >= nearest.max() * (1 - 1e-9))))
            take(candidates[picks[-1]])
        return picks

    @cached_property
    def frozen(self) -> tuple[Floats, Floats]:
        """The diagnostic and the hidden points of the paper's rules: the card's own, or else a grid split in two."""
        hidden = self.card.hidden
        if hidden.hidden_conditions:
            lists = hidden.diagnostic_conditions, hidden.hidden_conditions
            first, second = (np.array([[c[name] for name in self.names] for c in each], float) for each in lists)
            return first, second
        if count := _GRID.get(len(self.controls)):
            axes = (np.unique(_at(control, np.linspace(0, 1, count))) for control in self.controls)
            grid = np.array(list(product(*axes)), float)
        else:
            grid = np.unique(self._halton(32), axis=0)
        # From the middle, since a warp leaves the corners as they were.
        picks = [len(grid) // 2]
        picks += self._farthest(grid, grid[picks], min(_DIAGNOSTIC, -(-len(grid) // 2)) - 1)
        return grid[picks], np.delete(grid, picks, axis=0) if len(grid) > 2 else grid

    def fixed_design(self, count: int) -> list[Setup]:
        """The Fixed protocol's experiments. Up to 256 of them, a shorter list begins a longer one."""
        diagnostic, hidden = (self._halton(1), self._halton(0)) if self.time else self.frozen
        candidates, skipped = self._halton(max(1024, 4 * count)), set(map(tuple, hidden))
        candidates = candidates[[tuple(point) not in skipped for point in candidates]]
        picks = self._farthest(candidates, diagnostic, count + 1 - len(diagnostic))
        points = np.resize(np.vstack([diagnostic, candidates[picks]]), (count + 1, len(self.names)))
        setups = self.setups(points)
        if self.time is None:
            return setups[:count]
        duration, samples = self.time.duration, self.time.max_samples
        times = [float(f"{duration * (i + 1) / samples:.15g}") for i in range(samples - 1)] + [duration]
        runs = []
        for i, (own, following) in enumerate(pairwise(setups)):
            stepped: Any = {
                c.name: [[0.0, own.controls[c.name]], [duration / 2, following.controls[c.name]]]
                for c in self.controls
                if c.varies and i % 2
            }
            runs.append(Setup({**own.controls, **stepped}, times))
        return runs

    def draw(self, rng: np.random.Generator, count: int = HIDDEN_POINTS) -> Floats:
        """Random points, or all of them if there are no more."""
        if self.size <= count:
            return np.array(list(product(*(control.values for control in self.controls))))
        return self._points(rng.random((count, len(self.controls))))

    def draw_beyond(self, rng: np.random.Generator) -> Floats:
        """Random points, each with one control outside its range. There are none if no control can leave it."""
        sides = []
        for i, control in enumerate(self.controls):
            if not control.allowed_values:
                (low, high), (least, most) = control.bounds, self._wider(control)
                sides += [(i, a, b) for a, b in ((least, low), (high, most)) if a < b]
        points = self._points(rng.random((HIDDEN_POINTS * bool(sides), len(self.controls))))
        for n, (i, low, high) in enumerate(sides):
            points[n :: len(sides), i] = _spread_over(rng.random(len(points[n :: len(sides)])), low, high)
        return points

    def _wider(self, control: Control) -> Sequence[float]:
        """The card's choice, or a range that is wider on each side but never crosses zero."""
        low, high = control.bounds
        margin = _BEYOND * (high - low)
        least = max(low - margin, low / 2) if low >= 0 else low - margin
        most = min(high + margin, high / 2) if high <= 0 else high + margin
        return self.card.hidden.extrapolation.get(control.name, (least, most))

    def draw_runs(self, rng: np.random.Generator, count: int, samples: int, *, later: bool = False) -> Trials:
        """Random runs. In every second one, each control that may vary changes twice, at random times.

        With `later`, the samples come after the duration.
        """
        assert self.time
        duration, setups = self.time.duration, []
        first, last = (duration, _LATER * duration) if later else (0.0, duration)
        for i, point in enumerate(self._points(rng.random((count, len(self.controls))))):
            controls: dict[str, Any] = dict(zip(self.names, point.tolist(), strict=True))
            for control in (control for control in self.controls if control.varies and i % 2):
                changes = np.column_stack([np.sort(rng.uniform(0.1, 0.8, 2)) * last, _at(control, rng.random(2))])
                controls[control.name] = [[0.0, controls[control.name]], *changes.tolist()]
            times = first + (last - first) * (np.arange(samples) + 1 - rng.random(samples)) / samples
            setups.append(Setup(controls, times.tolist()))
        return Trials.of(setups)
