"""Measured budgets in words and tables, for the terminal, the notebook and the report."""

from collections.abc import Sequence

from unsatz_jax.data.blocks import Block, Lines, Table
from unsatz_jax.worlds.budgets import Budget
from unsatz_jax.worlds.card import Settings

CURVES = {"passes": "truth passes", "first": "truth ranks first", "baseline": "a baseline passes"}


def table(budgets: Sequence[Budget], between: str = " ") -> list[list[str]]:
    ladders = {tuple(budget.settings.ladder) for budget in budgets}
    rows = [["world", "verdict", "budget", *(f"{title}, %" for title in CURVES.values())]]
    if len(ladders) == 1:
        rows.append(["", "", "at", *[between.join(f"{size:3}" for size in ladders.pop())] * len(CURVES)])
    for budget in budgets:
        curves = (between.join(f"{getattr(rung, name).percent:3.0f}" for rung in budget.curve) for name in CURVES)
        rows.append([budget.world, budget.verdict, str(budget.budget or "none"), *curves])
    return rows


def budget_blocks(budget: Budget) -> list[Block]:
    return [
        Lines([f"{budget.world} is {budget.verdict}. Its budget: {budget.budget or 'none'}."]),
        Table(_curve_table(budget)),
        Lines([settings_sentence(budget.settings), *budget.notes]),
    ]


def _curve_table(budget: Budget) -> list[list[str]]:
    """With the 95% intervals."""
    rows = [["budget", *CURVES.values()]]
    for rung in budget.curve:
        rates = (getattr(rung, name) for name in CURVES)
        rows.append([str(rung.budget), *(f"{r.percent:3.0f}% ({r.low:.0f} to {r.high:.0f})" for r in rates)])
    return rows


def settings_sentence(settings: Settings) -> str:
    noise = "the card's noise" if settings.noise is None else f"noise of {settings.noise:g} of each readout's spread"
    return (
        f"{settings.replicates:,} replicates at {noise}, against the best {min(settings.kept, settings.rivals):,} of "
        f"{settings.rivals:,} rivals, with seed {settings.seed}."
    )
