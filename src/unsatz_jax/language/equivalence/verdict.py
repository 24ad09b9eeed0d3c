"""The verdict on two programs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from unsatz_jax.language.equivalence.domain import Ranges
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.program import Program


@dataclass(frozen=True)
class Equivalence:
    verdict: Literal["equivalent", "not_equivalent", "inconclusive"]
    same_form: bool
    reason: str
    witness: dict[str, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def equivalent(
    first: Program,
    second: Program,
    *,
    ranges: Ranges | None = None,
    compared: Sequence[str] | None = None,
    seconds: float = 2.0,
    tolerance: float = 0.05,
) -> Equivalence:
    graph = Graph()
    scopes = graph.scope(first), graph.scope(second)
    names = compared or first.outputs + second.outputs
    if first.kind == second.kind == "law" and all(scopes[0].get(n, -1) == scopes[1].get(n, -2) for n in names):
        return Equivalence("equivalent", True, "the expressions are identical")
    return Equivalence("inconclusive", False, "neither a proof nor a difference was found")
