import json
import subprocess
import sys
from pathlib import Path

import pytest
from run_fixtures import A, B, sat, saved


def test_report_prints_the_boards_or_json(unsatz):
    saved("runs/model", "model\x1b[2J", A)
    saved("runs/model", "model\x1b[2J", B, "outage")
    sat("runs/exam", "agent", 0.4)
    code, out, _ = unsatz("report runs")
    assert code == 0 and "\x1b" not in out
    for part in ("50% (9–91)", "floor  prior-only", "lost 1 episode", "--floor all", "0.400 (0.357–0.443)"):
        assert part in out
    found = json.loads(unsatz("report runs/model runs/exam/exam.json --json --floor none")[1])
    (standing,) = found["boards"][0]["standings"]
    assert (standing["weak_esr"]["percent"], found["boards"][0]["terms"]["rules"]) == (50, "standard")
    assert found["exams"][0]["standings"][0]["composite"]["value"] == 0.4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent", "cannot read absent"),
        ("examples", "holds no transcripts and no exams"),
        ("points.csv", "line 1: this is not JSON"),
        ("run --floor best", "best is no built-in player"),
        ("run --floor all --seconds 0", "--seconds is positive"),
        ("run --out run", "is a folder or a part of a run"),
        ("run --out TRANSCRIPT", "is a folder or a part of a run"),
        ("run --floor none --out points.csv/report.html", "cannot write"),
        ("run --keep-floor points.csv", "cannot write"),
    ],
)
def test_bad_input_is_named(unsatz, line, cause):
    transcript = saved("run", "model", A)
    code, out, err = unsatz(f"report {line}".replace("TRANSCRIPT", str(transcript.path)))
    assert (code, out) == (2, "") and cause in err


def test_finished_runs_are_reported_without_jax(tmp_path):
    saved(tmp_path / "run", "model", A, protocol="fixed")
    sat(tmp_path / "exam", "agent", 0.4)
    code = "import sys; sys.modules['jax'] = None; from unsatz_jax.cli.main import main; main(sys.argv[1:])"
    command = [sys.executable, "-c", code, "report", ".", "--floor", "none", "--out", "report.html"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "Score over checkpoints" in Path(tmp_path, "report.html").read_text()
