import asyncio
import json
import logging
import random

import anyio
import inspect_ai
import pytest
from game_fixtures import DECAY, LINE, experiment, family, final, paper_experiment
from inspect_ai.model import ModelOutput, get_model
from scripted import scripted

from unsatz_jax.data.llm import Usage, json_in
from unsatz_jax.episodes import Access, play, play_model, read_episodes, replay
from unsatz_jax.errors import DataError

ACTIONS = [experiment(x=3, n=4), experiment(x=2, n=2), final("param a; y = a*x*n")]
ORIGINAL = family(LINE).worlds[0]


def linear(texts):
    return f"Let {{x}} vary.\n```json\n{json.dumps(ACTIONS[len(texts) // 2 - 1])}\n```"


def test_a_model_gets_the_scores_of_a_script_with_the_same_actions(tmp_path):
    calls = []
    episodes = play_model(family(LINE), scripted(linear, calls=calls), tmp_path / "model", seed=3, repeats=2)
    results = play(family(LINE), lambda _, turns: ACTIONS[len(turns)], tmp_path / "script", seed=3, repeats=2)
    assert [episode.result for episode in episodes] == results
    assert {(r.twin, r.weak_success) for r in results} == {("original", True), ("counterfactual", False)}
    assert {episode.usage for episode in episodes} == {Usage(300, 30, None)}
    assert episodes[0].turns[0]["said"].startswith("Let {x} vary.")
    assert not any(found.difference for found in replay(tmp_path / "model"))
    assert not any(secret in str(calls) for secret in ("2.71875", "counterfactual", "original", "1.37921"))
    assert (tmp_path / "model" / "logs").stat().st_mode & 0o077 == 0


def test_a_model_plays_a_dynamical_world(tmp_path):
    actions = [experiment([0.5, 1, 2], x0=1, feed=0), final("param k; x(0) = x0; dx/dt = feed - k*x")]
    quiet = family(DECAY, ("noise = 0.01", "noise = 0"))
    episodes = play_model(quiet, scripted(lambda texts: actions[len(texts) // 2 - 1]), tmp_path)
    assert [episode.result.weak_success for episode in episodes] == [True, True]


@pytest.mark.parametrize("garbled", ["", "I think so.", '{"kind": "final", "final": {', "\ud800\0", "[" * 300_000])
def test_garbled_replies_are_the_players_failure(tmp_path, garbled):
    (episode,) = play_model(ORIGINAL, scripted(lambda _: garbled), tmp_path)
    assert [turn["reply"]["status"] for turn in episode.turns] == ["MALFORMED"] * 3 + ["FAILED"]
    assert (episode.result.status, episode.failure_labels, episode.outage) == ("invalid_action", ["F1"], "")


def test_an_outage_is_no_failure_and_the_run_resumes_at_its_turn(tmp_path):
    def failing(texts):
        if len(texts) > 4:
            raise ConnectionError("the service is down")
        return linear(texts)

    (episode,) = play_model(ORIGINAL, scripted(failing), tmp_path)
    assert (episode.result.status, episode.failure_labels, len(episode.turns)) == ("outage", [], 2)
    assert episode.outage == "ConnectionError: the service is down"
    calls = []
    (episode,) = play_model(ORIGINAL, scripted(linear, calls=calls), tmp_path)
    assert (episode.result.weak_success, episode.outage, episode.usage.input_tokens) == (True, "", 300)
    assert [len(texts) for texts in calls] == [6]
    assert calls[0][2] == linear(calls[0][:2])
    assert play_model(ORIGINAL, scripted(failing), tmp_path) == [episode]
    with pytest.raises(DataError, match="differs in: player"):
        play_model(ORIGINAL, scripted(linear, "other"), tmp_path)


def test_no_key_reaches_a_transcript(tmp_path, monkeypatch):
    def refusing(_):
        raise PermissionError("neither sk-from-the-shell nor sk-as-an-option is valid")

    monkeypatch.setenv("SOME_API_KEY", "sk-from-the-shell")
    model = scripted(refusing)
    model.api.api_key = "sk-as-an-option"
    access = Access(model, config={"extra_headers": {"Authorization": "sk-in-a-header"}, "temperature": 0})
    (episode,) = play_model(ORIGINAL, access, tmp_path)
    assert episode.outage == "PermissionError: neither [key] nor [key] is valid"
    assert episode.player == "mockllm/model (temperature=0)"


def test_a_model_plays_inside_a_running_event_loop(tmp_path, capfd):
    async def cell():
        return play_model(ORIGINAL, scripted(linear), tmp_path)

    assert [episode.result.weak_success for episode in asyncio.run(cell())] == [True]
    assert capfd.readouterr().out == ""


def test_logging_is_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr("inspect_ai._util.logger._logHandler", {"handler": None})  # as in a new process
    root = logging.getLogger()
    before = root.level, root.handlers[:]
    play_model(ORIGINAL, scripted(linear), tmp_path)
    assert (root.level, root.handlers) == before


def test_a_provider_that_is_down_is_not_asked_for_every_episode(tmp_path):
    calls = []
    down = scripted(lambda _: 1 / 0, calls=calls)
    episodes = play_model(ORIGINAL, Access(down, max_connections=1), tmp_path, repeats=40)
    assert all(episode.outage for episode in episodes)
    assert 10 <= len(calls) < 40


@pytest.mark.parametrize(
    ("stop", "message"), [("model_length", "context window"), ("content_filter", "refused three times")]
)
def test_a_model_that_cannot_go_on_has_failed(tmp_path, stop, message):
    model = scripted(lambda _: ModelOutput.from_content("m", "No.", stop_reason=stop))
    (episode,) = play_model(ORIGINAL, model, tmp_path)
    assert (episode.failure_labels, episode.outage) == (["F1"], "")
    assert message in episode.result.message


def test_a_limit_counts_over_resumptions_and_ends_the_episode_for_good(tmp_path):
    once = scripted(lambda texts: linear(texts) if len(texts) == 2 else 1 / 0)
    play_model(ORIGINAL, Access(once, token_limit=300), tmp_path)
    (episode,) = play_model(ORIGINAL, Access(scripted(linear), token_limit=300), tmp_path)
    assert (episode.result.message, episode.failure_labels) == ("it reached its token limit", ["F1"])
    assert (len(episode.turns), episode.usage.input_tokens) == (2, 300)
    assert play_model(ORIGINAL, scripted(linear), tmp_path) == [episode]


def test_prices_give_a_cost_and_a_cost_limit(tmp_path):
    prices = tmp_path / "prices.yaml"
    prices.write_text("mockllm/priced: {input: 1000, output: 5000, input_cache_write: 0, input_cache_read: 0}")
    (episode,) = play_model(ORIGINAL, Access(scripted(linear, "priced"), prices=prices, cost_limit=0.2), tmp_path / "a")
    assert episode.result.message == "it reached its cost limit"
    assert episode.usage.cost == pytest.approx(2 * (100 * 1000 + 10 * 5000) / 1e6)


def test_the_papers_unlimited_protocol_has_a_last_turn(tmp_path, monkeypatch):
    monkeypatch.setattr("unsatz_jax.episodes.game_task._MOST_TURNS", 5)
    (episode,) = play_model(ORIGINAL, scripted(lambda _: paper_experiment()), tmp_path, rules="paper")
    assert (episode.result.message, len(episode.turns)) == ("it reached its turn limit", 5)


def evaluated(tmp_path, model, task_args, **options):
    options |= {"log_dir": str(tmp_path / "logs"), "display": "none", "ctl_server": False}
    return inspect_ai.eval("unsatz_jax/game", model=model, task_args=task_args | {"out": str(tmp_path)}, **options)[0]


def test_the_registered_task_selects_worlds_and_terms(tmp_path):
    def first_branch(texts):
        return final(json.loads(texts[1])["branches"][0]["tree"])

    terms = {"rules": "paper", "setting": "identification", "protocol": "prior-only", "repeats": 2}
    portfolio = {"portfolio": paper_experiment()["portfolio"]}

    def reply(texts):
        return portfolio | {"kind": "final", "final": first_branch(texts)["final"] | {"explanation": "The first."}}

    log = evaluated(tmp_path, scripted(reply), terms | {"worlds": ["pendulum"], "twin": "original"})
    assert sorted(sample.id for sample in log.samples) == ["pendulum.original.1", "pendulum.original.2"]
    assert {score.name: score.metrics["mean"].value for score in log.results.scores}["strict_success"] == 1
    assert {episode.player for episode in read_episodes(tmp_path)} == {"mockllm/model"}


def test_a_time_limit_is_the_players_failure(tmp_path):
    async def slow(*_):
        await anyio.sleep_forever()

    log = evaluated(tmp_path, get_model("mockllm/slow", custom_outputs=slow), {"worlds": "pendulum"}, time_limit=2)
    assert [episode.result.message for episode in read_episodes(tmp_path)] == ["it reached its time limit"] * 2
    assert log.results.scores[0].metrics["mean"].value == 0


def test_a_wrong_model_is_named_and_leaves_nothing(tmp_path):
    with pytest.raises(DataError, match="cannot use nobody/nothing"):
        play_model(ORIGINAL, "nobody/nothing", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ('I tried {"kind": 1}, so: {"kind": 2} with {"x": 3}.', '{"kind": 2}'),
        ('Since {"a" is open: {"kind": "}{"}', '{"kind": "}{"}'),
        ('{"kind": 1} and then {"kind": {"x": 1}, ', '{"kind": {"x": 1}, '),
        ("Nothing {here}.", "Nothing {here}."),
    ],
)
def test_the_last_action_in_a_reply_counts(reply, found):
    assert json_in(reply, "kind") == found


def test_an_action_is_found_after_any_prose():
    rng, action = random.Random(0), json.dumps(ACTIONS[0], indent=1)
    for _ in range(300):
        prose = "".join(rng.choices(["{", "}", "x^{2}", '{"a": 1}', " word ", "\n", "```", "[", "\\"], k=30))
        assert json_in(f"{prose}.\n{action}\n{prose}", "kind") == action
