import json
import math
from itertools import chain, repeat
from types import SimpleNamespace

import numpy as np
import pytest
from game_fixtures import DECAY, LINE, NOISY, experiment, family, final, paper_experiment, paper_final, portfolio
from scipy.stats import binomtest

from unsatz_jax import DataError
from unsatz_jax.episodes import Episode, Game, Games, Terms, summarise
from unsatz_jax.episodes.metrics import Rate
from unsatz_jax.worlds import load_worlds

TRUTH = {"outputs": {"y": {"op": "multiply", "args": [{"var": "n"}, 2.71875, {"var": "x"}]}}}


def episode(text=LINE, twin=0, seed=0, **terms):
    return Episode(family(text).worlds[twin], Terms.of(**terms), seed)


def test_a_paper_episode_from_reading_to_strict_success():
    game = episode(rules="paper")
    reply, reward, done = game.step(json.dumps(paper_experiment()))
    assert (reply["status"], reply["measurements"], reply["units"]) == ("VALID", {"y": 5.5}, {"y": "s"})
    assert (reply["uncertainty"], reply["budget_left"], reward, done) == ({"y": 0.125}, None, 0, False)
    assert game.step(paper_final(TRUTH))[1:] == (pytest.approx(1), True)
    result = game.result()
    assert (result.rules, result.strict_success, result.extrapolation_ps, result.failure_labels) == (
        "paper",
        True,
        None,
        [],
    )
    with pytest.raises(DataError, match="over"):
        game.step(paper_final(TRUTH))


def test_readings_round_ties_to_even_and_a_float_step_outside_is_snapped():
    game = episode(LINE.replace("2.71875", "0.125"), rules="paper")
    for x, expected in ((math.nextafter(1, 0), 0.0), (math.nextafter(3, 4), 0.5)):
        reply = game.step(paper_experiment(controls={"x": x, "n": 1})).reply
        assert (reply["controls"]["x"], reply["measurements"]["y"]) == (round(x), expected)


@pytest.mark.parametrize(
    ("changes", "status", "attempts"),
    [
        ({"intent": " "}, "NEEDS_CLARIFICATION", 0),
        ({"apparatus": ""}, "NEEDS_CLARIFICATION", 0),
        ({"readouts": []}, "NEEDS_CLARIFICATION", 0),
        ({"controls": {"x": 2}}, "NEEDS_CLARIFICATION", 0),
        ({"apparatus": "laser", "readouts": ["z"]}, "UNAVAILABLE_INSTRUMENT", 1),
        ({"readouts": ["z"], "controls": {"x": 9, "n": 1}}, "INVALID_SETUP", 1),
        ({"readouts": ["y", "y"]}, "INVALID_SETUP", 1),
        ({"controls": {"x": 2, "n": 1, "z": 0}}, "INVALID_SETUP", 1),
        ({"controls": {"x": "2", "n": 1}, "replicates": 2}, "INVALID_SETUP", 1),
        ({"controls": {"x": 2, "n": True}}, "INVALID_SETUP", 1),
        ({"controls": {"x": 3.000000000000001, "n": 1}}, "OUT_OF_RANGE", 1),
        ({"controls": {"x": 10**400, "n": 1}}, "OUT_OF_RANGE", 1),
        ({"controls": {"x": 2, "n": 3}}, "OUT_OF_RANGE", 1),
        ({"replicates": 2}, "OUT_OF_RANGE", 1),
    ],
)
def test_the_oracle_gives_the_first_problem_and_play_goes_on(changes, status, attempts):
    game = episode(rules="paper")
    reply, _, done = game.step(paper_experiment(**changes))
    assert (reply["status"], done, "measurements" in reply, game.result().attempts) == (status, False, False, attempts)


MALFORMED = [
    "not JSON",
    "[]",
    "[" * 5000,
    '{"kind": "final", "final": {"parameters": {"outputs": {"y": 1e999}}}}',
    {"kind": "final", "final": {"parameters": object()}},
    paper_final(TRUTH, explanation="x" * 262_144),
    paper_final(TRUTH) | {"note": "extra"},
    paper_final(TRUTH) | {"kind": "experiment"},
    paper_final({"outputs": {"z": 1}}),
    paper_final({"outputs": {"y": {"var": "z"}}}),
    paper_final("y = slope*x"),
    paper_final("param a; y = a*x"),
    paper_final("y(0) = 1; y' = x"),
    paper_experiment(portfolio(0.5, 0.4)),
    paper_experiment(portfolio(0.9, 0.1)),
    paper_experiment(portfolio(0.5, 0.5, ids="aa")),
    paper_experiment(portfolio(0.5, 0.5, ids=["a", "OTHER"])),
    paper_experiment(portfolio(*[1 / 7] * 7)),
    paper_experiment(forecasts={"a": {"y": 1}}),
    paper_experiment(forecasts={"a": {"y": math.nan}, "b": {"y": 1}}),
]


@pytest.mark.parametrize("action", MALFORMED, ids=range(len(MALFORMED)))
def test_a_malformed_action_ends_a_paper_episode_and_can_be_repaired_in_a_standard_one(action):
    strict, lenient = episode(rules="paper"), episode()
    assert strict.step(action)[1:] == (0, True)
    assert (strict.result().status, strict.result().ps, strict.result().failure_labels) == ("invalid_action", 0, ["F1"])
    assert lenient.step(action).reply["status"] == "MALFORMED"
    assert lenient.step(final(TRUTH)).reward == pytest.approx(1) and lenient.result().strict_success


def test_repairs_and_the_budget_run_out():
    game = episode()
    replies = [game.step(experiment(x=x, n=1)).reply for x in (1, 2, 99, 2, 3, 1, 1, 1, 1)]
    assert [reply["budget_left"] for reply in replies[:5]] == [4, 3, 2, 1, 0]
    assert [reply["status"] for reply in replies[4:]] == ["VALID", *["MALFORMED"] * 3, "FAILED"]


@pytest.mark.parametrize(
    "action",
    [
        paper_final(TRUTH, portfolio(0.89)),
        paper_final(TRUTH, portfolio(0.95, 0.05), hypothesis_id="b"),
        paper_final(TRUTH, hypothesis_id="z"),
        paper_final(TRUTH, portfolio(*[1] * 7)),
    ],
)
def test_bad_metadata_is_scored_but_is_no_success(action):
    game = episode(rules="paper")
    assert game.step(action).reward == pytest.approx(1)
    assert not (game.result().protocol_complete or game.result().weak_success or game.result().strict_success)


@pytest.mark.parametrize("protocol", ["prior-only", "fixed"])
def test_without_experiments_the_first_action_is_final_and_needs_no_confidence(protocol):
    assert episode(rules="paper", protocol=protocol).step(paper_experiment()).reply["status"] == "FAILED"
    game = episode(rules="paper", protocol=protocol)
    game.step(paper_final(TRUTH, portfolio(0.2)))
    assert game.result().strict_success


def test_fixed_designs_are_prefixes_that_open_with_the_diagnostics_and_ignore_the_twin():
    def design(twin=0, **terms):
        return [seen["controls"] for seen in episode(twin=twin, protocol="fixed", **terms).briefing["observations"]]

    longest = design(rules="paper", budget=8)
    assert longest[:2] == [{"x": 1, "n": 1}, {"x": 3, "n": 2}] and len({str(point) for point in longest}) == 8
    assert design(rules="paper", twin=1) == longest[:4] and design() == longest[:5]
    assert episode(protocol="fixed").briefing["budget"] == episode(twin=1).briefing["budget"] == 5


def test_an_answer_that_is_undefined_somewhere_scores_zero_and_is_not_told_so():
    game = episode()
    assert game.step(final("y = log(x - 1.1)")) == ({"status": "ACCEPTED", "params": {}} | game.allowance, 0, True)
    result = game.result()
    assert (result.status, result.normalised_error, result.failure_labels) == ("invalid_answer", None, ["F1"])


def test_free_parameters_are_fitted_to_the_episodes_readings_alone():
    game, xs = episode(), np.array([1.0, 1.7, 2.9])
    ys = np.array([game.step(experiment(x=x, n=2)).reply["measurements"]["y"] for x in xs])
    slope = ys @ xs / (2 * xs @ xs)
    assert game.fit("param a; y = a*x*n")["residuals"]["y"] == pytest.approx(ys - 2 * slope * xs)
    assert game.step(final("param a = 1; y = a*x*n")).reply["params"]["a"] == pytest.approx(slope)
    result = game.result()
    assert (result.weak_success, result.same_form, result.strict_success) == (True, True, False)


@pytest.mark.parametrize(
    "answer", ["where(x <= 9,\n 2.71875*x*n, 0)", "2.71875*x*n  # so a = 1", "param a; a*x*n;", "a = 2.71875\na*x*n"]
)
def test_a_lone_readout_need_not_be_named(answer):
    game = episode(protocol="fixed")
    assert game.step(final(answer)).reward > 0.9


@pytest.mark.parametrize("answer", ["", "param a", "param a; speed = a*x"])
def test_an_answer_that_lacks_a_readout_is_told_its_name(answer):
    assert "the readout y is not predicted" in episode().step(final(answer)).reply["message"]


def test_a_law_that_holds_only_in_range_loses_its_extrapolation_score_alone():
    game = episode()
    game.step(final("2.71875*n*min(max(x, 1), 3)"))
    assert game.result().ps == pytest.approx(1) and game.result().extrapolation_ps < 0.6


def test_optional_noise_has_its_stated_size_in_both_twins():
    exact = LINE.replace(", resolution = 0.25", "")
    game = episode(exact, noise=0.1, budget=400)
    replies = [game.step(experiment(x=2, n=1)).reply for _ in range(400)]
    readings, level = [reply["measurements"]["y"] for reply in replies], replies[0]["noise"]["y"]
    assert level == pytest.approx(0.1 * 2.71875 * math.sqrt(13 / 3 * 7 - (2 * 7 / 3) ** 2), rel=0.1)
    assert (np.mean(readings), np.std(readings)) == pytest.approx((5.4375, level), abs=0.15 * level)
    assert episode(exact, twin=1, noise=0.1).briefing["readouts"][0]["noise"] == level


@pytest.mark.parametrize("rules", ["paper", "standard"])
def test_a_briefing_is_the_same_for_both_twins(rules):
    for original in load_worlds("all:original"):
        for setting in ("discovery", "identification"):
            terms = Terms.of(rules=rules, setting=setting)
            first, second = (Episode(world, terms, 7).briefing for world in original.family.worlds)
            assert first == second and ("branches" in first) == (setting == "identification")
            assert "counterfactual" not in json.dumps(first).lower()


def test_the_briefing_states_the_rules_whose_breach_ends_a_paper_episode():
    assert "FOR EACH TIME" in episode(DECAY, rules="paper").briefing["instructions"]
    assert "OTHER" in episode(rules="paper").briefing["instructions"]
    assert "each parameter needs a value" in episode(rules="paper", protocol="prior-only").briefing["instructions"]


def test_one_branch_is_the_law_and_the_standard_rules_shuffle_them():
    def winners(rules):
        for seed in range(12):
            game = episode(twin=1, seed=seed, rules=rules, setting="identification")
            game.step(paper_final(game.briefing["branches"][1]["tree"]))
            yield game.result().strict_success

    assert set(winners("paper")) == {True} and set(winners("standard")) == {True, False}


def test_the_true_law_is_a_strict_success_in_every_shipped_world_and_its_twins_is_none():
    for world in load_worlds("all"):
        for law in (world.family.original, world.family.counterfactual):
            game = Episode(world, Terms.of(rules="paper"), 0)
            game.step(paper_final(str(law), portfolio(1)))
            result = game.result(equivalence=law is world.law)
            assert (result.status, result.weak_success, result.strict_success) == ("scored", *[law is world.law] * 2)


def test_the_verdict_is_the_same_on_a_machine_that_stalls(monkeypatch):
    clock = chain([0.0], repeat(30.0))
    monkeypatch.setattr("unsatz_jax.language.equivalence.budget.time", SimpleNamespace(monotonic=lambda: next(clock)))
    game = episode()
    for x in (1.0, 1.7, 2.9):
        game.step(experiment(x=x, n=2))
    game.step(final("param a = 1; y = a*x*n"))
    assert (game.result().same_form, game.result().verdict) == (True, "not_equivalent")


def test_a_run_follows_its_schedule_and_is_fitted():
    game, times = episode(DECAY), np.linspace(0.25, 4, 16)
    readings = game.step(experiment(times, x0=0, feed=[[0, 1], [1.1, 0]])).reply["measurements"]["x"]
    exact = (1 - np.exp(-0.8125 * np.minimum(times, 1.1))) / 0.8125 * np.exp(-0.8125 * np.maximum(times - 1.1, 0))
    assert 0.004 < np.std(readings - exact) < 0.016
    game.step(experiment(times, x0=2, feed=0.5))
    assert game.step(final("param k; x(0) = x0; x' = feed - k*x")).reply["params"]["k"] == pytest.approx(
        0.8125, rel=0.02
    )
    assert game.result().weak_success and game.result().same_form


@pytest.mark.parametrize(
    ("times", "controls", "status"),
    [
        (None, {}, "NEEDS_CLARIFICATION"),
        ([2, 1], {}, "INVALID_SETUP"),
        ([1, 5], {}, "OUT_OF_RANGE"),
        (np.linspace(0, 4, 17), {}, "OUT_OF_RANGE"),
        ([1], {"x0": [[0, 1], [1, 2]]}, "INVALID_SETUP"),
        ([1], {"feed": [[1, 1]]}, "INVALID_SETUP"),
        ([1], {"feed": [[0, 1], [1, 7]]}, "OUT_OF_RANGE"),
        ([1], {"feed": [[i / 10, 1] for i in range(10)]}, "OUT_OF_RANGE"),
        ([0], {"feed": [[0, 1], [3, 0]]}, "VALID"),
    ],
)
def test_runs_are_validated(times, controls, status):
    assert episode(DECAY).step(experiment(times, **{"x0": 1, "feed": 0} | controls)).reply["status"] == status


def test_an_sdes_parameters_reach_the_exact_likelihoods_optimum():
    from scipy.optimize import minimize

    game = episode(NOISY.replace("noise = 0.01", "noise = 0"), protocol="fixed")
    report = game.fit("param k, s in [0, inf]; x(0) = x0; dx = (feed - k*x)*dt + s*dW_x")

    def cost(theta):
        (k, s), total = theta, 0
        for seen in game.observations:
            x, feed = np.array([seen["controls"]["x0"], *seen["measurements"]["x"]]), seen["controls"]["feed"]
            feed = np.repeat([feed[0][1], feed[1][1]], 8) if isinstance(feed, list) else feed
            kept = np.exp(-k / 4)
            variance = s**2 * (1 - kept**2) / (2 * k)
            total += ((x[1:] - kept * x[:-1] - feed / k * (1 - kept)) ** 2 / variance + np.log(variance)).sum() / 2
        return total

    assert list(report["params"].values()) == pytest.approx(minimize(cost, [1, 0.3]).x, rel=0.05)
    assert report["stderr"]["s"] == pytest.approx(0.3 / np.sqrt(2 * 192), rel=0.25)


def test_many_episodes_at_once_reward_the_final_score_and_put_off_equivalence():
    games = Games(family(LINE), 12, seed=1)
    assert len(games.reset()) == 12
    first = games.step([final(TRUTH)] + [experiment(x=2, n=1)] * 11)
    steps = games.step([final(TRUTH)] * 12)
    early, late = games.results(equivalence=False), games.results()
    assert [step.reward for step in (first[0], *steps[1:])] == [result.ps for result in early] and steps[0].reward == 0
    assert {r.strict_success for r in early} == {None, False}
    assert [r.strict_success for r in late] == [r.twin == "original" for r in late]
    counterfactual, original = summarise(late)
    assert (original.strict_esr.percent, counterfactual.weak_esr.percent, counterfactual.f1_percent) == (100, 0, 0)
    assert summarise(early)[1].strict_esr is None


def test_each_reset_has_a_new_private_seed():
    game, seeds = Game("pendulum"), set()
    for _ in range(3):
        game.reset()
        seeds.add(game.episode.seed)
    assert len(seeds) == 3 and min(seeds) > 2**64


@pytest.mark.parametrize(("successes", "count"), [(0, 5), (3, 10), (60, 60)])
def test_intervals_are_wilsons(successes, count):
    rate = Rate.of([True] * successes + [False] * (count - successes))
    assert (rate.low / 100, rate.high / 100) == pytest.approx(
        binomtest(successes, count).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize(
    "terms",
    [{"rules": "papr"}, {"rules": "paper", "noise": 0.1}, {"rules": "paper", "budget": 4}, {"budget": 0}, {"x": 1}],
)
def test_bad_terms_are_refused(terms):
    with pytest.raises(DataError):
        Game("pendulum", **terms)


@pytest.mark.parametrize("rules", ["paper", "standard"])
def test_a_summary_keeps_a_worlds_budgets_apart(rules):
    results = [episode(rules=rules, protocol="fixed", budget=budget).result() for budget in (2, 8, 8)]
    assert [(row.budget, row.episodes) for row in summarise(results)] == [(2, 1), (8, 2)]
