"""The discovery game's worlds: cards, their mutations, the oracle and the hidden tests."""

lazy from unsatz_jax.worlds.budget_cards import save_budgets
lazy from unsatz_jax.worlds.budgets import Budget, calibrate, stored_budgets
lazy from unsatz_jax.worlds.card import Card, Mutation
lazy from unsatz_jax.worlds.catalog import check, load_worlds, write_card
lazy from unsatz_jax.worlds.curation.census import Window
lazy from unsatz_jax.worlds.curation.outcomes import Curation
lazy from unsatz_jax.worlds.curation.pipeline import curate
lazy from unsatz_jax.worlds.curation.steps import Pilot
lazy from unsatz_jax.worlds.family import Family, World
lazy from unsatz_jax.worlds.generated_folder import generate_into
lazy from unsatz_jax.worlds.generation import generate
lazy from unsatz_jax.worlds.hidden_test import HiddenTest
lazy from unsatz_jax.worlds.mutation import apply_mutation

__all__ = [
    "Budget", "Card", "Curation", "Family", "HiddenTest", "Mutation", "Pilot", "Window", "World", "apply_mutation",
    "calibrate", "check", "curate", "generate", "generate_into", "load_worlds", "save_budgets", "stored_budgets",
    "write_card",
]  # fmt: skip
