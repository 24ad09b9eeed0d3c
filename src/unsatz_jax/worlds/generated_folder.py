"""Fresh worlds as a folder of cards, which an interrupted run goes on to fill."""

from collections.abc import Callable
from pathlib import Path

from unsatz_jax.analysis.options import private_seed
from unsatz_jax.data.files import PathLike
from unsatz_jax.data.journal import Journal
from unsatz_jax.data.resuming import key_for
from unsatz_jax.worlds.catalog import WorldsLike, write_card
from unsatz_jax.worlds.generation import base_cards, fresh_cards


def generate_into(
    folder: PathLike, count: int, bases: WorldsLike = "all", *, seed: int | None = None, processes: int = 1,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:  # fmt: skip
    """Write the cards of `generate`. Until the last is written, a journal in the folder holds the seed."""
    cards, journal, drawn = base_cards(count, bases), Journal(Path(folder, "generate")), private_seed(seed)
    job = key_for(cards, seed)
    drawn, first = journal.open().get(job, (drawn, 0))
    journal.add({job: (drawn, first)})
    for done, card in enumerate(fresh_cards(cards, drawn, range(first, count), processes), first + 1):
        write_card(card, Path(folder, f"{card.name}.toml"))
        journal.add({job: (drawn, done)})
        progress(done, count)
    journal.discard()
