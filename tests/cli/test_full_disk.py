import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
from full_disk import room_for

import unsatz_jax as uz
from unsatz_jax.discovery.rounds import Search

SCORE = "score all.jsonl points.csv --map y=height --out ranking.csv"


def test_score_keeps_what_it_saved_and_the_old_ranking_when_the_disk_fills(unsatz):
    Path("all.jsonl").write_text("\n".join(json.dumps({"program": f"param a; output y = a + {i}"}) for i in range(40)))
    assert unsatz(SCORE)[0] == 0
    whole = Path("ranking.csv").read_text()
    with room_for(4000):
        code, _, err = unsatz(SCORE)
    assert code == 2 and "cannot write ranking.csv.partial: File too large" in err
    assert Path("ranking.csv").read_text() == whole
    saved, counts = Path("ranking.csv.partial").read_text().count("}}\n"), []
    uz.score(
        "all.jsonl",
        "points.csv",
        rename={"y": "height"},
        out="ranking.csv",
        progress=lambda done, _: counts.append(done),
    )
    assert 0 < saved <= counts[0] < 40 and Path("ranking.csv").read_text() == whole


def test_discover_keeps_a_finished_search_and_the_old_program_when_the_disk_fills(unsatz, monkeypatch):
    pd.DataFrame([(x, 2.5 * x, 7.5 * x) for x in range(1, 13)], columns=[*"xyz"]).to_csv("two.csv", index=False)
    Path("law.uz").write_text("old")
    line, searches = "discover two.csv --inputs x --seconds 1e-9 --out law.uz", []

    def run(search, *args, real=Search.run, **options):
        searches.append(*search.fitter.interface.targets)
        with room_for(0) if searches == ["y", "z"] else nullcontext():
            return real(search, *args, **options)

    monkeypatch.setattr(Search, "run", run)
    code, _, err = unsatz(line)
    assert code == 2 and "cannot write law.uz.partial: File too large" in err and Path("law.uz").read_text() == "old"
    assert unsatz(line)[0] == 0 and searches == ["y", "z", "z"] and not Path("law.uz.partial").exists()
    assert uz.equivalent("law.uz", "input x; output y = 2.5*x; output z = 7.5*x").verdict == "equivalent"


def test_a_full_disk_is_found_before_the_work(unsatz):
    before = set(Path().iterdir())
    with room_for(0):
        code, _, err = unsatz("fit absent.uz points.csv --plot new/fit.png")
    assert code == 2 and "cannot write new/fit.png" in err and set(Path().iterdir()) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_standard_output_gives_one_line(examples):
    command = [Path(sys.executable).with_name("unsatz"), "check", examples / "oral_dose.uz"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 2 and done.stderr == "error: [Errno 28] No space left on device\n"


def test_an_id_stays_one_cell_of_text(unsatz):
    ids = ["a\r=1", 'b\n"=1",', "\t=2"]
    uz.score(dict.fromkeys(ids, "y ="), "points.csv", out="ranking.csv")
    assert pd.read_csv("ranking.csv")["id"].tolist() == ["'\t=2", "a\n=1", 'b\n"=1",']
