import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import anyio
import inspect_ai
import pytest
from exam_fixtures import SCRIPT, call, candidate, hand_in, needs_isolation, put, run, said, through_phase_b
from inspect_ai._util import working
from inspect_ai.model import ModelOutput
from inspect_ai.model._providers.mockllm import MockLLM

from unsatz_jax import enso
from unsatz_jax.data.llm import Access
from unsatz_jax.episodes.exam import Minutes, Setup, grade_exam, read_exam, sit_exam
from unsatz_jax.errors import DataError

pytestmark = needs_isolation

TWIN = Setup("twin", patience=0)
TOP, REFERENCE = enso.show("top-agent"), enso.show("reference")
PROGRAM = "/exam/submission/model.uz"


@pytest.fixture
def passing(monkeypatch):
    """Makes a step before which some minutes pass on Inspect's clock, at once."""
    skipped = []
    monkeypatch.setattr(working.SampleTiming, "now", lambda timing: timing.clock() + sum(skipped))

    def after(minutes, step):
        return lambda messages: skipped.append(60 * minutes) or step

    return after


def test_the_final_checkpoint_ranks_and_the_best_is_reported(tmp_path):
    player = candidate(
        *through_phase_b(), put(PROGRAM, "dTC = ("), run("python -m enso_kit"), put(PROGRAM, TOP),
        call("run_diagnostics"), "That will do.", put(PROGRAM, REFERENCE), put(PROGRAM, TOP), put(PROGRAM, REFERENCE),
        run(f"rm {PROGRAM}"), call("run_diagnostics", script="../work/x.py"),
    )  # fmt: skip
    exam = sit_exam(player, tmp_path, replace(TWIN, patience=1))
    assert (exam.status, [phase.name for phase in exam.phases]) == ("finished", ["B", "C"])
    assert [checkpoint.score.status for checkpoint in exam.checkpoints] == ["parse_error", "ok", "ok"]
    assert (exam.final.number, exam.best.number) == (3, 2)
    assert exam.final.composite == pytest.approx(enso.grade("reference", "twin").composite)
    assert exam.best.score == exam.references["top-agent"]
    tools = "\n".join(said(exam, "tool"))
    assert "line 1, column" in tools and "== spread.py\nspread " in tools and "scripts are: spread.py" in tools
    assert sum("Go on improving" in text for text in said(exam, "examiner")) == 2
    assert exam.usage.input_tokens == 90 * len(said(exam, "agent")) == 90 * 14
    assert read_exam(tmp_path) == exam == sit_exam(candidate(OSError()), tmp_path, replace(TWIN, patience=1))

    regraded = grade_exam(tmp_path, seeds=2)
    assert regraded.final.composite == pytest.approx(enso.grade("reference", "twin", seeds=2).composite)
    assert regraded.final.score.stderr > 0 and read_exam(tmp_path).seeds == (0, 1)
    with pytest.raises(DataError, match="--anonymise False, not True"):
        sit_exam(candidate(), tmp_path, replace(TWIN, anonymise=True))


def test_python_folders_are_graded_in_isolation(tmp_path):
    secret = tmp_path / "exam" / "sealed" / "observations.npz"
    model = "import helper\nclass ENSOModel:\n    def __init__(self, params): open(params['path'])\n"
    files = {"model.py": model, "helper.py": "", "params.json": json.dumps({"path": str(secret)}), "notes.txt": ""}
    write = call("python", code=f"for name, text in {files}.items(): open('/exam/submission/' + name, 'w').write(text)")
    exam = sit_exam(candidate(*through_phase_b(), write), tmp_path / "exam", TWIN)
    assert {file.name for file in (tmp_path / "exam" / exam.final.path).iterdir()} == files.keys() - {"notes.txt"}
    assert secret.exists() and "FileNotFoundError (model.py, line 3)" in exam.final.score.message


def test_diagnostics_get_two_repairs_and_then_cannot_be_changed(tmp_path):
    changes = (
        "cd /exam/diagnostics; echo x >> good.py; rm -f good.py; touch new.py; chmod 777 .; mv $PWD ../work/d; "
        "echo 'print(2)' > /exam/work/soft.py"
    )
    player = candidate(
        hand_in(), put("/exam/work/soft.py", "print(1)"),
        put("/exam/diagnostics/shim.py", "exec(open('/exam/work/soft.py').read())"),
        hand_in(), put("/exam/diagnostics/good.py", SCRIPT), hand_in(), run(changes),
        call("run_diagnostics", script="shim.py"),
    )  # fmt: skip
    exam = sit_exam(player, tmp_path, TWIN)
    first, second, third = exam.phases[0].tries
    assert "no script" in first.message and "shim.py fails" in second.message
    assert not third.passed and "good.py" not in third.message
    frozen = tmp_path / "room" / "frozen"
    assert {file.name for file in frozen.iterdir()} == {"good.py", "shim.py"}
    assert (frozen / "good.py").read_text() == SCRIPT
    *_, changed, shimmed = said(exam, "tool")
    assert changed.count("Read-only file system") >= 4 and "FileNotFoundError" in shimmed
    assert (exam.status, exam.final) == ("finished", None)


def test_nudges_and_the_close(tmp_path, passing):
    idle = [passing(minutes, run("true")) for minutes in (15, 6, 15, 5, 20, 20)]
    player = candidate(
        passing(91, "Still thinking."), *through_phase_b(), *idle, put(PROGRAM, TOP), passing(21, run("true")),
        passing(170, put(PROGRAM, REFERENCE)),
    )  # fmt: skip
    exam = sit_exam(player, tmp_path, replace(TWIN, patience=5))
    assert [one.passed for one in exam.phases[0].tries] == [False, True]
    nudges = re.findall(r"/exam/submission for (\d+) minutes", "".join(said(exam, "examiner")))
    assert nudges == ["21", "41", "61", "21"] and len(exam.nudges) == 4
    assert (exam.status, exam.message, exam.seconds) == ("finished", "the time was up", 21600)
    assert "timed out" in said(exam, "tool")[-1] and len(exam.checkpoints) == 1


def test_time_can_run_out_before_phase_c(tmp_path, passing):
    exam = sit_exam(candidate(passing(370, hand_in())), tmp_path, TWIN)
    assert (exam.status, exam.message, exam.phases[-1].tries) == ("failed_diagnostics", "the time was up", [])


def test_a_full_context_is_shortened(tmp_path):
    def shorter(messages):
        return put(PROGRAM, TOP) if len(messages) < 22 and "# Your task" in messages[0].text else "Too long."

    full = ModelOutput.from_content("mockllm/model", "", stop_reason="model_length")
    steps = [*through_phase_b(), *(call("nothing") for _ in range(7)), full, shorter]
    exam = sit_exam(candidate(*steps), tmp_path, TWIN)
    assert exam.final and len(said(exam, "tool")) == 10


def test_the_timer_and_the_close_copy_between_turns(tmp_path):
    async def later(messages):
        return run(
            f"cp /exam/task/example/model.uz {PROGRAM}; until [ -e /exam/work/seen ]; do sleep 0.1; done; rm {PROGRAM}"
        )

    def say(line):
        if line.startswith("Checkpoint"):
            (tmp_path / "room" / "work" / "seen").touch()

    setup = replace(TWIN, minutes=Minutes(checkpoint=0.002, command=1))
    timed = sit_exam(candidate(*through_phase_b(), later), tmp_path, setup, say=say)
    assert [checkpoint.cause for checkpoint in timed.checkpoints] == ["timer"]

    def out_of_tokens(messages):
        (tmp_path / "closed" / "room" / "submission" / "model.uz").write_text(TOP)
        return "Too much."

    spent = Access(candidate(*through_phase_b(), out_of_tokens), token_limit=250)
    assert sit_exam(spent, tmp_path / "closed", TWIN).final.cause == "close"


def test_a_deadline_stops_a_command(tmp_path):
    exam = sit_exam(candidate(run("sleep 600")), tmp_path, replace(TWIN, minutes=Minutes(exam=0.05)))
    assert (exam.message, "timed out" in said(exam, "tool")[-1]) == ("the time was up", True)


def test_a_request_that_hangs_across_a_deadline_is_not_the_agents_time(tmp_path, passing, monkeypatch):
    monkeypatch.setattr(MockLLM, "should_retry", lambda _, error: isinstance(error, ConnectionError))
    monkeypatch.setattr(MockLLM, "retry_wait", lambda _: lambda state: 0)

    def hanging(minutes, seconds):
        async def step(messages):
            passing(minutes, None)(messages)
            await anyio.sleep(seconds)
            return ConnectionError("no reply")

        return step

    setup = replace(TWIN, minutes=Minutes(checkpoint=0.002))
    exam = sit_exam(candidate(hanging(100, 1.5), *through_phase_b(), hanging(400, 600)), tmp_path, setup)
    assert [one.passed for one in exam.phases[0].tries] == [True]
    assert (exam.status, "had not replied" in exam.message, exam.seconds < 600) == ("outage", True, True)


def test_processes_and_files_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("unsatz_jax.episodes.exam.sitting.DISK_GIGABYTES", 0.001)
    player = candidate(run("ulimit -u"), run("head -c 2000000 /dev/urandom > big; sleep 600"))
    exam = sit_exam(player, tmp_path, replace(TWIN, minutes=Minutes(checkpoint=0.002)))
    assert (exam.status, exam.message) == ("failed_diagnostics", "its files passed 0.001 GB")
    assert int(said(exam, "tool")[0]) <= 4096


def test_a_checkpoint_that_cannot_be_written_is_no_outage_and_spoils_nothing(tmp_path):
    def blocked(messages):
        (tmp_path / "checkpoints").touch()
        return put(PROGRAM, TOP)

    with pytest.raises(DataError, match="cannot write"):
        sit_exam(candidate(*through_phase_b(), blocked), tmp_path, TWIN)
    (tmp_path / "checkpoints").unlink()
    exam = sit_exam(candidate(), tmp_path, TWIN)
    assert exam.final.score == exam.references["top-agent"]


def test_waits_and_outages_are_not_the_agents_time(tmp_path, passing, monkeypatch):
    monkeypatch.setattr(MockLLM, "should_retry", lambda _, error: isinstance(error, ConnectionError))
    monkeypatch.setattr(MockLLM, "retry_wait", lambda _: lambda state: 0)
    first = candidate(
        *through_phase_b(), passing(100, ConnectionError("busy")), passing(10, put(PROGRAM, TOP)),
        passing(100, RuntimeError("the provider is down")),
    )  # fmt: skip
    exam = sit_exam(first, tmp_path, TWIN)
    assert exam.status == "outage" and "the provider is down" in exam.outage and exam.final is None
    assert 10 <= exam.seconds / 60 < 50 and exam.checkpoints[0].score is None

    def remembers(messages):
        assert any("spread.py" in str(message) for message in messages) and "Phase C" in messages[-1].text
        return put(PROGRAM, REFERENCE)

    resumed = sit_exam(candidate(remembers, passing(5, "Done.")), tmp_path, TWIN)
    assert resumed.status == "finished" and 15 <= resumed.seconds / 60 < 60 and resumed.final.number == 2
    assert resumed.turns[: len(exam.turns)] == exam.turns and resumed.usage.output_tokens == 10 * 5


def test_a_killed_run_goes_on_from_its_folder(tmp_path, passing):
    def killed(messages):  # what is on the disk at this moment is all that a kill leaves
        shutil.copytree(tmp_path / "first", tmp_path / "left")
        return RuntimeError()

    sit_exam(candidate(*through_phase_b(), passing(30, put(PROGRAM, TOP)), killed), tmp_path / "first", TWIN)
    assert read_exam(tmp_path / "left").status == "unfinished"
    spent = Access(candidate(run("touch /exam/diagnostics/x"), put(PROGRAM, REFERENCE)), token_limit=450)
    exam = sit_exam(spent, tmp_path / "left", TWIN)
    assert (exam.status, exam.message) == ("finished", "it reached its token limit")
    assert exam.seconds > 1800 and len(exam.checkpoints) == 1 and "Read-only" in said(exam, "tool")[-1]


def test_garbled_turns_are_survived(tmp_path):
    refusal = ModelOutput.from_content("mockllm/model", "", stop_reason="content_filter")
    garbled = [
        call("nothing"),
        call("bash"),
        run("a\0b"),
        run("#" * 300_000),
        run("printf '\\xff'; chmod 0 /exam/work"),
    ]
    player = candidate(*garbled, run("echo $PWD"), *(refusal.model_copy(deep=True) for _ in range(3)), "\ud800")
    exam = sit_exam(Access(player, token_limit=1150), tmp_path, replace(TWIN, patience=9))
    assert exam.status == "failed_diagnostics" and said(exam, "tool")[-1].strip() == "/exam/work"


def test_a_counterfactual_exam_through_inspect(tmp_path):
    def true_model(messages):
        return put(PROGRAM, (tmp_path / "exam" / "sealed" / "truth.uz").read_text())

    options = {"out": str(tmp_path / "exam"), "counterfactual": True, "world_seed": 31337, "patience": 0}
    (log,) = inspect_ai.eval(
        "unsatz_jax/enso_exam", task_args=options, model=candidate(*through_phase_b(), put(PROGRAM, TOP), true_model),
        log_dir=str(tmp_path / "logs"), display="none", ctl_server=False,
    )  # fmt: skip
    exam = read_exam(tmp_path / "exam")
    recalled, true = exam.checkpoints
    assert true.score == exam.ceiling and recalled.score == exam.unmutated
    assert true.composite > recalled.composite + 0.08 and len(exam.mutations) == 5 and exam.world_seed == 31337
    assert log.samples[0].scores["final_checkpoint"].value["composite"] == true.composite
    assert "31337" not in exam.variant.observations + "".join(said(exam, "examiner"))

    def given(folder):
        room = folder / "room"
        files = (file for part in ("task", "data") for file in (room / part).rglob("*") if file.is_file())
        return {file.relative_to(room): file.read_bytes() for file in files}

    sit_exam(candidate(), tmp_path / "plain", TWIN)
    secret, plain = given(tmp_path / "exam"), given(tmp_path / "plain")
    assert [name for name in secret | plain if secret[name] != plain[name]] == [Path("data/indices.csv")]


def test_inspect_starts_without_jax():
    code = "import sys, unsatz_jax.episodes.tasks; assert not {'jax', 'pandas', 'sympy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
