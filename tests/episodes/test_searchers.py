import pytest
from game_fixtures import DECAY, LINE, family

from unsatz_jax import DataError
from unsatz_jax.episodes import load_player, play

FINE = LINE.replace("resolution = 0.25", "resolution = 0.001")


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


def test_an_unknown_player_is_told_the_names():
    with pytest.raises(DataError, match="adaptive-search"):
        load_player("adaptive")
