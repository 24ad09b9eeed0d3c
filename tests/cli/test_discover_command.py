import json
import math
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


def test_a_printed_program_fits_its_own_table_under_headers_of_two_lines(unsatz):
    Path("fall.csv").write_text('"Drop time\n(s)","Drop\nheight"\n' + "".join(f"{x},{3 * x}\n" for x in range(1, 13)))
    code, out, _ = unsatz("discover fall.csv --inputs 'drop time' --seconds 300")
    assert code == 0 and uz.fit(uz.parse(out[out.index("# Chosen") :]), "fall.csv").sse == pytest.approx(0, abs=1e-20)


def test_a_rate_found_on_dates_is_per_day(unsatz, caplog):
    rows = [f"{day:02}.03.2024,{10 * math.exp(-0.1 * day)}" for day in range(1, 32)]
    Path("decay.csv").write_text("\n".join(["Date,x", *rows]))
    assert unsatz("discover decay.csv --seconds 300 --out decay.uz")[0] == 0
    assert "Time is in days since 2024-03-01." in caplog.text
    assert uz.equivalent("decay.uz", "x' = -0.1*x", tolerance=1e-6).same_form
