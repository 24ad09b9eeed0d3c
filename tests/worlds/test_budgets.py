import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from game_fixtures import DECAY, GAUGE, NOISY, family
from scipy import stats

from unsatz_jax import DataError
from unsatz_jax.episodes import Game
from unsatz_jax.worlds import HiddenTest, calibrate, generate, load_worlds, save_budgets, stored_budgets
from unsatz_jax.worlds.card import DEFAULT_BUDGET, Settings
from unsatz_jax.worlds.catalog import card_text
from unsatz_jax.worlds.contenders import structure
from unsatz_jax.worlds.oracle import Oracle
from unsatz_jax.worlds.replicas import Replicas

RANGE = ("allowed_values = [1, 2]", "minimum = 1, maximum = 2")
WAVE = (RANGE, ("noise = 0.5", "noise = 0.1"))
QUICK = {"rivals": 12, "kept": 4}


def assert_near(rate, chance, replicates):
    assert abs(rate.percent / 100 - chance) <= 3.5 * np.sqrt(chance * (1 - chance) / replicates) + 1 / replicates


def test_a_line_with_gaussian_noise_passes_and_ranks_as_the_closed_form_says():
    world = family(GAUGE).worlds[0]
    (found,) = calibrate(world, ladder=[2, 4, 8, 16, 32, 64], replicates=2000, rivals=1)
    assert "constant" in found.notes[-1]
    for rung in found.curve:
        # Half of the experiments are at each x. The slope's error is normal, and x = 2 tolerates the least of it.
        n, tolerated = rung.budget, (0.01 * 2.71875 / 2 + 0.05 * 2.71875 * 2) / 2
        assert_near(rung.passes, 2 * stats.norm.cdf(tolerated * np.sqrt(2.5 * n) / 0.5) - 1, 2000)
        # The only rival is a constant. The two sums of squares differ by a product of two independent normals.
        line, constant = np.array([2, -1]) / 5**0.5, np.array([1, -1]) / 2**0.5
        means = 2.71875 * np.array([1, 2]) * np.sqrt(n / 2) / 0.5
        a, b = (stats.norm.cdf(-u @ means / np.linalg.norm(u)) for u in (line + constant, line - constant))
        assert_near(rung.first, a * (1 - b) + b * (1 - a), 2000)
    assert (found.budget, found.verdict) == (16, "calibrated")


def test_a_chosen_budget_holds_on_fresh_replicates_and_in_the_game_itself():
    world = family(GAUGE, *WAVE).worlds[1]
    (found,) = calibrate(world, replicates=200, **QUICK)
    assert found.verdict == "calibrated" and found.budget > 4
    (fresh,) = calibrate(world, ladder=[found.budget // 2, found.budget], replicates=400, seed=1, **QUICK)
    half, whole = fresh.curve
    assert min(whole.passes.high, whole.first.high) >= 90 > min(half.passes.low, half.first.low)

    rng, successes = np.random.default_rng(2), 0
    answer = "param a = 2.7, b = 0.4; y = a*x*(1 + b*sin(9*x))"
    for _ in range(20):
        game = Game(world, budget=found.budget, seed=int(rng.integers(2**32)))
        game.reset()
        for x in rng.uniform(1, 2, found.budget):
            game.step({"kind": "experiment", "experiment": {"controls": {"x": x}}})
        game.step({"kind": "final", "final": {"program": answer}})
        successes += game.result(equivalence=False).weak_success
    assert successes >= 15


def test_verdicts():
    exact = family(GAUGE, RANGE, ("noise = 0.5", "noise = 0.0"))
    line, wave = calibrate(exact, **QUICK)
    assert (line.verdict, line.budget, wave.verdict) == ("trivial", 4, "calibrated")
    assert "contain it" in line.notes[1]

    (drowned,) = calibrate(exact.worlds[1], noise=5, **QUICK)
    assert (drowned.verdict, drowned.budget) == ("unsolvable", None)

    # The textbook law is not generic, but with a constant refitted it passes.
    steeper = family(GAUGE, *WAVE, ("slope*x", "slope*x*(2 + sin(9*x))"), ('"x"\nafter', '"slope"\nafter'),
                     ("_*(1 + 0.4*sin(9*_))", "2*_"))  # fmt: skip
    original, counterfactual = calibrate(steeper, **QUICK)
    assert (original.verdict, counterfactual.verdict) == ("calibrated", "trivial")
    assert "refitted textbook" in counterfactual.notes[2]


def test_exact_data_that_leave_a_parameter_open_do_not_pass():
    law = "const slope = 2.71875, more = 9.5; y = slope*x + more*max(0, x - 1.5)"
    world = family(GAUGE, RANGE, ("noise = 0.5", "noise = 0.0"), ("const slope = 2.71875; y = slope*x", law)).worlds[0]
    (found,) = calibrate(world, ladder=[1, 2, 3], replicates=500, rivals=0)
    # The kink's slope needs a point above it.
    for rung, chance in zip(found.curve, (0, 3 / 4, 7 / 8), strict=True):
        assert_near(rung.passes, chance, 500)


def test_redundant_constants_are_not_counted_and_odd_numbers_are():
    law = "const slope = 2.71875, scale = 3; y = slope*(x/scale)^1.3 + x^2/2"
    world = family(GAUGE, RANGE, ("const slope = 2.71875; y = slope*x", law)).worlds[0]
    assert [parameter.value for parameter in structure(world.law).params] == [2.71875, 3, 1.3]
    assert "has 2 free" in calibrate(world, replicates=1, rivals=0)[0].notes[0]


def test_a_system_needs_more_runs_with_more_noise():
    world = family(DECAY).worlds[1]
    quiet, loud = (calibrate(world, ladder=[1, 16], replicates=16, noise=n, rivals=2)[0] for n in (0.001, 0.3))
    assert quiet.calibration.passes == quiet.calibration.first == [16, 16]
    assert loud.calibration.passes[0] < 12 < loud.calibration.passes[1]


def test_readings_are_those_of_the_oracle():
    world = family(GAUGE, RANGE, ("noise = 0.5", "resolution = 0.25")).worlds[1]
    tables = Replicas(world, [0.0]).readings([np.random.default_rng(0)], 20)
    oracle = Oracle(world, [0.0], np.random.default_rng(0))
    expected = [
        oracle.measure(s, ["y"])["measurements"]["y"] for s in world.family.domain.setups(tables.feeds[0, :, 0])
    ]
    assert tables.observed.ravel() == pytest.approx(expected)
    test = HiddenTest.drawn(world, np.random.default_rng(0))
    assert Replicas(world, [0.0]).tests([np.random.default_rng(0)]).root_weights.ravel() == pytest.approx(
        1 / test.tolerance.ravel()
    )


def test_a_gpu_gives_the_same_counts(gpu):
    world = family(GAUGE).worlds[0]
    ours = calibrate(world, ladder=[4, 9], replicates=20, rivals=1)
    assert getattr(gpu.gpu, "launches", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unsatz_jax.engine.workers.gpu_workers", list)
        assert calibrate(world, ladder=[4, 9], replicates=20, rivals=1) == ours


def test_a_cluster_gives_the_same_results(tmp_path):
    distributed = pytest.importorskip("distributed")
    worlds = family(GAUGE, *WAVE)
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(local_directory=tmp_path, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert calibrate(worlds, cluster=client, **QUICK) == calibrate(worlds, **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ladder": []}, "ladder"),
        ({"ladder": [8, 4]}, "must rise"),
        ({"replicates": 0}, "replicates"),
        ({"noise": float("nan")}, "noise"),
        ({"seed": -1}, "seed"),
        ({"ladder": [10_000], "replicates": 100_000}, "readings"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(DataError, match=message):
        calibrate("pendulum", **options)


def test_a_drifting_random_walk_passes_as_often_as_its_mean_slope_allows():
    hidden = "steps = 16\nrelative_tolerance = 1e-9\nabsolute_tolerances = { x = 0.1 }\nlaw ="
    changes = ("(feed - k*x)*dt", "k*dt"), ("[1/s]", "[m/s]"), ("noise = 0.01", "noise = 0"), ("law =", hidden)
    (found,) = calibrate(family(NOISY, *changes).worlds[0], ladder=[4, 32], replicates=50, rivals=0)
    # The mean is furthest off near t = 4, and the hidden test allows four standard errors of two ensembles there.
    allowed = (0.1 + 4 * np.sqrt(2 / 4000) * 0.3 * 2) / 4
    for rung in found.curve:
        expected = 2 * stats.norm.cdf(allowed, scale=0.3 / np.sqrt(3.875 * rung.budget)) - 1
        assert rung.passes.percent / 100 == pytest.approx(expected, abs=3 * np.sqrt(expected * (1 - expected) / 50))
    assert found.curve[1].first.percent == 100 and "has 2 free" in found.notes[0]


@pytest.mark.parametrize("layout", ["written by hand", "generated"])
def test_results_are_stored_in_the_card_and_reach_neither_players_nor_new_worlds(tmp_path, layout):
    path, text = tmp_path / "gauge.toml", GAUGE.replace(*RANGE).replace(*WAVE[1])
    path.write_text(text if layout == "written by hand" else card_text(family(text).card))
    found = calibrate(path, **QUICK)
    assert save_budgets(found[:1], path)[0].public.budget == DEFAULT_BUDGET
    (card,) = save_budgets(found[1:], path)
    assert card.public.budget == 2 * max(result.budget for result in found)
    assert stored_budgets(path) == [replace(result, notes=()) for result in found]
    assert tomllib.loads(saved := path.read_text())["hidden"]["calibration"]["original"]["settings"]["rivals"] == 12
    assert ("An author's remark" in saved) == (layout == "written by hand")
    save_budgets(found, path)
    assert path.read_text() == saved

    briefing = json.dumps(Game(path).reset())
    assert not any(word in briefing for word in ("calibrat", "verdict", "passes"))
    (fresh,) = generate(1, path, seed=0)
    assert (fresh.card.hidden.calibration, fresh.card.public.budget) == ({}, DEFAULT_BUDGET)


def test_another_noise_does_not_set_the_public_budget(tmp_path):
    (path := tmp_path / "gauge.toml").write_text(GAUGE.replace(*RANGE))
    assert save_budgets(calibrate(path, noise=0, rivals=0), path)[0].public.budget == DEFAULT_BUDGET


@pytest.mark.parametrize("world", load_worlds("all:original"), ids=repr)
def test_a_shipped_family_has_twice_the_budget_that_the_default_settings_find(world):
    twins = stored_budgets(world.family)
    assert [twin.settings for twin in twins] == [Settings()] * 2
    assert world.card.public.budget == 2 * max(twin.budget or 64 for twin in twins)
