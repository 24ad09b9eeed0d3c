"""Episodes by reset and step, one at a time or many at once, for reinforcement learning."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unsatz_jax.analysis.options import check_whole, private_seed
from unsatz_jax.data.files import PathLike, reporting
from unsatz_jax.episodes.display import Listing
from unsatz_jax.episodes.episode import Episode, Step
from unsatz_jax.episodes.result import Result
from unsatz_jax.episodes.run import episode_seed
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.episodes.transcript import Transcript
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.catalog import WorldsLike, load_worlds


class Games:
    """`count` episodes side by side. Each reset draws their worlds, and their private seeds, anew.

    Args:
        out: a folder that gets each episode's transcript.
        seed: makes the draws repeatable. Keep it from the player.
        terms: `rules`, `setting`, `protocol`, `budget` and `noise`.
    """

    def __init__(
        self, worlds: WorldsLike, count: int, *, out: PathLike | None = None, seed: int | None = None, **terms: Any
    ) -> None:
        self.worlds, self.count, self.terms = load_worlds(worlds), count, Terms.of(**terms)
        check_whole(count=count)
        if count < 1 or not self.worlds:
            raise DataError("games need at least one world and one episode")
        self.episodes: list[Episode] = []
        self._out, self._rng = out, np.random.default_rng(private_seed(seed))

    def reset(self) -> list[dict[str, Any]]:
        """Start new episodes, and give their briefings."""
        drawn = self._rng.integers(len(self.worlds), size=self.count)
        self.episodes = [Episode(self.worlds[i], self.terms, episode_seed(self._rng)) for i in drawn]
        if self._out is not None:
            with reporting("write", self._out):
                Path(self._out).mkdir(parents=True, exist_ok=True)
            for episode in self.episodes:
                transcript = Transcript(Path(self._out, f"{episode.world.card.name}-{secrets.token_hex(8)}.jsonl"))
                transcript.start(episode.world, self.terms, episode.seed, "python")
                transcript.follow(episode, equivalence=False)
        return [episode.briefing for episode in self.episodes]

    def _started(self) -> list[Episode]:
        if not self.episodes:
            raise DataError("call reset first")
        return self.episodes

    def step(self, actions: Sequence[object]) -> list[Step]:
        """An action for each episode. One that is over, or whose action is None, gets an empty reply and no reward."""
        if len(actions) != len(self._started()):
            raise DataError(f"there are {self.count} episodes, but {len(actions)} actions")
        return [
            Step({}, 0.0, episode.done) if episode.done or action is None else episode.step(action)
            for episode, action in zip(self.episodes, actions, strict=True)
        ]

    def results(self, *, equivalence: bool = True) -> list[Result]:
        return Listing(episode.result(equivalence=equivalence) for episode in self._started())


class Game:
    """One episode at a time. It takes the arguments of `Games`, but for the count."""

    def __init__(self, worlds: WorldsLike, **options: Any) -> None:
        self._games = Games(worlds, 1, **options)

    @property
    def episode(self) -> Episode:
        return self._games._started()[0]

    def reset(self) -> dict[str, Any]:
        return self._games.reset()[0]

    def step(self, action: object) -> Step:
        return self.episode.step(action)

    def fit(self, draft: object) -> dict[str, Any]:
        return self.episode.fit(draft)

    def result(self, *, equivalence: bool = True) -> Result:
        return self.episode.result(equivalence=equivalence)
