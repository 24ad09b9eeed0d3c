import json
import runpy
import shutil
import socket
import textwrap
from random import Random

import numpy as np
import pytest
from full_disk import room_for
from random_programs import expression

import unsatz_jax as uz
from unsatz_jax import DataError, enso
from unsatz_jax.data.journal import Journal

isolated = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
NAMES = ["TC", "TE", "hW", "u", "tau"]
SEASONAL = """
dTC = (-0.2*TC + 0.05*tau)*dt + 0.2*dW_C
dTE = ((-0.15 - 0.2*sin(2*pi*t/12))*TE + 0.1*TC + 0.005*hW)*dt + 0.3*dW_E
dhW = (-0.1*hW - 2*TE)*dt + 3*dW_h
du = -u*dt + 0.1*dW_u
dtau = (TC - tau)*dt + dW_tau
"""


def submission(folder, step="return state", top=""):
    folder.mkdir(exist_ok=True)
    (folder / "params.json").write_text("{}")
    (folder / "model.py").write_text(
        f"import os, time\nimport numpy as np\n{textwrap.dedent(top)}\n"
        f"class ENSOModel:\n  def __init__(self, params): pass\n  def step(self, state, dt, t, rng): {step}\n"
    )
    return folder


@isolated
def test_an_exported_program_gets_the_same_grade_under_another_calendar(tmp_path):
    # In the folder, January is t = 0. Its free run then meets the noise a month off, so only D and P are the same.
    shifted = enso.export(SEASONAL.replace("*t/12", "*(t + 1)/12"), tmp_path / "shifted")
    (shifted / "meta.json").write_text('{"calendar_offset": -1}')
    models = [SEASONAL, enso.export(SEASONAL, tmp_path / "same"), shifted]
    program, same, other = enso.grade_many(models, "twin", evidence=True)
    for ours, theirs in zip(program.means, same.means, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)
    assert (other.dynamics, other.prediction) == pytest.approx((program.dynamics, program.prediction), abs=1e-9)
    seasons = [grade.evidence.segments.variance[1].mean(axis=0) for grade in (program, other)]
    assert np.abs(seasons[1] - seasons[0]).max() < np.abs(np.roll(seasons[1], 1) - seasons[0]).max() / 3
    assert not (same.flags or other.flags)


@pytest.mark.parametrize("seed", range(20))
def test_exported_code_takes_the_programs_step(tmp_path, float64, seed):
    random, names = Random(seed), [*NAMES, "t", "lambda", "β", "np"]
    lines = [f"d{name} = ({expression(random, names, 2)})*dt + β*dW_{name}" for name in NAMES]
    program = uz.parse("\n".join(["param lambda = 0.4; const β = 1.5; np = TC*β", *lines]))
    folder, state = enso.export(program, tmp_path), np.random.default_rng(seed).uniform(0.2, 0.9, (5, 8))
    model = runpy.run_path(folder / "model.py")["ENSOModel"](json.loads((folder / "params.json").read_text()))
    with np.errstate(all="ignore"):
        found = model.step(state, 0.1, 0.6, np.random.default_rng(1))
    kicks = 1.5 * np.sqrt(0.1) * np.random.default_rng(1).standard_normal((5, 8))
    expected = np.array(state + 0.1 * uz.lower(program)(0.6, state) + kicks)
    assert found[np.isfinite(expected)] == pytest.approx(expected[np.isfinite(expected)], rel=1e-9)


def test_export_refuses_hidden_states_and_overwrites_nothing(tmp_path):
    with pytest.raises(DataError, match="cannot hold z"):
        enso.export(SEASONAL + "dz = dW_z", tmp_path)
    (tmp_path / "params.json").write_text("mine")
    with pytest.raises(DataError, match="exists"):
        enso.export(SEASONAL, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@isolated
@pytest.mark.parametrize(
    ("step", "top", "cause"),
    [
        ("return state", "import absent", "ModuleNotFoundError (model.py, line 3)"),
        ("return state", "np.load('weights.npy')", "sees only its folder's *.py"),
        ("return 1/0", "", "ZeroDivisionError"),
        ("os._exit(0)", "", "crashed or exited"),
        ("os.abort()", "", "crashed or exited"),
        ("time.sleep(99)", "", "time limit of 2 s"),
        ("return state.T", "", "the shape (1, 5)"),
        ("return None", "", "type object"),
        ("return state + (np.nan if t > 600 else 0)", "", "infinite or NaN"),
        ("return np.ones(2**29)", "", "limit on memory"),
        ("return state", "os.fork()", "OSError"),
    ],
)
def test_a_broken_submission_fails_the_gate_with_the_cause(tmp_path, step, top, cause):
    limits = enso.Isolation(seconds=2 if "sleep" in step else 120, gigabytes=2)
    grade = enso.grade(submission(tmp_path, step, top), "twin", isolation=limits)
    assert grade.status == "failed_gate" and cause in grade.message


@isolated
def test_isolation_hides_files_variables_and_the_network_which_trust_shows(tmp_path, monkeypatch):
    monkeypatch.setenv("A_USERS_SETTING", "1")
    folder = tmp_path / "entry"
    with socket.create_server(("127.0.0.1", 0)) as server:
        top = f"""
            import socket
            seen = [
                os.path.exists({str(tmp_path / "notes.txt")!r}),
                os.path.exists(os.path.dirname(__file__) + "/indices.csv"),
                "A_USERS_SETTING" in os.environ,
                socket.socket().connect_ex({server.getsockname()}) == 0,
            ]
            raise RuntimeError(seen)
        """
        submission(folder, top=top)
        for file in (tmp_path / "notes.txt", folder / "indices.csv"):
            file.write_text("private")
        assert str([False] * 4) in enso.grade(folder, "twin").message
        assert str([True] * 4) in enso.grade(folder, "twin", isolation=enso.Isolation(trust=True)).message


@isolated
def test_a_link_cannot_bring_a_file_in(tmp_path):
    (tmp_path / "private.py").write_text("")
    (submission(tmp_path / "entry") / "extra.py").symlink_to(tmp_path / "private.py")
    assert "link to a file outside" in enso.grade(tmp_path / "entry", "twin").message


@isolated
def test_a_full_disk_is_not_held_against_a_submission(tmp_path):
    folder, twin = submission(tmp_path / "entry", top="#" * 10_000), enso.load_observations("twin")
    with pytest.raises(DataError, match=r"cannot write .*model.py: File too large"), room_for(5000):
        enso.grade(folder, twin)


def test_without_isolation_it_refuses_before_running_anything(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    folder = submission(tmp_path, top=f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(DataError, match=r"cannot be isolated.*--trust"):
        enso.grade(folder, "twin")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("meta", ["[1]", "{", '{"calendar_offset": 0.5}', '{"calendar_offset": "1"}'])
def test_a_bad_calendar_offset_fails_the_gate(tmp_path, meta):
    (submission(tmp_path) / "meta.json").write_text(meta)
    assert "meta.json" in enso.grade(tmp_path, "twin", isolation=enso.Isolation(trust=True)).message


@pytest.mark.parametrize("name", ["params.json", "meta.json"])
def test_broken_json_is_named_with_its_line(tmp_path, name):
    (submission(tmp_path) / name).write_text('{\n"a": x}')
    message = enso.grade(tmp_path, "twin", isolation=enso.Isolation(trust=True)).message
    assert message.startswith(f"{name} is not JSON") and "line 2" in message


def test_a_journal_keeps_a_submissions_grade_until_its_files_change(tmp_path):
    folder, journal = (
        submission(tmp_path / "still", top=f"assert os.path.exists({str(tmp_path / 'on')!r})"),
        Journal(tmp_path / "out"),
    )

    def graded():
        return enso.grade_many(folder, "twin", isolation=enso.Isolation(trust=True), journal=journal)[0].to_dict()

    assert graded()["status"] == "failed_gate"  # which is not kept
    (tmp_path / "on").touch()
    first = graded()
    (tmp_path / "on").unlink()
    assert first["status"] == "ok" and graded() == first
    (folder / "params.json").write_text('{"a": 1}')
    assert graded()["status"] == "failed_gate"
