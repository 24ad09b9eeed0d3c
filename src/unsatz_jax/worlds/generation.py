"""Fresh worlds: families whose counterfactual is a random chain of mutations, kept only if it passes the checks."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, get_args

import numpy as np

from unsatz_jax.analysis.options import check_whole, private_seed
from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.processes import map_in_processes
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.language.expression import Expression
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.card import DEFAULT_BUDGET, Card, Mutation, MutationKind
from unsatz_jax.worlds.catalog import WorldsLike, choices
from unsatz_jax.worlds.checking import leaks, paired_tests, separation, undefined, unit_problems
from unsatz_jax.worlds.family import Family, World, family_from_json
from unsatz_jax.worlds.hidden_test import HiddenTest, euler_step, readout_names
from unsatz_jax.worlds.mutation import apply_mutation
from unsatz_jax.worlds.mutator import Mutator, Unsuitable
from unsatz_jax.worlds.trials import Floats, run_values

MAX_COUNT = 1_000_000
_KINDS: tuple[MutationKind, ...] = get_args(MutationKind)
_LENGTHS = (1, 1, 2, 2, 2, 3, 3, 4)
_CHAINS, _WARP_CHAINS, _PROPOSALS = 200, 20, 20
_WORTH_A_PROCESS = 100
# One mutation moves some readout or rate by between these shares of its size, and a chain grows none past the third.
_LEAST_CHANGE, _MOST_CHANGE, _MOST_GROWTH = 0.04, 1.5, 5.0


class _Base:
    """What every world made from one family shares."""

    def __init__(self, family: Family) -> None:
        self.family = family

    @cached_property
    def tests(self) -> list[HiddenTest]:
        return paired_tests(self.family)[0]

    @cached_property
    def samples(self) -> dict[str, Floats]:
        """Values of the controls, and of the states along the Original's runs."""
        law, trials = self.family.original, self.tests[0].trials
        samples = {name: values[trials.samples] for name, values in trials.inputs.items()}
        if self.family.card.public.time:
            names, step = [state.name for state in law.states], euler_step(self.family)
            samples |= dict(zip(names, run_values(law, names, trials, step=step)[..., 0], strict=True))
        return samples

    def _parts(self, law: Program) -> list[Expression]:
        return [*readout_names(self.family), *(e for s in law.states for e in (s.drift, *dict(s.noise).values()))]

    def _variables(self, law: Program) -> set[str]:
        return law.uses(self._parts(law)) & self.samples.keys()

    def _field(self, law: Program) -> Floats:
        """[readout, rate or noise; sample]"""
        graph = Graph(law, {})
        found: Any = graph.evaluate(list(map(graph.add, self._parts(law))), self.samples, finite=True)
        return np.array(np.broadcast_arrays(*found, next(iter(self.samples.values())))[:-1])

    def _chain(self, rng: np.random.Generator, warps: bool) -> Iterator[Mutation]:
        law, length, made = self.family.original, 1 if warps else rng.choice(_LENGTHS), 0
        field = self._field(law)
        for _ in range(_PROPOSALS):
            # A constant never comes first, so that every chain changes the form.
            kind: MutationKind = "warp" if warps else _KINDS[rng.integers(0 if made else 1, len(_KINDS))]
            with suppress(Unsuitable, UnsatzError), np.errstate(all="ignore"):
                mutation = Mutator(self.family.card, law, self.samples, rng, f"m{made + 1}_").mutation(kind)
                after = self._field(mutated := apply_mutation(law, mutation))
                change = np.linalg.norm(after - field, axis=1) / np.linalg.norm(field, axis=1).clip(min=1e-300)
                if _LEAST_CHANGE <= change.max() <= _MOST_CHANGE and self._variables(mutated) >= self._variables(law):
                    law, field, made = mutated, after, made + 1
                    yield mutation
            if made == length:
                return

    def _is_sound(self, world: World) -> bool:
        """Whether the world passes a card's checks, and keeps the signs and rough sizes of the Original's readouts."""
        tests = [replace(test, world=world, stiff=False) for test in self.tests]
        old, new = self.tests[0].truth[0], tests[0].truth[0]
        signs = ((old.min(axis=1) < 0) | (new.min(axis=1) >= 0)) & ((old.max(axis=1) > 0) | (new.max(axis=1) <= 0))
        if not (signs.all() and (np.abs(new).max(axis=1) <= _MOST_GROWTH * np.abs(old).max(axis=1)).all()):
            return False
        checks = separation(self.tests, tests), undefined(world, stiff=False), unit_problems(world), leaks(world.family)
        return not any(any(problems) for problems in checks)

    def attempt(self, name: str, rng: np.random.Generator, warps: bool = False) -> Family | None:
        mutations = list(self._chain(rng, warps))
        if all(mutation.kind == "removed_term" for mutation in mutations):  # there are too few of those to be fresh
            return None
        card, story = self.family.card, " ".join(["An invented world.", *(m.rationale for m in mutations)])
        hidden = {"mutations": mutations, "counterfactual_applicability": story, "calibration": {}}
        # A measured budget says nothing of another Counterfactual.
        public = {"budget": DEFAULT_BUDGET} if card.hidden.calibration else {}
        parts = {"public": card.public.model_copy(update=public), "hidden": card.hidden.model_copy(update=hidden)}
        family = Family(card.model_copy(update={"name": name, "collection": "generated", **parts}))
        return family if self._is_sound(family.worlds[1]) else None


def paired(card: Card, rng: np.random.Generator) -> Card:
    """The card with a fresh Counterfactual. One warp of a control comes first, as it keeps the readouts' bounds."""
    base = _Base(Family(card))
    for number in range(_CHAINS):
        if family := base.attempt(card.name, rng, warps=number < _WARP_CHAINS):
            return family.card.model_copy(update={"collection": card.collection})
    raise DataError("no mutation of the law passes the checks")


def generate(count: int, bases: WorldsLike = "all", *, seed: int | None = None, processes: int = 1) -> Iterator[Family]:
    """New families, each with one of the bases' Original and a fresh Counterfactual.

    The same seed gives the same families, and a larger count adds to them. By default a private seed is drawn.
    """
    return map(Family, fresh_cards(base_cards(count, bases), private_seed(seed), range(count), processes))


def base_cards(count: int, bases: WorldsLike) -> tuple[str, ...]:
    """As text, which is small to send to another process."""
    check_whole(count=count)
    if not 1 <= count <= MAX_COUNT:
        raise DataError(f"the count is between 1 and {MAX_COUNT:,}, not {count}")
    if not (cards := tuple(choice[0].card.model_dump_json() for choice in choices(bases))):
        raise DataError("there are no families to start from")
    return cards


def fresh_cards(bases: tuple[str, ...], seed: int, numbers: range, processes: int) -> Iterator[Card]:
    check_whole(processes=processes)
    make = partial(_generated, bases, seed)
    if (processes := min(processes, len(numbers) // _WORTH_A_PROCESS)) < 2:
        return map(make, numbers)
    return map_in_processes(make, numbers, processes)


@lru_cache(maxsize=256)
def _base(card: str) -> _Base:
    return _Base(family_from_json(card))


def _generated(cards: tuple[str, ...], seed: int, number: int) -> Card:
    # Hashed, so that neither a name nor one world's numbers lead back to the seed.
    digest = hashlib.sha256(f"{seed} {number}".encode()).digest()
    rng = np.random.default_rng(int.from_bytes(digest[8:], "little"))
    base = _base(cards[rng.integers(len(cards))])
    for _ in range(_CHAINS):
        if family := base.attempt(f"{base.family.card.name[:60]}-{digest[:6].hex()}", rng):
            return family.card
    raise DataError(f"no mutation of {base.family.card.name} passes the checks. Are its tolerances too wide?")
