"""Measured budgets as one self-contained page."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from matplotlib.figure import Figure

from unsatz_jax.data.files import PathLike
from unsatz_jax.errors import DataError
from unsatz_jax.report.page import gallery, html_table, page, panel, paragraph
from unsatz_jax.worlds.budget_summary import CURVES, settings_sentence, table
from unsatz_jax.worlds.budgets import RELIABLE, Budget
from unsatz_jax.worlds.card import Verdict

MOST_DRAWN = 200
_STYLES = {"passes": ("#1f6fb5", "o", "-"), "first": ("#1a1a1a", "s", "--"), "baseline": ("#c77700", "^", ":")}


def plot_budget(budget: Budget) -> Figure:
    """The three curves, with their 95% intervals."""
    found = f", budget {budget.budget}" if budget.budget else ""
    figure, axes = panel(f"experiments ({budget.verdict}{found})", "share of replicates (%)")
    ladder = budget.settings.ladder
    axes.axhline(RELIABLE, color="#bbbbbb", linewidth=0.8)
    if budget.budget:
        axes.axvline(budget.budget, color="#bbbbbb", linewidth=0.8)
    for name, title in CURVES.items():
        (colour, marker, dashes), rates = _STYLES[name], [getattr(rung, name) for rung in budget.curve]
        axes.fill_between(
            ladder, [r.low for r in rates], [r.high for r in rates], color=colour, alpha=0.14, linewidth=0
        )
        axes.plot(
            ladder, [r.percent for r in rates], dashes, color=colour, marker=marker, fillstyle="none", label=title
        )
    axes.set(xscale="log", ylim=(-4, 122), yticks=[0, 25, 50, 75, 100])
    axes.minorticks_off()
    axes.set_xticks(ticks := ladder[:: -(-len(ladder) // 8)], list(map(str, ticks)))
    axes.legend(
        loc="upper center", ncols=3, fontsize=6.5, frameon=False, columnspacing=0.6, handletextpad=0.3, handlelength=1.4
    )
    return figure


def report_budgets(budgets: Sequence[Budget], path: PathLike | None = None) -> str:
    """The page's HTML, which is saved if given a path. The first 200 worlds are drawn."""
    if not budgets:
        raise DataError("a report needs at least one world's budget")
    verdicts = Counter(budget.verdict for budget in budgets)
    tiles = "".join(f"<div>{verdict}<b>{verdicts[verdict]:,}</b></div>" for verdict in get_args(Verdict))
    settings = Counter(settings_sentence(budget.settings) for budget in budgets)
    pictures = ((budget.world, plot_budget(budget)) for budget in budgets[:MOST_DRAWN])
    parts = [
        f'<div class="scores">{tiles}</div>',
        paragraph(
            f"A world's budget is the least at which its true structure, fitted to a random design, passes the hidden "
            f"test in {RELIABLE}% of replicates, and ranks first among its rivals as often. It is unsolvable if there "
            "is none, and trivial if a generic fit, or a Counterfactual's textbook law, passes as often at the "
            "smallest budget. Bands are Wilson's 95% intervals."
        ),
        *(paragraph(f"{count:,} world(s): {text}", "aside") for text, count in settings.items()),
        paragraph("This page tells the twins apart, so keep it from players.", "notice"),
        gallery(pictures, 20 if len(budgets) > 2 else 28),
        "<h2>All worlds</h2>",
        html_table(table(budgets, ", ")),
    ]
    return page(f"Budgets: {budgets[0].world if len(budgets) == 1 else f'{len(budgets):,} worlds'}", parts, path)
