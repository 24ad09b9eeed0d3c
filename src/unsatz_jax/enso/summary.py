"""Grades and forecasts in words and cells, for the terminal, the notebook and the report alike."""

import math
from collections.abc import Iterable, Sequence

from unsatz_jax.data.blocks import Block, Lines, Table
from unsatz_jax.enso.comparison import Standing
from unsatz_jax.enso.events import KINDS
from unsatz_jax.enso.observations import Observations
from unsatz_jax.enso.plume import Plume
from unsatz_jax.enso.result import GROUPS, PARTS, Grade
from unsatz_jax.enso.variables import NAMES

HEADINGS = (*PARTS, "dynamics from 2015")
_MOST_DIFFERENCES = 15


def data_sentences(observations: Observations) -> tuple[str, str]:
    """Which data, and which spans of it."""
    used = observations.describe()
    gaps = f" {used['missing_values']} values are missing, and are skipped." if used["missing_values"] else ""
    return (
        f"Observations: {used['source']}. {used['note']}",
        f"Statistics {used['statistics']}; dynamics {used['dynamics']}, held out {used['dynamics_held_out']}; "
        f"{used['forecasts']} forecasts, from {used['forecast_starts']}.{gaps}",
    )


def noise_sentence(grades: Sequence[Grade]) -> str:
    seeds, several = grades[0].seeds, len(grades) > 1
    if len(seeds) > 1:
        ranks = " A rank counts the models that are better beyond that noise, so ties are shown." * several
        return f"Means of seeds {seeds[0]} to {seeds[-1]}, ± the standard error from the simulations' noise.{ranks}"
    order = "The models are in the order given, and are not ranked: another" if several else "Another"
    return (
        f"Seed {seeds[0]} alone. {order} seed typically moves a composite by 0.01 to 0.015. "
        f"Pass --seeds 16 for error bars{' and ranks' * several}."
    )


def score_texts(grade: Grade) -> list[str]:
    """One for each of `HEADINGS`."""
    parts, stderr = (*PARTS, "dynamics_held_out"), grade.stderr
    return [f"{getattr(grade, part):.3f}" + (f" ± {stderr[part]:.3f}" if stderr else "") for part in parts]


def table(standings: Sequence[Standing]) -> list[list[str]]:
    """Headings and rows. Only several seeds give an order of their own."""
    ranked = len(standings) > 1 and len(standings[0].grade.seeds) > 1
    if ranked:
        standings = sorted(standings, key=lambda s: -s.grade.composite if s.grade.by_seed else 1.0)
    ranks = [standing.rank for standing in standings]
    rows = [["rank"] * ranked + ["model", *HEADINGS]]
    for standing, rank in zip(standings, ranks, strict=True):
        grade = standing.grade
        place = "" if rank is None else f"{rank}{'=' * (ranks.count(rank) > 1)}"
        cells = score_texts(grade) if grade.by_seed else [grade.status, *[""] * (len(HEADINGS) - 1)]
        rows.append([place] * ranked + [grade.model + " (flagged)" * bool(grade.flags), *cells])
    return rows


def differences(standings: Sequence[Standing]) -> list[str]:
    """The first few paired differences of the composite, each once."""
    found = []
    order = sorted((s for s in standings if s.grade.by_seed), key=lambda standing: -standing.grade.composite)
    for place, standing in enumerate(order):
        for gap in standing.differences[:place]:
            if gap.stderr:
                verdict = "beyond the noise" if gap.significant else "within the noise"
                size = f"{0 - gap.composite:+.3f} ± {gap.stderr['composite']:.3f}"
                found.append(f"{gap.versus} less {standing.grade.model}: {size}, {verdict}")
    return found[:_MOST_DIFFERENCES]


def sub_scores(grade: Grade) -> list[list[str]]:
    def listed(names: Iterable[str], values: Iterable[float]) -> str:
        return ", ".join(f"{name} {value:.3f}" for name, value in zip(names, values, strict=False))

    means = grade.means
    counts = zip(KINDS, means.counts, grade.observations.counts, strict=True)
    parts = [
        *(listed(NAMES, values) for values in means.curves),
        ", ".join(f"{kind} {count:.1f}/{observed:g}" for kind, count, observed in counts) + " (model/record)",
        listed(("order", "coverage"), means.diversity),
    ]
    rows = [
        [name.replace("_", " "), f"{score:.3f}", text]
        for name, score, text in zip(GROUPS, means.groups, parts, strict=True)
    ]
    rows.append(["dynamics", f"{grade.dynamics:.3f}", listed(NAMES, means.variables)])
    rows.append([HEADINGS[-1], f"{grade.dynamics_held_out:.3f}", listed(NAMES, means.variables_held_out)])
    for name, skill in zip(("all months", "extremes"), means.skill, strict=True):
        rows.append([f"forecasts, {name}", f"{skill.mean():.3f}", listed(NAMES, skill)])
    return rows


def grade_blocks(standings: Sequence[Standing]) -> list[Block]:
    grades = [standing.grade for standing in standings]
    blocks: list[Block] = [Lines(data_sentences(grades[0].observations)), Table(table(standings))]
    notes = [f"{g.model}: {note}" for g in grades for note in (g.message, *g.flags) if note]
    if len(grades) == 1 and grades[0].by_seed:
        blocks.append(Table([["part", "score", ""], *sub_scores(grades[0])]))
        notes.insert(0, grades[0].weakest())
    noise = [noise_sentence(grades)] * any(grade.by_seed for grade in grades)
    return [*blocks, *map(Lines, (differences(standings), notes, noise))]


def plume_blocks(plume: Plume) -> list[Block]:
    start = f"{plume.model}, {plume.values.shape[-1]:,} members from {plume.start_month}. {plume.note}"
    return [
        Lines([data_sentences(plume.observations)[0], start]),
        Table(_plume_table(plume)),
        Lines(["In °C. Warm and cold are the shares of members beyond ±0.5."]),
    ]


def _plume_table(plume: Plume) -> list[list[str]]:
    """The SST forecasts, a row for each month."""
    rows = [["month"], *([month] for month in plume.table["month"].unique())]
    for name in NAMES[:2]:
        own = plume.table[plume.table["variable"] == name]
        known = bool(own["observed"].notna().any())
        rows[0] += [name, "90% of members", "warm", "cold", *["record"] * known]
        for cells, row in zip(rows[1:], own.to_dict("records"), strict=True):
            cells += [f"{row['mean']:+.2f}", f"{row['p05']:+.2f} to {row['p95']:+.2f}", f"{row['warm']:4.0%}"]
            cells += [
                f"{row['cold']:4.0%}",
                *["" if math.isnan(row["observed"]) else f"{row['observed']:+.2f}"] * known,
            ]
    return rows
