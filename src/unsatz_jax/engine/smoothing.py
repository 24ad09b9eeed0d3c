"""Any SDE program's states and outputs at the rows of a table, given the columns that are measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from unsatz_jax.engine.movers import Interpreted
from unsatz_jax.engine.noise import Normals, Tabulated, lanes_for
from unsatz_jax.engine.passage import Passage, default_step, passages
from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.engine.schedule import Floats, Integers, Rows, schedule_runs
from unsatz_jax.engine.scheme import lower_to_scheme
from unsatz_jax.engine.sde import solve_sde
from unsatz_jax.engine.smoother import Record, Smoother
from unsatz_jax.engine.tape import lower_to_tape
from unsatz_jax.engine.timeline import Stretch, Timeline
from unsatz_jax.errors import DataError, SimulationError
from unsatz_jax.language.expression import Expression, call
from unsatz_jax.language.program import UNBOUNDED, Observation, Program

_BLOCK = 2**18
_LEAST_LAG, _MOST_DEFAULT_LAG = 3, 100
_MOST_FLOATS = 2**26
_LEAST_ON_SCALE = {"log": 0.0, "log2": 0.0, "log10": 0.0, "log1p": -1.0, "sqrt": 0.0}


@dataclass(frozen=True)
class Smoothing:
    """`observations` has one entry, with a noise level, for each of the rows' targets."""

    program: Program
    observations: Sequence[Observation]
    spread: Mapping[str, float]
    members: int

    @property
    def _compared(self) -> list[Expression]:
        return [call(o.scale, o.name) if o.scale else o.name for o in self.observations]

    def _predictions(self, rows: Rows) -> list[Expression]:
        """`_compared`, where a member that is off its scale, as at log(0), counts as half the least reading."""
        found = self._compared
        for j, o in enumerate(self.observations):
            if o.scale and (edge := _LEAST_ON_SCALE.get(o.scale)) is not None:
                least = float(rows.measured[rows.weights[:, j] > 0, j].min())
                stand_in = edge if o.scale == "sqrt" else (edge + least) / 2
                found[j] = call(o.scale, call("where", call("less_equal", o.name, edge), stand_in, o.name))
        return found

    @property
    def _levels(self) -> list[Expression]:
        return [observation.sd or 0.0 for observation in self.observations]

    def run(
        self, rows: Rows, values: Mapping[str, Floats], *, lag: int | None, step: float | None, seed: int
    ) -> tuple[Floats, int]:
        """[row, (mean, sd), state or output], and the lag that was used."""
        program, count = self.program, len(self.observations)
        timing = lower_to_tape(program, ()).timing
        schedule = schedule_runs(rows, rows.feeds.shape[1], len(program.jumps), program.t0, timing.switches)
        runs = passages(program, schedule, values, {})
        own_rows = np.split(np.arange(len(rows.run)), np.flatnonzero(np.diff(rows.run)) + 1)
        firsts = [self._first_readings(run, rows, own) for run, own in zip(runs, own_rows, strict=True)]
        for i, first in enumerate(firsts):
            runs[i] = replace(
                runs[i], first_states={self.observations[j].name: rows.measured[n, j] for j, n in first.items()}
            )
        step = step or default_step(runs, timing.longest_step(schedule.span))
        lag = min(self._default_lag(runs) if lag is None else lag, int(schedule.knots.count))

        # The whole window is updated at each row, so it holds nothing twice, and no levels that are plain numbers.
        predictions, plain = self._predictions(rows), all(isinstance(level, float) for level in self._levels)
        variables = tuple(dict.fromkeys([*program.predicted, *predictions, *([] if plain else self._levels)]))
        compared = np.array(list(map(variables.index, predictions)))
        sd, factors = (self._levels, None) if plain else (1.0, np.array(list(map(variables.index, self._levels))))
        scheme = lower_to_scheme(program, variables[len(program.states) :])
        kept, lanes = scheme.structure.kept, lanes_for(self.members)
        if (lag + 2) * kept * lanes > _MOST_FLOATS:
            raise DataError(f"--lag times --members times the variables is past the limit of {_MOST_FLOATS:,}")
        mover = jax.tree.map(lambda leaf: leaf[None], Interpreted.of(scheme.structure))
        bounds = np.array([state.bounds for state in program.states] + [UNBOUNDED] * (kept - len(program.states)))
        draws, arrival_draws = len(program.increments) * self.members, count * self.members
        rng, start_rng = np.random.default_rng(seed).spawn(2)
        observed = np.where(rows.weights > 0, rows.observed, np.nan)
        moments = np.empty((len(rows.run), 2, len(program.predicted)))
        with engine_settings(), jax.default_device("cpu"):
            for run, own, first in zip(runs, own_rows, firsts, strict=True):
                start = np.zeros((1, kept, lanes))
                start[0, : len(program.states), : self.members] = self._ensemble(run, list(first), start_rng)
                # A reading that gave a state its start is not used again.
                observed[list(first.values()), list(first)] = np.nan
                readings, legs = np.full((len(run.times) - 1, count), np.nan), schedule.knot[own] - 1
                readings[legs] = observed[own]

                def coefficients(stretch: Stretch, run: Passage = run) -> tuple[Any, Integers]:
                    return mover.padded(run.coefficients(scheme, stretch)[None]), np.arange(len(stretch.leg))

                # Each block of noise costs a copy of the window.
                overlap, block = draws + arrival_draws + lanes, max(_BLOCK, min(8 * (lag + 2) * kept * lanes, 2**24))
                smoother = Smoother(
                    mover, 1, coefficients, Timeline(run.times, step, 0, draws, arrival_draws),
                    Normals(Tabulated(rng.bit_generator.spawn(1)[0]), max(block, overlap), overlap),
                    Record(compared, readings, np.full_like(readings, sd), factors), self.members, lag,
                    bounds=bounds,
                )  # fmt: skip
                moments[own] = smoother.run(start, (len(readings),))[0][0, legs, :, : len(program.predicted)]
        if (broken := ~np.isfinite(moments[..., : len(program.states)]).all(axis=(1, 2))).any():
            raise SimulationError(
                f"some members became infinite or undefined soon after t = {rows.time[broken][0]:.6g}. Pass a smaller "
                "--dt, bound a state (state x in [0, inf]), or check that each noise level is positive."
            )
        return moments, lag

    def _first_readings(self, run: Passage, rows: Rows, own: Integers) -> dict[int, int]:
        """For each target that gives a state its start, the row that has that reading."""
        free = {state.name for state in self.program.states if state.initial is None}
        early = own[rows.time[own] == run.times[0]]
        found = ((j, early[rows.weights[early, j] > 0]) for j, o in enumerate(self.observations) if o.name in free)
        return {j: int(having[0]) for j, having in found if len(having)}

    def _default_lag(self, runs: Sequence[Passage]) -> int:
        """The rows within two of the slowest time constants, but few enough for the members to tell from noise."""
        most = min(_MOST_DEFAULT_LAG, self.members // (10 * len(self.observations)))
        wanted = 0.0
        for run in runs:
            if (gaps := np.diff(run.times)[1:]).sum():
                wanted = max(wanted, 2 / max(-np.linalg.eigvals(run.jacobian).real.max() * gaps.mean(), 1e-9))
        return max(_LEAST_LAG, int(min(np.ceil(wanted), most)))

    def _ensemble(self, run: Passage, read: list[int], rng: np.random.Generator) -> Floats:
        """The first members, [state, member]. `read` are the targets whose first reading is a state's start."""
        names, spread = [state.name for state in self.program.states], {}
        for j in read:
            # The reading's noise level, carried from its scale of comparison to the state's.
            i, nudged = names.index(self.observations[j].name), np.column_stack([run.start, run.start])
            nudged[i, 1] += (nudge := 1e-7 * abs(run.start[i]) or 1e-7)
            compared, level = run.at_start([self._compared[j], self._levels[j]], nudged)
            spread[names[i]] = level[0] * nudge / (compared[1] - compared[0])
        spread |= self.spread
        sizes = np.array([spread.get(name, 0.0) for name in names])
        members: Floats = run.start[:, None] + sizes[:, None] * rng.standard_normal((len(names), self.members))
        if unknown := [i for i, s in enumerate(self.program.states) if s.initial is None and s.name not in spread]:
            members[unknown] = self._settled(run, unknown, rng)
        low, high = np.array([state.bounds for state in self.program.states]).T[..., None]
        return members.clip(low, high)

    def _settled(self, run: Passage, unknown: list[int], rng: np.random.Generator) -> Floats:
        """States that nothing gives a start, drawn from where they settle while the others are held."""
        states = self.program.states
        rates = np.linalg.eigvals(run.jacobian[np.ix_(unknown, unknown)])
        if (slowest := -rates.real.max()) > 1e-3 * np.abs(rates).max():
            held = [s if i in unknown else replace(s, drift=0.0, noise=()) for i, s in enumerate(states)]
            starts = tuple(replace(state, initial=float(value)) for state, value in zip(held, run.start, strict=True))
            program, times = replace(self.program, states=starts, jumps=()), run.times[0] - np.array([4 / slowest, 0])
            before = replace(run, program=program, times=times, feeds=run.feeds[[0, 0]])
            members: Floats = solve_sde([before], self.members, default_step([before], np.inf), rng)[1, unknown, 0]
            if np.isfinite(members).all():
                return members
        name = states[unknown[0]].name
        raise DataError(
            f"nothing gives a start to {', '.join(states[i].name for i in unknown)}, and the drift settles on none. "
            f"Write {name}({run.times[0]:g}) = ..., and pass --spread {name}=SD if that is uncertain."
        )
