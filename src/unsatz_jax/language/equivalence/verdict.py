"""The verdict on two programs: `equivalent` by a proof, `not_equivalent` by a witness, or else `inconclusive`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal

from unsatz_jax.errors import DataError
from unsatz_jax.language.equivalence.budget import LIMITS, Budget
from unsatz_jax.language.equivalence.claims import Matching, matchings
from unsatz_jax.language.equivalence.domain import Ranges, declared_bounds
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.equivalence.judge import Judge
from unsatz_jax.language.notebook import card
from unsatz_jax.language.program import Program, suggestion


@dataclass(frozen=True)
class Equivalence:
    """`same_form` says that the structure is the same and each constant is within the tolerance.

    `witness` is a point at which the programs differ.
    """

    verdict: Literal["equivalent", "not_equivalent", "inconclusive"]
    same_form: bool
    reason: str
    witness: dict[str, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        point = ", ".join(f"{name} = {value!r}" for name, value in (self.witness or {}).items())
        lines = f"verdict: {self.verdict}\nsame_form: {str(self.same_form).lower()}\nreason: {self.reason}"
        return f"{lines}\nwitness: {point}" if point else lines

    def _repr_html_(self) -> str:
        heading, *notes = str(self).split("\n")
        return card(heading, (), notes)


def equivalent(
    first: Program,
    second: Program,
    *,
    ranges: Ranges | None = None,
    compared: Sequence[str] | None = None,
    seconds: float = 2.0,
    grace: float = 0.0,
    tolerance: float = 0.05,
) -> Equivalence:
    """Compare two programs over their declared ranges, or over `ranges`, within `seconds`.

    `compared` names outputs and states. The default is every output or, if there is none, the states that both have.
    A slow or busy machine may take `grace` more seconds for the same work.
    """
    if not 0 < seconds < math.inf:
        raise DataError(f"seconds must be a positive number, not {seconds:g}")
    if not 0 <= tolerance < 1:
        raise DataError(f"the tolerance is relative, so it must be at least 0 and below 1, not {tolerance:g}")
    names = _compared_names(first, second, compared)
    if bool(first.states) != bool(second.states):
        return Equivalence("inconclusive", False, "one is a law and the other has states, and equations are not solved")
    own, other = set(first.predicted), set(second.predicted)
    for name in names:
        if (name in own) != (name in other):
            which = "first" if name in own else "second"
            return Equivalence("not_equivalent", False, f"only the {which} program predicts {name}")
    graph, budget, best = Graph(), Budget.lasting(seconds, grace), None
    variables = [name for name, _ in declared_bounds(first) + declared_bounds(second)]
    with suppress(*LIMITS):
        for matching in matchings(graph, (first, second), names, ranges or {}, budget):
            result = _judged(graph, matching, variables, tolerance, budget)
            best = max(best or result, result, key=_strength)
            if all(_strength(best)):
                break
    return best or Equivalence("inconclusive", False, "the programs are too large to compare in the time allowed")


def _compared_names(first: Program, second: Program, compared: Sequence[str] | None) -> list[str]:
    if compared is None:
        others = set(second.predicted)
        common = [name for name in first.predicted if name in others]
        return list(dict.fromkeys(first.outputs + second.outputs)) or common or list(first.predicted)
    known = dict.fromkeys(first.predicted + second.predicted)
    for name in compared:
        if name not in known:
            raise DataError(f"neither program has an output or a state {name}.{suggestion(name, known)}")
    if not compared:
        raise DataError("there is nothing to compare. Name an output or a state.")
    return list(dict.fromkeys(compared))


def _strength(result: Equivalence) -> tuple[bool, bool]:
    return result.verdict != "inconclusive", result.same_form


def _judged(graph: Graph, matching: Matching, variables: list[str], tolerance: float, budget: Budget) -> Equivalence:
    claims = [claim for claim in matching.claims if claim.pair[0] != claim.pair[1]]
    if not claims and not matching.obstacle:
        return Equivalence("equivalent", True, "the expressions are identical")

    judge = Judge(graph, matching.box, budget)
    found = judge.objection(claims, only_decisive=bool(matching.obstacle))
    if found is None and not matching.obstacle:
        return Equivalence("equivalent", True, "the normal forms are equal over the whole domain")
    alike = not matching.obstacle and judge.alike(claims, tolerance)
    if found and found.witness is not None:
        unread = {name: matching.box[name].middle() for name in variables}
        return Equivalence("not_equivalent", alike, found.reason, unread | found.witness)
    return Equivalence("inconclusive", alike, matching.obstacle or (found.reason if found else ""))
