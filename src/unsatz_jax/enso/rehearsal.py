"""The exam's three experiments, small and differentiable. They take the grader's own steps and updates.

Time runs side by side: the free run is many short chains, and the smoother many short windows. Each hands its end to
the next rehearsal, so none needs a long start. Arrays have the precision of the noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.instructions import apply_differentiably
from unsatz_jax.engine.movers import Unrolled
from unsatz_jax.engine.schedule import Integers
from unsatz_jax.engine.scheme import ROOT_STEP, STEP
from unsatz_jax.engine.smoother import assimilate
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.fleet import record_of
from unsatz_jax.enso.observations import LEADS, TRAINING_MONTHS
from unsatz_jax.enso.protocol import SMOOTHER_LAG, SMOOTHER_TESTS, STEPS_IN_A_MONTH, UNSCORED_MONTHS, forecast_steps
from unsatz_jax.enso.variables import NAMES, SCALES
from unsatz_jax.language.program import Program, Variable

#: Of each chain, the last `KEPT_YEARS` count. The years before let a change of parameters take effect.
CHAIN_YEARS, KEPT_YEARS = 13, 10
CHAINS_IN_A_SEGMENT = 7
_WINDOW, _LEAD_IN = 36, 12  # months that a window of the smoother scores, and that come before them
_WINDOWS, _WINDOW_MONTHS = (TRAINING_MONTHS - UNSCORED_MONTHS) // _WINDOW, _LEAD_IN + _WINDOW + SMOOTHER_LAG
_FORECAST_PAIRS = 2
_FENCE = 3.0  # in scales; it keeps a runaway finite, so that it still has a gradient


@dataclass(frozen=True)
class Rehearsal:
    """`theta` has a value for each of the program's parameters."""

    program: Program
    segments: int
    members: int

    @staticmethod
    def of(program: Program, segments: int = 32, members: int = 48) -> Rehearsal:
        """For a program in the exam's order. Those that differ only in their parameters' values share compiled code."""
        fences = [(-_FENCE * scale, _FENCE * scale) for scale in SCALES]
        fenced = [
            replace(state, bounds=(max(state.bounds[0], low), min(state.bounds[1], high)))
            for state, (low, high) in zip(program.states, fences, strict=False)
        ]
        params = tuple(Variable(parameter.name, 0.0) for parameter in program.params)
        return Rehearsal(
            replace(program, params=params, states=(*fenced, *program.states[len(NAMES) :])), segments, members
        )

    @cached_property
    def family(self) -> Family:
        return Family.of(self.program)

    @property
    def _month(self) -> int:
        return STEPS_IN_A_MONTH * self.family.substeps

    def _values(self, theta: Any) -> dict[str, Any]:
        return {p.name: value for p, value in zip(self.program.params, theta, strict=True)}

    def _year(self, theta: Array, like: Array) -> Array:
        """The scheme's coefficients, [step, slot]."""
        scheme, times = self.family.scheme, np.arange(12 * self._month) / self._month
        values = self._values(theta) | {"t": times, STEP: 1 / self._month, ROOT_STEP: self._month**-0.5}
        columns = scheme.graph.evaluate(scheme.slots, values, apply=apply_differentiably)
        return jnp.stack([jnp.broadcast_to(column, times.shape) for column in columns], axis=1).astype(like.dtype)

    def _walk(self, table: Array, y: Array, noise: Array) -> tuple[Array, Array]:
        """The last states, and TC and TE after each of the exam's steps, [step, variable, ...]."""
        mover = Unrolled(self.family.scheme.structure)

        @jax.checkpoint
        def step(work: Any, given: tuple[Array, Array]) -> tuple[Any, Any]:
            work = mover.step(work, given[0][None], jnp.int32(0), given[1].__getitem__)
            return work, work[:2]

        work, sst = lax.scan(step, mover.load(y), (table, noise))
        return mover.read(work, len(y)), jnp.stack(sst, axis=1)[self.family.substeps - 1 :: self.family.substeps]

    @staticmethod
    def _monthly(path: Array, months: int) -> Array:
        """From the first whole month after the start."""
        first = STEPS_IN_A_MONTH // 2 - 1
        return path[first : first + months * STEPS_IN_A_MONTH].reshape(months, -1, *path.shape[1:]).mean(axis=1)

    def _at_rest(self, theta: Any, *lanes: int) -> Array:
        """[state, ...]: zero, except for hidden states that declare a value."""
        graph, hidden = Graph(self.program, {}), self.program.states[len(NAMES) :]
        roots = [graph.add(state.initial or 0.0) for state in hidden]
        start = graph.evaluate(roots, self._values(theta) | {"t": 0.0}, apply=apply_differentiably)
        return jnp.stack([jnp.full(lanes, value, float) for value in [0.0] * len(NAMES) + start])

    @property
    def _lanes(self) -> tuple[tuple[int, ...], ...]:
        return (self.segments * CHAINS_IN_A_SEGMENT,), (len(SMOOTHER_TESTS), _WINDOWS, self.members)

    def first_states(self, theta: Any) -> list[Array]:
        """Of the chains, and of the smoother's ensembles."""
        return [self._at_rest(theta, *lanes) for lanes in self._lanes]

    @property
    def noise_shapes(self) -> list[tuple[int, ...]]:
        """For each experiment. A month of the smoother has its steps' rows, and then the observations' errors."""
        substeps, rows, (chains, ensembles) = self.family.substeps, len(self.program.increments), self._lanes
        return [
            (12 * CHAIN_YEARS * self._month, rows, *chains),
            (_WINDOW_MONTHS, self._month * rows + max(map(len, SMOOTHER_TESTS)), *ensembles),
            (forecast_steps(LEADS) * substeps, rows, 12, TRAINING_MONTHS // 12 * _FORECAST_PAIRS),
        ]

    def free_run(self, theta: Array, y: Array, noise: Array) -> tuple[Array, Array]:
        """[(TC, TE), chain, month] from a January, and the states at the end of the last December."""
        table = self._year(theta, noise)
        ends, path = self._walk(jnp.tile(table, (CHAIN_YEARS, 1)), y, noise)
        # The last state stands in for the end of the last December.
        path = jnp.concatenate([path, jnp.broadcast_to(path[-1], (STEPS_IN_A_MONTH // 2 - 1, *path.shape[1:]))])
        return self._monthly(path, 12 * CHAIN_YEARS).transpose(1, 2, 0), ends

    def reconstruct(self, theta: Array, y: Array, noise: Array, indices: Array) -> tuple[Array, Array]:
        """[test, month, variable] for the scored months, and the ensembles for the next rehearsal to start from."""
        # Each test's variables and errors. Its values are zero, or NaN in a column that only pads it.
        records = [record_of(np.zeros((1, len(NAMES))), observed) for observed in SMOOTHER_TESTS]
        variables = np.array([record.variables for record in records])
        gaps, sd = np.concatenate([(record.values, record.sd) for record in records], axis=1)
        months = UNSCORED_MONTHS - _LEAD_IN + np.add.outer(np.arange(_WINDOW_MONTHS), _WINDOW * np.arange(_WINDOWS))
        padded = jnp.pad(indices, ((0, SMOOTHER_LAG), (0, 0)), constant_values=np.nan)
        values = (padded[months][..., variables] + gaps).swapaxes(1, 2).astype(noise.dtype)
        table = self._year(theta, noise).reshape(12, self._month, -1)[months[:, 0] % 12]
        bounds = self.family.update_bounds
        update: Any = jax.vmap(jax.vmap(partial(assimilate, members=self.members)))

        def month(window: Array, given: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
            """A window is [test, window, lag, state, member], with the latest month last."""
            table, noise, values = given
            # With few members, noise that has a mean would move the estimate.
            kicks, errors = jnp.split(noise - noise.mean(axis=-1, keepdims=True), [len(noise) - sd.shape[1]])
            y = jnp.moveaxis(window[:, :, -1], 2, 0)
            y = self._walk(table, y.reshape(len(y), -1), kicks.reshape(self._month, -1, y[0].size))[0].reshape(y.shape)
            y = jnp.moveaxis(y, 0, 2)
            predicted = jnp.stack(
                [jnp.stack([y[test, :, i] for i in own], axis=1) for test, own in enumerate(variables)]
            )
            errors = jnp.moveaxis(errors, 0, 2) * sd[:, None, :, None].astype(y.dtype)
            window = update(jnp.concatenate([window[:, :, 1:], y[:, :, None]], axis=2), predicted, values, errors)
            window = window.clip(*np.array(bounds, y.dtype).T[..., None]) if bounds else window
            return window, (window[:, :, 0, : len(NAMES)].mean(axis=-1), lax.stop_gradient(window[:, :, -1]))

        first = jnp.repeat(jnp.moveaxis(y, 0, 2)[:, :, None], SMOOTHER_LAG + 1, axis=2)
        means, latest = lax.scan(month, first, (table, noise, values))[1]
        following = jnp.moveaxis(latest[_WINDOW - 1], 2, 0)
        reconstruction = means[-_WINDOW:].transpose(1, 2, 0, 3).reshape(len(SMOOTHER_TESTS), -1, len(NAMES))
        return reconstruction, jnp.concatenate([y[:, :, :1], following[:, :, :-1]], axis=2)

    def hindcast(self, theta: Array, noise: Array, indices: Array) -> Array:
        """[start, lead, (TC, TE)] from every month. Members come in pairs with opposite noise."""
        hidden = self._at_rest(theta, TRAINING_MONTHS)[len(NAMES) :].T
        y = (
            jnp.hstack([jnp.nan_to_num(indices), hidden])
            .astype(noise.dtype)
            .reshape(-1, 12, len(self.program.states))
            .T
        )
        phases: Integers = np.add.outer(np.arange(len(noise)), self._month * np.arange(1, 13)) % (12 * self._month)
        table = self._year(theta, noise)[phases].swapaxes(1, 2)[..., None]
        path = self._walk(table, jnp.tile(y, 2 * _FORECAST_PAIRS), jnp.concatenate([noise, -noise], axis=-1))[1]
        means = self._monthly(path, LEADS).reshape(LEADS, 2, 12, 2 * _FORECAST_PAIRS, -1).mean(axis=3)
        return means.transpose(3, 2, 0, 1).reshape(TRAINING_MONTHS, LEADS, 2)
