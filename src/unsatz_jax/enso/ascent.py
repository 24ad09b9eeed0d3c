"""Climbing the smooth composite with Adam, in units of the regression's standard errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.objective import Carried, Objective
from unsatz_jax.enso.regression import Regression
from unsatz_jax.enso.scoring import WEIGHTS

_RATE, _LONGEST_GRADIENT = 0.1, 0.05
_RETREAT = 0.8  # of the way from the regression, after a step that has no value


class Position(NamedTuple):
    step: int
    z: Floats
    optimiser: Any
    carried: Carried
    parts: Floats  # a running mean of statistics, dynamics and prediction


@dataclass(frozen=True, eq=False)
class Ascent:
    """Moving by z standard errors costs `anchor` × |z|²/2 of the composite, which holds back overfitting."""

    objective: Objective
    regression: Regression
    steps: int
    anchor: float

    @cached_property
    def _optimiser(self) -> optax.GradientTransformation:
        warm = self.steps // 20
        rate = optax.warmup_cosine_decay_schedule(_RATE / 10, _RATE, warm, max(self.steps, 1), _RATE / 50)
        return optax.chain(optax.clip_by_global_norm(_LONGEST_GRADIENT), optax.adam(rate, b2=0.98))

    def theta(self, z: Floats) -> Floats:
        theta: Floats = (self.regression.theta + self.regression.axes @ z).clip(*self.regression.bounds.T)
        return theta

    def first(self) -> Position:
        z = np.zeros(len(self.regression.theta))
        with engine_settings():
            return Position(0, z, self._optimiser.init(z), self.objective.at_rest(self.theta(z)), np.full(3, np.nan))

    def climb(self, position: Position) -> Iterator[Position]:
        """Each position after this one."""
        update, (start, axes, bounds) = jax.jit(self._optimiser.update), self.regression
        for step in range(position.step + 1, self.steps + 1):
            _, z, optimiser, carried, parts = position
            reading, wanted = self.objective.read(self.theta(z), carried, step), start + axes @ z
            if np.isfinite(reading.composite + reading.gradients.sum()):
                slope = np.array(WEIGHTS) @ reading.gradients
                slope[((wanted < bounds[:, 0]) & (slope < 0)) | ((wanted > bounds[:, 1]) & (slope > 0))] = 0.0
                with engine_settings():
                    change, optimiser = update(self.anchor * z - slope @ axes, optimiser)
                parts = np.where(np.isnan(parts), reading.parts, 0.9 * parts + 0.1 * reading.parts)
                position = Position(step, z + np.asarray(change), optimiser, reading.carried, parts)
            else:
                position = Position(step, _RETREAT * z, optimiser, self.objective.at_rest(start), parts)
            yield position
