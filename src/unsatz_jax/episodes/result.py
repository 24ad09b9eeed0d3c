"""How an episode came out, and how an answer is judged."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from unsatz_jax.data.blocks import Block, Code
from unsatz_jax.data.files import for_json
from unsatz_jax.episodes.display import Row, figure
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.family import World
from unsatz_jax.worlds.hidden_test import readout_names
lazy from unsatz_jax.language.equivalence import equivalent

Status = Literal["scored", "invalid_answer", "invalid_action", "unfinished", "outage"]
_LEAST_FORM_TOLERANCE = 0.05
_GRACE = 120.0  # seconds, so that a score does not depend on the machine's load


def prediction_score(error: float) -> float:
    return 0.0 if math.isnan(error) else 1 / (1 + error)


@dataclass(frozen=True)
class Result(Row):
    """A field is None where it does not apply, and those of equivalence also while that check is put off."""

    world: str
    collection: str
    twin: str
    rules: str
    setting: str
    protocol: str
    budget: int | None
    noise: float | None
    status: Status
    message: str
    turns: int
    attempts: int  # experiments that used the budget
    observations: int
    protocol_complete: bool = False
    ps: float = 0.0
    normalised_error: float | None = None
    largest_error: float | None = None
    weak_success: bool = False
    strict_success: bool | None = False
    verdict: str | None = None
    same_form: bool | None = False
    extrapolation_ps: float | None = None
    answer: str | None = None  # with its fitted values

    @property
    def failure_labels(self) -> list[str]:
        return ["F1"] * (self.status not in ("scored", "outage"))

    def scored(self, mean: float, largest: float) -> Result:
        if math.isnan(mean):
            return replace(self, status="invalid_answer", message="the answer is undefined on a hidden experiment")
        weak = self.protocol_complete and largest <= 1
        return replace(
            self, status="scored", ps=prediction_score(mean), normalised_error=mean, largest_error=largest,
            weak_success=weak, strict_success=None if weak else False, same_form=None,
        )  # fmt: skip

    def compared(self, answer: Program, world: World) -> Result:
        family = world.family
        laws = (law if family.kind == "sde" else law.without_noise() for law in (answer, world.law))
        tolerance = max(_LEAST_FORM_TOLERANCE, world.card.hidden.relative_tolerance)
        names = readout_names(family)
        found = equivalent(*laws, ranges=family.domain.ranges, compared=names, grace=_GRACE, tolerance=tolerance)
        strict = self.weak_success and found.verdict == "equivalent"
        return replace(self, verdict=found.verdict, same_form=found.same_form, strict_success=strict)

    def cells(self) -> dict[str, str]:
        marks = {"weak": self.weak_success, "strict": self.strict_success, "same form": self.same_form}
        cells = {"world": self.world, "rules": self.rules, "status": self.status, "PS": figure(self.ps)}
        cells["extrapolation"] = figure(self.extrapolation_ps)
        return cells | {name: {True: "yes", False: "no", None: ""}[mark] for name, mark in marks.items()}

    def blocks(self) -> list[Block]:
        return [*super().blocks(), *map(Code, filter(None, [self.message, self.answer]))]

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = for_json(asdict(self))
        return fields | {"failure_labels": self.failure_labels}
