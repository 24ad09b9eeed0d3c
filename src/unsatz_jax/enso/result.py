"""A model's grade."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from unsatz_jax.data.blocks import as_html
from unsatz_jax.data.files import for_json
from unsatz_jax.enso.events import KINDS
from unsatz_jax.enso.observations import Observations
from unsatz_jax.enso.scoring import WEIGHTS, Evidence, Scores
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.language.program import Program
lazy from unsatz_jax.enso.comparison import standings
lazy from unsatz_jax.enso.summary import grade_blocks

Status = Literal["ok", "parse_error", "invalid", "failed_gate"]
PARTS: tuple[str, ...] = ("composite", "statistics", "dynamics", "prediction")
GROUPS = ("density", "seasonal_variance", "autocorrelation", "events", "diversity")


@dataclass(frozen=True, eq=False, repr=False)
class Grade:
    """Scores are means over `seeds`, and NaN unless the status is `ok`."""

    model: str
    status: Status
    message: str
    seeds: tuple[int, ...]
    observations: Observations
    by_seed: Scores | None = None  # each with the seeds on its first axis
    flags: tuple[str, ...] = ()
    program: Program | None = None
    params: dict[str, float] = field(default_factory=dict)
    evidence: Evidence | None = None  # from the first seed

    def _mean(self, part: str) -> float:
        return float(getattr(self.by_seed, part).mean()) if self.by_seed else np.nan

    @property
    def composite(self) -> float:
        return self._mean("composite")

    @property
    def statistics(self) -> float:
        return self._mean("statistics")

    @property
    def dynamics(self) -> float:
        return self._mean("dynamics")

    @property
    def prediction(self) -> float:
        return self._mean("prediction")

    @property
    def dynamics_held_out(self) -> float:
        """D over the years from 2015 on, which is not part of the composite."""
        return self._mean("dynamics_held_out")

    @property
    def stderr(self) -> dict[str, Any] | None:
        """The standard error of each score over the seeds, named as in `to_dict`, if there are several."""
        if self.by_seed is None or len(self.seeds) < 2:
            return None
        with np.errstate(all="ignore"):  # an unstable model's variance overflows
            return _named(Scores(*(part.std(axis=0, ddof=1) / np.sqrt(len(part)) for part in self.by_seed)))

    @property
    def means(self) -> Scores:
        assert self.by_seed is not None
        return Scores(*(part.mean(axis=0) for part in self.by_seed))

    @property
    def details(self) -> dict[str, Any] | None:
        """Every sub-score."""
        return _named(self.means)["details"] if self.by_seed else None

    def to_dict(self) -> dict[str, Any]:
        scores = _named(self.means) if self.by_seed else dict.fromkeys((*PARTS, "dynamics_held_out", "details"))
        result: dict[str, Any] = for_json(
            {"model": self.model, "status": self.status, "message": self.message, **scores}
            | {"seeds": list(self.seeds), "stderr": self.stderr, "flags": list(self.flags), "params": self.params}
            | {"by_seed": self.by_seed and {part: getattr(self.by_seed, part).tolist() for part in PARTS}}
            | {"observations": self.observations.describe()}
        )
        return result

    def weakest(self) -> str:
        """In words, the sub-score that is lowest in each part, with the part that costs the composite most first."""
        if self.by_seed is None:
            return self.message
        means = self.means
        group, variable = int(np.argmin(means.groups)), int(np.argmin(means.variables))
        kind, index = np.unravel_index(np.argmin(means.skill), (2, 2))
        sentences = [
            f"Statistics are held back by {self._weak_group(means, group)}, which scores {means.groups[group]:.2f}.",
            f"The smoother recovers {NAMES[variable]} worst, and explains "
            f"{means.variables[variable]:.0%} of its variance.",
            f"Forecasts are weakest for {('all months', 'extreme months')[kind]} of {NAMES[index]}, "
            "where their error is "
            + (f"{skill:.0%} below" if (skill := means.skill[kind, index]) > 0 else "no smaller than")
            + " that of persistence.",
        ]
        losses = np.multiply(WEIGHTS, 1 - np.array([means.statistics, means.dynamics, means.prediction]))
        return " ".join(sentences[i] for i in np.argsort(-losses))

    def _weak_group(self, means: Scores, group: int) -> str:
        if group < 3:
            return f"the {GROUPS[group].replace('_', ' ')}, above all of {NAMES[np.argmin(means.curves[group])]}"
        if group == 3:
            kind = int(np.argmin(means.count_scores))
            seen = "in the synthetic record" if self.observations.synthetic else "observed"
            counts = f"{means.counts[kind]:.1f} in 71 years, against {self.observations.counts[kind]:g} {seen}"
            return f"the count of events, above all of {KINDS[list(KINDS)[kind]]} ({counts})"
        order, coverage = means.diversity
        cause = "eastern events are not clearly the stronger" if order < coverage else "it misses observed events"
        return f"the diversity of El Niño ({cause})"

    def __repr__(self) -> str:
        scores = ", ".join(f"{part}={self._mean(part):.3f}" for part in PARTS)
        outcome = scores if self.status == "ok" else f"{self.status}: {self.message}"
        return f"<Grade of {self.model} on {self.observations.label}: {outcome}>"

    def _repr_html_(self) -> str:
        return as_html(grade_blocks(standings([self])))


def _named(scores: Scores) -> dict[str, Any]:
    def by(names: Any, values: Any) -> dict[str, Any]:
        return dict(zip(names, values.tolist(), strict=True))

    sst = NAMES[:2]
    by_lead = {
        f"{prefix}{measure}": by(sst, scores.by_lead[i, j].T)
        for j, prefix in enumerate(("", "persistence_"))
        for i, measure in enumerate(("rmse", "correlation"))
    }
    details = {
        "groups": by(GROUPS, scores.groups),
        "curves": {name: by(sst, values) for name, values in zip(GROUPS, scores.curves, strict=False)},
        "event_counts": by(KINDS, scores.counts),
        "event_scores": by(KINDS, scores.count_scores),
        "diversity": by(("order", "coverage"), scores.diversity),
        "dynamics": by(NAMES, scores.variables),
        "dynamics_held_out": by(NAMES, scores.variables_held_out),
        "prediction": {name: by(("all", "extreme"), values) for name, values in zip(sst, scores.skill.T, strict=True)},
        "by_lead": by_lead,
    }
    return {part: float(getattr(scores, part)) for part in (*PARTS, "dynamics_held_out")} | {"details": details}
