"""The discovery game's episodes: one state machine, and the interfaces that drive it."""

from typing import TYPE_CHECKING

from unsatz_jax.lazy import lazy_names

if TYPE_CHECKING:
    from unsatz_jax.episodes.episode import Episode as Episode
    from unsatz_jax.episodes.episode import Step as Step
    from unsatz_jax.episodes.game import Game as Game
    from unsatz_jax.episodes.game import Games as Games
    from unsatz_jax.episodes.judging import judge as judge
    from unsatz_jax.episodes.metrics import summarise as summarise
    from unsatz_jax.episodes.model_play import Access as Access
    from unsatz_jax.episodes.model_play import play_model as play_model
    from unsatz_jax.episodes.players import load_player as load_player
    from unsatz_jax.episodes.records import read_episodes as read_episodes
    from unsatz_jax.episodes.result import Result as Result
    from unsatz_jax.episodes.run import play as play
    from unsatz_jax.episodes.terms import Terms as Terms
    from unsatz_jax.episodes.transcript import replay as replay

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "episode": ("Episode", "Step"),
        "game": ("Game", "Games"),
        "judging": ("judge",),
        "metrics": ("summarise",),
        "model_play": ("Access", "play_model"),
        "players": ("load_player",),
        "records": ("read_episodes",),
        "result": ("Result",),
        "run": ("play",),
        "terms": ("Terms",),
        "transcript": ("replay",),
    },
)
