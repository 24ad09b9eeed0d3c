"""The pictures of a report on runs. They hold no names: the page has the legend, where a name is only text."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from unsatz_jax.report.boards import Board, Curve
from unsatz_jax.report.exam_boards import ExamBoard
from unsatz_jax.report.page import panel
from unsatz_jax.report.standings import explained, grouped

_SIZE = (4.4, 3.0)
_COLOURS = ("#1f6fb5", "#c8500a", "#0b8a63", "#a34e9b", "#b08a00", "#2aa3c7", "#c2274b", "#5b4bc4", "#6b7d12")
_MARKERS = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"))
_GREYS = ("#8a8a8a", "#5c5c5c", "#1a1a1a")
_DASHES = ((":", "┈┈"), ("--", "╌╌"), ("-.", "─·"))


class Style(NamedTuple):
    colour: str
    marker: str
    line: str
    sign: str  # in the legend


Styles = Mapping[str, Style]
CEILING = Style("#1a1a1a", "", "-", "──")


def styles(players: Sequence[str], floor: Sequence[str]) -> dict[str, Style]:
    """Colours and shapes for players, and grey broken lines for what they are measured against."""
    found = {n: Style(c, m, "-", s) for n, c, (m, s) in zip(players, cycle(_COLOURS), cycle(_MARKERS))}
    return found | {n: Style(c, ".", d, s) for n, c, (d, s) in zip(floor, cycle(_GREYS), cycle(_DASHES))}


def plot_curve(curve: Curve, look: Styles, *, esr: bool) -> Figure:
    figure, axes = panel("budget (experiments)", "weak ESR (%)" if esr else "PS", _SIZE)
    players = grouped(curve.points, lambda point: point.player)
    for place, (player, points) in enumerate(players.items()):
        style, rates, means = look[player], [p.success.weak_esr for p in points], [p.success.ps for p in points]
        spans = [(r.percent, r.low, r.high) for r in rates] if esr else [(m.value, m.low, m.high) for m in means]
        middle, low, high = np.array(spans, float).T
        # A little apart, so that one player's intervals do not hide another's.
        x = np.array([point.budget for point in points]) * 1.12 ** ((place + 0.5) / len(players) - 0.5)
        axes.vlines(x, low, high, color=style.colour, alpha=0.45, linewidth=1.2)
        axes.plot(x, middle, color=style.colour, marker=style.marker, linestyle=style.line, markersize=5)
    ticks = sorted({round(point.budget) for point in curve.points})
    axes.set(xscale="log", ylim=(-4, 104) if esr else (-0.04, 1.04))
    axes.minorticks_off()
    axes.set_xticks(ticks := ticks[:: -(-len(ticks) // 8)], list(map(str, ticks)))
    return figure


def plot_spending(board: Board, look: Styles) -> Figure:
    """The share of episodes that succeeded within each number of experiments. Each world counts equally."""
    figure, axes = panel("experiments used, at most", "weak ESR (%)", _SIZE)
    most = max(1, *(entry.result.attempts for entries in board.entries.values() for entry in entries))
    for player, entries in board.entries.items():
        shares = np.zeros(most + 1)
        for own in grouped(entries, lambda entry: entry.world).values():
            for entry in own:
                shares[entry.result.attempts] += 100 * entry.result.weak_success / len(own) / len(board.worlds)
        colour, marker, line, _ = look[player]
        axes.step(range(most + 1), shares.cumsum(), line, where="post", color=colour, marker=marker, markevery=[most])
    axes.set_ylim(-4, 104)
    axes.locator_params("x", integer=True)
    return figure


def plot_explanations(board: Board, look: Styles) -> Figure:
    figure, axes = panel("prediction score (PS)", "SES (model-labelled)", _SIZE)
    for player, entries in board.entries.items():
        if points := explained(entries):
            style = look[player]
            # Episodes that would overlap become one larger mark, which also bounds the picture's size.
            places, counts = np.unique(np.round(np.array(points) * 60) / 60, axis=0, return_counts=True)
            sizes = 16 + 70 * (counts - 1) / max(int(counts.max()) - 1, 8)
            x, y = places.T
            axes.scatter(x, y, sizes, color=style.colour, marker=style.marker, alpha=0.3, linewidths=0)
            centre = (fmean(axis) for axis in zip(*points, strict=True))
            axes.plot(*centre, marker=style.marker, color=style.colour, markersize=10, mec="white", zorder=3)
    axes.set(xlim=(-0.04, 1.04), ylim=(-0.05, 1.05))
    return figure


def plot_checkpoints(board: ExamBoard, look: Styles, references: Styles) -> Figure:
    """Each exam's score, which holds until its next checkpoint. A cross is one that could not be graded."""
    end = max(1.0, *(one.exam.seconds for one in board.sittings))
    unit, per = ("hours", 3600) if end >= 7200 else ("minutes", 60)
    figure, axes = panel(f"eligible time ({unit})", "composite", _SIZE)
    lines = [(score, references[name]) for name, score in board.references.items()]
    for score, style in [*lines, (board.ceiling, CEILING)]:
        if score and score.composite is not None:
            axes.axhline(score.composite, color=style.colour, linestyle=style.line, linewidth=1)
    for one in board.sittings:
        if not (graded := [checkpoint for checkpoint in one.exam.checkpoints if checkpoint.score]):
            continue
        colour, marker, *_ = look[one.player]
        x, y = np.array([(c.seconds / per, c.composite) for c in graded], float).T
        # A submission that went back to an earlier checkpoint ends on that one's score.
        last = (one.exam.final or graded[-1]).composite
        ending = np.array([*y, last], float)
        axes.step([*x, one.exam.seconds / per], ending, where="post", color=colour, linewidth=1.3)
        axes.plot(x, y, marker, color=colour, markersize=3.5)
        axes.plot(x[np.isnan(y)], np.zeros(np.isnan(y).sum()), "x", color=colour, markersize=5)
        if one.score:
            axes.plot(one.exam.seconds / per, ending[-1], marker, color=colour, markersize=8, mec="white")
    axes.set_xlim(0, 1.03 * end / per)
    axes.set_ylim(bottom=min(-0.02, axes.get_ylim()[0]))
    return figure
