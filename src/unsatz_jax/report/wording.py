"""A leaderboard's titles, cells and remarks as plain text, for the terminal and the page alike."""

from collections.abc import Callable, Iterator, Sequence

from unsatz_jax.data.blocks import first_few
from unsatz_jax.data.llm import Usage
from unsatz_jax.episodes.display import figure
from unsatz_jax.episodes.metrics import Mean, Rate, rate_text
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.report.boards import Board
from unsatz_jax.report.exam_boards import PARTS, ExamBoard, composite
from unsatz_jax.report.floor import RUN
from unsatz_jax.report.stories import clock

NONE = "–"
WHOLE_FLOOR = "--floor all --keep-floor DIR"
Rows = list[list[str]]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(value: float | None, form: str = "{:.3f}") -> str:
    return figure(value, form, NONE)


def estimate(found: Rate | Mean | None, form: str = "{:.3f}") -> str:
    """A figure, with its interval in brackets."""
    if isinstance(found, Rate):
        return rate_text(found)
    if found is None or found.low is None:
        return number(found.value if found else None, form)
    value, low, high = map(form.format, (found.value, found.low, found.high))
    return f"{value} ({low} to {high})" if "+" in form else f"{value} ({low}–{high})"


def dollars(usage: Usage, among: int = 1) -> str:
    if usage.cost is None:
        return "unknown"
    return number(usage.cost / among if among else None, "${:,.2f}" if usage.cost >= among else "${:.4f}")


def terms_title(terms: Terms, *, budget: bool = True) -> str:
    parts = [terms.setting.capitalize(), terms.protocol, f"{terms.rules} rules"]
    if budget and terms.protocol != "prior-only":
        parts.append(f"budget {terms.budget:,}" if terms.budget else "no budget" if terms.paper else "cards' budgets")
    return ", ".join(parts) + ("" if terms.noise is None else f", noise {terms.noise:g}")


def board_title(board: Board) -> str:
    return f"{terms_title(board.terms)}: {counted(len(board.worlds), 'world')} ({', '.join(board.collections[:4])})"


def board_rows(board: Board, name: Callable[[str], str] = str, main: Callable[..., str] = estimate) -> Rows:
    """`name` and `main` give the cells of the players and of the two figures that rank them."""
    rows = [["rank", "player", "weak ESR", "PS", "PS over floor", "strict ESR", "same form", "episodes"]]
    for s in board.standings:
        rows.append([str(s.rank or "floor"), name(s.player), main(s.weak_esr), main(s.ps)])
        rows[-1] += [estimate(s.ps_over_floor, "{:+z.2f}"), estimate(s.strict_esr), estimate(s.same_form)]
        rows[-1].append(f"{s.episodes:,}")
    return rows


def board_warnings(board: Board) -> list[str]:
    """What makes the board's figures mean less than they seem to."""
    found = []
    if board.left_out:
        others = [f"{player} ({count:,} of {len(board.worlds):,})" for player, count in board.left_out.items()]
        found.append(f"Not on this board, since they did not meet all its worlds: {first_few(others, 8)}.")
    for s in board.standings:
        if s.outages:
            rest = s.weak_esr_without_outages
            found.append(
                f"{s.player} lost {counted(s.outages, 'episode')} to its provider's outages. These count as no success "
                "until the run is resumed." + (f" Without them its weak ESR is {estimate(rest)}." if rest else "")
            )
        if s.unfinished:
            found.append(f"{s.player} left {counted(s.unfinished, 'episode')} unfinished, counted as failed.")
    return found


def floor_remark(board: Board) -> str:
    played = [s.player for s in board.standings if RUN in s.runs]
    sentences = [f"PS over floor is against {board.compared_with}." if board.compared_with else "There is no floor."]
    sentences = [] if all(standing.floor for standing in board.standings) else sentences
    if played:
        sentences.append(f"Played for this report, once in each world that the runs lacked: {', '.join(played)}.")
    if missing := board.floor_missing:
        sentences.append(f"Not measured on all these worlds: {', '.join(missing)}.")
        sentences.append(f"To play them, add {WHOLE_FLOOR}")
    return " ".join(sentences)


def exam_title(board: ExamBoard) -> str:
    variant = board.variant
    parts = [variant.observations, *["anonymised years"] * variant.anonymised, f"from phase {variant.first_phase}"]
    return f"ENSO exam: {', '.join(parts)}, time {clock(variant.seconds)}"


def exam_rows(board: ExamBoard, name: Callable[[str], str] = str, main: Callable[..., str] = estimate) -> Rows:
    """The players among the ceiling and the references, in the order of their scores."""
    lines = []
    for s in board.standings:
        apart = {"failed": s.failed, "in outage": s.outages, "undecided": s.undecided}
        exams = ", ".join([f"{s.exams:,}", *(f"{count:,} {what}" for what, count in apart.items() if count)])
        parts = (number(s.parts.get(part)) for part in PARTS)
        cells = [str(s.rank or NONE), name(s.player), main(s.composite), *parts, number(s.best_checkpoint), exams]
        lines.append((s.composite, cells))
    yardsticks = [("ceiling", "true model", board.ceiling)] if board.ceiling else []
    for kind, model, score in yardsticks + [("reference", *item) for item in board.references.items()]:
        mean, parts = composite(score, board.seeds), (number(getattr(score, part)) for part in PARTS)
        lines.append((mean, [kind, model, main(mean), *parts, NONE, NONE]))
    lines.sort(key=lambda line: (line[0] is None, -line[0].value if line[0] else 0))
    return [["rank", "player", "final composite", *PARTS, "best checkpoint", "exams"], *(cells for _, cells in lines)]


def overviews(boards: Sequence[Board], exams: Sequence[ExamBoard]) -> Iterator[tuple[str, Rows, list[str]]]:
    """Each leaderboard's title, table and remarks."""
    for board in boards:
        yield board_title(board), board_rows(board), [*board_warnings(board), *filter(None, [floor_remark(board)])]
    for exam in exams:
        yield exam_title(exam), exam_rows(exam), [f"Mutation: {mutation}" for mutation in exam.mutations]
