"""What became of each paper."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from unsatz_jax.data.blocks import Block, Lines, Table, as_html
from unsatz_jax.data.llm import Usage
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.worlds.card import Source

Status = Literal["accepted", "rejected", "excluded", "outage", "deferred"]
Step = Literal["window", "census", "packet", "extract", "compile", "review", "pair", "screen"]


class Outage(UnsatzError):
    """A service, a model or a pilot gave no answer. That says nothing of the paper, which the next run tries again."""


@contextmanager
def blameless() -> Iterator[None]:
    """A failure in here, such as a full disk, is no fault of the paper."""
    try:
        yield
    except DataError as error:
        raise Outage(str(error)) from None


@dataclass(frozen=True)
class Outcome:
    """A paper is `excluded` before any model reads it, and `rejected` after. `step` is the last that it reached."""

    paper: str
    source: Source
    status: Status
    step: Step
    reason: str = ""
    card: str | None = None  # a path, as is the packet
    packet: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"source": self.source.model_dump()}


@dataclass(frozen=True)
class Curation:
    """`usage` is that of this call alone, by role. `set_aside` has the earlier cards that no longer stand."""

    folder: str
    cutoff: str | None
    outcomes: list[Outcome]
    usage: dict[str, Usage]
    set_aside: list[str]
    label: str = "model-labelled"

    @property
    def cards(self) -> list[str]:
        return [outcome.card for outcome in self.outcomes if outcome.card]

    def blocks(self) -> list[Block]:
        rows = [[o.paper, o.status, o.step, Path(o.card).name if o.card else o.reason] for o in self.outcomes]
        counts = Counter(outcome.status for outcome in self.outcomes)
        lines = [", ".join(f"{count} {status}" for status, count in sorted(counts.items())) + "."]
        lines += [f"The cards in {self.folder} and their reviews are {self.label}."] * bool(self.cards)
        lines += ["There was no --cutoff, so a player may have read these papers."] * (self.cutoff is None)
        lines += [f"In this run the {role} used {used}." for role, used in self.usage.items()]
        lines += [f"An earlier card no longer stands, and is now {path}" for path in self.set_aside]
        return [Table([["paper", "outcome", "step", "card or reason"], *rows]), Lines(lines)]

    def _repr_html_(self) -> str:
        return as_html(self.blocks())

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"outcomes": [outcome.to_dict() for outcome in self.outcomes]}
