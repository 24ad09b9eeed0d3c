import base64
import json
import re
import shutil
import zlib

import pytest
from game_fixtures import LINE, experiment, family, final
from run_fixtures import A, B, C, D, judged, sat, saved, score, used
from scipy import stats

from unsatz_jax.episodes import judge, play_model, read_episodes, summarise
from unsatz_jax.episodes.judgement import RUBRIC
from unsatz_jax.episodes.metrics import Mean, Rate, balanced_rate
from unsatz_jax.errors import DataError
from unsatz_jax.report import floor, reader, report_runs


def boards(folder, **options):
    return report_runs(folder, floor="none", **options).boards


def by_player(board):
    return {standing.player: standing for standing in board.standings}


def stories(page):
    """The text of each row of the page's reader, or None."""
    rows = json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])["rows"]
    return [row[-1] and zlib.decompress(base64.b64decode(row[-1])).decode() for row in rows]


def test_intervals_agree_with_scipy():
    values = [0.2, 0.5, 0.55, 0.4, 0.7]
    mean, expected = Mean.of(values), stats.ttest_1samp(values, 0).confidence_interval()
    assert (mean.value, mean.low, mean.high) == pytest.approx((0.47, *expected))
    assert Mean.of([0.3]) == Mean(0.3, None, None)
    assert Mean.of([0, 1]) == Mean(0.5, 0, 1)
    rate, expected = balanced_rate([True] * 5 + [False], "abcabc"), stats.binomtest(5, 6).proportion_ci(method="wilson")
    assert (rate.low / 100, rate.high / 100) == pytest.approx(tuple(expected))


def test_repeating_an_easy_world_gains_nothing(tmp_path):
    for world, outcome in [(A, "right")] * 9 + [(B, "garbled")]:
        saved(tmp_path, "repeater", world, outcome)
    (standing,) = boards(tmp_path)[0].standings
    assert (standing.successes, standing.weak_esr.percent, standing.ps.value) == pytest.approx((9, 50, 0.5))
    assert standing.weak_esr.low < Rate.counted(5, 10).low


def test_ranks_twins_and_the_lead_over_the_floor(tmp_path):
    played = {"all": "right right right right", "recall": "right garbled right garbled"}
    played |= {"same": played["recall"], "near": "right wrong right wrong", "fixed-search": "garbled " * 3 + "right"}
    for player, outcomes in played.items():
        for world, outcome in zip((A, B, C, D), outcomes.split(), strict=True):
            saved(tmp_path / player, player, world, outcome)
    (board,) = boards(tmp_path)
    ranks = [(s.player, s.rank) for s in board.standings]
    assert ranks == [("all", 1), ("near", 2), ("recall", 3), ("same", 3), ("fixed-search", None)]
    recall = by_player(board)["recall"]
    assert [twin.weak_esr.percent for twin in recall.twins.values()] == [100, 0]
    assert (recall.twin_gap.value, recall.ps_over_floor.value) == pytest.approx((1, 0.25))
    assert (board.compared_with, board.floor_missing) == ("fixed-search", ["prior-only", "adaptive-search"])
    rows = summarise(episode.result for episode in read_episodes(tmp_path / "near"))
    assert {row.twin: row.weak_esr for row in rows} == {k: v.weak_esr for k, v in board.standings[1].twins.items()}


@pytest.mark.parametrize(
    "terms", [{"rules": "paper"}, {"setting": "identification"}, {"protocol": "fixed"}, {"noise": 0.1}, {"budget": 3}]
)
def test_other_terms_are_never_pooled(tmp_path, terms):
    saved(tmp_path, "one", A)
    saved(tmp_path, "one", A, "garbled", **terms)
    assert sorted(board.standings[0].weak_esr.percent for board in boards(tmp_path)) == [0, 100]


def test_terms_that_mean_the_same_share_a_board(tmp_path):
    for terms in ({"rules": "paper", "protocol": "fixed"}, {"protocol": "prior-only"}):
        saved(tmp_path, "one", A, "garbled", **terms)
        saved(tmp_path, "two", A, "garbled", budget=4, **terms)
    assert [len(board.standings) for board in boards(tmp_path)] == [2, 2]


def test_players_are_compared_only_on_worlds_that_both_met(tmp_path):
    for player, world, outcome in [("x", A, "right"), ("x", B, "garbled"), ("y", A, "wrong"), ("y", C, "right")]:
        saved(tmp_path, player, world, outcome)
    shared, *own = boards(tmp_path)
    assert (shared.worlds, [(s.player, s.weak_esr.percent) for s in shared.standings]) == (
        ["line:original"], [("x", 100), ("y", 0)],
    )  # fmt: skip
    assert {board.standings[0].player: board.left_out for board in own} == {"x": {"y": 1}, "y": {"x": 1}}


def test_cards_that_share_only_a_name_are_different_worlds(tmp_path):
    saved(tmp_path, "x", A)
    saved(tmp_path, "y", family(LINE, ("2.71875", "3.5")).worlds[0])
    report = report_runs(tmp_path, floor="none")
    assert [board.left_out for board in report.boards] in ([{"y": 0}, {"x": 0}], [{"x": 0}, {"y": 0}])
    assert "share a name: line" in report.notes[0]


def test_failures_outages_explanations_and_cost(tmp_path):
    saved(tmp_path, "model", A, records=[used(1.0), used(0.5), judged(0, 1)])
    saved(tmp_path, "model", A, "wrong", records=[used(0.25), judged(0.5, 0.5, "F3", "F4")])
    saved(tmp_path, "model", A, "garbled", records=[judged(None, 0, "F4")])
    saved(tmp_path, "model", A, "unfinished")
    saved(tmp_path, "model", A, "outage", records=[used(0.25)])
    saved(tmp_path, "unpriced", A, "wrong", records=[used(None)])
    model, unpriced = boards(tmp_path)[0].standings
    assert (model.failures.failed, model.failures.judged, model.outages, model.unfinished) == (3, 2, 1, 1)
    assert model.failures.percent == pytest.approx({"F1": 200 / 3, "F2": 0, "F3": 100 / 3, "F4": 200 / 3, "F5": 0})
    assert (model.weak_esr.percent, model.weak_esr_without_outages.percent) == pytest.approx((20, 25))
    assert (model.usage.input_tokens, model.usage.cost, model.metered, unpriced.usage.cost) == (4000, 2, 3, None)
    e = model.explanations
    means = [mean.value for mean in (e.ses_before, e.ses, e.change, e.ses_of_successes, e.ses_of_failures)]
    assert means == pytest.approx([0.25, 0.5, 0.5, 1, 0.25])
    assert 0.9 < e.correlation_with_ps < 1
    assert (unpriced.explanations, unpriced.failures.percent["F1"], unpriced.failures.percent["F2"]) == (None, 0, None)


def test_a_curve_has_the_same_worlds_at_every_budget(tmp_path):
    for world, outcome, budget in [(A, "wrong", 2), (A, "right", 8), (B, "wrong", 8), (A, "right", None)]:
        saved(tmp_path, "model", world, outcome, budget=budget)
    saved(tmp_path, "model", A, budget=3, noise=0.1)
    (curve,) = report_runs(tmp_path, floor="none").curves
    assert curve.worlds == ["line:original"]
    assert [(point.budget, point.success.weak_esr.percent) for point in curve.points] == [(2, 0), (5, 100), (8, 100)]


def test_the_floor_is_played_where_it_is_missing_and_can_be_kept(tmp_path):
    for world in (A, B):
        saved(tmp_path / "model", "model", world, setting="identification", protocol="fixed")
    saved(tmp_path / "own", "prior-only", A, "garbled", setting="identification", protocol="fixed")
    (board,) = report_runs(tmp_path).boards
    prior = by_player(board)["prior-only"]
    assert (prior.episodes, prior.twins["original"].ps.value, board.floor_missing) == (2, 0, ["fixed-search"])
    assert prior.twins["counterfactual"].ps.value > 0

    first = report_runs(tmp_path, floor="all", keep_floor=tmp_path / "floor")
    assert by_player(first.boards[0])["fixed-search"].weak_esr.percent == 100
    cut, *whole = kept = sorted(tmp_path.glob("floor/*/*.jsonl"))
    cut.write_text(cut.read_text().split("\n")[0] + "\n")
    times = [path.stat().st_mtime_ns for path in whole]
    assert report_runs(tmp_path, floor="all", keep_floor=tmp_path / "floor").to_dict() == first.to_dict()
    assert (len(kept), [path.stat().st_mtime_ns for path in whole]) == (3, times)


def test_a_large_floor_waits_to_be_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(floor, "MOST_UNASKED", 0)
    saved(tmp_path, "model", A)
    report = report_runs(tmp_path)
    assert (report.boards[0].standings[0].ps_over_floor, "--floor prior-only" in report.notes[0]) == (None, True)
    assert report_runs(tmp_path, floor="prior-only").boards[0].standings[0].ps_over_floor.value > 0.8


def test_sources_count_once_and_runs_can_be_kept_apart(tmp_path):
    first = saved(tmp_path / "a" / "run", "mcp", A)
    saved(tmp_path / "b" / "run", "mcp", A, "wrong")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    (tmp_path / "programs.jsonl").write_text('{"id": 1}\n')
    report = report_runs([tmp_path, tmp_path / "b", first.path], floor="none")
    assert report.boards[0].standings[0].episodes == 2
    for note, part in zip(
        report.notes, ("programs.jsonl", "1 transcript(s) are exact copies", "--by-run"), strict=True
    ):
        assert part in note
    assert list(by_player(boards(tmp_path, by_run=True)[0])) == ["mcp (a/run)", "mcp (b/run)"]


def test_exams_rank_by_their_final_checkpoint_within_a_variant(tmp_path):
    sat(tmp_path / "1", "fell", 0.6, 0.3, ceiling=score(0.7), references={"reference": score(0.2)})
    sat(tmp_path / "2", "returned", 0.4, 0.1, latest=1)
    sat(tmp_path / "3", "returned", 0.9, status="outage")
    sat(tmp_path / "4", "uneven", 0.5)
    sat(tmp_path / "5", "uneven", status="failed_data")
    sat(tmp_path / "6", "waiting", 0.9, status="unfinished")
    sat(tmp_path / "7", "elsewhere", 0.9, observations="other")
    saved(tmp_path / "1" / "workspace", "planted by the agent", A)
    report = report_runs(tmp_path, tmp_path / "report.html")
    board, other = report.exams
    found = [(s.player, s.rank, s.composite and s.composite.value, s.failed, s.outages) for s in board.standings]
    expected = [("returned", 1, 0.4, 0, 1), ("fell", 2, 0.3, 0, 0), ("uneven", 3, 0.25, 1, 0)]
    assert found == [*expected, ("waiting", None, None, 0, 0)]
    fell = board.standings[1]
    assert (fell.best_checkpoint, fell.composite.high) == pytest.approx((0.6, 0.3 + 0.01 * stats.t.ppf(0.975, 2)))
    assert (board.ceiling.composite, list(board.references), other.ceiling) == (0.7, ["reference"], None)
    assert not report.boards
    assert len(json.loads(json.dumps(report.to_dict()))["exams"][0]["exams"]) == 6


def test_the_page_holds_the_turns_and_no_seed_law_or_path(tmp_path):
    fixed = saved(tmp_path / "run", "model", B, "garbled", said="x" * 30_000, protocol="fixed", budget=2)
    sat(tmp_path / "exam", "model", 0.4, world_seed=8675309123)
    report = report_runs(tmp_path, page := tmp_path / "report.html", floor="none")
    story = "".join(stories(page))
    assert "Given 2" in story and "[10,000 more characters" in story
    everything = page.read_text() + story + json.dumps(report.to_dict())
    for secret in (fixed.read()[0].seed, "8675309123", "1.37921", "2.71875", "1.6543", str(tmp_path)):
        assert secret not in everything


@pytest.mark.parametrize(
    "action", [{"kind": [], "portfolio": {"hypotheses": [1, {"a": 2}]}, "final": 3}, {"final": {"→ y": "z", "a": [[]]}}]
)
def test_any_action_can_be_read(tmp_path, action):
    saved(tmp_path, "model", A, "garbled", said=json.dumps(action))
    report_runs(tmp_path, page := tmp_path / "report.html", floor="none")
    blocks = dict(json.loads(stories(page)[0]))
    labels = [label for label, _ in blocks["Turn 2: unreadable · MALFORMED"]]
    assert len(labels) >= 4 and [label for label in labels if label[0] == "→"] == ["→ message"]


def test_players_share_a_page_that_is_full(tmp_path, monkeypatch):
    for player in "xxxyyy":
        saved(tmp_path, player, A)
    page = tmp_path / "report.html"
    sizes = [len(entry.story) for entry in report_runs(tmp_path, page, floor="none").entries]
    monkeypatch.setattr(reader, "MOST_PACKED", 2 * max(sizes))
    report_runs(tmp_path, page, floor="none")
    assert list(map(bool, stories(page))) == [True, False, False] * 2
    assert "The turns of 4 episodes do not fit" in page.read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"type": "turn"', '"type": turn', "line 2: this is not JSON"),
        ('"weak_success": true', '"weak_success": "true"', "weak_success"),
        ('"ps": 1.0', '"ps": NaN', "ps"),
        ('"ps": 1.0', '"ps": "1.0"', "ps"),
        ('"attempts": 1', '"attempts": -7', "attempts"),
        ('"twin": "original", "rules"', '"twin": "counterfactual", "rules"', "twin"),
    ],
)
def test_a_damaged_transcript_is_named(tmp_path, old, new, cause):
    path = saved(tmp_path, "model", A).path
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DataError, match=f"{path.name}.*{cause}"):
        report_runs(tmp_path, tmp_path / "report.html")


def test_an_exams_score_must_be_a_number(tmp_path):
    sat(tmp_path, "agent", 0.25)
    (tmp_path / "exam.json").write_text((tmp_path / "exam.json").read_text().replace("0.25", "NaN"))
    with pytest.raises(DataError, match="not finite"):
        report_runs(tmp_path)


def test_a_model_is_played_judged_and_reported(tmp_path):
    from scripted import scripted

    def reply(texts):
        action = experiment(x=3, n=4) if len(texts) <= 2 else final("y = 2.71875*x*n")
        action[action["kind"]]["intent" if len(texts) <= 2 else "explanation"] = "It is proportional."
        return f"Let me see. {json.dumps(action)}"

    marks = {item: {"score": 0.5, "quotation": "proportional"} for item in RUBRIC}
    verdict = {"before": marks, "after": marks, "failures": [{"label": "F2", "quotation": "proportional"}]}
    play_model(A.family, scripted(reply), tmp_path / "run")
    judge(tmp_path / "run", scripted(lambda _: verdict, "judge"))
    report = report_runs(tmp_path, page := tmp_path / "report.html")
    model, prior = report.boards[0].standings
    assert (model.player, model.rank, prior.player, report.notes) == ("mockllm/model", 1, "prior-only", [])
    assert (model.weak_esr.percent, model.strict_esr.percent, model.failures.percent["F2"]) == (50, 50, 100)
    assert (model.explanations.ses.value, model.usage.input_tokens) == (0.5, 400)
    twins = re.search(r"weak ESR: Original</th><th>weak ESR: Counterfactual.*?</tr>(.*?)</tr>", page.read_text())[1]
    assert re.findall("<b>(.*?)</b>", twins) == ["100%", "0%"]
    assert "Let me see." in stories(page)[0] and "model-labelled by mockllm/judge" in page.read_text()
