"""The exam's experiments for a folder in the authors' format, whose `step` is a black box.

Each experiment has a fresh process, so that a model cannot carry what one shows it into another that hides it.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from unsatz_jax.data.files import read_text
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.smoother import assimilate, moments
from unsatz_jax.enso import protocol
from unsatz_jax.enso.draws import SEGMENTS
from unsatz_jax.enso.fleet import first_members, record_of
from unsatz_jax.enso.observations import EXAM_MONTHS, LEADS, TRAINING_MONTHS, Observations
from unsatz_jax.enso.protocol import SMOOTHER_MEMBERS, STEPS_IN_A_MONTH
from unsatz_jax.enso.sandbox import Guest, Isolation, ModelFailure, running
from unsatz_jax.enso.variables import NAMES, SCALES
from unsatz_jax.errors import DataError

_STEPS_AT_ONCE = 120
_MOST_META = 2**20


def _times(month: int, first: int, count: int) -> list[float]:
    return [(month * STEPS_IN_A_MONTH + n) / STEPS_IN_A_MONTH for n in range(first, first + count)]


@jax.jit
def _updated(window: Array, H: Array, y: Array, E: Array) -> tuple[Array, Array]:
    window = assimilate(window, H, y, E, jax.numpy.array(SMOOTHER_MEMBERS))
    return window, moments(window, SMOOTHER_MEMBERS).swapaxes(0, 1)


@dataclass(frozen=True)
class Submission:
    """Its results have the shapes of those of a fleet of one."""

    folder: Path
    isolation: Isolation
    stop: threading.Event = field(default_factory=threading.Event)
    _failures: list[ModelFailure] = field(default_factory=list)

    @cached_property
    def _offset(self) -> int:
        """What is added to t so that the model's calendar agrees with the exam's."""
        if not (self.folder / "meta.json").is_file():
            return 0
        try:
            offset = json.loads(read_text(self.folder / "meta.json", _MOST_META)).get("calendar_offset") or 0
        except json.JSONDecodeError as error:
            raise ModelFailure(f"meta.json is not JSON: {error}") from None
        except DataError, ValueError, AttributeError, RecursionError:
            raise ModelFailure("meta.json is not a JSON object in UTF-8") from None
        if isinstance(offset, bool) or offset not in range(-1200, 1201):
            raise ModelFailure("calendar_offset in meta.json is not a whole number of months")
        return int(offset)

    @contextmanager
    def _running(self) -> Iterator[Guest]:
        try:
            if not (self.folder / "params.json").is_file():
                raise ModelFailure("the folder has no params.json")
            with running(self.folder, self.isolation, self.stop) as guest:
                yield guest
        except ModelFailure as failure:
            # The first failure ends the other experiments, and is the one to report.
            self._failures.append(failure)
            self.stop.set()
            raise self._failures[0] from None

    def _monthly(self, guest: Guest, state: Floats, month: int, steps: int, rng: np.random.Generator) -> Floats:
        """[month, variable, member], for the whole times after the start."""
        ends = np.arange(1, steps + 1)
        months = (ends + STEPS_IN_A_MONTH // 2) // STEPS_IN_A_MONTH
        sums = np.zeros((months[-1] + 1, *state.shape))
        for first in range(0, steps, _STEPS_AT_ONCE):
            count = min(_STEPS_AT_ONCE, steps - first)
            path = guest.steps(state, _times(month, first, count), rng, count)
            np.add.at(sums, months[first : first + count], path)
            state = path[-1]
        means: Floats = (sums / np.bincount(months)[:, None, None])[1 : steps // STEPS_IN_A_MONTH + 1]
        return means

    def departure(self) -> float | None:
        """When `step` first differs from the same day of the first year, within the years of the record."""
        steps = np.arange((EXAM_MONTHS + 12) * STEPS_IN_A_MONTH).reshape(-1, 12 * STEPS_IN_A_MONTH)
        sizes = np.array(SCALES)[:, None]
        probes = 0.1 * sizes * np.random.default_rng(0).standard_normal((*steps.shape, len(NAMES), 1))

        def stepped(times: Floats) -> Floats:
            with self._running() as guest:
                rng = np.random.default_rng(0)
                return np.array([guest.steps(x, t.tolist(), rng, len(t)) for x, t in zip(probes, times, strict=True)])

        # Off the grid of steps, where rounding cannot decide a switch such as int(t) % 12.
        times = (steps + 1e-6) / STEPS_IN_A_MONTH
        departs = (np.abs(stepped(times) - stepped(times % 12)) > 1e-9 * sizes).any(axis=(2, 3))
        return float(times[departs][0]) if departs.any() else None

    def free_run(self, seed: int) -> tuple[Any, Any]:
        start, steps = np.zeros((len(NAMES), 1)), protocol.RUN_MONTHS * STEPS_IN_A_MONTH
        with self._running() as guest:
            shift = -self._offset % 12
            monthly = self._monthly(guest, start, 0, steps, np.random.default_rng(seed))[:, :2, 0]
        # What wraps round falls in the years that are dropped.
        return np.roll(monthly, shift, axis=0).T[None], np.array([SEGMENTS if np.isfinite(monthly).all() else 0])

    def reconstruct(self, seed: int, observations: Observations, observed: tuple[int, ...]) -> list[Floats]:
        rng, lag = np.random.default_rng(seed), protocol.SMOOTHER_LAG
        record = record_of(observations.indices[: observations.months], observed)
        X = first_members(observations, rng.standard_normal((len(NAMES), SMOOTHER_MEMBERS)))
        window, found = np.zeros((lag + 1, *X.shape)), np.zeros((lag + observations.months, 2, len(NAMES)))
        E, results = np.zeros((len(record.variables), SMOOTHER_MEMBERS)), []
        with self._running() as guest:
            for month, (y, sd) in enumerate(zip(record.values, record.sd, strict=True)):
                (X,) = guest.steps(X, _times(month + self._offset, 0, STEPS_IN_A_MONTH), rng, 1)
                rng.standard_normal(out=E[: len(observed)])
                updated = _updated(np.concatenate([window[1:], X[None]]), X[record.variables], y, sd[:, None] * E)
                window, found[month : month + lag + 1] = map(np.asarray, updated)
                X = window[-1]
                if month + 1 in (TRAINING_MONTHS, observations.months):
                    results.append(found[None, lag : lag + month + 1].copy())
        return results

    def _ensemble(self, guest: Guest, state: Floats, month: int, leads: int, members: int, rng: Any) -> Floats:
        start = np.repeat(state[:, None], members, axis=1)
        return self._monthly(guest, start, month + self._offset, protocol.forecast_steps(leads), rng)

    def hindcast(self, seed: int, observations: Observations) -> Floats:
        # In order of time, so that no forecast comes after a start that lies in its future.
        means = []
        with self._running() as guest:
            for i, start in enumerate(observations.forecast_starts.tolist()):
                rng, state = np.random.default_rng(protocol.forecast_seed(seed, i)), observations.indices[start]
                means.append(
                    self._ensemble(guest, state, start % 12 + 1, LEADS, protocol.FORECAST_MEMBERS, rng).mean(2)
                )
        return np.array(means)[None, ..., :2]

    def plume(self, state: Floats, month: int, leads: int, members: int, rng: np.random.Generator) -> Floats:
        with self._running() as guest:
            return self._ensemble(guest, state, month, leads, members, rng)
