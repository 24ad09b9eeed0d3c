import io
import json
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from game_fixtures import DECAY, LINE, experiment, final


@pytest.fixture
def typed(unsatz, monkeypatch):
    Path("line.toml").write_text(LINE)
    Path("decay.toml").write_text(DECAY)

    def run(command, *lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
        return unsatz(command)

    return run


def test_list_names_each_world_and_show_hides_the_law(unsatz):
    rows = json.loads(unsatz("worlds list --json")[1])
    counts = Counter(row["collection"] for row in rows)
    assert (counts["historical"], counts["temporal"]) == (40, 38) and counts["dynamical"] >= 32
    for form in ("", " --json"):
        assert (
            "sqrt" not in unsatz(f"worlds show {rows[0]['name']} {form}")[1] + unsatz(f"worlds show pendulum{form}")[1]
        )
        assert "sqrt" in unsatz(f"worlds show pendulum --reveal{form}")[1]


def test_a_printed_card_can_be_edited_and_checked(unsatz):
    card = unsatz("worlds show pendulum --card")[1]
    Path("good.toml").write_text(card)
    Path("bad.toml").write_text(card.replace("L0 = 1 [m]", "L0 = 1 [kg]"))
    code, out, _ = unsatz("worlds check good.toml bad.toml --json")
    assert code == 2 and [row["status"] for row in json.loads(out)] == ["ok", "invalid"]


def test_a_person_can_slip_quit_and_resume(typed):
    code, out, _ = typed("play line.toml --out run", "x=1 n=4", "x = 30", "x=two", "what", "x=1 x=2", "x=3", "quit")
    assert code == 1 and "x must be between" in out and "x is given twice" in out and "[3 left]" in out
    assert "original" not in out and "counterfactual" not in out
    answer = "param a, p; y = a*n*x^p"
    code, out, _ = typed("play line.toml --out run --json", f"fit {answer}", "submit y = (", f"submit {answer}")
    (result,) = json.loads(out)["episodes"]
    assert code == 0 and result["weak_success"] and (result["turns"], result["observations"]) == (3, 2)


def test_a_person_can_schedule_a_control(typed):
    lines = ["x0=0 feed=0:1,2:0 times=1,2,4", "x0=2", "data", "submit param k; x(0) = x0; x' = feed - k*x"]
    code, out, _ = typed("play decay.toml:original --out run", *lines)
    assert code == 0 and "feed=[[0.0, 1.0], [2.0, 0.0]]" in out and "scored" in out


def test_a_range_of_times_is_not_taken_for_two_samples(typed):
    out = typed("play decay.toml --out run", "x0=0 feed=1 times=0:4")[1]
    assert "numbers between commas" in out and "[11 left]" not in out


def test_the_helps_draft_can_be_fitted_where_there_are_several_readouts(typed):
    command = "play boyle_j_tube --protocol fixed --out run"
    assert "root mean square" in typed(command, typed(command)[1].split("as in: ")[1].split("\n")[0])[1]


def test_a_person_is_shown_what_the_papers_rules_need_and_only_commands_that_work(typed):
    out = typed("play ohm_circuit --rules paper --out paper")[1]
    assert "resistor_circuit" in out and "Suggested" in out and "submit PROGRAM" not in out
    assert "run an experiment" not in out + typed("play line.toml --protocol fixed --out fixed")[1]
    assert "changes up to 8 times" in typed("play decay.toml --out run")[1]


def test_a_list_of_actions_is_a_player(typed):
    Path("moves.jsonl").write_text("\n".join(map(json.dumps, [experiment(x=1, n=1), final("2.71875*x*n")])))
    played = json.loads(typed("play line.toml --player moves.jsonl --out run --repeats 3 --json")[1])
    assert [(row["twin"], row["strict_esr"]["percent"]) for row in played["summary"]] == [
        ("counterfactual", 0),
        ("original", 100),
    ]
    assert json.loads(typed("replay run --json")[1]) == played


def test_a_listed_action_that_is_refused_is_reported_once_by_its_line(typed, caplog):
    Path("moves.jsonl").write_text("\n" + "\n".join(map(json.dumps, [experiment(x="1", n=1), final("x*n")])))
    assert typed("play line.toml --player moves.jsonl --out run")[0] == 0
    assert caplog.messages == ["moves.jsonl, line 2: INVALID_SETUP 'x takes a number'"]


def test_a_killed_run_resumes_without_asking_for_an_action_twice(typed):
    Path("mortal.py").write_text(
        "import os, pathlib\n"
        "def play(briefing, history):\n"
        "    if len(history) == 2 and not os.path.exists('died'):\n"
        "        pathlib.Path('died').touch(); os.kill(os.getpid(), 9)\n"
        "    print('turn', len(history))\n"
        f"    return {experiment(x=2, n=1)} if len(history) < 3 else {final('y = x')}\n"
    )
    command = "play line.toml --player mortal.py --out run --json"
    killed = subprocess.run([Path(sys.executable).with_name("unsatz"), *command.split()], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    code, out, err = typed(command)
    assert code == 0 and [result["observations"] for result in json.loads(out)["episodes"]] == [3, 3]
    assert err.split()[1::2] == list("230123")


def test_serve_without_its_extra_gives_the_install_command_and_begins_no_run(unsatz, monkeypatch):
    monkeypatch.delitem(sys.modules, "unsatz_jax.episodes.server", raising=False)
    monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)
    code, _, err = unsatz("serve pendulum --out run")
    assert code == 2 and '"unsatz-jax[agents]"' in err and not Path("run").exists()


def test_generating_in_processes_gives_the_same_cards(unsatz, monkeypatch):
    for folder, cores in (("one", 1), ("two", 2)):
        monkeypatch.setattr("unsatz_jax.cli.worlds.core_count", lambda cores=cores: cores)
        monkeypatch.setattr("unsatz_jax.worlds.generation._WORTH_A_PROCESS", 1)
        assert unsatz(f"worlds generate 30 --from historical --seed 3 --out {folder}")[0] == 0
    one, two = ({path.name: path.read_text() for path in Path(folder).iterdir()} for folder in ("one", "two"))
    assert one == two and len(one) == 30


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("play pendulm --out run", "Did you mean pendulum"),
        ("play pendulum --rules papers --out run", "'standard' or 'paper'"),
        ("play pendulum --player absent.py --out run", "cannot read absent.py"),
        ("play pendulum --player examples/predator_prey.py --out run", "needs a function play"),
        ("play pendulum --out points.csv", "cannot write"),
        ("replay points.csv", "not JSON"),
        ("replay examples", "no transcripts"),
        ("worlds show historical", "takes one"),
        ("worlds generate 0 --out fresh", "count"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(unsatz, line, cause):
    code, _, err = unsatz(line)
    assert code == 2 and cause in err
