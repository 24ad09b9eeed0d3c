import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from curation_fixtures import extractor, fact, paper, preprint, relation, review, reviewer, services, work

from unsatz_jax import worlds
from unsatz_jax.data.llm import Access
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.worlds.catalog import read_card

HARD = worlds.Pilot("never", lambda world, budget: False)


def write_papers(folder, marks):
    folder.mkdir()
    for mark in marks:
        (folder / f"{mark}.tex").write_text(paper(mark), encoding="utf-8")
    return folder


def curate(papers, out, first, second, pilot=HARD, **options):
    found = worlds.curate(papers, out, extractor=first.model("a"), reviewer=second.model("b"), pilot=pilot, **options)
    return found, {outcome.paper.removesuffix(".tex").removeprefix("10.5555/"): outcome for outcome in found.outcomes}


def down(*_):
    raise ConnectionError("the provider is down")


def formula(expression, **changes):
    return relation(formula__0={"expression": expression}, **changes)


WRONG = relation(parameters__1={"value": 8.5})
IN_METRES = formula(
    "(h0 + A*(1 - exp(-k*age_s))^2)*c", readouts__0={"unit": "m"}, conversions=[{"name": "c", "unit": "m/mm"}]
)
EXTRACTED = {
    "substring": (WRONG, "extract", 3, "parameters.A: lines 5-5 do not state 8.5"),
    "comment": (relation(parameters__1={"value": 19.5}), "extract", 3, "do not state 19.5"),
    "sign": (relation(parameters__0={"value": 0.42}), "extract", 3, "do not state 0.42"),
    "mantissa": (relation(parameters__2={"value": 1.5}), "extract", 3, "do not state 1.5"),
    "elsewhere": (relation(parameters__2={"anchors": [[5, 5]]}), "extract", 3, "do not state 0.015"),
    "stretched": (relation(controls__0={"maximum": 300}), "extract", 3, "controls.age_s: lines 7-7 do not state 300"),
    "literal": (formula("h0 + A*(1 - exp(-k*age_s))^3"), "extract", 3, "formula.height_mm: lines 4-4 do not state 3"),
    "prose": (relation(domain__conditions={"description": "At 300 K"}), "extract", 3, "do not state 300"),
    "beyond": (relation(readouts__0={"anchors": [[8, 9]]}), "extract", 3, "8-9 is not 1 to 20 of the lines 1-8"),
    "code": (formula("__import__('os').getpid()"), "extract", 3, "formula.height_mm: line 1"),
    "statement": (formula("h0; const z = 1"), "extract", 3, "formula.height_mm: line 1"),
    "unit": (relation(parameters__0={"unit": "mm]; const z = 7 [mm"}), "extract", 3, "parameters.0.unit"),
    "units": (relation(parameters__2={"unit": "1/min"}), "extract", 3, "the original law"),
    "ratio": (relation(conversions=[{"name": "c", "unit": "m/s"}]), "extract", 3, "no ratio of like units"),
    "backwards": (relation(controls__0={"minimum": 210, "maximum": 10}), "extract", 3, "a minimum below a maximum"),
    "garbled": ("I would rather not.", "extract", 3, "no usable reply in 3 tries"),
    "none": ({"relation": None, "reason": "only a trend"}, "extract", 1, "found no relation: only a trend"),
    "rank": (formula("(h0 + A)*(1 - exp(-k*age_s))^2"), "compile", 1, "their rank is 2"),
    "pole": (formula("h0 + A/(1 - k*age_s)"), "compile", 1, "undefined or infinite at or near age_s = 66.6"),
    "leak": (relation(domain__system={"description": "It holds until the foam coarsens."}), "compile", 1, "gives away"),
    "few": (
        relation(controls=[fact("Age", 7, name="age_s", unit="s", allowed_values=[10, 210])]),
        "compile", 1, "too few settings",
    ),
}  # fmt: skip
REVIEWED = {
    "refused": (lambda p, _: review(p, "ineligible", ["a scaling"], formula_fidelity="fail"), 1, "fail; a scaling"),
    "revise": (lambda p, _: review(p, "revise", ["too wide"]), 1, "says revise (too wide)"),
    "soft": (lambda p, _: review(p, domain_support="not_assessable"), 1, "rule out (domain_support: not_assessable)"),
    "blocked": (lambda p, _: review(p, issues=["a latent readout"]), 1, "rule out (a latent readout)"),
    "curt": (lambda p, _: review(p, "ineligible"), 1, "names no blocking issue"),
    "other": (lambda p, _: review(p) | {"card": "0" * 16}, 3, "the review is not of this card"),
    "partial": (lambda p, _: review(p) | {"checks": {"anchor_accuracy": "pass"}}, 3, "needs exactly these keys"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("curation")
    papers = write_papers(folder / "papers", ["plain", "mended", "metres", "unread", "unseen", *EXTRACTED, *REVIEWED])
    (papers / "same.txt").write_text(paper("twice"), encoding="utf-8")
    (papers / "twice.md").write_text(paper("twice"), encoding="utf-8")
    (papers / "papers.csv").write_text("file,doi,journal_date,preprint_date\nplain.tex,10.5555/p,2026-06-01,2026-05-02")
    first = extractor(
        mended=lambda _, turn: WRONG if turn == 1 else relation(), metres=IN_METRES, unread=down,
        twice=EXTRACTED["none"][0], **{mark: case[0] for mark, case in EXTRACTED.items()},
    )  # fmt: skip
    second = reviewer(unseen=down, **{mark: case[0] for mark, case in REVIEWED.items()})
    result, outcomes = curate(papers, folder / "out", first, second)
    return SimpleNamespace(papers=papers, result=result, outcomes=outcomes, first=first, second=second)


def test_a_card_has_its_law_shrunk_ranges_and_provenance(run):
    outcome = run.outcomes["plain"]
    assert [found.problems for found in worlds.check(outcome.card)] == [[]]
    card = read_card(outcome.card)
    hidden, provenance = card.hidden, card.hidden.provenance
    assert card.public.controls[0].bounds == (30, 190) and hidden.extrapolation == {"age_s": [10, 210]}
    assert {c.name: c.value for c in worlds.Family(card).original.consts} == {"h0": -0.42, "A": 18.5, "k": 0.015}
    assert [mutation.kind for mutation in hidden.mutations] == ["warp"]
    assert len({c["age_s"] for c in hidden.diagnostic_conditions + hidden.hidden_conditions}) == 8 + 24
    assert (provenance.source.journal_date, provenance.source.preprint_date) == ("2026-06-01", "2026-05-02")
    assert (provenance.extractor, provenance.review.reviewer) == ("mockllm/a", "mockllm/b")
    assert Path(outcome.card).read_text(encoding="utf-8").count('label = "model-labelled"') == 2
    (anchor,) = provenance.anchors["parameters.k"]
    assert (anchor.lines, anchor.origin) == ([6, 6], "plain.tex:8")
    assert "6| with $k = 1.5" in Path(outcome.packet).read_text(encoding="utf-8")


def test_a_conversion_is_computed(run):
    assert "const c = 0.001 [m/mm]" in read_card(run.outcomes["metres"].card).hidden.law


def test_a_retry_is_told_the_fault_and_the_reviewer_is_not(run):
    assert run.outcomes["mended"].status == "accepted"
    assert "do not state 8.5" in [m for mark, m in run.first.calls if mark == "mended"][1][-1].text
    (messages,) = (m for mark, m in run.second.calls if mark == "mended")
    assert len(messages) == 2 and "do not state" not in messages[1].text


@pytest.mark.parametrize("mark", EXTRACTED)
def test_a_faulty_extraction_is_rejected_unreviewed(run, mark):
    (_, step, tries, reason), outcome = EXTRACTED[mark], run.outcomes[mark]
    assert reason in outcome.reason
    assert (outcome.status, outcome.step, run.first.count(mark), run.second.count(mark)) == ("rejected", step, tries, 0)


@pytest.mark.parametrize("mark", REVIEWED)
def test_only_a_clean_review_of_this_card_passes(run, mark):
    (_, tries, reason), outcome = REVIEWED[mark], run.outcomes[mark]
    assert reason in outcome.reason
    assert (outcome.status, outcome.step, run.second.count(mark), outcome.card) == ("rejected", "review", tries, None)


def test_a_copy_is_not_paid_for(run):
    assert run.outcomes["twice.md"].reason == "it has the same text as same.txt" and run.first.count("twice") == 1


def test_an_outage_is_no_rejection_and_alone_is_asked_again(run):
    stopped = [(mark, o.step) for mark, o in run.outcomes.items() if o.status == "outage"]
    assert stopped == [("unread", "extract"), ("unseen", "review")]
    assert "the provider is down" in run.outcomes["unread"].reason
    assert run.result.usage["extractor"].input_tokens == 100 * (len(run.first.calls) - 1)
    (card := Path(run.outcomes["plain"].card)).write_text(edited := "# Mine\n" + card.read_text("utf-8"), "utf-8")
    result, outcomes = curate(run.papers, run.result.folder, first := extractor(), second := reviewer())
    assert ([m for m, _ in first.calls], sorted(m for m, _ in second.calls)) == (["unread"], ["unread", "unseen"])
    assert [mark for mark in outcomes if outcomes[mark] != run.outcomes[mark]] == ["unread", "unseen"]
    assert len(result.cards) == 5 and card.read_text("utf-8") == edited
    assert json.loads(Path(result.folder, "outcomes.json").read_text()) == result.to_dict()


@pytest.mark.parametrize(("old", "new"), [("18.5", "19.5"), ("maximum = 190.0", "maximum = 200.0"), ("295 K", "5 K")])
def test_an_edit_voids_the_review(run, tmp_path, old, new):
    (path := tmp_path / "card.toml").write_text(Path(run.outcomes["plain"].card).read_text("utf-8").replace(old, new))
    assert "changed since its review" in worlds.check(path)[0].problems[0]


def test_a_card_without_provenance_is_dumped_as_before():
    assert "provenance" not in worlds.load_worlds("pendulum")[0].card.model_dump_json()


def test_a_fresh_world_can_be_made_from_a_curated_card(run, tmp_path):
    (family,) = worlds.generate(1, run.outcomes["plain"].card, seed=0)
    worlds.write_card(family.card, tmp_path / "fresh.toml")
    assert worlds.check(tmp_path)[0].problems == []


def test_the_pilot_and_the_cutoff_decide_anew_without_the_models(tmp_path):
    papers, out, asked = write_papers(tmp_path / "papers", ["plain"]), tmp_path / "out", []
    (papers / "papers.csv").write_text("file,journal_date\nplain.tex,2026-06-01")
    scripts = extractor(), reviewer()

    def again(**options):
        result, outcomes = curate(papers, out, *scripts, **options)
        return outcomes["plain"].status, outcomes["plain"].step, len(list(out.glob("*.toml"))), len(result.set_aside)

    assert again() == ("accepted", "screen", 1, 0)
    (card := next(out.glob("*.toml"))).write_text(edited := "# Mine\n" + card.read_text("utf-8"), "utf-8")
    assert again(pilot=worlds.Pilot("broken", down)) == ("outage", "screen", 1, 0)
    easy = worlds.Pilot("clever", lambda world, budget: not asked.append((world.twin, budget)))
    assert again(pilot=easy) == ("rejected", "screen", 0, 1) and asked == [("original", 3)]
    assert again(cutoff="2026-06") == ("excluded", "window", 0, 0)
    assert again(cutoff="2026-05") == ("accepted", "screen", 1, 0) and card.read_text("utf-8") == edited
    assert [len(script.calls) for script in scripts] == [1, 1]
    (papers / "plain.tex").write_text(paper().replace("18.5", "17.5"), encoding="utf-8")
    assert again() == ("rejected", "extract", 0, 1)


def test_limits_defer_and_do_not_reject(tmp_path):
    papers, first = write_papers(tmp_path / "papers", "ab"), Access(extractor().model("a"), token_limit=50)
    result = worlds.curate(papers, tmp_path / "out", extractor=first, reviewer="mockllm/b", pilot=HARD, limit=1)
    assert [outcome.status for outcome in result.outcomes] == ["outage", "deferred"]
    assert "limit" in result.outcomes[0].reason


RETRACTION = [{"DOI": "10.5555/pulled", "type": "retraction"}]
WORKS = [
    *map(work, ["matched", "lookalike", "tabled", "early", "withdrawn", "sourceless", "blocked", "pulled", "recalled"]),
    work("notice", **{"update-to": RETRACTION}),
    work("marked", **{"updated-by": RETRACTION}),
    work("erratum", "Erratum: Drainage of foams"),
    work("online", **{"published-online": {"date-parts": [[2026, 4, 2]]}}),
]
PREPRINTS = [
    preprint("2605.00001v2", "matched"),
    preprint("2605.00002v1", "lookalike", doi=False),
    preprint("2605.00003v1", "tabled", doi=False),
    preprint("2605.00003v2", "tabled", doi=False),
    preprint("2512.00004v3", "early", first="2025-12-24"),
    preprint("2605.00005v2", "withdrawn", comment="Withdrawn, for an error in the data"),
    preprint("2605.00006v1", "sourceless"),
    preprint("2605.00007v1", "blocked"),
    preprint("2605.00008v1", "recalled"),
    preprint("2605.00008v2", "recalled", comment="This paper has been withdrawn"),
]


def window(server, **fields):
    addresses = {"crossref_url": server.url, "arxiv_url": server.url, "pause": 0}
    return worlds.Window("2026-05-01", "2026-09", ["1234-567x", "0000-0019"], **addresses | fields)


def test_a_window_is_listed_linked_and_frozen(tmp_path):
    (links := tmp_path / "links.csv").write_text(
        "doi,arxiv\n10.5555/TABLED,2605.00003v1\n10.5555/recalled,2605.00008v1"
    )
    scripts, out = (extractor(), reviewer()), tmp_path / "out"
    with services(WORKS, PREPRINTS) as server:
        server.faults = {"/src/2605.00006v1": (404, b""), "/src/2605.00007v1": (200, b"<html>Too many requests")}
        result, outcomes = curate(window(server, links=links), out, *scripts)
        assert server.requests[0][1]["filter"] == (
            "issn:0000-0019,issn:1234-567X,from-pub-date:2026-05-01,until-pub-date:2026-09-30"
        )
        assert {mark: (o.status, o.reason) for mark, o in outcomes.items()} == {
            "matched": ("accepted", ""),
            "tabled": ("accepted", ""),
            "lookalike": ("excluded", "no arXiv record was found with its DOI. Link it in a table."),
            "early": ("excluded", "its preprint date, 2025-12-24, is not after the cutoff, 2026-04-30"),
            "withdrawn": ("excluded", "its preprint is withdrawn"),
            "recalled": ("excluded", "its preprint is withdrawn"),
            "sourceless": ("excluded", "arXiv has no source of 2605.00006v1"),
            "blocked": ("outage", "what arXiv sent is not the whole source of 2605.00007v1"),
            "pulled": ("excluded", "it is retracted or withdrawn"),
            "marked": ("excluded", "it is retracted or withdrawn"),
            "notice": ("excluded", "it is not original research"),
            "erratum": ("excluded", "it is not original research"),
            "online": ("excluded", "its journal date, 2026-04-02, is outside the window"),
        }
        sources = [read_card(card).hidden.provenance.source for card in result.cards]
        assert [(s.title, s.arxiv, s.journal_date, s.preprint_date) for s in sources] == [
            ("Drainage of matched foams", "2605.00001v2", "2026-06-10", "2026-05-20"),
            ("Drainage of tabled foams", "2605.00003v1", "2026-06-10", "2026-05-20"),
        ]
        server.faults, server.requests = {}, []
        result, _ = curate(window(server, links=links), out, *scripts, earlier_preprints=True)
        assert sorted(path[5:] for path, _ in server.requests) == ["2512.00004v3", "2605.00006v1", "2605.00007v1"]
        assert len(result.cards) == len(scripts[0].calls) == 5


def test_services_that_fail_reject_nothing(tmp_path):
    with services(WORKS, PREPRINTS) as server:

        def again():
            return curate(window(server), tmp_path / "out", extractor(), reviewer())[0]

        server.faults = {"/works": (503, b"busy")}
        with pytest.raises(UnsatzError, match="Crossref did not list the window"):
            again()
        server.faults = {"/api/query": (503, b"busy")}
        for server.total, message in [(14, "only 13 of the window's 14"), (20_001, "the limit is 20,000")]:
            with pytest.raises(UnsatzError, match=message):
                again()
        server.total = None
        statuses = [outcome.status for outcome in again().outcomes if outcome.step != "census"]
        assert statuses == ["outage"] * 5 + ["deferred"] * 3


def test_a_bad_window_is_refused_before_any_request(tmp_path):
    with services([], []) as server:
        for change, message in [
            ({"journals": ["Foam Letters"]}, "named by its ISSN"),
            ({"last": "2026-04-01"}, "before it starts"),
            ({"arxiv_url": "folder"}, "starts with http"),
        ]:
            with pytest.raises(DataError, match=message):
                replace(window(server), **change)
        with pytest.raises(DataError, match="must start after the cutoff"):
            curate(window(server), tmp_path, extractor(), reviewer(), cutoff="2026-05")
        assert not server.requests
