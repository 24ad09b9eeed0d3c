"""A result in lines, tables and code, written once for the terminal and the notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from unsatz_jax.language.notebook import card


class Lines(NamedTuple):
    lines: Sequence[str]


class Table(NamedTuple):
    rows: list[list[str]]


class Code(NamedTuple):
    text: str


Block = Lines | Table | Code


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def as_html(blocks: Iterable[Block]) -> str:
    return "".join(_html(block) for block in blocks if block[0])


def _html(block: Block) -> str:
    if isinstance(block, Code):
        return f"<pre>{escape(block.text)}</pre>"
    return card("", block.rows) if isinstance(block, Table) else card("", [], block.lines)
