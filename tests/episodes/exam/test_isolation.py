import os
import socket
from pathlib import Path

import numpy as np
import pytest
from exam_fixtures import call, candidate, needs_isolation, run, said, through_phase_b
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

import unsatz_jax as uz
from unsatz_jax import enso
from unsatz_jax.enso import bubblewrap
from unsatz_jax.enso.entrants import load_one
from unsatz_jax.enso.fleet import Fleet
from unsatz_jax.episodes.exam import Setup, collecting, kit, sit_exam
from unsatz_jax.errors import DataError

PROBE = """
import importlib.util, os, socket
for path in {paths}:
    print('file', os.path.isfile(path))
for name in ('enso.scoring', 'enso.builtin', 'episodes'):
    print('module', bool(importlib.util.find_spec('unsatz_jax.' + name)))
print('key', 'hunter2' in str(os.environ))
print('server', socket.socket().connect_ex(('127.0.0.1', {port})) == 0)
"""


@needs_isolation
def test_the_agent_reaches_nothing_of_the_examiners(tmp_path, monkeypatch):
    # An installed copy of unsatz, and the exam itself, lie among the packages that the agent does see.
    packages = tmp_path / "packages"
    out, shown = packages / "exam", packages / "other" / "module.py"
    private = [
        tmp_path / "notes",
        packages / "unsatz_jax" / "scoring.py",
        packages / "unsatz_jax-1.dist-info" / "METADATA",
    ]
    for file in (shown, *private):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("hunter2")
    private += [Path(uz.__file__), Path(__file__), out / "exam.json", out / "sealed" / "observations.npz"]
    folders = [*bubblewrap.package_folders(), str(packages)]
    monkeypatch.setattr(bubblewrap, "package_folders", lambda: folders)
    monkeypatch.setenv("MOCK_API_KEY", "hunter2")
    with socket.create_server(("127.0.0.1", 0)) as server:
        probe = PROBE.format(paths=list(map(str, [shown, *private])), port=server.getsockname()[1])
        links = f"ln -s {tmp_path}/notes /exam/submission/model.uz; mkfifo /exam/submission/model.py"
        steps = [call("python", code=probe), run("sleep 600 & ls /proc; tail -1 /exam/data/indices.csv")]
        exam = sit_exam(candidate(*steps, *through_phase_b(), run(links)), out, Setup("twin", patience=0))
        socket.create_connection(server.getsockname()).close()
    found, last = said(exam, "tool")[:2]
    assert all(file.is_file() for file in private)
    assert found.split()[1::2] == ["True"] + ["False"] * (len(private) + 5)
    assert "No such file" in last and "2014-12," in last
    assert not exam.checkpoints and "'model.uz' is not a plain" in said(exam, "examiner")[-1]
    materials = "".join(file.read_text() for file in (out / "room" / "task").rglob("*.*")).lower()
    assert not [
        word for word in ("kalman", "smoother", "composite", "autocorrelation", "persistence") if word in materials
    ]


@needs_isolation
def test_files_are_read_and_written_from_inside(tmp_path):
    (tmp_path / "private").write_text("hunter2")
    (work := tmp_path / "work").mkdir()
    (work / "link").symlink_to(tmp_path / "private")

    @solver
    def use_files():
        from unsatz_jax.episodes.exam.sandbox import Bubblewrap, View

        async def solve(state, generate):
            sandbox().as_type(Bubblewrap).view = View("/exam/work", writable={"/exam/work": work})
            await sandbox().write_file("a/b", b"\xff\n")
            assert await sandbox().read_file("/exam/work/a/b", text=False) == b"\xff\n"
            for name, error in (("link", FileNotFoundError), ("a", IsADirectoryError)):
                with pytest.raises(error):
                    await sandbox().read_file(name)
            with pytest.raises(PermissionError):
                await sandbox().write_file("/usr/bin/new", "")
            with pytest.raises(TimeoutError):
                await sandbox().exec(["sleep", "600"], timeout=1)
            assert (await sandbox().exec(["truncate", "-s", "2G", "huge"])).returncode
            return state

        return solve

    task = Task([Sample("files")], solver=use_files(), sandbox="bubblewrap")
    (log,) = eval(task, model=candidate(), log_dir=str(tmp_path / "logs"), display="none", ctl_server=False)
    assert log.status == "success", log.error


def test_no_exam_without_isolation(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DataError, match="the agent's code cannot be isolated here"):
        sit_exam(candidate(), tmp_path, Setup("twin"))


def test_copies_are_limited(tmp_path):
    (tmp_path / "model.py").write_text("")
    (tmp_path / "folder.py").mkdir()
    assert list(collecting.collect_submission(tmp_path).files) == ["model.py"]
    os.truncate(tmp_path / "model.py", 2**36)
    copy = collecting.collect_submission(tmp_path)
    assert not copy.files and "8 MB" in copy.refused[-1]
    for number in range(collecting.MOST_FILES + 1):
        (tmp_path / f"{number}.txt").touch()
    assert not collecting.collect(tmp_path, lambda name: name.endswith(".txt")).files


def test_the_kit_simulates_as_the_grader_does(tmp_path, examples, float64):
    text = (examples / "enso" / "recharge.uz").read_text().replace("trend", "lambda")
    (tmp_path / "model.uz").write_text(text + "lambda(0) = 9*season; const substeps = 2")
    start = np.array([0.5, 1.0, -9.0, 0.1, 2.0])
    graded = Fleet([load_one(tmp_path / "model.uz")[1]]).plume(start, 7, 6, 4, np.random.default_rng(3))
    own = kit.simulate(kit.load_model(tmp_path), 6, members=4, start=start, month=7, seed=3)
    np.testing.assert_allclose(own, graded, atol=1e-9)

    exported = enso.export(text.replace("dlambda", "#").replace("lambda", "0"), tmp_path / "exported")
    runs = [kit.simulate(kit.load_model(exported, **params), 3) for params in ({}, {"growth": -1})]
    assert not np.allclose(*runs)
