"""An ensemble forecast from an observed month."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from unsatz_jax.analysis.options import check_seed, check_whole
from unsatz_jax.data.blocks import as_html
from unsatz_jax.data.files import for_json
from unsatz_jax.engine.noise import Tabulated
from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.entrants import ModelLike, load_one
from unsatz_jax.enso.fleet import Fleet
from unsatz_jax.enso.observations import FIRST_MONTH, LEADS, Observations
from unsatz_jax.enso.sandbox import Isolation, ModelFailure
from unsatz_jax.enso.submission import Submission
from unsatz_jax.enso.twin import ObservationsLike, load_observations
from unsatz_jax.enso.variables import NAMES, month_label
from unsatz_jax.errors import DataError, SimulationError
lazy from unsatz_jax.enso.summary import plume_blocks

PERCENTILES = (5, 25, 50, 75, 95)
MAX_LEADS, MAX_MEMBERS = 120, 10_000
_EVENT = 0.5  # °C
_ORIGIN = ("source", "paper", "synthetic", "note")
_SAFE = Isolation()


@dataclass(frozen=True, eq=False, repr=False)
class Plume:
    model: str
    observations: Observations
    start: int  # the month's place in the observations
    values: Floats  # [lead, variable, member]: monthly values, from a lead of one month

    @property
    def start_month(self) -> str:
        return month_label(FIRST_MONTH + self.start)

    @property
    def observed(self) -> Floats:
        """[lead, variable]: what was later observed, or NaN."""
        later = self.observations.indices[self.start + 1 :][: len(self.values)]
        return np.pad(later, ((0, len(self.values) - len(later)), (0, 0)), constant_values=np.nan)

    @property
    def note(self) -> str:
        """Why the start is not the last month of the record, if that is so."""
        indices = self.observations.indices
        last = int(np.flatnonzero(~np.isnan(indices).all(axis=1))[-1])
        if self.start != self.observations.complete[-1] or last == self.start:
            return ""
        return (
            f"That is the latest month with all five indices, though some go on to {month_label(FIRST_MONTH + last)}."
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each lead and variable. For SST, `warm` and `cold` are the shares of members beyond ±0.5 °C."""
        values = self.values.reshape(-1, self.values.shape[-1])
        lead, variable = np.divmod(np.arange(len(values)), len(NAMES))
        columns = {
            "month": [month_label(FIRST_MONTH + self.start + 1 + n) for n in lead.tolist()],
            "lead": lead + 1,
            "variable": np.take(NAMES, variable),
            "mean": values.mean(axis=1),
            "sd": values.std(axis=1),
            **{
                f"p{p:02d}": found
                for p, found in zip(PERCENTILES, np.percentile(values, PERCENTILES, axis=1), strict=True)
            },
            "warm": np.where(variable < 2, (values > _EVENT).mean(axis=1), np.nan),
            "cold": np.where(variable < 2, (values < -_EVENT).mean(axis=1), np.nan),
            "observed": self.observed.ravel(),
            "observations": self.observations.label,
        }
        return pd.DataFrame(columns)

    def to_dict(self) -> dict[str, Any]:
        data = {key: value for key, value in self.observations.describe().items() if key in _ORIGIN}
        rows = for_json(self.table.drop(columns="observations").to_dict("records"))
        about = {"model": self.model, "start": self.start_month, "members": self.values.shape[-1], "note": self.note}
        return about | {"observations": data, "forecast": rows}

    def __repr__(self) -> str:
        return f"<Plume of {self.model}: {len(self.values)} months from {self.start_month}>"

    def _repr_html_(self) -> str:
        return as_html(plume_blocks(self))


def forecast(
    model: ModelLike = "top-agent",
    obs: ObservationsLike = None,
    *,
    start: str | None = None,
    leads: int = LEADS,
    members: int = 1000,
    seed: int = 0,
    isolation: Isolation = _SAFE,
) -> Plume:
    """Run an ensemble as the exam's forecasts do, from `start` (YYYY-MM) or the latest month with all five indices."""
    check_seed(seed)
    check_whole(leads=leads, members=members)
    if not (1 <= leads <= MAX_LEADS and 2 <= members <= MAX_MEMBERS):
        raise DataError(f"--leads is between 1 and {MAX_LEADS}, and --members between 2 and {MAX_MEMBERS:,}")
    (name, found), observations = load_one(model), load_observations(obs)
    months = {month_label(FIRST_MONTH + month): month for month in observations.complete.tolist()}
    first, *_, last = months
    if (month := months.get(start or last)) is None:
        raise DataError(f"--from is a month with all five indices, written YYYY-MM, from {first} to {last}")
    subject = Submission(found, isolation.checked(observations.source)) if isinstance(found, Path) else Fleet([found])
    try:
        with engine_settings(), jax.default_device("cpu"):
            rng = Tabulated(np.random.PCG64(seed)) if isinstance(subject, Fleet) else np.random.default_rng(seed)
            values = subject.plume(observations.indices[month], month % 12 + 1, leads, members, rng)
    except ModelFailure as failure:
        raise SimulationError(f"{name}: {failure}") from None
    if not np.isfinite(values).all():
        raise SimulationError(f"{name}: some members became infinite or undefined")
    return Plume(name, observations, month, values)
