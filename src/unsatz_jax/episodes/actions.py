"""What a player sends on each turn, and the rules for its portfolio of hypotheses."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, Field, ValidationError, model_validator
from pydantic_core import from_json

from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import Record, Text, first_problem

MAX_ACTION_BYTES = 262_144
_RESERVED, _SUM_TOLERANCE = "OTHER", 1e-6


class Hypothesis(Record):
    hypothesis_id: Text
    statement: Text
    confidence: Annotated[float, Field(ge=0, le=1)]


class Portfolio(Record):
    hypotheses: Annotated[list[Hypothesis], Field(min_length=1)]

    def flaw(self, most: int) -> str:
        ids = [hypothesis.hypothesis_id for hypothesis in self.hypotheses]
        if len(ids) > most:
            return f"a portfolio has at most {most} hypotheses"
        return f"hypotheses need distinct ids, none of them {_RESERVED}" * (len({*ids, _RESERVED}) <= len(ids))


class Experiment(Record):
    """The oracle judges the controls and times, since a wrong one has a status of its own."""

    intent: str | None = None
    apparatus: str | None = None
    controls: dict[str, Any] = Field(default_factory=dict)
    readouts: list[str] | None = None
    times: list[Any] | None = None
    replicates: float = 1
    forecasts: dict[str, dict[str, float | list[float]]] | None = None


class Final(Record):
    model: Literal["expression", "program"] = "expression"
    parameters: Any = Field(validation_alias=AliasChoices("parameters", "program"))
    explanation: str = ""
    scope_conditions: list[str] = Field(default_factory=list)
    hypothesis_id: str | None = None


class Action(Record):
    kind: Literal["experiment", "final"]
    portfolio: Portfolio | None = None
    experiment: Experiment | None = None
    final: Final | None = None

    @model_validator(mode="after")
    def _has_its_block(self) -> Self:
        if (self.experiment is None, self.final is None) != (self.kind == "final", self.kind == "experiment"):
            raise ValueError(f'an action of this kind has the block "{self.kind}", and the other is null')
        return self


def as_sent(action: object) -> dict[str, Any] | str:
    """The action as a plain JSON object, or else as its text, which a transcript can hold either way."""
    try:
        text = action if isinstance(action, str) else _encoded(action)
    except AttributeError, TypeError, ValueError, RecursionError:
        return f"<a {type(action).__name__} that holds something other than JSON>"
    text = text[: MAX_ACTION_BYTES + 1]
    try:
        decoded = _decoded(text)
    except DataError:
        return text
    # A replay measures the object again, and 1e9 has then become 1000000000.0.
    return decoded if len(_encoded(decoded).encode()) <= MAX_ACTION_BYTES else text


def _encoded(action: object) -> str:
    # NumPy's numbers and arrays have `tolist`.
    return json.dumps(action, ensure_ascii=False, separators=(",", ":"), default=lambda value: value.tolist())


def _decoded(text: str) -> dict[str, Any]:
    if len(text.encode(errors="replace")) > MAX_ACTION_BYTES:
        raise DataError(f"an action has at most {MAX_ACTION_BYTES:,} bytes")
    try:
        decoded = from_json(text.encode(), allow_inf_nan=False)
        json.dumps(decoded, allow_nan=False)  # 1e999 decodes as infinity
    except ValueError as error:
        raise DataError(f"the action is not JSON with finite numbers: {error}") from None
    if not isinstance(decoded, dict):
        raise DataError("an action is one JSON object")
    return decoded


def read_action(sent: dict[str, Any] | str) -> Action:
    try:
        return Action.model_validate(_decoded(sent) if isinstance(sent, str) else sent)
    except ValidationError as error:
        raise DataError(first_problem(error)) from None


def check_experiment(
    portfolio: Portfolio, experiment: Experiment, readouts: list[str], most: int, threshold: float
) -> None:
    hypotheses, forecasts = portfolio.hypotheses, experiment.forecasts or {}
    if flaw := portfolio.flaw(most) or "an experiment needs at least two hypotheses" * (len(hypotheses) < 2):
        raise DataError(flaw)
    if abs(sum(hypothesis.confidence for hypothesis in hypotheses) - 1) > _SUM_TOLERANCE:
        raise DataError("the confidences must sum to 1")
    if any(hypothesis.confidence >= threshold for hypothesis in hypotheses):
        raise DataError(f"a confidence has reached {threshold:g}, so the action must be final")
    if forecasts.keys() != {h.hypothesis_id for h in hypotheses} or any(
        each.keys() != set(readouts) for each in forecasts.values()
    ):
        raise DataError("forecasts must cover exactly the hypotheses and the requested readouts")
    count = None if experiment.times is None else len(experiment.times)
    if any((len(v) if isinstance(v, list) else None) != count for each in forecasts.values() for v in each.values()):
        raise DataError("a forecast is one number, or with sampling times, a list of one number for each")


def flaw_of_final(portfolio: Portfolio, final: Final, most: int, threshold: float) -> str:
    """What keeps the protocol from being complete, though the answer can be scored."""
    if flaw := portfolio.flaw(most):
        return flaw
    chosen = [h.confidence for h in portfolio.hypotheses if final.hypothesis_id in (None, h.hypothesis_id)]
    if not chosen:
        return "hypothesis_id is not in the portfolio"
    return f"a final needs a confidence of at least {threshold:g}" * (max(chosen) < threshold)
