import json
from pathlib import Path

import pytest

import unsatz_jax as uz


def test_discover_reads_a_spreadsheets_table_and_writes_a_program(unsatz):
    rows = [f"{x:.2f};{3 * x * x:.4f};ok".replace(".", ",") for x in (0.5 + 0.25 * i for i in range(12))]
    Path("fall.csv").write_text("\r\n".join(["Drop time (s);2nd height;note", *rows]), encoding="utf-8-sig")
    code, out, _ = unsatz("discover fall.csv --inputs 'drop time' --seconds 300 --out law.uz --json")
    found = json.loads(out)
    assert code == 0 and found["columns"] == {"Drop_time": "Drop time (s)", "x_2nd_height": "2nd height"}
    assert found["sse"] == pytest.approx(0, abs=1e-20) and found["program"] in (f["program"] for f in found["front"])
    assert uz.equivalent("law.uz", "input Drop_time; output x_2nd_height = 3*Drop_time^2").verdict == "equivalent"
