"""An ODE linearised about the smoothed data, in which a right side's terms act linearly on the measurements.

With x̂ the smoothed path, a system's solution is x̂ + δ, where δ' = Jδ + f(x̂) - x̂' to first order. So each term of f
has a response at the rows, and screening is a regression on the measurements themselves, whose noise is white.
Damping δ makes each row depend only on its recent past, which serves when J is not yet known.
"""

from typing import Any

import numpy as np

from unsatz_jax.discovery.smoothing import Path
from unsatz_jax.engine.schedule import Floats


class Tangent:
    """The responses δ, each as [column, row, state], by the trapezoidal rule. `jacobian` is [point, state, state]."""

    def __init__(self, path: Path, jacobian: Floats) -> None:
        self.points, self.starts, self.identity = path.points, np.isnan(path.steps), np.eye(len(path.slopes))
        halves = np.nan_to_num(path.steps)[:, None, None] / 2
        inverse = np.linalg.inv(self.identity * (1 + 1e-12) - halves * jacobian)
        self.carry = inverse @ (self.identity + halves * np.roll(jacobian, 1, axis=0)) * ~self.starts[:, None, None]
        self.gain = halves * inverse

    def to_forcing(self, forcing: Floats, states: Any = slice(None)) -> Floats:
        """`forcing` is [point, forced state, column]."""
        gain = self.gain[..., states]
        return self._walk(lambda i: gain[i] @ (forcing[i] + forcing[i - 1]), forcing.shape[-1])

    def to_starts(self) -> Floats:
        """To a change of each initial value in each run."""
        own, run = self._walk(lambda i: self.identity * self.starts[i], len(self.identity)), np.cumsum(self.starts)
        return np.concatenate([own * (run[self.points] == number)[:, None] for number in np.unique(run)])

    def to_kicks(self, points: Any, states: Any) -> Floats:
        """To a push of each of these states just after each of these points."""
        pushes = (np.arange(len(self.starts))[:, None] == points + 1)[:, None, :, None] * self.identity[:, None, states]
        return self.to_forcing(pushes.reshape(*pushes.shape[:2], len(points) * len(states)))

    def _walk(self, push: Any, columns: int) -> Floats:
        wanted, rows = np.unique(self.points, return_inverse=True)
        delta, slot = np.zeros((len(self.identity), columns)), 0
        kept = np.empty((len(wanted), *delta.shape))
        for i in range(wanted[-1] + 1):
            delta = self.carry[i] @ delta + push(i)
            if i == wanted[slot]:
                kept[slot], slot = delta, slot + 1
        return kept[rows].transpose(2, 0, 1)
