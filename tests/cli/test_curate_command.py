import json
from pathlib import Path

import pytest
from curation_fixtures import extractor, fact, paper, preprint, relation, reviewer, services, work
from inspect_ai.model import ModelOutput, modelapi
from inspect_ai.model._providers.mockllm import MockLLM

CONSTANT = relation(formula__0={"expression": "A"}, parameters=[fact("Final rise", 5, name="A", unit="mm", value=18.5)])
LAW = "output height_mm = 18.5*(1 - exp(-0.015*age_s))^2 - 0.42"
HELD = {"hypotheses": [{"hypothesis_id": "a", "statement": "It saturates.", "confidence": 1}]}
FINAL = json.dumps({"kind": "final", "portfolio": HELD, "final": {"parameters": LAW, "explanation": "As published."}})
SCRIPTS = {
    "extractor": extractor(flat=CONSTANT, wrong=relation(parameters__1={"value": 8.5})),
    "reviewer": reviewer(),
    "player": lambda *_: ModelOutput.from_content("mockllm", FINAL),
}
CURATE = "worlds curate --model curating/extractor --reviewer curating/reviewer --out cards --seed 1 --seconds 0.3"


@modelapi("curating")
class Curating(MockLLM):
    """mockllm under names that a command line can give."""

    def __init__(self, model_name, **options):
        super().__init__(model_name, custom_outputs=SCRIPTS[model_name], **options)


def test_papers_become_cards_that_can_be_checked_measured_and_played(unsatz):
    Path("papers").mkdir()
    for mark in ("plain", "flat", "wrong"):
        Path(f"papers/{mark}.tex").write_text(paper(mark), encoding="utf-8")
    code, out, _ = unsatz(f"{CURATE} papers")
    assert code == 0 and "1 accepted, 2 rejected." in out and "model-labelled" in out and "no --cutoff" in out
    assert "solves it with fewer than 4 observations" in out and "do not state 8.5" in out
    assert unsatz("budget cards --replicates 3 --rivals 10 --ladder 8 --save")[0] == 0
    result = json.loads(unsatz(f"{CURATE} papers --json")[1])
    assert [(o["paper"], o["status"]) for o in result["outcomes"] if o["card"]] == [("plain.tex", "accepted")]
    assert result["usage"]["extractor"]["input_tokens"] == 0
    assert "[hidden.calibration.original]" in next(Path("cards").glob("*.toml")).read_text(encoding="utf-8")
    assert unsatz("worlds check cards")[0] == 0
    Path("final.jsonl").write_text(FINAL)
    for twin, success in (("original", True), ("counterfactual", False)):
        code, out, _ = unsatz(f"play cards:{twin} --player final.jsonl --out {twin} --json")
        assert code == 0 and f'"weak_success": {json.dumps(success)}' in out


def test_a_window_with_a_broken_pilot_is_an_outage_until_it_is_mended(unsatz):
    Path("pilot.py").write_text("def play(briefing, history): return 'nonsense'")
    with services([work("matched")], [preprint("2605.00001v2", "matched")]) as server:
        line = f"{CURATE} --from 2026-05-01 --until 2026-09-15 --journal 0000-0019 --pause 0 --pilot pilot.py --json"
        line += f" --crossref-url {server.url} --arxiv-url {server.url}"
        code, out, error = unsatz(line)
        assert (code, json.loads(out)["outcomes"][0]["status"]) == (1, "outage") and "tries them again" in error
        Path("pilot.py").write_text("from unsatz_jax.episodes.searchers import Searcher\nplay = Searcher('prior-only')")
        code, out, _ = unsatz(line)
        assert (code, json.loads(out)["outcomes"][0]["source"]["arxiv"]) == (0, "2605.00001v2")
        (outcome,) = json.loads(unsatz(f"{line} --pilot-model curating/player")[1])["outcomes"]
        assert outcome["reason"] == "curating/player solves it with fewer than 4 observations"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give either a folder"),
        ("examples --from 2026-05-01", "give either a folder"),
        ("nowhere", "cannot read nowhere"),
        ("cards", "a folder other than"),
        ("examples --cutoff April", "the cutoff: 'April' is not a date"),
        ("examples --limit 0", "at least one paper"),
        ("examples --reviewer nobody/nothing", "cannot use nobody/nothing"),
    ],
)
def test_bad_options_are_refused_before_any_work(unsatz, options, message):
    code, _, error = unsatz(f"{CURATE} {options}")
    assert code == 2 and message in error and not Path("cards").exists()
