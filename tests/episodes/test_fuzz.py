"""Damaged actions get a reply, and leave a transcript that replays."""

import copy
import json
import random

import pytest
from game_fixtures import DECAY, LINE, experiment, family, final, paper_experiment, paper_final

from unsatz_jax.episodes import Episode, Terms
from unsatz_jax.episodes.transcript import Transcript

ODD = [
    None, True, 0, -1, 2.5, 1e308, -1e308, 5e-324, 10**400, float("nan"), "", "x", "\0", "\ud800", "1/0", "y = 9^9^9^9",
    "y = log(-x)", [], [[]], [None], [1, 1], [[0, 1], [0, 2]], [[0, "a"]], [[1e308, 1]], [10**400], [0.5] * 2000, {},
    {"": None}, {"op": "add"}, {"y": {"op": "power", "args": []}},
]  # fmt: skip
TREE = {"y": {"op": "multiply", "args": [{"op": "variable", "name": "x"}, {"op": "constant", "value": 2}]}}


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(action, rng):
    action = copy.deepcopy(action)
    if rng.random() < 0.15:
        text = json.dumps(action)
        cut = rng.randrange(len(text))
        return text[:cut] + rng.choice(['"', "{", "]", "9", "e9", "-"]) + text[cut + rng.randrange(3) :]
    holder, key = rng.choice(list(places(action)))
    if rng.random() < 0.1:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD)
    return action


@pytest.mark.parametrize(
    ("card", "rules", "actions"),
    [
        (LINE, "standard", [experiment(x=2, n=4), final("y = 2*x*n"), final(TREE)]),
        (LINE, "paper", [paper_experiment(), paper_final("y = 2*x*n"), paper_final(TREE)]),
        (DECAY, "standard", [experiment([0.5, 1], x0=1, feed=[[0, 0.5], [0.7, 1]])]),
    ],
    ids=["standard", "paper", "dynamical"],
)
def test_damaged_actions_get_a_reply(tmp_path, card, rules, actions):
    rng, world, terms, statuses = random.Random(0), family(card).worlds[0], Terms(rules=rules), set()
    for number in range(60):
        episode, transcript = Episode(world, terms, number), Transcript(tmp_path / f"{number}.jsonl")
        transcript.start(world, terms, number, "fuzz")
        transcript.follow(episode, equivalence=False)
        while not episode.done and len(episode.history) < 6:
            reply = episode.step(damaged(rng.choice(actions), rng)).reply
            statuses.add(json.loads(json.dumps(reply, allow_nan=False))["status"])
        assert transcript.episode().history == episode.history
    assert {"VALID", "OUT_OF_RANGE", "FAILED"} <= statuses
