"""What the extractor returns, and the check that the paper's lines state each of its numbers."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from unsatz_jax.errors import DataError, ProgramError
from unsatz_jax.language.expression import Expression, walk
from unsatz_jax.language.syntax import read_lone_expression
from unsatz_jax.worlds.card import Name, Record, first_problem
from unsatz_jax.worlds.curation.numerals import Numeral, numerals
from unsatz_jax.worlds.curation.packet import Packet

MAX_ANCHORS, MAX_ANCHOR_LINES, MAX_REPLY = 6, 20, 60_000
Sentence = Annotated[str, Field(pattern=r"\S", max_length=1000)]
Unit = Annotated[str, Field(pattern=r"^[^\[\]\n\r;#]*$", max_length=60)]
Lines = Annotated[list[int], Field(min_length=2, max_length=2)]


def read_reply[Reply: Record](kind: type[Reply], text: str) -> Reply:
    if len(text) > MAX_REPLY:
        raise DataError(f"a reply has at most {MAX_REPLY:,} characters")
    try:
        return kind.model_validate_json(text.encode(errors="replace"))
    except ValidationError as error:
        raise DataError(first_problem(error)) from None


class Anchored(Record):
    anchors: Annotated[list[Lines], Field(min_length=1, max_length=MAX_ANCHORS)]

    def unsupported(self, stated: list[Numeral]) -> Iterator[float]:
        """Its numbers that are not among those stated."""
        yield from ()


class Fact(Anchored):
    description: Sentence

    def unsupported(self, stated: list[Numeral]) -> Iterator[float]:
        own = (numeral.value for numeral in numerals(self.description) if not numeral.power)
        return (value for value in own if not any(numeral.has_size(value) for numeral in stated))


class Measured(Fact):
    name: Name
    unit: Unit

    @property
    def values(self) -> list[float]:
        return []

    def unsupported(self, stated: list[Numeral]) -> Iterator[float]:
        percent = "%" in self.unit or "percent" in self.unit
        yield from (value for value in self.values if not any(n.states(value, percent=percent) for n in stated))
        yield from super().unsupported(stated)


class Given(Measured):
    value: float

    @property
    def values(self) -> list[float]:
        return [self.value]


class Varied(Measured):
    minimum: float | None = None
    maximum: float | None = None
    allowed_values: Annotated[list[float], Field(min_length=2, max_length=100)] | None = None

    @property
    def values(self) -> list[float]:
        return [value for value in (self.minimum, self.maximum, *(self.allowed_values or ())) if value is not None]


class Equation(Anchored):
    name: Name
    expression: Annotated[str, Field(max_length=4000)]

    @property
    def tree(self) -> Expression:
        try:
            return read_lone_expression(self.expression)
        except ProgramError as error:
            raise DataError(f"formula.{self.name}: {error.summary}") from None

    def unsupported(self, stated: list[Numeral]) -> Iterator[float]:
        # Rearranging an equation brings in zeros and ones.
        own = (node for node in walk(self.tree) if isinstance(node, float) and abs(node) not in (0, 1))
        return (value for value in own if not any(numeral.has_size(value) for numeral in stated))


class Conversion(Record):
    """A ratio of units, whose value is computed and so needs no anchor."""

    name: Name
    unit: Unit


class Scope(Record):
    system: Fact
    conditions: Fact | None = None
    validity: Fact


class Relation(Record):
    formula: Annotated[list[Equation], Field(min_length=1, max_length=32)]
    parameters: Annotated[list[Given], Field(max_length=32)]
    constants: Annotated[list[Given], Field(max_length=32, default_factory=list)]
    conversions: Annotated[list[Conversion], Field(max_length=16, default_factory=list)]
    controls: Annotated[list[Varied], Field(min_length=1, max_length=16)]
    readouts: Annotated[list[Measured], Field(min_length=1, max_length=8)]
    domain: Scope

    @property
    def facts(self) -> list[tuple[str, Anchored]]:
        lists = ("formula", "parameters", "constants", "controls", "readouts")
        named = [(f"{field}.{item.name}", item) for field in lists for item in getattr(self, field)]
        return named + [(f"domain.{field}", fact) for field, fact in self.domain if fact]


class Extraction(Record):
    relation: Relation | None
    reason: Annotated[str, Field(max_length=1000)] = ""

    @model_validator(mode="after")
    def _explains(self) -> Self:
        if not (self.relation or self.reason.strip()):
            raise ValueError("give a relation, or the reason why there is none")
        return self


def _stated(packet: Packet, first: int, last: int) -> list[Numeral]:
    """The lines on either side are read too, so that an anchor cannot cut a number from its power of ten."""
    start = max(first - 1, 1)
    text = "\n".join(line.text for line in packet.lines[start - 1 : last + 1])
    return [numeral for numeral in numerals(text) if first <= start + numeral.line <= last]


def anchor_problems(relation: Relation, packet: Packet) -> Iterator[str]:
    for field, fact in relation.facts:
        stated = []
        for first, last in fact.anchors:
            if not 1 <= first <= last <= min(len(packet.lines), first + MAX_ANCHOR_LINES - 1):
                yield f"{field}: {first}-{last} is not 1 to {MAX_ANCHOR_LINES} of the lines 1-{len(packet.lines)}"
                break
            if packet.lines[first - 1].file != packet.lines[last - 1].file:
                yield f"{field}: the anchor {first}-{last} spans two files"
                break
            stated += _stated(packet, first, last)
        else:
            places = ", ".join(f"{first}-{last}" for first, last in fact.anchors)
            yield from (f"{field}: lines {places} do not state {value:.15g}" for value in fact.unsupported(stated))
