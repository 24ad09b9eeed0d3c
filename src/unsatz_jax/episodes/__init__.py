"""The discovery game's episodes: one state machine, and the interfaces that drive it."""

lazy from unsatz_jax.episodes.episode import Episode, Step
lazy from unsatz_jax.episodes.game import Game, Games
lazy from unsatz_jax.episodes.judging import judge
lazy from unsatz_jax.episodes.metrics import summarise
lazy from unsatz_jax.episodes.model_play import Access, play_model
lazy from unsatz_jax.episodes.players import load_player
lazy from unsatz_jax.episodes.records import read_episodes
lazy from unsatz_jax.episodes.result import Result
lazy from unsatz_jax.episodes.run import play
lazy from unsatz_jax.episodes.terms import Terms
lazy from unsatz_jax.episodes.transcript import replay

__all__ = [
    "Access", "Episode", "Game", "Games", "Result", "Step", "Terms", "judge", "load_player", "play", "play_model",
    "read_episodes", "replay", "summarise",
]  # fmt: skip
