"""Grades as one self-contained page."""

from collections.abc import Sequence
from html import escape

from unsatz_jax.data.files import PathLike
from unsatz_jax.enso.comparison import standings
from unsatz_jax.enso.result import Grade
from unsatz_jax.enso.summary import HEADINGS, data_sentences, differences, noise_sentence, score_texts, table
from unsatz_jax.errors import DataError
from unsatz_jax.report import enso_figures as pictures
from unsatz_jax.report.equations import equations_html
from unsatz_jax.report.page import gallery, html_table, page, paragraph

MOST_SECTIONS = 12


def report_grades(grades: Grade | Sequence[Grade], path: PathLike | None = None) -> str:
    """The page's HTML, which is saved if given a path. Of many models, the best twelve are drawn."""
    grades = [grades] if isinstance(grades, Grade) else grades
    if not grades or any(grade.by_seed and not grade.evidence for grade in grades):
        raise DataError("a report needs grades with their evidence: pass evidence=True to grade_many")
    observations = grades[0].observations
    title = f"ENSO exam: {grades[0].model if len(grades) == 1 else f'{len(grades):,} models'}"
    title += " (synthetic data)" * observations.synthetic
    first, spans = data_sentences(observations)
    parts = [paragraph(first, "" if observations.paper else "notice")]
    parts.append(paragraph(f"{spans} {noise_sentence(grades)}", "aside"))
    if len(grades) == 1:
        parts += _section(grades[0])
    else:
        ranked = standings(grades)
        parts += [html_table(table(ranked)), *map(paragraph, differences(ranked))]
        best = set(sorted((g for g in grades if g.by_seed), key=lambda grade: -grade.composite)[:MOST_SECTIONS])
        for grade in grades:
            if grade in best or (len(grades) <= MOST_SECTIONS or not grade.by_seed):
                parts += [f"<h2>{escape(grade.model)}</h2>", *_section(grade)]
    return page(title, parts, path)


def _section(grade: Grade) -> list[str]:
    if not grade.by_seed:
        return [paragraph(f"No score ({grade.status}): {grade.message}", "notice")]
    scores = score_texts(grade)
    tiles = "".join(f"<div>{name}<b>{text}</b></div>" for name, text in zip(HEADINGS, scores, strict=True))
    drawn = f" Pictures show seed {grade.seeds[0]}, and their scores are means." if len(grade.seeds) > 1 else ""
    parts = [f'<div class="scores">{tiles}</div>', *(paragraph(flag, "notice") for flag in grade.flags)]
    parts += [
        f"<p><b>Where it is weakest.</b> {escape(grade.weakest())}</p>",
        f"<h3>Statistics: {scores[1]}</h3>",
        paragraph(f"A free run of 2,100 years. Bands hold 95% of its 70-year segments.{drawn}", "aside"),
        gallery(pictures.statistics_pictures(grade), 18),
        gallery(pictures.event_pictures(grade), 24),
        f"<h3>Dynamics: {scores[2]}</h3>",
        paragraph(
            "Each variable as the smoother recovers it without seeing it (blue, with two standard deviations), and the "
            "record (black). Scores are the share of variance explained. Shaded years are not in the composite.",
            "aside",
        ),
        f'<div class="strips">{gallery(pictures.dynamics_pictures(grade), 60)}</div>',
        f"<h3>Prediction: {scores[3]}</h3>",
        paragraph("Skill is the share by which the error is below that of persistence.", "aside"),
        gallery(pictures.prediction_pictures(grade), 15),
        "<h3>Equations</h3>",
    ]
    if grade.program is None:
        return [*parts, paragraph("This is a submission folder. Its equations are in its model_card.md.")]
    program = grade.program.with_values(grade.params)
    return [
        *parts,
        equations_html(program),
        f"<details><summary>As a program</summary><pre>{escape(str(program))}</pre></details>",
    ]
