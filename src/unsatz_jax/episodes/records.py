"""Saved episodes as they were recorded, for judges and reports. No finished one is played again."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from unsatz_jax.data.files import PathLike
from unsatz_jax.data.llm import Usage
from unsatz_jax.episodes.display import Listing, Row, figure
from unsatz_jax.episodes.judgement import Judgement
from unsatz_jax.episodes.result import Result
from unsatz_jax.episodes.transcript import Transcript, transcripts_in
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import first_problem

_RESULT, _USAGE = TypeAdapter(Result), TypeAdapter(Usage)


@dataclass(frozen=True)
class Recorded(Row):
    """`outage` says why the provider left the episode unfinished, and is otherwise empty."""

    path: Path
    player: str
    result: Result
    turns: list[dict[str, Any]]  # each has `action` and `reply`, and from a language model perhaps `said`
    usage: Usage | None  # None unless a language model played
    outage: str
    judgement: Judgement | None  # the latest

    @property
    def failure_labels(self) -> list[str]:
        """F1 is set by code, and never for an outage. The others are model-labelled."""
        if self.outage or self.result.weak_success:
            return []
        return self.result.failure_labels + sorted({f.label for f in self.judgement.failures} if self.judgement else ())

    def cells(self) -> dict[str, str]:
        cells = {"player": self.player, **self.result.cells(), "message": self.result.message}
        cells["SES (model-labelled)"] = figure(self.judgement.after.ses if self.judgement else None)
        return cells | {"failure labels": ", ".join(self.failure_labels)}

    def to_dict(self) -> dict[str, Any]:
        added = {"usage": self.usage and self.usage.to_dict(), "judgement": self.judgement and self.judgement.to_dict()}
        return self.result.to_dict() | added | {"failure_labels": self.failure_labels, "transcript": str(self.path)}


def recorded(transcript: Transcript) -> Recorded:
    start, records, _ = transcript.read()

    def of(kind: str) -> list[dict[str, Any]]:
        return [{k: v for k, v in record.items() if k != "type"} for record in records if record.get("type") == kind]

    result = transcript.recorded_result() or transcript.episode().result()
    try:
        _RESULT.validate_json(json.dumps(vars(result)), strict=True)
        usages = list(map(_USAGE.validate_python, of("usage")))
        judgement = Judgement.model_validate(of("judgement")[-1]) if of("judgement") else None
    except ValidationError as error:
        raise DataError(f"{transcript.path}: {first_problem(error)}") from None
    interrupted = result.status == "unfinished" and bool(records) and records[-1].get("type") == "outage"
    outage = str(records[-1].get("message")) if interrupted else ""
    result = replace(result, status="outage", message=outage) if outage else result
    usage = reduce(add, usages) if usages else None
    return Recorded(transcript.path, start.player, result, of("turn"), usage, outage, judgement)


def read_episodes(sources: PathLike | Iterable[PathLike]) -> list[Recorded]:
    """Of transcripts, or folders of them."""
    return Listing(map(recorded, transcripts_in(sources)))
