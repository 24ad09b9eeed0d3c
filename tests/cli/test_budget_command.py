import json
from pathlib import Path

import pytest

CARD = "examples/game/falling_ball.toml"
QUICK = "--ladder 16,4 --replicates 10 --rivals 3"


def test_budget_measures_saves_and_draws(unsatz):
    code, out, err = unsatz(f"budget {CARD} {QUICK} --json --save --report curves.html")
    found = json.loads(out)
    assert code == 0 and "whose public budget is" in err
    assert [result["world"] for result in found] == ["falling_ball:original", "falling_ball:counterfactual"]
    for result in found:
        assert result["verdict"] in ("calibrated", "trivial", "unsolvable") and result["budget"] in (4, 16, None)
        assert [rung["budget"] for rung in result["curve"]] == [4, 16]
        for rate in (rung[name] for rung in result["curve"] for name in ("passes", "first", "baseline")):
            assert rate["low"] <= rate["percent"] <= rate["high"]
    assert Path("curves.html").read_text(encoding="utf-8").count("<img") == 2

    code, out, _ = unsatz(f"budget {CARD} --stored --json")
    assert json.loads(out) == [result | {"notes": []} for result in found]
    code, out, _ = unsatz(f"budget {CARD}:original --stored")
    assert code == 0 and "truth ranks first" in out and "counterfactual" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pendulm", "Did you mean pendulum"),
        ("pendulum --ladder 4,many", "whole numbers"),
        ("pendulum --ladder 0", "ladder"),
        ("pendulum --noise -1", "noise"),
        ("pendulum --report examples", "folder"),
        (f"{CARD} --report {CARD}", "is an input"),
        (f"{CARD} --stored", "no calibration"),
        (f"{CARD} --stored --save", "nothing to --save"),
        ("trapped_bead", "stochastic"),
    ],
)
def test_budget_refuses_bad_input(unsatz, arguments, message):
    code, out, err = unsatz(f"budget {arguments}")
    assert (code, out) == (2, "") and message in err
