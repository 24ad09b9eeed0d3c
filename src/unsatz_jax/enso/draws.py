"""The exam's noise for one seed. It does not depend on the model, so it is drawn once and kept for a while."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from unsatz_jax.engine.noise import Normals, aligned, lanes_for
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.observations import LEADS
from unsatz_jax.enso.protocol import (
    FORECAST_MEMBERS,
    RUN_MONTHS,
    SMOOTHER_MEMBERS,
    STEPS_IN_A_MONTH,
    forecast_seed,
    forecast_steps,
)
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.language.limits import MAX_INCREMENTS

#: The free run is cut into segments of whole years, which run side by side.
SEGMENTS = 50
SEGMENT_STEPS = RUN_MONTHS * STEPS_IN_A_MONTH // SEGMENTS
FORECASTS_AT_ONCE = 36

_BLOCK, _KEPT_BLOCKS = 2**20, 20
_KEPT_FLOATS = 2**24  # of the free run and the forecasts


class Draws:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        #: Both smoother tests read one stream from its start. A step and an update take at most this overlap.
        overlap = (MAX_INCREMENTS + len(NAMES)) * lanes_for(SMOOTHER_MEMBERS)
        self.smoother = Normals(np.random.default_rng(seed), _BLOCK, overlap, _KEPT_BLOCKS)
        self._kept: dict[Any, Floats] = {}
        self._lock = threading.Lock()

    def _once(self, key: Any, size: int, fill: Callable[[Floats], None]) -> Floats:
        """Flat noise, with zeros after it for the spare lanes to read."""
        with self._lock:
            if (noise := self._kept.get(key)) is None:
                noise = aligned(size + lanes_for(max(SEGMENTS, FORECAST_MEMBERS)))
                noise[size:] = 0.0
                fill(noise[:size])
                if size + sum(map(len, self._kept.values())) <= _KEPT_FLOATS:
                    self._kept[key] = noise
        return noise

    def free_run(self, substeps: int, increments: int, clocked: bool) -> Floats:
        """[step, row, segment]. If `clocked`, a last row holds the time."""
        steps, rows = SEGMENT_STEPS * substeps, increments + clocked

        def fill(flat: Floats) -> None:
            rng, noise = np.random.default_rng(self.seed), flat.reshape(steps, rows, SEGMENTS)
            for first in range(0, SEGMENTS, 10):
                noise[:, :increments, first : first + 10] = rng.standard_normal((10, steps, increments)).transpose(
                    1, 2, 0
                )
            if clocked:
                noise[:, -1] = np.arange(SEGMENTS * steps).reshape(SEGMENTS, -1).T / (STEPS_IN_A_MONTH * substeps)

        return self._once((substeps, increments, clocked), steps * rows * SEGMENTS, fill)

    def forecasts(self, first: int, rows: int) -> Floats:
        """[start, step, row, member] for the starts from number `first` on, where `rows` counts every substep's."""

        def fill(flat: Floats) -> None:
            for start, noise in enumerate(flat.reshape(FORECASTS_AT_ONCE, len(flat) // FORECASTS_AT_ONCE), first):
                np.random.default_rng(forecast_seed(self.seed, start)).standard_normal(out=noise)

        return self._once((first, rows), FORECASTS_AT_ONCE * forecast_steps(LEADS) * rows * FORECAST_MEMBERS, fill)


_cached, _cache_lock = lru_cache(maxsize=2)(Draws), threading.Lock()


def draws_for(seed: int) -> Draws:
    with _cache_lock:
        return _cached(seed)
