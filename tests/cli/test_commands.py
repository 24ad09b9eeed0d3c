import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest

import unsatz_jax as uz

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def test_the_manual_works_as_written(unsatz):
    for text in blocks("text"):
        uz.parse(text)
    for line in "".join(blocks("console")).splitlines():
        assert unsatz(line.removeprefix("unsatz"))[0] == 0, line
    assert pd.read_csv("ranking.csv")["id"][0] == "lotka_volterra"
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    try:
        exec("\n".join(blocks("python")), {})
    finally:
        jax.config.update("jax_enable_x64", False)


def test_check_prints_a_program_that_parses(unsatz):
    code, out, _ = unsatz("check examples/oral_dose.uz")
    assert code == 0 and uz.parse(out) == uz.parse(Path("examples/oral_dose.uz").read_text())
    assert json.loads(unsatz("check examples/seasonal_noise.uz --json")[1])["kind"] == "sde"


def test_fit_prints_json_alone_and_names_the_compared_columns(unsatz):
    code, out, err = unsatz("fit line.uz points.csv --map y=height --each g --json --plot fit.png")
    first, second = json.loads(out)
    assert code == 0 and "y with the column height" in err
    assert (first["group"], first["status"], first["sse"]) == ("1", "ok", pytest.approx(0.015))
    assert second["params"] == pytest.approx({"a": 0, "b": 1}, abs=1e-12)
    assert sorted(path.name for path in Path().glob("*.png")) == ["fit-1.png", "fit-2.png"]


def test_score_writes_rows_json_and_a_picture(unsatz):
    programs = {"=line": Path("line.uz").read_text(), "flat": "param a; output y = a", "[/broken]": "y ="}
    Path("all.jsonl").write_text("\n".join(json.dumps({"id": i, "program": text}) for i, text in programs.items()))
    code, out, _ = unsatz("score all.jsonl points.csv --map y=height --out ranking.csv --plot best.png")
    assert code == 0 and "compared: height" in out and "[/broken]: parse_error" in out
    assert pd.read_csv("ranking.csv")["id"].tolist() == ["'=line", "flat", "[/broken]"] and Path("best.png").exists()
    rows = json.loads(unsatz("score all.jsonl points.csv --map y=height --json")[1])
    assert [(row["rank"], row["sse"] is None) for row in rows] == [(1, False), (2, False), (None, True)]


def test_score_names_the_files_that_it_passes_over(unsatz):
    Path("rivals").mkdir()
    for name in ("line.uz.txt", "flat.txt", "README.md", ".DS_Store"):
        Path("rivals", name).write_text(Path("line.uz").read_text())
    code, out, err = unsatz("score rivals points.csv --map y=height --json")
    assert code == 0 and [row["id"] for row in json.loads(out)] == ["line"]
    assert "not .uz files: README.md, flat.txt." in err


@pytest.mark.parametrize("command", ["fit", "fit --json", "score", "score --json"])
def test_columns_that_are_not_compared_are_named(unsatz, command):
    Path("two.uz").write_text("input x; param a, b; output y = a + b*x; output speed = b; output z = a")
    Path("two.csv").write_text("x,y,sped,,z,batch\n0,1,2,5,,7\n1,3,2.1,6,,7\n2,5,1.9,7,,7\n")
    code, out, err = unsatz(f"{command} two.uz two.csv")
    assert code == 0 and "Columns not compared: sped, z, column 4 (no name)." in (err if "json" in command else out)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check absent.uz", "cannot read absent.uz"),
        ("check points.csv", "line 1, column 2"),
        ("fit line.uz points.csv", "nothing to compare"),
        ("fit line.uz points.csv --map y", "NAME=VALUE"),
        ("fit line.uz points.csv --each h", "--each: there is no column h"),
        ("simulate line.uz --at points.csv --set a=1,b=2 --out line.xlsx", "written as .csv"),
        ("enso tune top-agent --hold-out 2014-2008", "--hold-out takes the first year and then the last"),
        ("fit line.uz examples", "cannot read examples"),
        ("fit absent.uz points.csv --plot fit.xyz", "cannot write fit.xyz"),
        ("simulate line.uz --at points.csv --set a=one", "takes numbers"),
        ("simulate line.uz --at points.csv --out points.csv", "is an input"),
        ("score points.csv points.csv", "not JSON Lines"),
        ("score line.uz points.csv --map y=height --map z=g", "no state, output or input z"),
        ("discover absent.csv --out points.csv/found.uz", "cannot write"),
        ("budget pendulum --stored --report points.csv/budget.html", "cannot write"),
        ("score line.uz points.csv --map y=height --out points.csv/ranking.csv", "cannot write"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(unsatz, line, cause):
    code, _, err = unsatz(line)
    assert code == 2 and cause in err


@pytest.mark.skipif(sys.platform != "linux", reason="the cache's folder is found through XDG_CACHE_HOME")
def test_the_installed_command_keeps_kernels_on_disk_and_uses_several_devices(unsatz):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"XDG_CACHE_HOME": str(Path("cache").resolve()), "JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    Path("all.jsonl").write_text("\n".join(json.dumps({"program": f"param a; output y = a + {i}"}) for i in range(40)))
    command = [
        Path(sys.executable).with_name("unsatz"),
        *["score", "all.jsonl", "points.csv", "--map", "y=height", "--json"],
    ]
    rows = json.loads(subprocess.check_output(command, env=environment))
    assert [row["sse"] for row in rows] == pytest.approx([pd.read_csv("points.csv")["height"].var() * 5] * 40)
    assert any(Path("cache/unsatz/jax").iterdir())
