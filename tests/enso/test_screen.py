from dataclasses import replace

import numpy as np
import pytest

import unsatz_jax as uz
from unsatz_jax import enso
from unsatz_jax.enso.candidates import Candidate, Mechanism
from unsatz_jax.enso.screen import Screen, Skewness, Trial, skewnesses
from unsatz_jax.enso.simplification import verdict

OTHERS = "dTC = -TC*dt + dW_C; dhW = -hW*dt + dW_h; du = -u*dt + dW_u; dtau = -tau*dt + dW_w\n"
LINEAR_ADDITIVE, LINEAR_MULTIPLICATIVE = Mechanism(False, False), Mechanism(False, True)
NONLINEAR_ADDITIVE, BOTH = Mechanism(True, False), Mechanism(True, True)


def candidate(text):
    return Candidate(text, frozenset(), 0, BOTH)


def test_skewness_is_that_of_a_gamma_law_and_a_gaussian_has_none():
    # 1 ± TE is a square-root process, whose law has the shape 2 × 0.2 / 0.2² = 10.
    sizes = ("0.2*sqrt(max(1 + TE, 0))", "0.2*sqrt(max(1 - TE, 0))", "0.2", "-0.2")
    programs = [uz.parse(f"{OTHERS}dTE = -0.2*TE*dt + {size}*dW_E") for size in sizes]
    warm, cold, *symmetric = skewnesses(programs, (0, 1))
    assert (warm.mean, cold.mean) == pytest.approx((2 / np.sqrt(10), -2 / np.sqrt(10)), rel=0.1)
    assert warm.positive and not cold.positive
    assert max(each.mean for each in symmetric) > 0 and not any(each.positive for each in symmetric)


def test_the_papers_reduction_passes_and_the_reference_model_does_not(shared):
    whole, simplified, reference = (candidate(enso.show(n)) for n in ("top-agent", "top-agent-simplified", "reference"))
    screen = Screen(whole, uz.parse(whole.text), enso.load_observations(shared / "enso"), range(1))
    runaway = candidate(f"{OTHERS}dTE = TE*dt + dW_E")
    trials = screen.run([simplified, reference, runaway], lambda *_: None)
    # By the published scores, the reference model keeps the statistics and nothing else.
    assert [trial.failures for trial in trials] == [(), ("composite", "dynamics", "prediction"), ("failed_gate",)]


@pytest.mark.parametrize(
    ("part", "shares", "failures", "clearly"),
    [
        ("composite", (0.96, 0.96), (), True),
        ("composite", (0.94, 0.94), ("composite",), False),
        ("prediction", (0.91, 0.91), (), True),
        ("prediction", (0.89, 0.89), ("prediction",), False),
        ("statistics", (0.85, 1.0), (), False),
    ],
)
def test_the_screens_thresholds(part, shares, failures, clearly):
    original = enso.grade("top-agent", "twin", seeds=2)
    scores = original.by_seed._replace(**{part: getattr(original.by_seed, part) * shares})
    trial = Trial(candidate(""), replace(original, by_seed=scores), original, Skewness(0.5, 0.01))
    assert (trial.failures, trial.passes_clearly) == (failures, clearly)


def test_the_simplest_mechanism_wins_then_the_higher_score_and_in_a_tie_the_higher_corner():
    passed = {LINEAR_MULTIPLICATIVE: 0.5, NONLINEAR_ADDITIVE: 0.51, BOTH: 0.6}
    corners = {LINEAR_ADDITIVE: 0.7, LINEAR_MULTIPLICATIVE: 0.5, NONLINEAR_ADDITIVE: 0.4, BOTH: 0.6}
    assert verdict(passed, corners, tied=False) == NONLINEAR_ADDITIVE
    assert verdict(passed, corners, tied=True) == LINEAR_MULTIPLICATIVE
    assert verdict(passed | {LINEAR_MULTIPLICATIVE: 0.52}, corners, tied=False) == LINEAR_MULTIPLICATIVE
    assert verdict(passed | {LINEAR_ADDITIVE: 0.4}, {}, tied=False) == LINEAR_ADDITIVE
    assert verdict({}, corners, tied=False) is None
