"""`unsatz enso simplify`"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unsatz_jax.cli.common import AsJson, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_table, progress_bar, say
from unsatz_jax.cli.enso_options import Obs, check_enso_outputs

if TYPE_CHECKING:
    from unsatz_jax.enso.simplification import Reduction, Simplification


def simplify(
    program: Annotated[str, typer.Argument(metavar="PROGRAM", help="A .uz file or a built-in name.")],
    obs: Obs = None,
    seed: Annotated[int, typer.Option(metavar="S", help="The first of the search's three seeds.")] = 0,
    seeds: Annotated[int, typer.Option(metavar="N", help="Confirm the finalists on this many further seeds.")] = 8,
    out: Annotated[Path | None, typer.Option(metavar="F.uz", help="Write the chosen reduction here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the smallest part of a model that scores as well, and name its mechanism."""
    use_compilation_cache(gpu=False)
    from unsatz_jax import enso

    check_enso_outputs([out], [program], obs)
    bars: dict[str, Callable[[int, int], None]] = {}

    def progress(stage: str, done: int, total: int) -> None:
        if stage not in bars:
            stack.close()
            bars[stage] = stack.enter_context(progress_bar(stage))
        bars[stage](done, total)

    with ExitStack() as stack:
        found = enso.simplify(program, obs, seed=seed, seeds=seeds, progress=progress)
    if as_json:
        print_json(found.to_dict())
    else:
        _show(found)
    if found.chosen is None:
        raise typer.Exit(1)
    if out:
        found.chosen.save(out)
        print(f"wrote {out}", file=sys.stderr)


def _show(found: "Simplification") -> None:
    from unsatz_jax.enso.summary import data_sentences

    grade = found.original.grade
    say(data_sentences(grade.observations)[0])
    say(
        f"{found.model} has {len(found.groups)} groups of terms. The search graded {found.candidates} candidates on "
        f"seeds {found.search_seeds[0]} to {found.search_seeds[-1]}.\nThe scores below are means of seeds "
        f"{grade.seeds[0]} to {grade.seeds[-1]}; a change is from the original, ± its paired standard error.\n"
    )
    headings = ["", "size", "mechanism", "composite", "change", "S", "D", "P", "skewness", "screen", ""]
    print_table([headings, *(_row(reduction, found) for reduction in found.reductions)])
    say("\n".join(["", *found.notes, *_verdict(found)]))
    if found.chosen:
        say(f"\n{found.chosen.text.rstrip()}")


def _row(reduction: "Reduction", found: "Simplification") -> list[str]:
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


def _verdict(found: "Simplification") -> list[str]:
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
