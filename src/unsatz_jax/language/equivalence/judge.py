"""Settling claims, by a search for a difference and an attempt at a proof, within one budget."""

from contextlib import suppress
from typing import Literal, NamedTuple

from unsatz_jax.language.equivalence.budget import LIMITS, Budget
from unsatz_jax.language.equivalence.claims import Claim
from unsatz_jax.language.equivalence.domain import Box
from unsatz_jax.language.equivalence.forms import same_form
from unsatz_jax.language.equivalence.graph import Graph
from unsatz_jax.language.equivalence.polynomials import EXACT, ROUNDING, Ring
from unsatz_jax.language.equivalence.proof import proved
from unsatz_jax.language.equivalence.search import Difference, Search

_ROUNDING_GAP = 1e-11  # a smaller relative gap may come from constants that agree to rounding


class Finding(NamedTuple):
    """Why a claim is not proved, with a witness if it is false and decisive."""

    reason: str
    witness: dict[str, float] | None = None


class Judge:
    def __init__(self, graph: Graph, box: Box, budget: Budget) -> None:
        self.graph, self.box, self.budget = graph, box, budget
        self._proofs: dict[Claim, Literal["exact", "rounded", "none", "unfinished"]] = {}

    def objection(self, claims: list[Claim], *, only_decisive: bool) -> Finding | None:
        """None if every claim is proved. Once one is in doubt, only those that could still decide are followed up."""
        doubt = None
        # A plain difference is the commonest answer and the cheapest, and looking for it also checks each proof.
        budget = self.budget.share(0.25)
        for claim in claims:
            if claim.decisive or not (doubt or only_decisive):
                found = self._search(claim, _ROUNDING_GAP, budget, closely=False)
                if found and found.witness is not None:
                    return found
                doubt = doubt or found
        for claim in claims:
            if claim.decisive or not (doubt or only_decisive):
                found = self._in_full(claim)
                if found and found.witness is not None:
                    return found
                doubt = doubt or found
        return doubt

    def alike(self, claims: list[Claim], tolerance: float) -> bool:
        """Whether the two sides of each claim have the same form."""
        for claim in claims:
            with suppress(*LIMITS):
                if same_form(self.graph, claim.pair, self.box, tolerance, self.budget.share(0.5)):
                    continue
            if len(claims) == 1 or self._in_full(claim, search=False):
                return False
        return True

    def _in_full(self, claim: Claim, *, search: bool = True) -> Finding | None:
        if claim not in self._proofs:
            self._proofs[claim] = self._prove(claim)
        proof = self._proofs[claim]
        if proof == "exact":
            return None
        # Rounding can be magnified, as in (x - 1e6)^2 + 0.1, so a proof that rounds must also survive the search.
        if search or proof == "rounded":
            floor = _ROUNDING_GAP if proof == "rounded" else 0.0
            found = self._search(claim, floor, self.budget.share(0.7), closely=True)
            if found or proof == "rounded":
                return found
        cause = "no proof either" if proof == "none" else "a proof needs more work than is allowed"
        return Finding(f"no difference was found in {claim.subject}, but {cause}")

    def _prove(self, claim: Claim) -> Literal["exact", "rounded", "none", "unfinished"]:
        budget = self.budget.share(0.6)
        try:
            ring = Ring(self.graph, ROUNDING, budget)
            if proved(ring, claim.pair, self.box):
                return "rounded" if ring.rounded else "exact"
            # What looked like rounding may have been a small term that matters.
            if ring.rounded and proved(Ring(self.graph, EXACT, budget), claim.pair, self.box):
                return "exact"
        except LIMITS:
            return "unfinished"
        return "none"

    def _search(self, claim: Claim, floor: float, budget: Budget, *, closely: bool) -> Finding | None:
        found: Difference | None = None
        with suppress(*LIMITS):
            search = Search(self.graph, claim.pair, self.box, floor, budget)
            found = search.broadly() or (search.closely() if closely else None)
        if found is None:
            return None
        place = ", ".join(f"{name} = {value:.15g}" for name, value in found.point.items())
        reason = f"{claim.subject} is {found.values}" + (f" at {place}" if place else "")
        if claim.decisive:
            return Finding(reason, found.point)
        return Finding(f"{reason}, but hidden states or other jumps may make up for it")
