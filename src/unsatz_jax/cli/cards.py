"""The public part of a card, for a person."""

from typing import Any

from unsatz_jax.cli.display import print_blocks
from unsatz_jax.worlds.card_summary import public_blocks


def print_public(card: dict[str, Any]) -> None:
    print_blocks(public_blocks(card))
