"""A Pacific that never was: observations simulated from a published model with random changes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unsatz_jax.analysis.options import check_seed
from unsatz_jax.enso.builtin import show
from unsatz_jax.enso.grading import grade_many
from unsatz_jax.enso.observations import Observations
from unsatz_jax.enso.twin import simulated, twin
from unsatz_jax.errors import DataError
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.card import Mutation
from unsatz_jax.worlds.mutation import apply_mutation

UNMUTATED = "top-agent"
LEAST_GAP = 0.12  # by which the true model must beat the unmutated one
_LEAST_CEILING = 0.4
_MOST_RATIO = 2.0  # of each index's standard deviation to the unmutated model's, or its inverse
_MOST_DRAWS = 200
_SCREENING_SEED = 10**6  # no exam is graded on it, so the choice does not flatter the ceiling

# The target, its replacement, the range of k, and the same in words. In the replacement, _ is the target.
_CHANGES = (
    ("f_E", "_ + {k}*H", (0.1, 0.35), "The thermocline acts on TE more strongly, by {k}."),
    ("f_C", "_ + {k}*H", (0.1, 0.3), "The thermocline acts on TC more strongly, by {k}."),
    ("f_H", "_ - {k}*E", (0.08, 0.25), "TE discharges the thermocline faster, by {k}."),
    ("f_H", "_ - {k}*C", (0.1, 0.3), "TC discharges the thermocline, at the rate {k}."),
    ("f_U", "_ + {k}*C", (0.3, 0.9), "TC drives the current, at the rate {k}."),
    ("f_U", "_ - {k}*H", (0.5, 1.2), "The thermocline's hold on the current changes by -{k}."),
    ("f_W", "_ + {k}*(E - C)", (0.8, 2.0), "The wind follows TE more and TC less, by {k}."),
    ("f_W", "_ + {k}*H", (0.8, 2.0), "The thermocline drives the wind, at the rate {k}."),
    ("f_E", "_ - {k}*E^2/(1 + (E/0.35)^2)", (0.4, 0.9), "The quadratic growth of TE falls by {k}."),
    ("f_C", "_ + {k}*C^2/(1 + (C/0.2)^2)", (0.6, 1.5), "TC gains a quadratic growth of {k}."),
    ("g_W", "_*{k}/max(1 + 0.8*C, 0.2)*(1 + tanh(6*E))", (0.7, 1.0), "Wind bursts follow TE, with the size {k}."),
    ("g_H", "_*{k}", (1.3, 1.8), "The thermocline's noise is {k} times as large."),
)
_CHANGED = 4


@dataclass(frozen=True)
class Counterfactual:
    seed: int
    program: Program
    mutations: tuple[str, ...]
    observations: Observations


def _mutations(rng: np.random.Generator) -> Iterator[Mutation]:
    months = round(rng.uniform(2, 10), 2)
    words = f"The seasons come {months} months later."
    yield Mutation(kind="warp", target="phase", after=f"_ - 2*pi*{months}/12", rationale=words)
    for index in sorted(rng.choice(len(_CHANGES), _CHANGED, replace=False)):
        target, after, limits, words = _CHANGES[index]
        k = round(rng.uniform(*limits), 3)
        yield Mutation(kind="added_term", target=target, after=after.format(k=k), rationale=words.format(k=k))


def _plausible(observations: Observations) -> bool:
    """Of about the real size, and with every kind of winter, since a count of zero cannot be scored."""
    ratios = observations.indices.std(axis=0) / twin().indices.std(axis=0)
    return bool((np.abs(np.log(ratios)) < np.log(_MOST_RATIO)).all()) and min(observations.counts) > 0


def counterfactual(seed: int) -> Counterfactual:
    """The first of this seed's mutants that is plausible, can be learnt, and leaves the unmutated model behind."""
    check_seed(seed)
    rng, original = np.random.default_rng(seed), parse(show(UNMUTATED))
    for _ in range(_MOST_DRAWS):
        program, mutations = original, list(_mutations(rng))
        for mutation in mutations:
            program = apply_mutation(program, mutation)
        observations = simulated(program, int(rng.integers(2**63)), "")
        if not _plausible(observations):
            continue
        true, recalled = grade_many([program, original], observations, seed=_SCREENING_SEED)
        if true.composite >= _LEAST_CEILING and true.composite - recalled.composite >= LEAST_GAP:
            named = replace(observations, source="a counterfactual record")
            return Counterfactual(seed, program, tuple(mutation.rationale for mutation in mutations), named)
    raise DataError(f"none of the {_MOST_DRAWS} mutants of the world seed {seed} makes a fair exam. Choose another.")
