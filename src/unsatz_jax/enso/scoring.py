"""From what a model did to its scores. Programs and submissions alike are scored here."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from unsatz_jax.engine.runtime import KERNEL_OPTIONS
from unsatz_jax.engine.shelf import Kernel
from unsatz_jax.enso.curves import Curves, curve_scores, segment_curves
from unsatz_jax.enso.events import COUNTED_YEARS, Peaks, count_scores, diversity, event_counts, peaks
from unsatz_jax.enso.observations import LEADS, RECORD_MONTHS, TRAINING_MONTHS, Observations
from unsatz_jax.enso.protocol import SMOOTHER_TESTS, SPIN_UP_MONTHS, UNSCORED_MONTHS, Runs

WEIGHTS = (0.3, 0.3, 0.4)
_LEAST_EXTREMES = 10
_MODELS_AT_ONCE = 128


class Truth(NamedTuple):
    """Observations as arrays."""

    record: Any  # [(TC, TE), month]
    counts: Any
    regression: Any
    events: Any
    indices: Any  # [month, variable]
    starts: Any  # [start, (TC, TE)]
    targets: Any  # [start, lead, (TC, TE)]

    @staticmethod
    def of(observations: Observations) -> Truth:
        indices, starts = observations.indices, observations.forecast_starts
        return Truth(
            observations.record.T, np.array(observations.counts, float), observations.regression, observations.events,
            indices[: observations.months], indices[starts, :2], indices[starts[:, None] + np.arange(1, LEADS + 1), :2],
        )  # fmt: skip


class Scores(NamedTuple):
    composite: Any
    statistics: Any
    dynamics: Any
    prediction: Any
    dynamics_held_out: Any
    groups: Any  # [group]
    curves: Any  # [curve, (TC, TE)]
    counts: Any  # [kind]
    count_scores: Any
    diversity: Any  # order and coverage
    variables: Any  # [variable]
    variables_held_out: Any
    skill: Any  # [(all, extreme), (TC, TE)]
    by_lead: Any  # [(RMSE, correlation), (model, persistence), lead, (TC, TE)]
    largest_variance: Any  # of SST, in any segment and calendar month


class Evidence(NamedTuple):
    """What the scores were read from, for drawing."""

    segments: Curves  # [(TC, TE), segment, point]
    observed: Curves  # [(TC, TE), point]
    counts: Any  # [segment, kind]
    peaks: Peaks
    reconstruction: Any  # [month, (mean, sd), variable], each from the test that hides it


def hidden(tests: Array) -> Array:
    """Of each variable, the reconstruction that did not observe it."""
    return jnp.where(np.isin(range(tests.shape[-1]), SMOOTHER_TESTS[0]), tests[1], tests[0])


def explained(reconstruction: Array, truth: Array) -> Array:
    """For each variable, before the exam clips it."""
    seen = ~jnp.isnan(truth)
    return 1 - ((reconstruction - jnp.nan_to_num(truth)) ** 2).mean(axis=0, where=seen) / truth.var(axis=0, where=seen)


def forecast_skill(forecasts: Array, starts: Array, targets: Array) -> tuple[Array, Array]:
    """`Scores.skill` before the exam clips it, and `Scores.by_lead`."""
    both = jnp.stack([forecasts, jnp.broadcast_to(starts[:, None], targets.shape)])
    squares = (both - targets) ** 2
    rmse = jnp.sqrt(squares.mean(axis=1))
    large = jnp.abs(targets) > targets.std(axis=(0, 1))
    errors = jnp.stack([rmse.sum(axis=1), jnp.sqrt((squares * large).sum(axis=(1, 2)))])
    skill = 1 - errors[:, 0] / errors[:, 1]
    counts = (np.arange(2)[:, None] == 0) | (large.sum(axis=(0, 1)) >= _LEAST_EXTREMES)
    x, y = both - both.mean(axis=1, keepdims=True), targets - targets.mean(axis=0)
    correlation = (x * y).sum(axis=1) / jnp.sqrt((x**2).sum(axis=1) * (y**2).sum(axis=0))
    return jnp.where(counts, skill, 0.0), jnp.stack([rmse, correlation])


def statistics_of(groups: Array, least: Array) -> Array:
    return (groups.mean() + least) / 2


def prediction_of(skill: Array) -> Array:
    return (0.7 * skill[0] + 0.3 * skill[1]).mean()


def score_one(runs: Runs, truth: Truth) -> tuple[Scores, Evidence]:
    monthly = runs.monthly[:, SPIN_UP_MONTHS:]
    series = jnp.concatenate([truth.record, monthly], axis=1).reshape(-1, RECORD_MONTHS)
    curves = [curve.reshape(2, -1, curve.shape[-1]) for curve in segment_curves(series)]
    observed, segments = Curves(*(c[:, 0] for c in curves)), Curves(*(c[:, 1:] for c in curves))
    by_curve = curve_scores(Curves(*(curve.mean(axis=1) for curve in segments)), observed)
    counted = 12 * COUNTED_YEARS
    counts = event_counts(monthly[:, : monthly.shape[1] // counted * counted].reshape(2, -1, counted))
    by_kind = count_scores(counts.mean(axis=0), truth.counts)
    found = peaks(monthly, truth.regression)
    by_place = diversity(found, truth.events)
    groups = jnp.concatenate([by_curve.mean(axis=1), by_kind.mean()[None], by_place.mean()[None]])

    training, whole = hidden(runs.training), hidden(runs.whole)
    variables = explained(training[UNSCORED_MONTHS:, 0], truth.indices[UNSCORED_MONTHS:TRAINING_MONTHS]).clip(0, 1)
    held_out = explained(whole[TRAINING_MONTHS:, 0], truth.indices[TRAINING_MONTHS:]).clip(0, 1)
    skill, by_lead = forecast_skill(runs.forecasts, truth.starts, truth.targets)
    skill = jnp.where(skill > 0, skill, 0.0)

    parts = statistics_of(groups, groups.min()), variables.mean(), prediction_of(skill)
    composite = sum(weight * part for weight, part in zip(WEIGHTS, parts, strict=True))
    scores = Scores(
        composite, *parts, held_out.mean(), groups, by_curve, counts.mean(axis=0), by_kind, by_place, variables,
        held_out, skill, by_lead, segments.variance.max(),
    )  # fmt: skip
    return scores, Evidence(segments, observed, counts, found, whole)


_score_alone = Kernel(score_one, 0, KERNEL_OPTIONS)


@jax.jit
def _score_together(runs: Runs, truth: Truth) -> tuple[Scores, Evidence]:
    return lax.map(partial(score_one, truth=truth), runs, batch_size=_MODELS_AT_ONCE)  # type: ignore[no-any-return]


def score_all(
    runs: Runs, truth: Truth, count: int, evidence: bool, *, together: bool
) -> list[tuple[Scores, Evidence | None]]:
    """For the first `count` models on the first axis of the runs."""

    def fetched(results: tuple[Scores, Evidence]) -> Any:
        return jax.tree.map(np.asarray, (results[0], results[1] if evidence else None))

    def one(tree: Any, i: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[i], tree)

    if together:
        results = fetched(_score_together(runs, truth))
        return [one(results, i) for i in range(count)]
    runs = jax.tree.map(np.asarray, runs)
    return [fetched(_score_alone(one(runs, i), truth)) for i in range(count)]
