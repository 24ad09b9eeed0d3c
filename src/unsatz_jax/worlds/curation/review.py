"""What the reviewer returns, and the rules of its verdict."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import Approval, Card, Record
from unsatz_jax.worlds.curation.relation import Sentence, read_reply

CHECKS = {
    "source_coverage": "the packet holds all that the relation rests on, and the paper is original research",
    "quantitative_relation_support": "the paper asserts this equality. A proportionality or a trend is not one",
    "formula_fidelity": "the formula is the paper's, term by term, with nothing added, dropped or approximated",
    "parameter_support": "each value and unit is the paper's, for one case, and no constant is really fitted",
    "control_support": "each control is a number that the study sets or could set",
    "readout_support": "each readout is observable, and is neither fitted nor latent",
    "domain_support": "the paper applies the relation over all of each range, under the stated conditions",
    "anchor_accuracy": "each anchor's lines say what they are cited for, about that very quantity",
}  # fmt: skip


class Review(Record):
    card: str
    checks: dict[str, Literal["pass", "fail", "not_assessable"]]
    blocking_issues: Annotated[list[Sentence], Field(max_length=20)]
    verdict: Literal["eligible", "revise", "ineligible"]

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.checks.keys() != CHECKS.keys():
            raise ValueError(f"checks needs exactly these keys: {', '.join(CHECKS)}")
        return self

    def approval(self, reviewer: str) -> Approval:
        """A verdict that breaks the rules rejects the card. Asking again would invite the reviewer to soften it."""
        marks = [f"{name}: {mark}" for name, mark in self.checks.items() if mark != "pass"]
        found = "; ".join([*marks, *self.blocking_issues])
        if self.verdict != "eligible":
            unruly = "" if self.blocking_issues else ", though it names no blocking issue"
            raise DataError(f"the reviewer says {self.verdict}{unruly}" + f" ({found})" * bool(found))
        if found:
            raise DataError(f"the reviewer says eligible, which its own findings rule out ({found})")
        return Approval(label="model-labelled", reviewer=reviewer, card=self.card, checks=dict.fromkeys(CHECKS, "pass"))


def read_review(card: Card, text: str) -> Review:
    if (review := read_reply(Review, text)).card != card.fingerprint:
        raise DataError(f"card: the review is not of this card, whose fingerprint is {card.fingerprint}")
    return review
