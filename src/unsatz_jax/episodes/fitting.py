"""Fitting a player's program to its own episode's observations. Nothing here can reach the hidden law."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from unsatz_jax.data.files import for_json
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Observation, Program
from unsatz_jax.worlds.card import Public
from unsatz_jax.worlds.trials import Floats, Setup, Trials, run_values
lazy from unsatz_jax.analysis.fit import fit

_PATHS, _SDE_STARTS = 384, 16


@dataclass(frozen=True)
class Readings:
    """`step` is that of a stochastic world's paths, and None in any other."""

    public: Public
    observations: Sequence[Mapping[str, Any]]
    step: float | None

    def __post_init__(self) -> None:
        if not self.observations:
            raise DataError("there are no observations to fit. Give each parameter a value.")

    @property
    def names(self) -> list[str]:
        return [readout.name for readout in self.public.readouts]

    @cached_property
    def trials(self) -> Trials:
        return Trials.of([Setup(seen["controls"], seen.get("times", ())) for seen in self.observations])

    def table(self, key: str = "measurements") -> Floats:
        """[readout, sample], with NaN for what was not requested."""

        def cells(seen: Mapping[str, Any], name: str) -> Any:
            return np.broadcast_to(seen[key].get(name, np.nan), len(seen.get("times", [0])))

        return np.array([np.concatenate([cells(seen, name) for seen in self.observations]) for name in self.names])

    @property
    def variances(self) -> Floats:
        """Of each reading's noise and rounding."""
        return self.table("noise") ** 2 + self.table("uncertainty") ** 2 / 3

    def predicted(self, program: Program) -> Floats:
        """[readout, sample, path]"""
        program = program if self.step else program.without_noise()
        return run_values(program.settled(), self.names, self.trials, paths=_PATHS, step=self.step)


def fitted(program: Program, readings: Readings) -> tuple[Program, dict[str, float]]:
    """The program with fitted values, and their standard errors."""
    trials, measured = readings.trials, readings.table()
    columns = np.full((len(measured), len(trials.run)), np.nan)
    columns[:, trials.samples] = measured
    table = pd.DataFrame({variable.name: trials.inputs[variable.name] for variable in program.inputs})
    table = table.assign(**dict(zip(readings.names, columns, strict=True)))
    if program.states:
        table = table.assign(t=trials.inputs["t"], experiment=trials.run)
    seen = {name: row[~np.isnan(row)] for name, row in zip(readings.names, measured, strict=True)}
    seen = {name: row for name, row in seen.items() if row.size}
    if readings.step and program.increments:
        levels = zip(readings.names, readings.variances, strict=True)
        noise = tuple(Observation(name, sd=float(np.nanmax(row)) ** 0.5) for name, row in levels if name in seen)
        result = fit(replace(program, observations=noise), table, dt=readings.step, starts=_SDE_STARTS)
    else:
        # Several readouts count alike whatever their units, unless the program gives their noise levels.
        scaled = len(seen) > 1 and all(map(np.ptp, seen.values())) and not any(o.sd for o in program.observations)
        result = fit(program.without_noise(), table, scale="std" if scaled else "none")
    if result.status != "ok":
        raise DataError(f"the parameters could not be fitted: {result.message}")
    return program.with_values(result.params), result.stderr


def draft_report(program: Program, readings: Readings) -> dict[str, Any]:
    """What a player learns from trying a program on its observations."""
    program, stderr = fitted(program, readings) if program.params else (program, {})
    with np.errstate(all="ignore"):
        residuals = readings.table() - readings.predicted(program).mean(axis=-1)
        rmse, by_experiment = {}, {}
        ends = np.cumsum([len(seen.get("times", [0])) for seen in readings.observations])[:-1]
        for name, row, seen in zip(readings.names, residuals, ~np.isnan(readings.table()), strict=True):
            if seen.any():
                rmse[name] = float(np.sqrt(np.mean(row[seen] ** 2)))
                by_experiment[name] = (
                    [p.tolist() for p in np.split(row, ends)] if readings.public.time else row.tolist()
                )
    params = {parameter.name: parameter.value for parameter in program.params}
    report: dict[str, Any] = for_json(
        {"program": str(program), "params": params, "stderr": stderr, "rmse": rmse, "residuals": by_experiment}
    )
    return report
