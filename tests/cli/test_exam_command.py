import json
from pathlib import Path

import pytest
from exam_fixtures import candidate, needs_isolation, put, through_phase_b

from unsatz_jax import enso
from unsatz_jax.data.llm import Access

pytestmark = needs_isolation

EXAM = "enso exam --model mockllm/model --out exam "


def test_an_exam_is_resumed_and_regraded(unsatz, monkeypatch):
    player = candidate(
        *through_phase_b(), RuntimeError("down"), put("/exam/submission/model.uz", enso.show("reference"))
    )
    monkeypatch.setattr(Access, "opened", lambda _: player)
    code, out, err = unsatz(line := EXAM + "--obs twin --patience 0 --minutes exam=60,nudge=5")
    assert code == 1 and "outage: RuntimeError: down. Run" in out and "Phase C, with 60 minutes" in err
    code, out, _ = unsatz(line)
    assert code == 0 and f"final: checkpoint 1  {enso.grade('reference', 'twin').composite:.3f}" in out
    Path("exam").rename("moved")
    code, out, _ = unsatz("enso regrade moved --again --json")
    record = json.loads(out)
    assert code == 0 and record["final"]["score"] == record["references"]["reference"]
    Path("moved/exam.json").write_text(json.dumps(record | {"latest": 2}))
    assert "misnumbered" in unsatz("enso regrade moved")[2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (EXAM + "--obs twin --minutes lunch=5", "no duration lunch"),
        (EXAM + "--obs twin --minutes exam=nan", "above 0"),
        (EXAM + "--obs twin --counterfactual", "neither --obs nor --fields"),
        (EXAM + "--obs twin --world-seed 1", "needs --counterfactual"),
        (EXAM + "--obs twin --seeds 0", "--seeds is between"),
        (EXAM + "--obs nowhere", "no observations in nowhere"),
        (EXAM + "--obs twin --fields examples", "no netCDF files"),
        (EXAM + "--obs twin --out examples", "holds other files"),
        (EXAM + "--obs twin --out line.uz", "cannot write"),
        (EXAM + "--obs twin --model nobody/none", "cannot use nobody/none"),
        ("enso regrade examples", "no exam in examples"),
    ],
)
def test_bad_input_is_named(unsatz, line, cause):
    code, _, err = unsatz(line)
    assert code == 2 and cause in err
