"""A simplification in words and cells, for the terminal and the notebook."""

from unsatz_jax.data.blocks import Block, Code, Lines, Table
from unsatz_jax.enso.simplification import Reduction, Simplification
from unsatz_jax.enso.summary import data_sentences


def simplification_blocks(found: Simplification) -> list[Block]:
    grade = found.original.grade
    about = [
        data_sentences(grade.observations)[0],
        f"{found.model} has {len(found.groups)} groups of terms. The search graded {found.candidates} candidates on "
        f"seeds {found.search_seeds[0]} to {found.search_seeds[-1]}.",
        f"The scores below are means of seeds {grade.seeds[0]} to {grade.seeds[-1]}; a change is from the original, "
        "± its paired standard error.",
    ]
    headings = ["", "size", "mechanism", "composite", "change", "S", "D", "P", "skewness", "screen", ""]
    return [
        Lines(about),
        Table([headings, *(_row(reduction, found) for reduction in found.reductions)]),
        Lines([*found.notes, *_verdict(found)]),
        *([Code(found.chosen.text)] if found.chosen else []),
    ]


def _row(reduction: Reduction, found: Simplification) -> list[str]:
    grade, change, skewness = reduction.grade, reduction.change, reduction.skewness
    scores = [""] * 6
    if change and change.stderr and skewness:
        gap = f"{change.composite:+.3f} ± {change.stderr['composite']:.3f}" * (reduction is not found.original)
        parts = (f"{part:.3f}" for part in (grade.statistics, grade.dynamics, grade.prediction))
        scores = [f"{grade.composite:.3f}", gap, *parts, f"{skewness.mean:+.2f}"]
    passes = "passes" if reduction.passes_clearly else "passes narrowly"
    screen = passes if reduction.passes else f"fails: {', '.join(reduction.failures)}"
    roles = {"chosen": (found.chosen,), "front": found.front, "corner": found.corners}
    role = ", ".join(name for name, members in roles.items() if reduction in members)
    return [reduction.name, str(reduction.size), reduction.mechanism, *scores, screen, role]


def _verdict(found: Simplification) -> list[str]:
    if found.chosen is None:
        return ["Nothing passes the screen, since not even the original's TE is positively skewed."]
    best = ", ".join(f"{name} ({one.name}, {one.grade.composite:.3f})" for name, one in found.best.items())
    lines = [f"Mechanism: {found.mechanism}. The best that pass: {best}."]
    if (gap := found.contest) and gap.stderr:
        tie = "within the noise. The exam cannot tell them apart, so the higher corner names the mechanism"
        lines.append(
            f"Linear-multiplicative less nonlinear-additive: {gap.composite:+.3f} ± {gap.stderr['composite']:.3f}, "
            f"{'beyond the noise' if gap.significant else tie}."
        )
    if found.chosen is found.original:
        return [*lines, "Chosen: the original. No smaller model passes the screen as safely."]
    return [*lines, f"Chosen: {found.chosen.name}, of size {found.chosen.size} from {found.original.size}."]
