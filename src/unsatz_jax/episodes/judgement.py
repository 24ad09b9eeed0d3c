"""A judge's labels for one episode, after code has checked them. They are model-labelled."""

from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import Field

from unsatz_jax.worlds.card import Record

RUBRIC = ("relation_meaning", "controlled_comparison", "scope_and_evidence")
FAILURES = {
    "F1": "no answer that can be scored",
    "F2": "wrong structure, dependencies or conditions",
    "F3": "right structure, but a wrong parameter, unit or implementation",
    "F4": "a faulty explanation or use of evidence, still present at the end",
    "F5": "the explanation contradicts the expression",
}


class Mark(Record):
    """A score is None where there is nothing to assess."""

    score: Annotated[float, Field(ge=0, le=1, multiple_of=0.5)] | None
    quotation: str = ""
    reason: str = ""


class Marks(Record):
    relation_meaning: Mark
    controlled_comparison: Mark
    scope_and_evidence: Mark

    @property
    def ses(self) -> float | None:
        scores = [getattr(self, item).score for item in RUBRIC]
        return None if None in scores else fmean(scores)


class Failure(Record):
    label: Literal["F2", "F3", "F4", "F5"]
    quotation: str
    reason: str = ""


class Judgement(Record):
    """`before` is of the first action, and `after` of the last."""

    labelled_by: str  # the judge's model
    before: Marks
    after: Marks
    failures: list[Failure]

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump() | {"ses_before": self.before.ses, "ses": self.after.ses}
