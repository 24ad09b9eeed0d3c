"""Choosing the next experiment: the one on which a weighted portfolio of laws disagrees most."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unsatz_jax.discovery.candidates import Candidate

# Scores from one small table are far too sure of themselves, so weights come from tempered ones.
_TEMPERATURE = 8.0
_LARGEST_GAP = 30.0  # in tolerances; beyond it, one wild law would choose every experiment


def weights_of(portfolio: Sequence[Candidate]) -> Any:
    scores = np.array([candidate.score for candidate in portfolio])
    weights = np.exp((scores.min() - scores) / (2 * _TEMPERATURE))
    return weights / weights.sum()


def disagreement(predictions: Any, weights: Any, tolerances: Any) -> Any:
    """[point]: the weighted root mean square gap from the first law's predictions, in tolerances.

    The predictions are [law, point, sample], since a point may be a whole run.
    """
    gaps = np.nan_to_num(np.abs(predictions - predictions[0]) / tolerances, nan=_LARGEST_GAP).clip(max=_LARGEST_GAP)
    return np.sqrt(weights @ np.mean(gaps**2, axis=-1))


def next_point(points: Any, taken: Any, interest: Any) -> int:
    """The index of the point with the most interest, which fades near those already taken. Both are [point, share]."""
    if not len(taken):
        return int(np.argmin(np.linalg.norm(points - 0.5, axis=1)))
    nearest = np.linalg.norm(points[:, None] - taken, axis=2).min(axis=1)
    return int(np.argmax(interest * nearest))
