import pytest
from game_fixtures import DECAY, LINE, NOISY, family

from unsatz_jax import DataError
from unsatz_jax.discovery.candidates import Candidate
from unsatz_jax.discovery.ode_search import OdeSearch
from unsatz_jax.episodes import load_player, play
from unsatz_jax.language.syntax import read_lone_expression

FINE = LINE.replace("resolution = 0.25", "resolution = 0.001")
HIDDEN = DECAY.replace("dx/dt = feed - k*x", "u(0) = 0; du/dt = k*(feed - u); dx/dt = u - 0.5*x")
SEARCHERS = ("fixed-search", "adaptive-search")


def played(name, text, tmp_path, twin=1, **terms):
    """A search ends when it stops gaining, long before this limit."""
    (result,) = play(family(text).worlds[twin], load_player(name, 300), tmp_path, seed=0, **terms)
    return result


@pytest.mark.parametrize(
    ("name", "terms", "observations"),
    [
        ("adaptive-search", {"budget": 12}, 12),
        ("fixed-search", {"rules": "paper", "protocol": "fixed", "budget": 8}, 8),
    ],
)
def test_a_searcher_finds_a_law_that_no_textbook_has(tmp_path, name, terms, observations):
    result = played(name, FINE, tmp_path, **terms)
    assert (result.weak_success, result.same_form, result.observations) == (True, True, observations)


def test_a_searcher_finds_the_equation_of_a_driven_system(tmp_path):
    assert played("fixed-search", DECAY, tmp_path, protocol="fixed").weak_success


@pytest.mark.parametrize("twin", [0, 1])
def test_observations_identify_the_twin_and_the_prior_alone_cannot(tmp_path, twin):
    terms = {"rules": "paper", "setting": "identification"}
    assert played("fixed-search", LINE, tmp_path / "a", twin, **terms).strict_success
    guess = played("prior-only", LINE, tmp_path / "b", twin, **terms)
    assert (guess.observations, guess.strict_success) == (0, twin == 0)


def asked(name, text, tmp_path, seconds=300, **terms):
    """The controls of each experiment, and the result."""
    player, controls = load_player(name, seconds), []

    def watched(briefing, history):
        controls[:] = [turn["reply"]["controls"] for turn in history]
        return player(briefing, history)

    (result,) = play(family(text).worlds[1], watched, tmp_path / name, seed=0, **terms)
    assert result.status == "scored", result.message
    return controls, result


def hold(monkeypatch, *sides):
    """Every search for an equation ends with these, the best first."""

    def run(search, *_):
        search.pool.add([Candidate((read_lone_expression(side),), 2.0**i, 8) for i, side in enumerate(sides)])
        return search.pool

    monkeypatch.setattr(OdeSearch, "run", run)


def test_the_adaptive_searcher_finds_the_equation_from_its_own_runs(tmp_path):
    assert asked("adaptive-search", DECAY, tmp_path, budget=3)[1].weak_success


@pytest.mark.parametrize(("excess", "least_start"), [("x - 1.5", 1.5), ("0.2 - feed", None)])
def test_runs_go_where_the_systems_disagree(tmp_path, monkeypatch, excess, least_start):
    hold(monkeypatch, "feed - 2*x", f"feed - 2*x + 2*max(0, {excess})")
    fixed, adaptive = (asked(name, DECAY, tmp_path, budget=7)[0] for name in SEARCHERS)

    def telling(run):
        feeds = [value for _, value in run["feed"]] if isinstance(run["feed"], list) else [run["feed"]]
        return run["x0"] > least_start if least_start else min(feeds) < 0.2

    assert adaptive[:2] == fixed[:2]
    assert all(map(telling, adaptive[2:]))
    assert not all(map(telling, fixed[2:]))


def test_an_equation_that_breaks_down_on_a_possible_run_is_not_the_answer(tmp_path, monkeypatch):
    hold(monkeypatch, "x^3", "feed - 1.625*x")
    assert asked("fixed-search", DECAY, tmp_path, budget=3)[1].weak_success


@pytest.mark.parametrize(("start", "terms"), [("x0", {"budget": 1}), ("0", {"budget": 3, "protocol": "fixed"})])
def test_a_start_is_read_from_one_run_or_from_later_samples(tmp_path, monkeypatch, start, terms):
    hold(monkeypatch, "feed - 1.625*x")
    result = asked("fixed-search", DECAY.replace("x(0) = x0", f"x(0) = {start}"), tmp_path, **terms)[1]
    assert f"x(0) = {start}\n" in result.answer


@pytest.mark.parametrize("setting", ["discovery", "identification"])
@pytest.mark.parametrize(
    ("text", "terms"),
    [
        pytest.param(HIDDEN, {}, id="hidden state"),
        pytest.param(NOISY, {"rules": "paper", "budget": 2, "protocol": "fixed"}, id="stochastic, given"),
        pytest.param(NOISY, {}, id="stochastic"),
        pytest.param(DECAY.replace("max_samples = 16", "max_samples = 1"), {}, id="one sample"),
    ],
)
def test_every_kind_of_dynamical_world_gets_a_legal_answer(tmp_path, text, terms, setting):
    for name in SEARCHERS:
        result = asked(name, text, tmp_path, 0.1, setting=setting, **{"budget": 3} | terms)[1]
        assert (result.protocol_complete, result.observations) == (True, terms.get("budget", 3))


@pytest.mark.parametrize("twin", [0, 1])
def test_twins_that_differ_only_in_their_noise_are_identified(tmp_path, twin):
    text = NOISY.replace('before = "k"', 'before = "s"')
    assert played("adaptive-search", text, tmp_path, twin, rules="paper", setting="identification").weak_success


def test_an_unknown_player_is_told_the_names():
    with pytest.raises(DataError, match="adaptive-search"):
        load_player("adaptive")
