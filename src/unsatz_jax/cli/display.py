"""Tables and progress in a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

from unsatz_jax.data.blocks import Block, Code, Table


def printable(text: str) -> str:
    """Users' text must not reach the terminal as control codes."""
    return "".join(character if character.isprintable() else " " for character in text)


def say(text: str, *, aside: bool = False) -> None:
    """What is said `aside` goes to standard error."""
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr if aside else sys.stdout)


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        print(printable("  ".join(map(str.ljust, cells, widths, strict=True))).rstrip())


def print_blocks(blocks: Iterable[Block]) -> None:
    for place, block in enumerate(block for block in blocks if block[0]):
        print(end="\n" * bool(place))
        if isinstance(block, Table):
            print_table(block.rows)
        elif isinstance(block, Code):
            say(block.text.rstrip())
        else:
            print(*map(printable, block.lines), sep="\n")


@contextmanager
def progress_bar(title: str, least: int = 0) -> Iterator[Callable[..., None]]:
    """A function of the work done and the work in all. The bar appears at its first call, if there is `least` to do."""
    bars: list[Any] = []

    def progress(done: int, total: int, label: str = title) -> None:
        if total >= least and not bars:
            bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
            bar.add_task(title, completed=done, total=total)
            bars.append(stack.enter_context(bar))
        for bar in bars:
            bar.update(bar.task_ids[0], completed=done, total=total, description=label)

    with ExitStack() as stack:
        yield progress
