"""Letting a language model play."""

from collections.abc import Callable
from typing import Any

from unsatz_jax.data.files import PathLike
from unsatz_jax.data.llm import Access as Access
from unsatz_jax.data.llm import ModelLike
from unsatz_jax.episodes.display import Listing
from unsatz_jax.episodes.records import Recorded, recorded
from unsatz_jax.episodes.run import open_run
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.catalog import WorldsLike
lazy from unsatz_jax.episodes.game_task import game_task


def play_model(
    worlds: WorldsLike, model: ModelLike, out: PathLike | None = None, *, repeats: int = 1, seed: int | None = None,
    name: str | None = None, progress: Callable[[int, int], None] | None = None, **terms: Any,
) -> list[Recorded]:  # fmt: skip
    """Let a model play each world, through Inspect AI. The same call resumes a run, and retries its outages.

    Args:
        model: PROVIDER/NAME, a model of Inspect's, or an `Access`, which adds limits and settings.
        out: for the transcripts, with Inspect's logs in `logs` below it.
        name: of the player; by default, the model's.
        terms: `rules`, `setting`, `protocol`, `budget` and `noise`.
    """
    access, agreed = Access.of(model), Terms.of(**terms)
    opened = access.ready()

    with open_run(worlds, out, agreed, player=name or access.label, repeats=repeats, seed=seed, both=True) as run:
        is_open = not all(transcript.recorded_result() for transcript in run.transcripts)
    log = opened.evaluate(game_task(run, agreed.paper, progress), run.folder / "logs") if is_open else None
    episodes = Listing(map(recorded, run.transcripts))
    troubled = {sample.metadata["transcript"]: sample.error for sample in (log and log.samples) or () if sample.error}
    for episode in episodes:
        if (error := troubled.get(str(episode.path))) and not episode.outage:
            raise DataError(f"{episode.path} could not be played: {error.message}")
    return episodes
