"""A long command that is interrupted does its finished work only once, and gives the same result."""

import json
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from game_fixtures import LINE

from unsatz_jax import worlds
from unsatz_jax.data.journal import Journal

GRADE = "enso grade top-agent reference examples/enso/recharge.uz --obs twin --json"


@pytest.fixture
def saves(monkeypatch):
    """The keys that journals are given. Ctrl-C comes just after the one whose number is `saves.last`."""

    class Saves(list):
        last = None

    def add(journal, results, real=Journal.add):
        real(journal, results)
        found.extend(results)
        if len(found) == found.last:
            raise KeyboardInterrupt

    found = Saves()
    monkeypatch.setattr(Journal, "add", add)
    return found


def journals():
    return list(Path().rglob("*.partial"))


def interrupted_and_resumed(unsatz, saves, line, after):
    saves.clear()
    saves.last = after
    assert unsatz(line)[0] == 130 and journals()
    code, out, _ = unsatz(line)
    assert code == 0 and not journals()
    return out


def test_grades_go_on_with_their_evidence(unsatz, saves, monkeypatch):
    def report(grades, _):
        drawn.append([grade.evidence for grade in grades])

    drawn = []
    monkeypatch.setattr("unsatz_jax.cli.enso.report_grades", report)
    whole = unsatz(line := f"{GRADE} --report page.html")[1]
    assert interrupted_and_resumed(unsatz, saves, line, 2) == whole and len(saves) == 3
    np.testing.assert_equal(*drawn)


def test_a_kept_grade_is_not_that_of_an_edited_model_or_another_seed(unsatz, saves):
    saves.last, model = 3, Path("examples/enso/recharge.uz")
    assert unsatz(GRADE)[0] == 130
    kept = {path: path.read_bytes() for path in journals()}
    model.write_text(model.read_text().replace("-0.07,", "-0.0700001,"))
    assert unsatz(GRADE)[0] == 0 and len(saves) == 4
    for path, text in kept.items():
        path.write_bytes(text)
    assert unsatz(f"{GRADE} --seed 1")[0] == 0 and len(saves) == 7


def test_budgets_go_on(unsatz, saves):
    line = "budget examples/game/falling_ball.toml --ladder 16,4 --replicates 10 --rivals 3 --json"
    whole = unsatz(line)[1]
    assert interrupted_and_resumed(unsatz, saves, line, 1) == whole and len(saves) == 2


def test_generating_goes_on_with_its_private_seed(unsatz, saves, monkeypatch):
    Path("line.toml").write_text(LINE)
    seeds = count(7)
    monkeypatch.setattr("secrets.randbits", lambda _: next(seeds))
    interrupted_and_resumed(unsatz, saves, "worlds generate 5 --from line.toml --out fresh", 3)
    names = sorted(f"{family.card.name}.toml" for family in worlds.generate(5, "line.toml", seed=7))
    assert sorted(path.name for path in Path("fresh").iterdir()) == names and len(saves) == 2 + 5


@pytest.mark.parametrize("after", [1, 2], ids=["first round", "whole search"])
def test_discovery_goes_on(unsatz, saves, after):
    x = np.linspace(0.5, 4, 30)
    pd.DataFrame({"x": x, "y": 2.7183 * x}).to_csv("line.csv", index=False)
    whole = json.loads(unsatz(line := "discover line.csv --inputs x --seconds 1e-9 --json")[1])
    resumed = json.loads(interrupted_and_resumed(unsatz, saves, line, after))
    assert resumed | {"seconds": 0} == whole | {"seconds": 0} and len(saves) == 2


def test_a_command_needs_no_cache_and_a_refused_one_leaves_no_journal(unsatz, monkeypatch):
    assert unsatz("enso grade nobody --obs twin --out grades.csv")[0] == 2 and not journals()
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("line.uz").resolve()))
    code, _, err = unsatz("enso grade reference --obs twin")
    assert code == 0 and "will start afresh" in err
