"""The groups of terms that a simplification may remove from a program, and the terms that are then left."""

from collections import defaultdict
from collections.abc import Collection
from typing import Literal, NamedTuple

from unsatz_jax.enso.expansion import MAX_TERMS, Algebra, Polynomial, Term, too_many_terms
from unsatz_jax.language.printing import expression_to_text
from unsatz_jax.language.program import State

#: Past this many, an equation's groups of one kind are merged, since every group costs a grade.
MOST_GROUPS = 96

Kind = Literal["nonlinear", "seasonal", "coupling", "constant", "noise state", "noise season", "further noises"]
_WORDS: dict[Kind, tuple[str, str]] = {  # for one shape, and for all
    "nonlinear": ("the term in {}", "nonlinear terms"),
    "seasonal": ("seasons of {}", "seasons of the drift"),
    "coupling": ("coupling to {}", "couplings"),
    "constant": ("", "constant"),
    "noise state": ("", "the noise's dependence on the state"),
    "noise season": ("", "seasons of the noise"),
    "further noises": ("", "all noises but its own"),
}


class Group(NamedTuple):
    """Terms of one kind in the equation of `state`: those in the function `of` the states, or else all."""

    state: str
    kind: Kind
    of: str = ""

    def __str__(self) -> str:
        return f"d{self.state}: {_WORDS[self.kind][not self.of].format(self.of)}"


class Anatomy:
    """A term may lie in two groups: a coupling, say, goes together with its seasons."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self._linear = {name: algebra.atom(name).shape for name in algebra.states}
        self.drifts: dict[str, Polynomial] = {}
        for state in algebra.program.states:
            self.drifts[state.name] = algebra.expanded(state.drift)
            if sum(map(len, self.drifts.values())) > MAX_TERMS:
                raise too_many_terms()
        self._stand_ins = {term: self._simpler(term) for drift in self.drifts.values() for term in drift}
        #: For each equation, every term that a reduction may have.
        self.terms = {
            name: list(dict.fromkeys([*drift, *(other for term in drift for other in self._stand_ins[term])]))
            for name, drift in self.drifts.items()
        }
        self.groups = self._grouped(merged=False)
        if len(self.groups) > MOST_GROUPS:
            self.groups = self._grouped(merged=True)

    def is_nonlinear(self, term: Term) -> bool:
        return bool(term.shape) and term.shape not in self._linear.values()

    def states_in(self, term: Term) -> list[str]:
        reads = self.algebra.reads(self.algebra.written(term.shape))
        return [name for name in self.algebra.states if name in reads]

    def _simpler(self, term: Term) -> list[Term]:
        """What may take a removed term's place. Otherwise, to remove -tanh(x) would be to remove all damping."""
        found = [Term((), term.shape)] if term.season else []
        if self.is_nonlinear(term):
            shapes = [self._linear[name] for name in self.states_in(term)]
            found += [Term(), *(Term(season, shape) for shape in shapes for season in ((), term.season))]
        return found

    def _grouped(self, merged: bool) -> dict[Group, set[Term]]:
        groups: dict[Group, set[Term]] = defaultdict(set)
        for state in self.algebra.program.states:
            for term in self.terms[state.name]:
                shape = expression_to_text(self.algebra.written(term.shape)) if term.shape else "the constant"
                for kind in self._drift_kinds(state.name, term):
                    groups[Group(state.name, kind, "" if merged or kind == "constant" else shape)].add(term)
            groups |= {Group(state.name, kind): set() for kind in self._noise_kinds(state)}
        return dict(groups)

    def _drift_kinds(self, state: str, term: Term) -> list[Kind]:
        """A state's own steady damping is of no kind, and so it stays."""
        kinds: list[Kind] = ["seasonal"] if term.season else []
        if term.shape != self._linear[state]:
            kinds.append("nonlinear" if self.is_nonlinear(term) else "coupling" if term.shape else "constant")
        return kinds

    def _noise_kinds(self, state: State) -> list[Kind]:
        reads = {name for _, size in state.noise for name in self.algebra.reads(size)}
        present: dict[Kind, bool] = {
            "noise state": bool(reads - {"t"}),
            "noise season": "t" in reads,
            "further noises": len(state.noise) > 1,
        }
        return [kind for kind, found in present.items() if found]

    def left(self, state: str, removed: Collection[Group]) -> list[Term]:
        """The terms of one drift after a removal, with the stand-ins for those that went."""
        gone = {term for group in removed if group.state == state for term in self.groups[group]}
        drift = self.drifts[state]
        wanted = {*drift, *(other for term in gone.intersection(drift) for other in self._stand_ins[term])} - gone
        return [term for term in self.terms[state] if term in wanted]
