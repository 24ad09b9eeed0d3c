import shlex
import shutil
from pathlib import Path

import pytest

from unsatz_jax.cli.main import main


@pytest.fixture
def unsatz(capsys, tmp_path, monkeypatch, examples):
    """Runs a command line in a folder of its own, and gives its exit code and both outputs."""
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    Path("line.uz").write_text("input x; param a, b; output y = a + b*x")
    Path("points.csv").write_text("g,x,height\n1,0,1\n1,1,3\n1,2,5.3\n2,0,0\n2,1,1\n2,3,3\n")

    def run(line):
        with pytest.raises(SystemExit) as exit_:
            main(shlex.split(line))
        return exit_.value.code, *capsys.readouterr()

    return run
