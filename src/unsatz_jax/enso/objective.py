"""The smooth composite that tuning climbs, with its gradient."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from unsatz_jax.engine.cores import core_count
from unsatz_jax.engine.runtime import KERNEL_OPTIONS, engine_settings
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.observations import LEADS
from unsatz_jax.enso.protocol import UNSCORED_MONTHS
from unsatz_jax.enso.rehearsal import Rehearsal
from unsatz_jax.enso.scoring import WEIGHTS, explained, forecast_skill, hidden, prediction_of
from unsatz_jax.enso.soft_scores import Aims, soft_statistics
from unsatz_jax.enso.tracks import Material

_TAME, WILDEST = 5.5, 10.0  # °C: far beyond the record, and a runaway
# Outside `as_one_kernel`, the engine's other options are not safe.
_OPTIONS = {name: KERNEL_OPTIONS[name] for name in ("xla_cpu_prefer_vector_width", "xla_disable_hlo_passes")}

#: Where the free run's chains and the smoother's ensembles stand between two evaluations.
Carried = tuple[Any, ...]


class Reading(NamedTuple):
    parts: Floats  # statistics, dynamics and prediction
    gradients: Floats  # [part, parameter]
    details: tuple[Floats, ...]  # the groups, the variables and the skills
    carried: Carried

    @property
    def composite(self) -> float:
        return float(self.parts @ WEIGHTS)


def _statistics(theta: Array, rehearsal: Rehearsal, noise: Array, y: Array, aims: Aims) -> tuple[Array, Any]:
    chains, ends = rehearsal.free_run(theta, y, noise)
    # A chain that has run away would stay at the fence, where nothing has a slope.
    ends = jnp.where(
        jnp.abs(chains[..., -1]).max(axis=0) < WILDEST, ends, rehearsal.first_states(theta)[0].astype(y.dtype)
    )
    score, groups = soft_statistics(chains, aims)
    # Far from the record the exam's scores are flat. These lead back from there.
    too_far = (jax.nn.relu(jnp.abs(chains) - _TAME) ** 2).mean()
    sizes = jnp.log((chains**2).mean(axis=(1, 2)) / aims.curves.variance.mean(axis=1))
    return score - jnp.log1p(100 * too_far) - (jax.nn.relu(jnp.abs(sizes) - 0.5) ** 2).sum() / 4, (groups, ends)


def _dynamics(theta: Array, rehearsal: Rehearsal, noise: Array, y: Array, indices: Array) -> tuple[Array, Any]:
    tests, following = rehearsal.reconstruct(theta, y, noise, indices)
    variables = explained(hidden(tests), indices[UNSCORED_MONTHS:])
    return variables.mean(), (variables, following)


def _prediction(theta: Array, rehearsal: Rehearsal, noise: Array, indices: Array, starts: Array) -> tuple[Array, Any]:
    forecasts, targets = rehearsal.hindcast(theta, noise, indices)[starts], starts[:, None] + np.arange(1, LEADS + 1)
    skill = forecast_skill(forecasts, indices[starts, :2], indices[targets, :2])[0]
    return prediction_of(skill), (skill, None)


_PARTS = [
    jax.jit(jax.value_and_grad(part, has_aux=True), static_argnums=1, compiler_options=_OPTIONS)
    for part in (_statistics, _dynamics, _prediction)
]


@dataclass(frozen=True, eq=False)
class Objective:
    """Single precision is twice as fast, and its rounding is far below the noise of the runs."""

    rehearsal: Rehearsal
    material: Material
    seed: int = 0
    dtype: type = np.float32

    @cached_property
    def _pool(self) -> Floats:
        """Each evaluation reads its noise from a new place in this, which is cheaper than drawing it."""
        # No grade's seed gives this stream.
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(2,)))
        return rng.standard_normal(4 * max(map(np.prod, self.rehearsal.noise_shapes)), np.float32).astype(
            self.dtype, copy=False
        )

    @cached_property
    def _aims(self) -> Aims:
        with engine_settings():
            return Aims.of(self.material)

    def at_rest(self, theta: Floats) -> Carried:
        with engine_settings():
            return tuple(np.asarray(y, self.dtype) for y in self.rehearsal.first_states(theta))

    def read(self, theta: Floats, carried: Carried, turn: int) -> Reading:
        """Each `turn` has other noise. The three experiments run side by side."""
        rng, indices, noises = np.random.default_rng([self.seed, turn]), self.material.indices, []
        for shape in self.rehearsal.noise_shapes:
            first = rng.integers(len(self._pool) - np.prod(shape))
            noises.append(self._pool[first : first + np.prod(shape)].reshape(shape))
        given = (carried[0], self._aims), (carried[1], indices), (indices, self.material.starts)

        def run(part: Callable[..., Any], noise: Floats, own: tuple[Any, ...]) -> Any:
            with engine_settings():
                return jax.tree.map(np.asarray, part(theta, self.rehearsal, noise, *own))

        with ThreadPoolExecutor(core_count()) as pool:
            results, gradients = zip(*pool.map(run, _PARTS, noises, given), strict=True)
        parts, extras = zip(*results, strict=True)
        details, following = zip(*extras, strict=True)
        return Reading(np.array(parts, float), np.array(gradients), details, following[:2])
