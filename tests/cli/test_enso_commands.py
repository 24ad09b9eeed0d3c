import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest

MODEL = "examples/enso/recharge.uz"


def test_one_model_is_an_object_and_several_are_a_list(unsatz, shared):
    lone = json.loads(unsatz(f"enso grade top-agent --obs {shared / 'enso'} --json")[1])
    assert lone["composite"] == pytest.approx(0.510, abs=0.001) and lone["stderr"] is None
    assert "Not the paper's" in lone["observations"]["note"]
    first, second = json.loads(unsatz("enso grade reference top-agent --obs twin --seeds 3 --json")[1])
    assert (first["rank"], second["rank"]) == (2, 1)
    assert first["differences"][0]["composite"] == pytest.approx(first["composite"] - second["composite"])


def test_one_seed_is_not_shown_as_a_ranking(unsatz):
    code, out, _ = unsatz("enso grade reference top-agent --obs twin --out grades.csv")
    assert code == 0 and "not ranked" in out and "Synthetic" in out and out.index("\nreference") < out.index("\ntop-a")
    table = pd.read_csv("grades.csv")
    assert "rank" not in table and table["observations"].str.contains("synthetic").all()


def test_the_report_is_self_contained_and_keeps_names_as_text(unsatz):
    programs = {"<script>alert(1)</script>": Path(MODEL).read_text(), "<b>broken": "dTC = <i>"}
    Path("all.jsonl").write_text("\n".join(json.dumps({"id": i, "program": text}) for i, text in programs.items()))
    assert unsatz("enso grade all.jsonl --obs twin --report page.html")[0] == 0
    page = Path("page.html").read_text()
    assert "<script" not in page and "<b>broken" not in page and "&lt;script&gt;alert" in page
    assert {link[:11] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}
    assert all(part in page for part in ("synthetic data", "weakest", "<math", "parse_error"))


def test_show_prints_a_program_that_grades_the_same(unsatz):
    Path("mine.uz").write_text(unsatz("enso show reference")[1])
    mine, built_in = json.loads(unsatz("enso grade mine.uz reference --obs twin --json")[1])
    assert mine["composite"] == built_in["composite"]


def test_forecast_starts_at_the_latest_complete_month(unsatz, shared):
    code, out, _ = unsatz(f"enso forecast --obs {shared / 'enso'} --out plume.csv --plot plume.png")
    assert code == 0 and "from 2018-12" in out and Path("plume.png").read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv("plume.csv")["month"].iloc[[0, -1]].tolist() == ["2019-01", "2019-12"]


def test_a_model_that_fails_the_gate_exits_with_1(unsatz):
    Path("wild.uz").write_text(Path(MODEL).read_text().replace("growth = -0.07", "growth = 2"))
    code, out, _ = unsatz("enso grade wild.uz --obs twin")
    assert code == 1 and "failed_gate" in out


def test_smooth_prints_a_table_alone(unsatz):
    Path("noisy.csv").write_text("time,reading\n0,1\n1,\n2.5,0.4\n")
    code, out, err = unsatz("smooth examples/seasonal_noise.uz noisy.csv --map T=reading --sd T=0.01")
    assert code == 0 and "T (column reading)" in err
    assert pd.read_csv(io.StringIO(out))["T"][[0, 2]].tolist() == pytest.approx([1, 0.4], abs=0.01)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("enso grade reference --obs nowhere", "unsatz enso fetch"),
        ("enso grade line.uz --obs twin", "has no TC"),
        (f"enso grade {MODEL} --obs twin --params points.csv", "no parameter or constant g. Declare"),
        (f"enso grade {MODEL} --obs twin --out {MODEL}", "is an input"),
        ("enso forecast --obs twin --from 2031-01", "1980-01 to 2024-12"),
        ("enso show top", "There are: reference"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(unsatz, line, cause):
    code, _, err = unsatz(line)
    assert code == 2 and cause in err
