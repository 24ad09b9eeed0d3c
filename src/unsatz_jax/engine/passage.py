"""One run of an SDE through given times: where it starts, how fast it relaxes, and each step's coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.schedule import Floats, Schedule
from unsatz_jax.engine.scheme import STEP, Scheme
from unsatz_jax.engine.tape import feed_names
from unsatz_jax.engine.timeline import Stretch
from unsatz_jax.language.expression import Expression
from unsatz_jax.language.program import Program


@dataclass(frozen=True, eq=False)
class Passage:
    program: Program
    times: Floats  # [knot]
    feeds: Floats  # [knot, feed]
    params: Mapping[str, float]
    first_states: Mapping[str, float]  # for some of the states that have no initial value; the rest start at zero

    def _values(self, knots: Any) -> dict[str, Any]:
        feeds = dict(zip(feed_names(self.program), self.feeds[knots].T, strict=False))
        return {"t": self.times[knots], **self.params, **feeds}

    def at_start(self, expressions: Sequence[Expression], states: Floats) -> Floats:
        """[expression, ...] at the first knot, for states, [state, ...]."""
        graph = Graph(self.program, {})
        named = dict(zip((state.name for state in self.program.states), states, strict=True))
        found = graph.evaluate([graph.add(expression) for expression in expressions], self._values(0) | named)
        return np.array([np.broadcast_to(value, states.shape[1:]) for value in found], float)

    @cached_property
    def start(self) -> Floats:
        states = self.program.states
        initial = [self.first_states.get(s.name, 0.0) if s.initial is None else s.initial for s in states]
        return self.at_start(initial, np.zeros(len(states)))

    @cached_property
    def jacobian(self) -> Floats:
        """Of the drift at the start, by differences, with zero where it is undefined."""
        steps = 1e-6 * np.where(self.start == 0, 1.0, np.abs(self.start))
        points = self.start[:, None] + np.diag(steps, 1)[:-1]
        drifts = self.at_start([state.drift for state in self.program.states], points)
        with np.errstate(all="ignore"):
            slopes: Floats = np.nan_to_num((drifts[:, 1:] - drifts[:, :1]) / steps, posinf=0.0, neginf=0.0)
        return slopes

    def coefficients(self, scheme: Scheme, stretch: Stretch) -> Floats:
        """[step, slot]. A jump fires as its row is left, and a readout has the inputs of the row that is reached."""
        values = self._values(stretch.leg) | {"t": stretch.time, STEP: stretch.length}
        for flag in feed_names(self.program)[len(self.program.inputs) :]:
            values[flag] = values[flag] * stretch.departs
        return scheme.coefficients(values, self._values(stretch.leg + 1))


def passages(
    program: Program, schedule: Schedule, values: Mapping[str, Floats], first_states: Mapping[str, Floats]
) -> list[Passage]:
    """`values` and `first_states` give a number for each run."""

    def own(named: Mapping[str, Floats], run: int) -> dict[str, float]:
        return {name: float(each[run]) for name, each in named.items()}

    runs = range(len(schedule.run))
    return [Passage(program, *schedule.of_run(run), own(values, run), own(first_states, run)) for run in runs]


def default_step(runs: Sequence[Passage], longest: float) -> float:
    """The least of a tenth of the rows' spacing, a thousandth of the run, and a fiftieth of the fastest time
    constant at the start."""
    step = longest
    for run in runs:
        if (gaps := np.diff(np.unique(run.times))).size:
            rate = np.abs(np.linalg.eigvals(run.jacobian)).max()
            step = min(step, np.median(gaps) / 10, gaps.sum() / 1000, 0.02 / max(rate, 1e-300))
    return float(step)
