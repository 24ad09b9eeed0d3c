import json
import re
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
    assert code == 0 and "truth ranks first" in out and "counterfactual" not in out and "10 replicates" in out


def test_saving_keeps_a_cards_prose_comments_line_ends_and_permissions(unsatz):
    card, prose = (
        Path(CARD),
        'conditions = """It\'s warm.\n[hidden.calibration] is no table,\nbudget = 7 no entry."""\n',
    )
    text = card.read_text().replace("[public]\n", f"[public]  # it's seen\n{prose}budget = 1\n")
    card.write_text(text, newline="\r\n")
    card.chmod(0o600)
    mode = card.stat().st_mode
    assert unsatz(f"budget {CARD} {QUICK} --save")[0] == 0
    card.write_text(card.read_text() + "\n# A last remark.\n", newline="\r\n")
    assert unsatz(f"budget {CARD} {QUICK} --save")[0] == 0
    saved = card.read_bytes().decode()
    kept = re.sub(r"budget = \d+\r", "budget = 1\r", saved.partition("[hidden.calibration.")[0])
    assert kept == f"{text}\n# A last remark.\n\n".replace("\n", "\r\n") and card.stat().st_mode == mode
    assert saved.count("[hidden.calibration.") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pendulm", "Did you mean pendulum"),
        ("pendulum --ladder 4,many", "whole numbers"),
        ("pendulum --ladder 0", "ladder"),
        ("pendulum --noise -1", "noise"),
        ("pendulum --report examples", "folder"),
        (f"{CARD} --report {CARD}", "is an input"),
        (f"{CARD}:original --report {CARD}", "is an input"),
        (f"examples/game --report {CARD}", "is an input"),
        (f"{CARD} --stored", "no calibration"),
        (f"{CARD} --stored --save", "nothing to --save"),
    ],
)
def test_budget_refuses_bad_input(unsatz, arguments, message):
    code, out, err = unsatz(f"budget {arguments}")
    assert (code, out) == (2, "") and message in err
