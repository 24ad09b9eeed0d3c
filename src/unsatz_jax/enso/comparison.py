"""Which differences between models are more than the noise of the seeds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import stdtrit

from unsatz_jax.data.files import for_json
from unsatz_jax.enso.result import PARTS, Grade
from unsatz_jax.errors import DataError

_RISK = 0.05
_ROUNDING = 1e-6
_MOST_LISTED = 12


@dataclass(frozen=True)
class Difference:
    """One model's scores less another's, seed by seed. Both meet the same noise, so much of it cancels."""

    versus: str
    composite: float
    statistics: float
    dynamics: float
    prediction: float
    stderr: dict[str, float] | None
    significant: bool  # of the composite


def _significant(gaps: Any, pairs: int) -> Any:
    """By a paired t-test along the last axis, with the risk of any false verdict shared among the pairs."""
    if (seeds := gaps.shape[-1]) < 2:
        return np.zeros(gaps.shape[:-1], bool)

    margin = stdtrit(seeds - 1, 1 - _RISK / 2 / pairs) * gaps.std(axis=-1, ddof=1) / np.sqrt(seeds)
    return np.abs(gaps.mean(axis=-1)) > np.maximum(margin, _ROUNDING)


def difference(first: Grade, second: Grade, pairs: int = 1) -> Difference:
    """`first` less `second`. `pairs` is the number of comparisons that are being made together."""
    alike = first.seeds == second.seeds and first.observations.describe() == second.observations.describe()
    if not (first.by_seed and second.by_seed and alike):
        raise DataError("a difference needs two models that have scores, on the same seeds and observations")
    gaps = np.array([getattr(first.by_seed, part) - getattr(second.by_seed, part) for part in PARTS])
    stderr = None
    if (seeds := len(first.seeds)) > 1:
        stderr = dict(zip(PARTS, (gaps.std(axis=1, ddof=1) / np.sqrt(seeds)).tolist(), strict=True))
    composite, statistics, dynamics, prediction = gaps.mean(axis=1).tolist()
    significant = bool(_significant(gaps[0], pairs))
    return Difference(second.model, composite, statistics, dynamics, prediction, stderr, significant)


@dataclass(frozen=True)
class Standing:
    """`rank` is one more than the number of models that are significantly better. One seed gives none."""

    grade: Grade
    rank: int | None
    differences: tuple[Difference, ...]  # from the others, best first; among many, from the best alone

    def to_dict(self) -> dict[str, Any]:
        differences = for_json([asdict(difference) for difference in self.differences])
        return self.grade.to_dict() | {"rank": self.rank, "differences": differences}


def standings(grades: Sequence[Grade]) -> list[Standing]:
    """In the order of the grades."""
    scored = sorted((grade for grade in grades if grade.by_seed), key=lambda grade: -grade.composite)
    composites = np.array([grade.by_seed.composite for grade in scored if grade.by_seed])
    pairs, found = max(1, len(scored) * (len(scored) - 1) // 2), {}
    for i, grade in enumerate(scored):
        rank = 1 + int(_significant(composites[:i] - composites[i], pairs).sum()) if len(grade.seeds) > 1 else None
        rivals = [other for other in (scored if len(scored) <= _MOST_LISTED else scored[:1]) if other is not grade]
        found[grade] = Standing(grade, rank, tuple(difference(grade, rival, pairs) for rival in rivals))
    return [found.get(grade) or Standing(grade, None, ()) for grade in grades]


def to_frame(grades: Sequence[Grade]) -> pd.DataFrame:
    """A row for each grade, in order, with the main scores."""
    rows = []
    for standing in standings(grades):
        grade = standing.grade
        row: dict[str, Any] = {"model": grade.model, "status": grade.status}
        row |= {part: getattr(grade, part) for part in (*PARTS, "dynamics_held_out")}
        if len(grade.seeds) > 1:
            stderr = grade.stderr or {}
            row |= {f"{part}_stderr": stderr.get(part, np.nan) for part in PARTS} | {"rank": standing.rank}
        row |= {"message": " ".join(filter(None, (grade.message, *grade.flags)))}
        rows.append(row | {"observations": grade.observations.label})
    return pd.DataFrame(rows).astype({"rank": "Int64"} if any("rank" in row for row in rows) else {})
