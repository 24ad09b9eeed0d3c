"""The discovery game's worlds: cards, their mutations, the oracle and the hidden tests."""

from typing import TYPE_CHECKING

from unsatz_jax.lazy import lazy_names

if TYPE_CHECKING:
    from unsatz_jax.worlds.budget_cards import save_budgets as save_budgets
    from unsatz_jax.worlds.budgets import Budget as Budget
    from unsatz_jax.worlds.budgets import calibrate as calibrate
    from unsatz_jax.worlds.budgets import stored_budgets as stored_budgets
    from unsatz_jax.worlds.card import Card as Card
    from unsatz_jax.worlds.card import Mutation as Mutation
    from unsatz_jax.worlds.catalog import check as check
    from unsatz_jax.worlds.catalog import load_worlds as load_worlds
    from unsatz_jax.worlds.catalog import write_card as write_card
    from unsatz_jax.worlds.curation.census import Window as Window
    from unsatz_jax.worlds.curation.outcomes import Curation as Curation
    from unsatz_jax.worlds.curation.pipeline import curate as curate
    from unsatz_jax.worlds.curation.steps import Pilot as Pilot
    from unsatz_jax.worlds.family import Family as Family
    from unsatz_jax.worlds.family import World as World
    from unsatz_jax.worlds.generated_folder import generate_into as generate_into
    from unsatz_jax.worlds.generation import generate as generate
    from unsatz_jax.worlds.hidden_test import HiddenTest as HiddenTest
    from unsatz_jax.worlds.mutation import apply_mutation as apply_mutation

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "budget_cards": ("save_budgets",),
        "budgets": ("Budget", "calibrate", "stored_budgets"),
        "card": ("Card", "Mutation"),
        "catalog": ("check", "load_worlds", "write_card"),
        "curation.census": ("Window",),
        "curation.outcomes": ("Curation",),
        "curation.pipeline": ("curate",),
        "curation.steps": ("Pilot",),
        "family": ("Family", "World"),
        "generated_folder": ("generate_into",),
        "generation": ("generate",),
        "hidden_test": ("HiddenTest",),
        "mutation": ("apply_mutation",),
    },
)
