"""Results display in a notebook as short HTML, in which users' text stays text."""

from dataclasses import replace

from game_fixtures import LINE, family

import unsatz_jax as uz
from unsatz_jax import enso, worlds
from unsatz_jax.discovery.discover import Discovery, Found
from unsatz_jax.enso.tuning import Tuned

TAG = "<img src=x>"


def shown(result):
    html = result._repr_html_()
    assert TAG not in html and "&lt;img src=x&gt;" in html and len(repr(result)) < 200
    return html


def test_a_world_shows_its_controls_and_not_its_law():
    both = family(LINE, ("A gauge", TAG))
    for html in map(shown, [both, *both.worlds]):
        assert "1 to 3" in html and "resolution 0.25" in html and "slope" not in html and len(html) < 2000


def test_a_budget_shows_its_curves():
    (budget,) = worlds.stored_budgets("pendulum:original")
    assert shown(replace(budget, notes=(TAG,))).count("<tr>") == 1 + len(budget.curve)


def test_a_discovery_shows_its_front():
    found = Found(uz.parse("input x; output y = 2*x"), 2, 0.125, -3.0)
    html = shown(Discovery(found, [found], 9, 1.0, {"x": TAG, "y": "y"}))
    assert "y = 2*x" in html and "0.125" in html


def test_enso_results_show_their_scores():
    good, bad = enso.grade_many({TAG: "reference", f"{TAG}2": "x = ("}, "twin")
    assert f"{good.composite:.3f}" in shown(good) and "parse_error" in shown(bad)
    assert "composite 0.500" in shown(Tuned(good.program, "exam", TAG, 10, {"composite": 0.5}))
    plume = enso.forecast("reference", "twin", leads=2, members=2)
    assert shown(replace(plume, model=TAG)).count("<tr>") == 3
