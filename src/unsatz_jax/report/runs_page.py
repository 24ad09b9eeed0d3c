"""Leaderboards of runs and exams as one self-contained page."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape

from unsatz_jax.data.files import PathLike
from unsatz_jax.episodes.judgement import FAILURES
from unsatz_jax.episodes.metrics import Mean, Rate
from unsatz_jax.episodes.players import BUILT_IN
from unsatz_jax.report import run_figures as plots
from unsatz_jax.report import wording
from unsatz_jax.report.boards import Board, Curve
from unsatz_jax.report.entries import Entry
from unsatz_jax.report.exam_boards import ExamBoard
from unsatz_jax.report.floor import RUN
from unsatz_jax.report.page import Markup, gallery, html_table, page, paragraph
from unsatz_jax.report.reader import reader
from unsatz_jax.report.run_figures import Styles
from unsatz_jax.report.standings import Standing, Success
from unsatz_jax.report.wording import NONE, WHOLE_FLOOR, Rows, counted, dollars, estimate, number

MOST_BOARDS = 40  # of the game, and of the exam
MOST_CURVES = 6

_TERMS = {
    "weak ESR": "The share of planned episodes whose answer is within tolerance on every hidden experiment. It ranks "
    "the players, and PS breaks ties.",
    "strict ESR": "The same, with an answer that is proved equivalent to the law.",
    "same form": "The answer has the law's form, with constants close to the true ones.",
    "PS": "The prediction score: 1/(1 + the mean error in tolerances), and 0 without a valid answer.",
    "floor": "The built-in players, which use no model. prior-only makes no experiment, and in Discovery answers zero. "
    "The searchers fit formulas. PS over floor is the mean lead, world by world, over the one with the highest PS.",
    "intervals": "95%, in brackets and as bars: Wilson's for rates and Student's for means, over episodes. "
    "They treat the episodes as independent, so they say little of worlds unlike these.",
    "boards": "The players on a board met the same worlds on the same terms. Each world counts equally.",
}


def _bar(found: Rate | Mean | None) -> str:
    """A figure over a picture of its interval."""
    if found is None:
        return NONE
    if isinstance(found, Rate):
        places = [found.percent, found.low, found.high]
    else:
        places = [100 * (found.value if end is None else end) for end in (found.value, found.low, found.high)]
    at, low, high = (min(max(place, 0), 100) for place in places)
    figure, _, interval = estimate(found).partition(" ")
    style = f"--at:{at:.1f}%;--low:{low:.1f}%;--high:{high:.1f}%"
    return Markup(f'<b>{figure}</b> <small>{interval}</small><span class="bar" style="{style}"></span>')


def _table(rows: Rows, kind: str = "") -> str:
    return f'<div class="figures {kind}">{html_table(rows)}</div>'


def _signed(player: str, look: Styles) -> Markup:
    style = look[player]
    return Markup(f'<i aria-hidden="true" style="color:{style.colour}">{style.sign}</i>&nbsp;{escape(player)}')


def _legend(players: Iterable[str], look: Styles) -> str:
    return f'<ul class="legend">{"".join(f"<li>{_signed(p, look)}</li>" for p in dict.fromkeys(players))}</ul>'


def _folded(summary: str, parts: Iterable[str], *, shown: bool = False) -> str:
    return f"<details{' open' * shown}><summary>{escape(summary)}</summary>{''.join(parts)}</details>"


def _split(board: Board, parts: Callable[[Standing], dict[str, Success]]) -> Rows:
    """Weak ESR on each part of the worlds, side by side, and then PS."""
    names = list(parts(board.standings[0]))
    rows = [["player", *(f"{figure}: {name}" for figure in ("weak ESR", "PS") for name in names)]]
    for standing in board.standings:
        own = parts(standing).values()
        rows.append(
            [standing.player, *(_bar(one.weak_esr) for one in own), *(estimate(one.ps, "{:.2f}") for one in own)]
        )
    return rows


def _twins(board: Board) -> Iterator[str]:
    yield "<h4>Original against Counterfactual</h4>"
    if len(board.standings[0].twins) < 2:
        yield paragraph(f"Only {next(iter(board.standings[0].twins)).capitalize()} worlds were played.", "aside")
    else:
        yield paragraph(
            "Recall alone succeeds only on the Original. The gap is its PS less the Counterfactual's, over the "
            "families whose twins were both played.",
            "aside",
        )
        rows = _split(board, lambda s: {twin.capitalize(): one for twin, one in s.twins.items()})
        gaps = ["gap in PS", *(estimate(s.twin_gap, "{:+z.2f}") for s in board.standings)]
        yield _table([[*row, gap] for row, gap in zip(rows, gaps, strict=True)])
    if len(board.collections) > 1:
        yield "<h4>By collection</h4>"
        yield _table(_split(board, lambda s: s.collections))


def _explanations(board: Board, look: Styles) -> Iterator[str]:
    yield "<h4>Explanation against prediction (model-labelled)</h4>"
    if not (judged := [(s, s.explanations) for s in board.standings if s.explanations]):
        yield paragraph("No episode was judged. unsatz judge scores the explanations of saved runs.", "aside")
        return
    judges = sorted({judge for _, found in judged for judge in found.labelled_by})
    yield paragraph(
        f"SES is the mean of three marks from 0 to 1, for the first action (before) and the last (after). They are "
        f"model-labelled by {', '.join(judges)}, and cannot change success. An action with nothing to assess has none.",
        "aside",
    )
    if len(judges) > 1:
        yield paragraph("Several judges gave these marks, and they may not be equally strict.", "notice")
    rows = [["player", "SES before", "SES after", "change", "in successes", "in failures", "r with PS", "with SES"]]
    for s, e in judged:
        rows.append([s.player, _bar(e.ses_before), _bar(e.ses), estimate(e.change, "{:+z.2f}")])
        rows[-1] += [number(mean.value if mean else None, "{:.2f}") for mean in (e.ses_of_successes, e.ses_of_failures)]
        rows[-1] += [number(e.correlation_with_ps, "{:+z.2f}"), f"{e.scored:,} of {s.episodes:,}"]
    yield _table(rows)
    if drawn := [s.player for s, e in judged if e.scored]:
        yield gallery([("Episodes, and each player's mean", plots.plot_explanations(board, look))], 20)
        yield _legend(drawn, look)


def _failures(board: Board) -> Iterator[str]:
    def share(percent: float | None) -> str:
        return (
            NONE
            if percent is None
            else Markup(f'<span class="share" style="--at:{percent:.0f}%">{percent:.0f}%</span>')
        )

    yield "<h4>Failures</h4>"
    yield paragraph(
        "Shares of the failed episodes; one may have several labels. Outages are not among them. Code sets F1. F2 to "
        "F5 are model-labelled, and only judged episodes can have them.",
        "aside",
    )
    rows = [["player", "failed", "judged", *FAILURES, "outages"]]
    for s in board.standings:
        counts = f"{s.failures.failed:,}", f"{s.failures.judged:,}"
        rows.append([s.player, *counts, *map(share, s.failures.percent.values()), f"{s.outages:,}"])
    yield _table(rows)
    yield paragraph(" · ".join(f"{label}: {meaning}" for label, meaning in FAILURES.items()), "aside")


def _costs(board: Board, look: Styles) -> Iterator[str]:
    yield "<h4>Experiments, tokens and cost</h4>"
    rows = [["player", "experiments each", "tokens in", "tokens out", "cost", "per episode", "per success"]]
    for s in board.standings:
        rows.append([s.player, f"{s.experiments:.1f}"])
        if usage := s.usage:
            rows[-1] += [f"{usage.input_tokens:,}", f"{usage.output_tokens:,}", dollars(usage)]
            won = sum(entry.result.weak_success for entry in board.entries[s.player] if entry.record.usage)
            rows[-1] += [dollars(usage, s.metered), dollars(usage, won)]
        rows[-1] += [NONE] * (len(rows[0]) - len(rows[-1]))
    yield _table(rows)
    yield paragraph("Of the players on this board's worlds, without the judge. A cost needs every price.", "aside")
    if board.terms.protocol == "adaptive":
        yield gallery([("Success against experiments used", plots.plot_spending(board, look))], 20)
        yield _legend((s.player for s in board.standings), look)


def _board(board: Board, look: Styles, first: bool) -> Iterator[str]:
    yield _table(wording.board_rows(board, lambda player: _signed(player, look), _bar), "ranking")
    yield from (paragraph(warning, "notice") for warning in wording.board_warnings(board))
    yield paragraph(wording.floor_remark(board), "aside").replace(WHOLE_FLOOR, f"<code>{WHOLE_FLOOR}</code>")
    parts = [*_twins(board), *_explanations(board, look), *_failures(board), *_costs(board, look)]
    yield _folded("Twins, explanations, failures and cost", parts, shown=first)
    yield _folded("The worlds", [paragraph(", ".join(board.worlds), "aside")])


def _curve(curve: Curve, look: Styles) -> Iterator[str]:
    yield f"<h3>{escape(wording.terms_title(curve.terms, budget=False))}: {counted(len(curve.worlds), 'world')}</h3>"
    yield paragraph("Every point is on the same worlds. A run on the cards' budgets is drawn at their mean.", "aside")
    yield gallery([(c, plots.plot_curve(curve, look, esr=c != "Prediction")) for c in ("Success", "Prediction")], 20)
    yield _legend((point.player for point in curve.points), look)
    rows = [["player", "budget", "weak ESR", "PS", "episodes"]]
    for p in curve.points:
        rows.append([p.player, f"{p.budget:.4g}", _bar(p.success.weak_esr), _bar(p.success.ps)])
        rows[-1].append(f"{p.success.episodes:,}")
    yield _folded("The figures", [_table(rows)])


def _exam(board: ExamBoard, players: Styles) -> Iterator[str]:
    yield _table(wording.exam_rows(board, lambda player: _signed(player, players), _bar), "ranking")
    yield paragraph(
        "The final checkpoint ranks. An exam that ended without a model that can be graded counts as 0; outages and "
        "other undecided exams do not count. Intervals are over a player's exams, or for one exam over the seeds of "
        "its grade, which leaves out how much an agent varies.",
        "aside",
    )
    yield from (paragraph(f"Mutation: {mutation}", "aside") for mutation in board.mutations)
    if any(checkpoint.score for one in board.sittings for checkpoint in one.exam.checkpoints):
        lines = plots.styles([], list(board.references))
        yield gallery([("Score over checkpoints", plots.plot_checkpoints(board, players, lines))], 20)
        lines |= {"ceiling": plots.CEILING} if board.ceiling else {}
        yield _legend((s.player for s in board.standings), players) + _legend(lines, lines)
        yield paragraph("A large mark is a final score. A cross is a checkpoint whose grade failed.", "aside")
    rows = [["player", "tokens in", "tokens out", "cost", "per exam"]]
    for s in board.standings:
        tokens = f"{s.usage.input_tokens:,}", f"{s.usage.output_tokens:,}"
        rows.append([s.player, *tokens, dollars(s.usage), dollars(s.usage, s.exams)])
    yield _folded("Tokens and cost", [_table(rows)], shown=True)


def _undrawn(count: int, noun: str) -> list[str]:
    return [paragraph(f"{counted(count, f'more {noun}')} can be read with --json.", "notice")] * (count > 0)


def _titled(found: Iterable[tuple[str, Iterable[str]]], prefix: str, count: int) -> list[str]:
    """Boards under their titles, after a list of them if there are several."""
    links, parts = [], []
    for place, (title, own) in enumerate(found, 1):
        links.append(f'<li><a href="#{prefix}-{place}">{escape(title)}</a></li>')
        parts += [f'<h3 id="{prefix}-{place}">{escape(title)}</h3>', *own]
    parts += _undrawn(count - len(links), "board")
    listing = _folded(f"{count:,} boards: other terms or worlds are never pooled", [f"<ol>{''.join(links)}</ol>"])
    return [listing, *parts] if count > 1 else parts


def runs_page(
    boards: Sequence[Board], curves: Sequence[Curve], exams: Sequence[ExamBoard], notes: Sequence[str],
    entries: Sequence[Entry], path: PathLike,
) -> None:  # fmt: skip
    sittings = [one for board in exams for one in board.sittings]
    players = sorted({entry.player for entry in entries if not entry.floor} | {one.player for one in sittings})
    floor = sorted({(BUILT_IN.index(entry.record.player), entry.player) for entry in entries if entry.floor})
    look, sections = plots.styles(players, [name for _, name in floor]), {}
    if boards:
        drawn = ((wording.board_title(b), _board(b, look, b is boards[0])) for b in boards[:MOST_BOARDS])
        glossary = "".join(f"<dt>{term}</dt><dd>{escape(meaning)}</dd>" for term, meaning in _TERMS.items())
        sections["Leaderboard"] = [_folded("How to read it", [f"<dl>{glossary}</dl>"])]
        sections["Leaderboard"] += _titled(drawn, "board", len(boards))
        sections["Success against budget"] = [part for one in curves[:MOST_CURVES] for part in _curve(one, look)] or [
            paragraph("No player met the same worlds on two budgets. Play them again with another --budget.", "aside")
        ]
        sections["Success against budget"] += _undrawn(len(curves) - MOST_CURVES, "curve")
    if exams:
        drawn = ((wording.exam_title(board), _exam(board, look)) for board in exams[:MOST_BOARDS])
        sections["ENSO exams"] = _titled(drawn, "exam", len(exams))
    sections["Turn by turn"] = reader(entries, sittings)
    own = [entry for entry in entries if entry.run != RUN]
    counts = {"player": len({entry.player for entry in own} | {one.player for one in sittings})}
    counts |= {"world": len({entry.world for entry in own}), "episode": len(own), "exam": len(sittings)}
    anchors = {title: title.lower().replace(" ", "-") for title in sections}
    parts = [
        paragraph(
            f"{', '.join(counted(count, noun) for noun, count in counts.items() if count)}. "
            "This page tells the twins apart and shows answers, so keep it from players.",
            "aside",
        ),
        f"<nav>{''.join(f'<a href=#{anchor}>{title}</a>' for title, anchor in anchors.items())}</nav>",
        *(paragraph(note, "notice") for note in notes),
    ]
    for title, section in sections.items():
        parts += [f'<h2 id="{anchors[title]}">{title}</h2>', *section]
    page("unsatz report", parts, path, style="runs.css", script="reader.js")
