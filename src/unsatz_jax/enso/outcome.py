"""How one model fared on one seed, and the form in which a journal keeps that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from unsatz_jax.data.resuming import packed, unpacked
from unsatz_jax.enso.curves import Curves
from unsatz_jax.enso.events import Peaks
from unsatz_jax.enso.scoring import Evidence, Scores


class Outcome(NamedTuple):
    """The scores count only if there is no fault."""

    fault: str
    scores: Scores | None = None
    evidence: Evidence | None = None
    flags: tuple[str, ...] = ()


def encoded(outcomes: Sequence[Outcome]) -> list[Any] | None:
    """None if a process died or ran out of time, since that may be the machine's fault and not the model's."""
    if not all(outcome.scores for outcome in outcomes):
        return None
    return [outcome._replace(**jax.tree.map(packed, _arrays(outcome))) for outcome in outcomes]


def _arrays(outcome: Outcome) -> dict[str, Any]:
    return {"scores": outcome.scores, "evidence": outcome.evidence}


def decoded(saved: list[Any]) -> list[Outcome]:
    return [
        Outcome(fault, Scores(*map(unpacked, scores)), evidence and _evidence(*evidence), tuple(flags))
        for fault, scores, evidence, flags in saved
    ]


def _evidence(segments: Any, observed: Any, counts: Any, peaks: Any, reconstruction: Any) -> Evidence:
    return Evidence(
        Curves(*map(unpacked, segments)), Curves(*map(unpacked, observed)), unpacked(counts),
        Peaks(*map(unpacked, peaks)), unpacked(reconstruction),
    )  # fmt: skip
