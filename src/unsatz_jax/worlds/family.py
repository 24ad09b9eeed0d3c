"""A card made ready to play: its two laws, and what both worlds share."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

from unsatz_jax.data.blocks import Lines, as_html
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Program, suggestion
from unsatz_jax.worlds.card import Card, Public
from unsatz_jax.worlds.card_summary import public_blocks
from unsatz_jax.worlds.domain import Domain
from unsatz_jax.worlds.mutation import apply_mutation

Twin = Literal["original", "counterfactual"]
TWINS: tuple[Twin, Twin] = ("original", "counterfactual")


def parse_for(public: Public, text: str) -> Program:
    """A program that need not declare the card's controls as inputs, nor its readouts as outputs."""
    return parse(text, inputs=input_names(public), outputs=[readout.name for readout in public.readouts], units=False)


def input_names(public: Public) -> list[str]:
    return [control.name for control in public.controls if control.numeric] + ["t"] * bool(public.time)


def check_interface(public: Public, program: Program) -> None:
    """Refuse a program that cannot predict the readouts from the controls alone."""
    known = input_names(public)
    for name in (variable.name for variable in program.inputs if variable.name not in known):
        raise DataError(f"{name} is not a numeric control.{suggestion(name, known)} They are: {', '.join(known)}.")
    for name in (readout.name for readout in public.readouts if readout.name not in program.predicted):
        raise DataError(f"the readout {name} is not predicted. Write output {name} = ...")
    if program.states and not public.time:
        raise DataError("this world has no time, so its law has no states")
    if program.jumps or any(parameter.per_experiment for parameter in program.params):
        raise DataError("a world's program has no jumps, and no parameters per experiment")
    for state in program.states:
        if state.initial is None or program.t0 != 0:
            raise DataError(f"the state {state.name} needs a value at t = 0. Write {state.name}(0) = ...")


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    card: Card

    @cached_property
    def domain(self) -> Domain:
        return Domain(self.card)

    @cached_property
    def original(self) -> Program:
        public = self.card.public
        try:
            law = parse_for(public, self.card.hidden.law).settled()
            check_interface(public, law)
        except UnsatzError as error:
            raise DataError(f"hidden.law: {error}") from None
        given = {variable.name for variable in law.inputs}
        for name in (c.name for c in public.controls if c.numeric and c.name not in given):
            raise DataError(f"hidden.law: {name} is a control, so the law cannot define it. Use another name.")
        if public.time and not law.states:
            raise DataError("hidden.law: a world with [public.time] needs equations such as dx/dt = ...")
        ranges = {c.name: c.bounds for c in public.controls if c.numeric and len(c.values) > 1}
        return replace(law, inputs=tuple(replace(v, bounds=ranges.get(v.name, v.bounds)) for v in law.inputs))

    @cached_property
    def counterfactual(self) -> Program:
        law = self.original
        for i, mutation in enumerate(self.card.hidden.mutations):
            try:
                law = apply_mutation(law, mutation)
                check_interface(self.card.public, law)
            except UnsatzError as error:
                raise DataError(f"hidden.mutations.{i}: {error}") from None
        return law

    @property
    def kind(self) -> Literal["law", "ode", "sde"]:
        """Of both worlds, so that it tells nothing of either."""
        if self.card.public.time is None:
            return "law"
        return "sde" if self.original.increments or self.counterfactual.increments else "ode"

    @property
    def worlds(self) -> tuple[World, World]:
        return World(self, "original"), World(self, "counterfactual")

    def __repr__(self) -> str:
        return f"<Family {self.card.name}>"

    def _repr_html_(self) -> str:
        return _on_display(self.card.name, self.card)


@lru_cache(maxsize=256)
def family_from_json(card: str) -> Family:
    """One object for equal cards, so that they share what is cached on a family."""
    return Family(Card.model_validate_json(card))


@dataclass(frozen=True)
class World:
    family: Family
    twin: Twin

    @property
    def name(self) -> str:
        return f"{self.card.name}:{self.twin}"

    @property
    def card(self) -> Card:
        return self.family.card

    @property
    def law(self) -> Program:
        return self.family.original if self.twin == "original" else self.family.counterfactual

    def describe(self) -> dict[str, str]:
        card = self.card
        names = {"name": self.name, "collection": card.collection, "family": card.name, "twin": self.twin}
        return names | {"kind": self.family.kind, "title": card.public.title}

    def __repr__(self) -> str:
        return f"<World {self.name}>"

    def _repr_html_(self) -> str:
        return _on_display(self.name, self.card)


def _on_display(name: str, card: Card) -> str:
    """The title and the tables. The prose is long, and the law is a secret."""
    _, _, *tables = public_blocks(card.public.model_dump())
    return as_html([Lines([f"{name}: {card.public.title} (budget {card.public.budget})"]), *tables])
