"""A card: one family of worlds as data, split into what a player sees and what it must find."""

import hashlib
import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from unsatz_jax.language.differentials import is_differential_name
from unsatz_jax.language.syntax import standardise

MAX_BUDGET, DEFAULT_BUDGET = 10_000, 32
#: Of a card's numbers and readings. Their ratios, and the squares of those, then stay finite.
LARGEST = 1e60
LADDER = [4, 8, 16, 32, 64]
Verdict = Literal["calibrated", "trivial", "unsolvable"]
MutationKind = Literal["constant", "exponent", "transform", "interaction", "warp", "added_term", "removed_term"]
_KEYWORDS = ("pi", "_", "param", "const", "input", "state", "output", "jump", "observe", "experiment")


def _usable(name: str) -> str:
    if not name.isidentifier() or name in _KEYWORDS or is_differential_name(name):
        raise ValueError(f"{name!r} cannot be a name in a program")
    if name != standardise(name):
        raise ValueError(f"a program reads {name!a} as {standardise(name)!a}, so name it {standardise(name)}")
    return name


def _moderate(number: float) -> float:
    if number and not 1 / LARGEST <= abs(number) <= LARGEST:
        raise ValueError(f"a number's size is between {1 / LARGEST:g} and {LARGEST:g}, not {abs(number):g}")
    return number


Number = Annotated[float, AfterValidator(_moderate)]
Name = Annotated[str, AfterValidator(_usable)]
Label = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=80)]
Text = Annotated[str, Field(pattern=r"\S")]
Positive = Annotated[float, Field(gt=0), AfterValidator(_moderate)]
Condition = dict[str, float | str]


class Record(BaseModel):
    """Data from outside, in which nothing is guessed: no unknown key, and no text for a number."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def first_problem(error: ValidationError) -> str:
    # A misspelt key also makes one missing, and is the more useful to name.
    problem = min(error.errors(include_url=False), key=lambda found: found["type"] != "extra_forbidden")
    # A part with brackets is pydantic's name for one member of a union, and no key of the card.
    place = ".".join(str(part)[:50] for part in problem["loc"] if not re.fullmatch(r"list\[.*\]", str(part)))
    message = "this key is not known" if problem["type"] == "extra_forbidden" else problem["msg"]
    message = message.replace("String should match pattern '\\S'", "this must not be blank")
    return f"{place}: " * bool(place) + message.removeprefix("Value error, ")


class Quantity(Record):
    name: Name
    description: Text
    unit: str = "1"


class Control(Quantity):
    minimum: Number | None = None
    maximum: Number | None = None
    allowed_values: Annotated[list[Number] | list[str], Field(min_length=1, max_length=1000)] | None = None
    varies: bool = False  # whether it may change during a run

    @model_validator(mode="after")
    def _has_one_domain(self) -> Self:
        if self.allowed_values is None:
            if self.minimum is None or self.maximum is None or self.minimum >= self.maximum:
                raise ValueError(f"{self.name} needs a minimum below a maximum, or allowed_values")
        elif self.minimum is not None or self.maximum is not None:
            raise ValueError(f"{self.name} has allowed_values, so it takes no minimum or maximum")
        elif len(set(self.allowed_values)) < len(self.allowed_values) or (self.varies and not self.numeric):
            raise ValueError(f"{self.name} needs distinct values, and numbers if it varies")
        return self

    @property
    def numeric(self) -> bool:
        return not (self.allowed_values and isinstance(self.allowed_values[0], str))

    @property
    def values(self) -> list[float]:
        """A numeric control's allowed values in order, or the ends of its range."""
        return sorted(float(value or 0) for value in self.allowed_values or (self.minimum, self.maximum))

    @property
    def bounds(self) -> tuple[float, float]:
        return (values := self.values)[0], values[-1]

    @property
    def extent(self) -> frozenset[float] | tuple[float, float]:
        """A numeric control's set of values, or its range."""
        return frozenset(self.values) if self.allowed_values else self.bounds


class Readout(Quantity):
    resolution: Positive | None = None
    noise: Annotated[float, Field(ge=0), AfterValidator(_moderate)] = 0.0  # a standard deviation


class Time(Record):
    unit: str
    duration: Positive
    max_samples: Annotated[int, Field(ge=1, le=1000)] = 32
    max_changes: Annotated[int, Field(ge=2, le=100)] = 8  # of one control in one run


class Public(Record):
    title: Text
    background: Text
    apparatus_name: Text
    apparatus_description: Text
    conditions: str = ""
    controls: Annotated[list[Control], Field(min_length=1, max_length=16)]
    readouts: Annotated[list[Readout], Field(min_length=1, max_length=8)]
    time: Time | None = None
    confidence_threshold: Annotated[float, Field(gt=0.5, le=1)] = 0.9
    max_hypotheses: Annotated[int, Field(ge=2, le=100)] = 6
    max_replicates: Literal[1] = 1
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)] = DEFAULT_BUDGET

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        names = [item.name for item in (*self.controls, *self.readouts)] + ["t"] * bool(self.time)
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"the name {name} is used twice" + " (t is time)" * (name == "t"))
        if not any(control.numeric for control in self.controls):
            raise ValueError("at least one control must be a number")
        if self.time is None and any(control.varies for control in self.controls):
            raise ValueError("a control varies only in a world with [public.time]")
        return self


class Mutation(Record):
    """Replaces `before` by `after`, in which `_` stands for what it replaces.

    `target` confines that to one definition, one state's drift or one increment's coefficients. Without `before`,
    the whole target is replaced. `declares` is program text for the new constants and definitions.
    """

    kind: MutationKind
    target: str | None = None
    before: str | None = None
    after: str
    occurrences: Annotated[int, Field(ge=1)] = 1
    declares: str = ""
    rationale: str = ""


class Settings(Record):
    """How a world's budget is measured."""

    ladder: Annotated[list[Annotated[int, Field(ge=1, le=MAX_BUDGET)]], Field(min_length=1, max_length=64)] = LADDER
    replicates: Annotated[int, Field(ge=1, le=100_000)] = 50
    noise: Annotated[float, Field(ge=0, le=10)] | None = None  # over each readout's spread; by default, the card's
    rivals: Annotated[int, Field(ge=0, le=100_000)] = 1000  # that are screened
    kept: Annotated[int, Field(ge=1, le=100_000)] = 30  # of those, to be replicated
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.ladder != sorted(set(self.ladder)):
            raise ValueError("the budgets of the ladder must rise")
        return self


class Calibration(Record):
    """One twin's measurement. The lists count replicates, at each budget of the ladder."""

    verdict: Verdict
    budget: int | None = None
    passes: list[int]
    first: list[int]
    baseline: list[int]
    settings: Settings

    @model_validator(mode="after")
    def _counts_replicates(self) -> Self:
        for counts in (self.passes, self.first, self.baseline):
            if len(counts) != len(self.settings.ladder) or not all(0 <= n <= self.settings.replicates for n in counts):
                raise ValueError("each list needs a count of replicates for each budget of the ladder")
        return self


class Anchor(Record):
    """The first and last line in a paper's packet, and where those lines were in its files."""

    lines: Annotated[list[int], Field(min_length=2, max_length=2)]
    origin: str


class Approval(Record):
    """A review that found the card eligible."""

    label: Literal["model-labelled"]
    reviewer: Text
    card: Text  # the fingerprint of what it saw
    checks: dict[str, Literal["pass"]]


class Source(Record):
    """A paper. Dates are YYYY-MM-DD, and what is not known is blank."""

    title: str = ""
    journal: str = ""
    doi: str = ""
    arxiv: str = ""
    journal_date: str = ""
    preprint_date: str = ""  # of the first version


class Provenance(Record):
    """How a curated card's Original was taken from a paper."""

    label: Literal["model-labelled"]
    extractor: Text
    source: Source
    packet: Text  # its SHA-256
    anchors: dict[str, list[Anchor]]
    review: Approval | None = None
    pilot: str = ""


class Hidden(Record):
    law: Text
    applicability: str = ""
    counterfactual_applicability: str = ""
    credit: str = ""
    relative_tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.05
    absolute_tolerances: dict[str, Positive] = {}
    steps: Annotated[int, Field(ge=10, le=10_000)] = 200  # of an SDE, over the duration
    hidden_conditions: Annotated[list[Condition], Field(max_length=1000)] = []
    diagnostic_conditions: Annotated[list[Condition], Field(max_length=8)] = []
    extrapolation: dict[str, Annotated[list[Number], Field(min_length=2, max_length=2)]] = {}
    mutations: Annotated[list[Mutation], Field(min_length=1, max_length=16)]
    calibration: dict[Literal["original", "counterfactual"], Calibration] = {}
    # Left out when absent, since saved runs know their cards by a hash of the dump.
    provenance: Provenance | None = Field(default=None, exclude_if=lambda value: value is None)


class Card(Record):
    format: Literal[1] = 1
    name: Label
    collection: Label = "custom"
    public: Public
    hidden: Hidden

    @property
    def fingerprint(self) -> str:
        """Of all that a review vouches for, which is neither the budget nor the Counterfactual."""
        hidden: Any = dict.fromkeys(("law", "applicability", "extrapolation"), True)
        seen: Any = {"public": True, "hidden": hidden | {"provenance": {"packet", "anchors"}}}
        fields = self.model_dump(include=seen, exclude={"public": {"budget"}}, exclude_defaults=True)
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]

    @model_validator(mode="after")
    def _is_as_reviewed(self) -> Self:
        if (provenance := self.hidden.provenance) and provenance.review and provenance.review.card != self.fingerprint:
            raise ValueError("the card has changed since its review. Undo that, or remove hidden.provenance.review")
        return self

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        public, hidden = self.public, self.hidden
        for name in hidden.absolute_tolerances.keys() - {readout.name for readout in public.readouts}:
            raise ValueError(f"hidden.absolute_tolerances: {name} is not a readout")
        ranges = {control.name: control.bounds for control in public.controls if not control.allowed_values}
        for name, (low, high) in hidden.extrapolation.items():
            if name not in ranges or low > ranges[name][0] or high < ranges[name][1]:
                raise ValueError(f"hidden.extrapolation: {name} needs to be a control whose range lies within this one")
        if public.time and (hidden.hidden_conditions or hidden.diagnostic_conditions or hidden.extrapolation):
            raise ValueError("a dynamical world's experiments are drawn, so it lists no conditions or extrapolation")
        if bool(hidden.hidden_conditions) != bool(hidden.diagnostic_conditions):
            raise ValueError("give both hidden_conditions and diagnostic_conditions, or neither")
        return self
