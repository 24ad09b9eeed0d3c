"""The exam's experiments for programs that run on the same kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import jax
import numpy as np

from unsatz_jax.engine.gpu.launcher import Gpu
from unsatz_jax.engine.movers import Interpreted, Mover, Unrolled
from unsatz_jax.engine.noise import lanes_for
from unsatz_jax.engine.runtime import engine_settings, launch
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.engine.smoother import Record, Smoother
from unsatz_jax.engine.timeline import Stretch, Timeline
from unsatz_jax.enso import protocol
from unsatz_jax.enso.draws import FORECASTS_AT_ONCE, SEGMENTS, draws_for
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.monthly_runs import Outlook, Pace, forecasts, free_run
from unsatz_jax.enso.observations import LEADS, TRAINING_MONTHS, Observations
from unsatz_jax.enso.protocol import SMOOTHER_MEMBERS, STEPS_IN_A_MONTH
from unsatz_jax.enso.variables import NAMES, SCALES
from unsatz_jax.errors import DataError

_MOST_PLUME_DRAWS = 200_000_000

#: A family, and which of its parameter sets.
Member = tuple[Family, int]


def kernel_key(member: Member, *, unrolled: bool) -> Any:
    """Members may form one fleet if these are equal."""
    family, index = member
    schemes = [family.scheme] if family.annual[index] else [family.scheme, family.clocked_scheme]
    code = (scheme.structure if unrolled else Interpreted.of(scheme.structure).sizes for scheme in schemes)
    return len(family.program.states), len(family.program.increments), family.substeps, family.update_bounds, *code


@dataclass(frozen=True)
class Fleet:
    """Every result has `size` models on its first axis, of which the first are the members."""

    members: Sequence[Member]
    size: int = 1
    unrolled: bool = False
    gpu: Gpu | None = None

    @cached_property
    def _sets(self) -> dict[Family, Integers]:
        """The members, with the last repeated to fill the fleet. Those of one family are neighbours."""
        filled = [*self.members, *[self.members[-1]] * (self.size - len(self.members))]
        return {family: np.array([index for _, index in sets]) for family, sets in groupby(filled, lambda m: m[0])}

    @cached_property
    def _annual(self) -> bool:
        family, index = self.members[0]
        return bool(family.annual[index])

    @cached_property
    def _start(self) -> Floats:
        return np.concatenate([family.start[sets] for family, sets in self._sets.items()])

    @cached_property
    def _pace(self) -> Pace:
        family = self.members[0][0]
        return Pace(np.intp(family.substeps), np.intp(len(family.program.increments)))

    @property
    def _steps_in_a_month(self) -> int:
        return STEPS_IN_A_MONTH * int(self._pace.substeps)

    def _mover(self, clocked: bool) -> Mover:
        structures = [(family.clocked_scheme if clocked else family.scheme).structure for family in self._sets]
        if self.unrolled:
            return Unrolled.of(structures[0], on_gpu=bool(self.gpu))
        counts = [len(sets) for sets in self._sets.values()]
        mover: Mover = jax.tree.map(lambda *each: np.repeat(each, counts, axis=0), *map(Interpreted.of, structures))
        return mover

    @cached_property
    def _shared_time_mover(self) -> Mover:
        return self._mover(clocked=False)

    def _table(self, mover: Mover, times: Floats, clocked: bool = False) -> Any:
        tables = [mover.padded(family.coefficients(sets, times, clocked)) for family, sets in self._sets.items()]
        return jax.device_put(np.concatenate(tables))

    def _table_until(self, months: int) -> Any:
        times = np.arange(months * self._steps_in_a_month) / self._steps_in_a_month
        return self._table(self._shared_time_mover, times)

    @cached_property
    def _year(self) -> Any:
        return self._table_until(12)

    def free_run(self, seed: int) -> tuple[Any, Any]:
        if self._annual:
            mover, table, pace = self._shared_time_mover, self._year, self._pace
        else:
            mover, pace = self._mover(clocked=True), self._pace._replace(rows=self._pace.rows + 1)
            table = self._table(mover, np.zeros(1), clocked=True)
        noise = draws_for(seed).free_run(self._pace.substeps, self._pace.rows, not self._annual)
        return launch(free_run, None, pace, (mover, table, self._start), len(self.members), noise, gpu=self.gpu)

    def reconstruct(self, seed: int, observations: Observations, observed: tuple[int, ...]) -> list[Floats]:
        """The moments of the five variables, from the training years alone and from the whole record."""
        normals, count, first_draws = draws_for(seed).smoother, len(NAMES), len(NAMES) * SMOOTHER_MEMBERS
        start = np.repeat(self._start[..., None], lanes_for(SMOOTHER_MEMBERS), axis=2)
        start[:, :count, :SMOOTHER_MEMBERS] = first_members(observations, normals.reader()(0)[:first_draws])
        timeline = Timeline(
            np.arange(observations.months + 1.0), 1 / self._steps_in_a_month, first_draws,
            self._pace.rows * SMOOTHER_MEMBERS, len(observed) * SMOOTHER_MEMBERS,
        )  # fmt: skip

        def coefficients(stretch: Stretch) -> tuple[Any, Integers]:
            if self._annual:
                return self._year, stretch.index % (12 * self._steps_in_a_month)
            return self._table(self._shared_time_mover, stretch.time), np.arange(len(stretch.time))

        bounds = self.members[0][0].update_bounds
        smoother = Smoother(
            self._shared_time_mover, len(self.members), coefficients, timeline, normals,
            record_of(observations.indices[: observations.months], observed), SMOOTHER_MEMBERS, protocol.SMOOTHER_LAG,
            self.gpu, np.array(bounds) if bounds else None,
        )  # fmt: skip
        return [moments[..., :count] for moments in smoother.run(start, (TRAINING_MONTHS, observations.months))]

    def _forecasts(self, outlook: Outlook, observed: Floats, months: Any, noise: Floats) -> Floats:
        table = self._year if self._annual else self._table_until(12 + outlook.leads + 1)
        shared, items = (self._pace, observed, months), (self._shared_time_mover, table, self._start)
        return np.asarray(launch(forecasts, outlook, shared, items, len(self.members), noise, gpu=self.gpu))

    def hindcast(self, seed: int, observations: Observations) -> Floats:
        starts, parts = observations.forecast_starts, []
        outlook = Outlook(LEADS, protocol.FORECAST_MEMBERS, kept=2, mean=True)
        for first in range(0, len(starts), FORECASTS_AT_ONCE):
            some = starts.take(range(first, first + FORECASTS_AT_ONCE), mode="clip")
            noise = draws_for(seed).forecasts(first, self._pace.substeps * self._pace.rows)
            parts.append(self._forecasts(outlook, observations.indices[some], some % 12 + 1, noise))
        return np.concatenate(parts, axis=1)[:, : len(starts)]

    def plume(self, state: Floats, month: int, leads: int, members: int, rng: np.random.Generator) -> Floats:
        """The first member's monthly values, [lead, variable, member], from a state in a calendar month, 1 to 12."""
        draws = protocol.forecast_steps(leads) * self._pace.substeps * self._pace.rows * members
        if draws > _MOST_PLUME_DRAWS:
            raise DataError(f"the ensemble needs over the limit of {_MOST_PLUME_DRAWS:,} draws. Ask for fewer members.")
        outlook = Outlook(leads, members, kept=len(NAMES), mean=False)
        noise = rng.standard_normal(draws + lanes_for(members))
        values: Floats = self._forecasts(outlook, state[None], np.array([month]), noise)[0, 0]
        return values


def lone_free_run(family: Family, seed: int) -> tuple[Floats, bool]:
    """The exam's free run of a family's first set, [(TC, TE), month], and whether it stayed finite."""
    with engine_settings(), jax.default_device("cpu"):
        monthly, sound = Fleet([(family, 0)]).free_run(seed)
    return np.asarray(monthly)[0], bool(np.asarray(sound)[0] == SEGMENTS)


def first_members(observations: Observations, normals: Floats) -> Floats:
    """The smoother's first ensemble, [variable, member]."""
    spread = protocol.START_SPREAD * np.array(SCALES)[:, None]
    members: Floats = observations.indices[0, :, None] + spread * normals.reshape(len(NAMES), SMOOTHER_MEMBERS)
    return members


def record_of(indices: Floats, observed: tuple[int, ...]) -> Record:
    """One test's record. A column of gaps pads the smaller, so that both run on one kernel."""
    variables = np.resize(observed, max(map(len, protocol.SMOOTHER_TESTS)))
    values = indices[:, variables]
    values[:, len(observed) :] = np.nan
    return Record(
        variables, values, np.broadcast_to(protocol.OBSERVATION_ERROR * np.take(SCALES, variables), values.shape)
    )
