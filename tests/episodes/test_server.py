import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from game_fixtures import LINE, paper_experiment
from mcp import Client, StdioServerParameters

from unsatz_jax.episodes import replay
from unsatz_jax.episodes.transcript import Transcript


@pytest.fixture
def session(tmp_path):
    """Starts `unsatz serve`, makes calls through the SDK's client, and gives the tools and each result."""
    (tmp_path / "line.toml").write_text(LINE)

    def run(world, *options, calls):
        arguments = ["serve", str(tmp_path / world), "--out", str(tmp_path / "run"), *options]
        command = str(Path(sys.executable).with_name("unsatz"))

        async def talk():
            async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as client:
                return await client.list_tools(), [await client.call_tool(*call) for call in calls]

        return asyncio.run(talk())

    return run


def test_an_agent_plays_across_a_restart_and_learns_nothing_hidden(session, tmp_path):
    probes = [
        ("read_card", {}),
        ("fit_draft", {"program": "param a; y = a*x"}),
        ("experiment", {"controls": {"x": 1, "n": 4}}),
        ("experiment", {"controls": {"x": 3, "n": 4}}),
        ("experiment", {"controls": {"x": 30, "n": 4}}),
        ("experiment", {"controls": {"slop": 1}}),
        ("experiment", {"controls": 5}),
        ("fit_draft", {"program": "y = slop*reac*x"}),
        ("fit_draft", {"program": "y = log(x - 2)"}),
        ("submit", {"answer": {"outputs": {"y": {"var": "reac"}}}}),
        ("read_law", {}),
    ]
    tools, before = session("line.toml:counterfactual", calls=probes)
    assert {tool.name for tool in tools.tools} == {"read_card", "experiment", "fit_draft", "submit"}
    assert [i for i, result in enumerate(before) if result.is_error] == [1, 6, 7, 10]

    draft = "param a, p; y = a*n*x^p"
    calls = [("read_card", {}), ("fit_draft", {"program": draft}), ("submit", {"answer": draft}), *probes[:3]]
    _, after = session("line.toml:counterfactual", calls=calls)
    card, fit, accepted = (result.structured_content for result in after[:3])
    assert (len(card["history"]), card["budget_left"]) == (5, 1)
    assert fit["params"]["p"] == pytest.approx(2, abs=0.02) and accepted["status"] == "ACCEPTED"
    assert all(result.is_error and "over" in result.content[0].text for result in after[3:])

    (found,) = replay(tmp_path / "run")
    assert found.result.weak_success and not found.difference
    episode = Transcript(found.path).episode()
    hidden = ["slope", "reach", "2.7187", "1.3792", "1.6543", "2.7891", "squared", "counterfactual", "original"]
    hidden += [
        str(episode.seed)[:12],
        f"{found.result.ps:.6f}"[:-1],
        *(str(x)[:9] for x in episode._test.trials.inputs["x"]),
    ]
    seen = json.dumps([each.model_dump(mode="json") for each in (tools, *before, *after)]).lower()
    assert [secret for secret in hidden if secret in seen.replace("reached", "")] == []


def test_the_papers_rules_and_several_episodes(session, tmp_path):
    action = paper_experiment()
    block = {key: value for key, value in action["experiment"].items() if key != "replicates"}
    calls = [("experiment", block | action["portfolio"]), ("submit", {"answer": "y = x"}), ("submit", {"answer": "x"})]
    _, results = session("line.toml", "--rules", "paper", "--repeats", "2", calls=[*calls, ("read_card", {})])
    assert [result.structured_content["status"] for result in results[:2]] == ["VALID", "FAILED"]
    assert "read_card for the next" in results[2].content[0].text and results[3].structured_content["history"] == []
    assert [found.result.status for found in replay(tmp_path / "run")] == ["invalid_action", "unfinished"]
