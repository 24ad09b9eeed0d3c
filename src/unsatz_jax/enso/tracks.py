"""What a tuner is handed. It is a copy, cut from the observations here, so nothing else can reach a tuned model."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from unsatz_jax.data.resuming import key_for
from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.engine.schedule import Floats, Integers
from unsatz_jax.enso.events import peaks
from unsatz_jax.enso.observations import (
    FIRST_MONTH,
    FIRST_RECORD_MONTH,
    TRAINING_MONTHS,
    Observations,
    starts_among,
)
from unsatz_jax.errors import DataError

Track = Literal["exam", "open"]
SEES: dict[Track, str] = {
    "exam": "the five indices from 1980 to 2014",
    "open": "the five indices from 1980 to 2014, SST and El Niño peaks from 1950 to 2014, and the published counts",
}
_LEAST_STARTS = 24


@dataclass(frozen=True, eq=False)
class Material:
    """The last three are given on the open track alone."""

    indices: Floats  # [month, variable], 1980 to 2014, with NaN for a gap
    record: Floats  # [(TC, TE), month], in whole years without gaps
    counts: Floats | None = None
    regression: Floats | None = None
    events: Floats | None = None

    @property
    def starts(self) -> Integers:
        return starts_among(np.flatnonzero(np.isfinite(self.indices).all(axis=1)))

    def fingerprint(self) -> str:
        return key_for(*vars(self).values())


def material_for(observations: Observations, track: Track, years: Integers | None = None) -> Material:
    """With `years`, the indices of all others are gaps."""
    if track not in get_args(Track):
        raise DataError(f"--track is exam or open, not {track}")
    indices, early = observations.indices[:TRAINING_MONTHS].copy(), FIRST_MONTH - FIRST_RECORD_MONTH
    record = observations.record[: early + TRAINING_MONTHS].copy()
    if years is not None:
        others = ~np.isin((FIRST_MONTH + np.arange(TRAINING_MONTHS)) // 12, years)
        indices[others], record[early:][others] = np.nan, np.nan
    by_year = (indices[:, :2] if track == "exam" else record).reshape(-1, 12, 2)
    sst = by_year[np.isfinite(by_year).all(axis=(1, 2))].reshape(-1, 2).T
    material = Material(indices, sst)
    if len(material.starts) < _LEAST_STARTS:
        raise DataError(f"that leaves under {_LEAST_STARTS} months that have all five indices, as do the next twelve")
    if track == "exam":
        return material
    if (events := observations.training_events) is None:
        # Peaks without dates may be later ones, so the record's own stand in for them.
        with engine_settings():
            strength, place, warm = map(np.asarray, peaks(sst, observations.regression))  # type: ignore[arg-type]
        events = np.column_stack([strength, place])[warm]
    return Material(indices, sst, np.array(observations.counts, float), observations.regression.copy(), events.copy())
