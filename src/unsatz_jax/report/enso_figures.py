"""The pictures of a grade, and of a forecast."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from unsatz_jax.data.files import PathLike
from unsatz_jax.enso.curves import DENSITY_GRID, LAGS
from unsatz_jax.enso.events import EAST, KINDS
from unsatz_jax.enso.observations import FIRST_MONTH, LEADS, TRAINING_MONTHS
from unsatz_jax.enso.plume import PERCENTILES, Plume
from unsatz_jax.enso.protocol import UNSCORED_MONTHS
from unsatz_jax.enso.result import Grade
from unsatz_jax.enso.variables import MEANINGS, NAMES, UNITS, month_label
from unsatz_jax.report.page import panel
from unsatz_jax.report.saving import save

_MODEL, _OBSERVED, _FAINT = "#1f6fb5", "#1a1a1a", "#8a8a8a"
_STRIP = (11.4, 1.6)
_MONTHS_SHOWN = 24

Picture = tuple[str, Figure]  # a caption, and what it is for


def _observed_label(grade: Grade | Plume) -> str:
    return "synthetic record" if grade.observations.synthetic else "observed"


def statistics_pictures(grade: Grade) -> Iterator[Picture]:
    evidence, means = grade.evidence, grade.means
    assert evidence
    kinds = (
        ("density", DENSITY_GRID, "anomaly (°C)", "per °C"),
        ("seasonal variance", np.arange(12), "calendar month", "°C²"),
        ("autocorrelation", np.arange(1, LAGS + 1), "lag (months)", "correlation"),
    )
    for index, name in enumerate(NAMES[:2]):
        for curve, (title, x, xlabel, ylabel) in enumerate(kinds):
            figure, axes = panel(xlabel, ylabel)
            segments = evidence.segments[curve][index]
            with np.errstate(invalid="ignore"):  # an unstable model's variance overflows
                band = np.percentile(segments, (2.5, 97.5), axis=0)
            axes.fill_between(x, *band, color=_MODEL, alpha=0.18, linewidth=0)
            axes.plot(x, segments.mean(axis=0), color=_MODEL, label="model")
            axes.plot(x, evidence.observed[curve][index], color=_OBSERVED, label=_observed_label(grade))
            if curve == 1:
                axes.set_xticks(x, list("JFMAMJJASOND"))
                axes.set_ylim(bottom=0)
            if curve == 2:
                axes.axhline(0, color=_FAINT, linewidth=0.6)
                axes.legend(frameon=False, fontsize=9)
            yield f"{name} {title}: {means.curves[curve, index]:.2f}", figure


def event_pictures(grade: Grade) -> Iterator[Picture]:
    evidence, means, observations = grade.evidence, grade.means, grade.observations
    assert evidence
    figure, axes = panel("winters in 71 years", "", (5.6, 3.1))
    axes.set_position((0.28, 0.16, 0.7, 0.82))
    y, counts = -np.arange(len(KINDS)), evidence.counts
    axes.hlines(y, counts.min(axis=0), counts.max(axis=0), color=_MODEL, alpha=0.3, linewidth=7)
    axes.plot(counts.mean(axis=0), y, "o", color=_MODEL, label="model: mean, range")
    axes.plot(observations.counts, y, "|", color=_OBSERVED, markersize=15, mew=2, label=_observed_label(grade))
    axes.set_yticks(y, KINDS.values())
    axes.set_xlim(left=0)
    axes.legend(frameon=False, fontsize=8.5, loc="center right")
    yield f"Event counts: {means.groups[3]:.2f}", figure

    figure, axes = panel("longitude of the peak (°E)", "strength (°C)", (5.6, 3.1))
    strength, longitude, warm = evidence.peaks
    axes.plot(longitude[warm], strength[warm], "o", color=_MODEL, alpha=0.25, markersize=3.5, mew=0, label="model")
    axes.plot(*observations.events.T[::-1], "D", color=_OBSERVED, markersize=4, label=_observed_label(grade))
    axes.axvline(EAST, color=_FAINT, linewidth=0.8, linestyle=":")
    axes.legend(frameon=False, fontsize=8.5, loc="upper left")
    order, coverage = means.diversity
    yield f"El Niño diversity: {means.groups[4]:.2f} (order {order:.2f}, coverage {coverage:.2f})", figure


def dynamics_pictures(grade: Grade) -> Iterator[Picture]:
    assert grade.evidence
    found, means = grade.evidence.reconstruction, grade.means
    years = (FIRST_MONTH + np.arange(len(found) + 1)) / 12
    middles = years[:-1] + 1 / 24
    for i, name in enumerate(NAMES):
        figure, axes = panel("", f"{name} ({UNITS[i]})", _STRIP)
        mean, sd = found[..., i].T
        for first, end in ((0, UNSCORED_MONTHS), (TRAINING_MONTHS, -1)):
            axes.axvspan(years[first], years[end], color="#f0ece2", linewidth=0)
        axes.fill_between(middles, mean - 2 * sd, mean + 2 * sd, color=_MODEL, alpha=0.18, linewidth=0)
        axes.plot(middles, grade.observations.indices[: len(found), i], color=_OBSERVED, linewidth=0.8)
        axes.plot(middles, mean, color=_MODEL, linewidth=1.2)
        axes.set_xlim(years[0], years[-1])
        given = "hW, u and tau" if i < 2 else "TC and TE"
        scores = f"{means.variables[i]:.2f}, and {means.variables_held_out[i]:.2f} from 2015 on"
        yield f"{name}, the {MEANINGS[i]}, from {given}: {scores}", figure


def prediction_pictures(grade: Grade) -> Iterator[Picture]:
    means, leads = grade.means, np.arange(1, LEADS + 1)
    for index, name in enumerate(NAMES[:2]):
        every, extreme = means.skill[:, index]
        captions = (f"{name} skill: {every:.2f}, extremes {extreme:.2f}", f"{name} correlation, not scored")
        for measure, ylabel in enumerate(("RMSE (°C)", "correlation")):
            figure, axes = panel("lead (months)", ylabel, (2.8, 2.5))
            model, persistence = means.by_lead[measure, :, :, index]
            axes.plot(leads, model, "o-", color=_MODEL, markersize=3, label="model")
            axes.plot(leads, persistence, "--", color=_FAINT, label="persistence")
            axes.set_xticks(leads[2::3])
            if measure == 0:
                axes.set_ylim(bottom=0)
                axes.legend(frameon=False, fontsize=8.5, loc="lower right")
            yield captions[measure], figure


def plot_plume(plume: Plume, path: PathLike | None = None) -> Figure:
    """Draw the forecasts of TC and TE after the two years that led up to them. Saves it if given a path."""
    figure = Figure(figsize=(8.5, 6.2), layout="constrained")
    members, indices = plume.values.shape[-1], plume.observations.indices
    title = f"{plume.model}: {members:,} members from {plume.start_month}\n{plume.observations.label}"
    figure.suptitle(title, fontsize=10, parse_math=False)
    ahead = plume.start + np.arange(len(plume.values) + 1)
    shown = np.arange(max(0, plume.start - _MONTHS_SHOWN), min(len(indices), int(ahead[-1]) + 1))
    panels: Any = figure.subplots(2, sharex=True)
    for i, axes in enumerate(panels):
        paths = np.vstack([np.full(members, indices[plume.start, i]), plume.values[:, i]])
        lowest, low, _, high, highest = np.percentile(paths, PERCENTILES, axis=1)
        axes.axhspan(-0.5, 0.5, color="#f0ece2", linewidth=0, label="neutral")
        axes.fill_between(ahead, lowest, highest, color=_MODEL, alpha=0.15, linewidth=0, label="90% of members")
        axes.fill_between(ahead, low, high, color=_MODEL, alpha=0.3, linewidth=0, label="50%")
        axes.plot(ahead, paths[:, :15], color=_MODEL, linewidth=0.4, alpha=0.4)
        axes.plot(ahead, paths.mean(axis=1), color=_MODEL, linewidth=2, label="mean")
        axes.plot(shown, indices[shown, i], ".-", color=_OBSERVED, linewidth=1, label=_observed_label(plume))
        axes.set_ylabel(f"{NAMES[i]}, {MEANINGS[i]} ({UNITS[i]})")
        axes.spines[["top", "right"]].set_visible(False)
    panels[1].xaxis.set_major_locator(MultipleLocator(6 if len(ahead) < 30 else 24))
    panels[1].xaxis.set_major_formatter(FuncFormatter(lambda month, _: month_label(FIRST_MONTH + round(month))))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return save(figure, path)
