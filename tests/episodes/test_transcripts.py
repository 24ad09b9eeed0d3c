import json
from pathlib import Path

import pytest
from full_disk import room_for
from game_fixtures import DECAY, LINE, NOISY, experiment, family, final

from unsatz_jax import DataError
from unsatz_jax.episodes import Game, Games, Terms, play, replay, summarise
from unsatz_jax.episodes.run import open_run
from unsatz_jax.episodes.transcript import Transcript


def player(briefing, history):
    if briefing["time"]:
        turns = [experiment([1, 2, 3], x0=1, feed=[[0, 0], [1, 1]]), final("param k; x(0) = x0; x' = feed - k*x")]
    else:
        turns = [experiment(x=2, n=1), "oops\n\ud800", experiment(x=3, n=4), final("param a; y = a*x*n")]
    return turns[len(history)]


def files(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.jsonl"))}


def test_transcripts_replay_to_the_same_scores_without_the_cards(tmp_path):
    results = play([family(LINE), family(DECAY), family(NOISY)], player, tmp_path, noise=0.05)
    replays = replay(tmp_path)
    assert [found.result for found in replays] == results and not any(found.difference for found in replays)
    assert {result.status for result in results} == {"scored"} and len(results) == 6
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.glob("*.json*"))


@pytest.mark.parametrize("as_text", [False, True])
def test_an_action_near_the_size_limit_replays(tmp_path, as_text):
    wordy = {"kind": "final", "final": {"program": "x*n", "explanation": "é" * 130_000}}
    terse = '{"kind":"experiment","experiment":{"times":[' + ",".join(["1e9"] * 60_000) + "]}}"
    turns = [terse, json.dumps(wordy, ensure_ascii=False) if as_text else wordy]
    (result,) = play(family(LINE).worlds[0], lambda _, history: turns[len(history)], tmp_path)
    assert result.status == "scored" and replay(tmp_path)[0].result == result


def test_a_transcript_of_format_1_still_replays():
    replays = replay(Path(__file__).with_name("format_1"))
    assert [found.difference for found in replays] == [""] * 3 and all(found.result.ps > 0 for found in replays)


def test_a_run_that_is_cut_at_any_point_resumes_to_the_same_transcripts(tmp_path):
    expected = play(family(LINE), player, tmp_path, noise=0.05)
    whole = files(tmp_path)
    first, second = (tmp_path / name for name in whole)
    ends = [i + 1 for i, byte in enumerate(whole[first.name]) if byte == ord("\n")]
    for cut in [*ends, *(end - 1 for end in ends[:-1]), *(end + 30 for end in ends[:-1])]:
        first.write_bytes(whole[first.name][:cut])
        second.unlink()
        assert play(family(LINE), player, tmp_path, noise=0.05) == expected and files(tmp_path) == whole


def test_a_failing_player_leaves_failures_that_can_be_resumed(tmp_path):
    results = play(family(LINE), lambda b, history: 1 / 0 if history else player(b, history), tmp_path, repeats=2)
    assert {(r.status, r.turns) for r in results} == {("unfinished", 1)} and "ZeroDivisionError" in results[0].message
    assert [(s.episodes, s.weak_esr.percent, s.f1_percent) for s in summarise(results)] == [(2, 0, 100)] * 2
    assert {r.status for r in play(family(LINE), player, tmp_path, repeats=2)} == {"scored"}


def test_a_folder_holds_one_run_at_a_time(tmp_path):
    play(family(LINE), player, tmp_path, seed=1)
    whole = files(tmp_path)
    for worlds, options, cause in (
        ("pendulum", {}, "worlds"),
        (None, {"budget": 9}, "budget"),
        (None, {"seed": 2}, "seed"),
    ):
        with pytest.raises(DataError, match=f"differs in: {cause}"):
            play(worlds or family(LINE), player, tmp_path, **options)
    held = open_run(family(LINE), tmp_path, Terms(), player="python", repeats=1, seed=None, both=True)
    with held, pytest.raises(DataError, match="another run"):
        play(family(LINE), player, tmp_path)
    assert files(tmp_path) == whole


def test_a_full_disk_leaves_no_part_of_a_line(tmp_path):
    (transcript := Transcript(tmp_path / "one.jsonl")).start(family(LINE).worlds[0], Terms(), 0, "python")
    with pytest.raises(DataError, match="cannot write"), room_for(transcript.path.stat().st_size + 10):
        transcript.append("outage", {"message": "the first"})
    transcript.append("outage", {"message": "the second"})
    assert transcript.read()[1] == [{"type": "outage", "message": "the second"}]


def test_a_turn_that_met_a_full_disk_is_written_with_the_next(tmp_path):
    game = Game(family(LINE), out=tmp_path, noise=0.05)
    game.reset()
    (path,) = tmp_path.glob("*.jsonl")
    with pytest.raises(DataError, match="cannot write"), room_for(path.stat().st_size):
        game.step(experiment(x=2, n=1))
    game.step(experiment(x=3, n=4))
    game.step(final("y = x*n"))
    (found,) = replay(tmp_path)
    assert (found.result.attempts, found.difference) == (2, "")


def test_games_leave_transcripts_whose_equivalence_a_replay_adds(tmp_path):
    games = Games(family(LINE).worlds[0], 2, out=tmp_path)
    games.reset()
    games.step([final("2.71875*x*n"), None])
    assert {(r.result.status, r.result.strict_success, r.difference) for r in replay(tmp_path)} == {
        ("scored", True, ""),
        ("unfinished", False, ""),
    }


@pytest.mark.parametrize(
    ("line", "change", "cause"),
    [
        (0, {"format": 2}, "format is 2"),
        (0, {"format": "1"}, "format is '1'"),
        (0, {"twin": "counterfactual"}, "turn 1 does not get the reply"),
        (0, {"seed": "x"}, "damaged"),
        (1, {"reply": None}, "damaged"),
        (0, {"type": "turn"}, "not an episode's transcript"),
        (-1, {"ps": 0.25}, None),
    ],
)
def test_a_changed_transcript_is_noticed(tmp_path, line, change, cause):
    play(family(LINE).worlds[0], player, tmp_path)
    (path,) = tmp_path.glob("*.jsonl")
    records = list(map(json.loads, path.read_text().splitlines()))
    records[line] |= change
    path.write_text("\r\n".join(map(json.dumps, records)))
    if cause:
        with pytest.raises(DataError, match=cause):
            replay(path)
    else:
        assert "not 0.25" in replay(path)[0].difference
