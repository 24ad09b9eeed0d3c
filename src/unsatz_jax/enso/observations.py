"""What a model is graded against, and the spans of it that each test uses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsatz_jax.data.resuming import key_for
from unsatz_jax.enso.variables import month_label, month_number
from unsatz_jax.errors import DataError

FIRST_MONTH = month_number(1980, 1)
FIRST_RECORD_MONTH = month_number(1950, 1)
RECORD_MONTHS = 840
TRAINING_MONTHS = 420  # to 2014-12
EXAM_MONTHS = 540  # to 2024-12
LEADS = 12


def starts_among(months: NDArray[np.intp]) -> NDArray[np.intp]:
    """Those that have the twelve months after them."""
    return np.extract(months[LEADS:] - months[:-LEADS] == LEADS, months[:-LEADS])


@dataclass(frozen=True, eq=False, repr=False)
class Observations:
    """`indices` start in 1980-01 and may have NaN for a missing value, except in that first month."""

    source: str  # a folder, or a name
    indices: NDArray[np.float64]  # [month, variable]
    record: NDArray[np.float64]  # [month, (TC, TE)], 1950 to 2019, complete
    regression: NDArray[np.float64]  # [longitude, (degrees east, intercept, TE, TC)]
    events: NDArray[np.float64]  # [event, (strength, degrees east)]
    paper: bool = False  # whether these are the authors' files, byte for byte
    synthetic: bool = False
    counts: tuple[float, ...] = (24, 14, 10, 4, 5, 24, 8)  # of each kind of winter in 71 years, as published
    training_events: NDArray[np.float64] | None = None  # those that are dated, and had ended by 2015

    @cached_property
    def complete(self) -> NDArray[np.intp]:
        """The months that have all five indices."""
        return np.flatnonzero(np.isfinite(self.indices).all(axis=1))

    @cached_property
    def months(self) -> int:
        """How many months the smoother runs: the training years, and on to the exam's last complete month."""
        return max(TRAINING_MONTHS, int(self.complete[self.complete < EXAM_MONTHS][-1]) + 1)

    @cached_property
    def forecast_starts(self) -> NDArray[np.intp]:
        """The months from 2015 on that are complete, as are the twelve after them."""
        return starts_among(self.complete[(self.complete >= TRAINING_MONTHS) & (self.complete < EXAM_MONTHS)])

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a grade reads."""
        return key_for(self.indices, self.record, self.regression, self.events, np.array(self.counts))

    def __repr__(self) -> str:
        return f"<Observations {self.label}>"

    def check_forecasts(self) -> None:
        if not len(self.forecast_starts):
            raise DataError(f"{self.source} has no 13 months in a row, from 2015 to 2024, with all five indices")

    @property
    def label(self) -> str:
        kind = "synthetic" if self.synthetic else "the paper's data" if self.paper else "not the paper's data"
        return f"{self.source} ({kind})"

    def describe(self) -> dict[str, Any]:
        """The data and the spans that a grade uses."""

        def span(first: int, last: int) -> str:
            return f"{month_label(FIRST_MONTH + first)} to {month_label(FIRST_MONTH + last)}"

        starts = self.forecast_starts
        if self.synthetic:
            note = "Synthetic data, simulated from a built-in model. Scores say nothing about the real ocean."
        else:
            note = "The paper's data." if self.paper else "Not the paper's data, so scores differ from its own."
        return {
            "source": self.source,
            "paper": self.paper,
            "synthetic": self.synthetic,
            "note": note,
            "statistics": span(FIRST_RECORD_MONTH - FIRST_MONTH, FIRST_RECORD_MONTH - FIRST_MONTH + RECORD_MONTHS - 1),
            "events": len(self.events),
            "dynamics": span(0, TRAINING_MONTHS - 1),
            "dynamics_held_out": span(TRAINING_MONTHS, self.months - 1) if self.months > TRAINING_MONTHS else None,
            "missing_values": int(np.isnan(self.indices[: self.months]).sum()),
            "forecast_starts": span(starts[0], starts[-1]) if len(starts) else None,
            "forecasts": len(starts),
        }
