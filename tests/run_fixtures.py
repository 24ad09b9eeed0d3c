"""Saved runs and exams whose scores are known."""

import secrets
from pathlib import Path

from game_fixtures import LINE, experiment, family, final

from unsatz_jax.data.llm import Usage
from unsatz_jax.episodes import Episode, Terms
from unsatz_jax.episodes.exam.record import Checkpoint, Exam, Score, Variant
from unsatz_jax.episodes.judgement import RUBRIC
from unsatz_jax.episodes.transcript import Transcript

#: The Original and the Counterfactual of two families.
A, B = family(LINE).worlds
C, D = family(LINE, ('name = "line"', 'name = "other"')).worlds


def saved(folder, player, world, outcome="right", *, said="", records=(), **terms):
    """An episode that ends `right`, `wrong`, `garbled` or in an `outage`, or is left `unfinished`."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    seed, agreed = secrets.randbits(128), Terms(**terms)
    transcript, episode = Transcript(Path(folder, f"{secrets.token_hex(4)}.jsonl")), Episode(world, agreed, seed)
    transcript.start(world, agreed, seed, player)
    transcript.follow(episode, equivalence=False, notes={"said": said})
    if agreed.protocol == "adaptive" and not agreed.paper:
        episode.step(experiment(x=2, n=4))
    if outcome in ("right", "wrong"):
        episode.step(final(str(world.law) if outcome == "right" else f"y = 1.5*{_LAWS[world.twin]}"))
    while outcome == "garbled" and not episode.done:
        episode.step(said or "no JSON")
    for kind, record in [*records, *[("outage", {"message": said or "503"})] * (outcome == "outage")]:
        transcript.append(kind, record)
    return transcript


_LAWS = {"original": "2.71875*x*n", "counterfactual": "2.71875*x^2/1.37921*n"}


def used(cost):
    return "usage", Usage(1000, 100, cost).to_dict()


def judged(before, after, *labels, by="judge", quotation="So."):
    def marks(score):
        return {item: {"score": score, "quotation": quotation} for item in RUBRIC}

    failures = [{"label": label, "quotation": quotation} for label in labels]
    return "judgement", {"labelled_by": by, "before": marks(before), "after": marks(after), "failures": failures}


def score(composite):
    return Score("ok", "", composite, composite + 0.1, composite, composite - 0.1, 0.01) if composite else Score("bad")


def sat(folder, player, *composites, observations="twin", **fields):
    """An exam with a checkpoint for each composite, of which None cannot be graded."""
    checkpoints = [Checkpoint(i, 600.0 * i, "timer", "", "", score(c)) for i, c in enumerate(composites, 1)]
    fields = {"status": "finished", "latest": len(checkpoints) or None, "seeds": (0, 1, 2), "seconds": 3000.0} | fields
    Exam(player, Variant(observations), checkpoints=checkpoints, **fields).save(folder)
