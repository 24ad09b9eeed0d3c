import json
from dataclasses import replace
from pathlib import Path

import pytest
from full_disk import room_for

from unsatz_jax import enso
from unsatz_jax.data.journal import Journal

# The skewness comes from the drift of TE. Two terms are too small to matter: hW^3, and TC in the noise of u.
PLANTED = """
dTC = (-0.2*TC + 0.1*TE)*dt + 0.15*dW_C
dTE = (-0.12*TE + 0.012*hW + 0.08*max(TE, 0))*dt + 0.2*dW_E
dhW = (-0.1*hW - 2*TE - 1e-9*hW^3)*dt + 2.5*dW_h
du = -0.4*u*dt + 0.1*(1 + 0.001*TC)*dW_u
dtau = -0.5*tau*dt + 1.6*dW_tau
"""
DECAY = "; ".join(f"d{name} = -0.2*{name}*dt + 0.3*dW_{name}" for name in ("TC", "TE", "hW", "u", "tau"))


def test_a_planted_mechanism_is_found_and_confirmed_on_other_seeds(unsatz):
    Path("planted.uz").write_text(PLANTED)
    code, out, err = unsatz("enso simplify planted.uz --obs twin --seed 5 --seeds 3 --out small.uz --json")
    found = json.loads(out)
    chosen, by_name = found["chosen"], {reduction["name"]: reduction for reduction in found["reductions"]}
    assert code == 0 and "Confirming" in err and (found["search_seeds"], found["seeds"]) == ([5, 6, 7], [8, 9, 10])
    assert found["mechanism"] == chosen["mechanism"] == "nonlinear-additive"
    assert "max(TE, 0)" in chosen["program"] and "hW^3" not in chosen["program"]
    corners = {by_name[name]["mechanism"]: by_name[name]["failures"] for name in found["corners"]}
    assert len(corners) == 4 and all(("skewness" in why) == name.startswith("linear") for name, why in corners.items())
    for key in ("size", "composite"):
        values = [by_name[name][key] for name in found["front"]]
        assert len(values) > 1 and values == sorted(set(values))

    gap = enso.difference(*enso.grade_many(["small.uz", "planted.uz"], "twin", seed=8, seeds=3))
    assert chosen["change"]["composite"] == pytest.approx(gap.composite, abs=1e-9)
    assert chosen["change"]["stderr"] == pytest.approx(gap.stderr, abs=1e-9)


def test_a_simplification_goes_on_from_its_journal_and_displays(tmp_path):
    journal = Journal(tmp_path / "small.uz")
    first = enso.simplify(DECAY, "twin", seeds=2, journal=journal)
    kept = journal.path.read_text().split()
    again = enso.simplify(DECAY, "twin", seeds=2, journal=journal)
    assert kept and journal.path.read_text().split() == kept and again.to_dict() == first.to_dict()
    html = replace(again, model="<i>")._repr_html_()
    assert "&lt;i&gt;" in html and "fails: skewness" in html and "dW_TC" in again.original._repr_html_()


def test_a_full_disk_costs_no_finished_grade(unsatz, monkeypatch):
    Path("decay.uz").write_text(DECAY)
    whole = unsatz(line := "enso simplify decay.uz --obs twin --seeds 2 --out small.uz --json")[1]
    with room_for(5000):
        code, _, err = unsatz(line)
    assert code == 2 and "cannot write small.uz.partial: File too large" in err
    *lines, cut = Path("small.uz.partial").read_text().strip().split("\n")
    kept, redone = {json.loads(text)["key"] for text in lines if text}, set()
    monkeypatch.setattr(Journal, "add", lambda _, results: redone.update(results))
    assert unsatz(line)[1] == whole and kept and cut and redone and not kept & redone


def test_a_symmetric_model_has_no_mechanism_and_writes_nothing(unsatz):
    Path("decay.uz").write_text(DECAY)
    code, out, _ = unsatz("enso simplify decay.uz --obs twin --seeds 2 --out small.uz")
    assert code == 1 and "fails: skewness" in out and "Nothing passes" in out and not Path("small.uz").exists()


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("absent.uz --obs twin", 2, "no file, folder or built-in"),
        ("line.uz --obs twin", 2, "has no TC"),
        ("folder --obs twin", 2, "submission folder"),
        ("examples --obs twin", 2, "this takes one"),
        ("reference --obs absent", 2, "absent"),
        ("reference --obs twin --seeds 1", 2, "--seeds is between 2"),
        ("reference --obs twin --seed -1", 2, "--seed is"),
        ("runaway.uz --obs twin --out runaway.uz", 2, "is an input"),
        ("runaway.uz --obs twin --out line.uz/small.uz", 2, "cannot write"),
        ("runaway.uz --obs twin", 1, "infinite or undefined"),
    ],
)
def test_what_cannot_be_simplified_is_refused_with_its_cause(unsatz, line, code, cause):
    Path("folder").mkdir()
    Path("folder/model.py").touch()
    Path("runaway.uz").write_text(DECAY.replace("-0.2*TE", "TE"))
    exit_code, out, err = unsatz(f"enso simplify {line}")
    assert (exit_code, out) == (code, "") and cause in err
