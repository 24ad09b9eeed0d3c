"""Where the threads of a block must wait for each other."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Access(NamedTuple):
    buffer: Any
    writes: bool
    own: bool  # each thread touches only the elements whose position, modulo the threads, is its number


@dataclass
class Stage:
    """Work that needs no barrier within it."""

    start: Any
    accesses: frozenset[Access]
    waits_before: bool = False
    waits_after: bool = False


class Loop(NamedTuple):
    test: list[Event]
    body: list[Event]


class Choice(NamedTuple):
    branches: list[list[Event]]


type Event = Stage | Loop | Choice


def place_barriers(events: list[Event], pending: frozenset[Access] = frozenset()) -> frozenset[Access]:
    """Set `waits_before` where it is needed. `pending`, before and after, are the accesses since the last barrier."""
    for event in events:
        if isinstance(event, Stage):
            event.waits_before |= any(_clash(earlier, later) for earlier in pending for later in event.accesses)
            pending = event.accesses | (frozenset() if event.waits_before else pending)
            pending = frozenset() if event.waits_after else pending
        elif isinstance(event, Choice):
            pending = frozenset().union(*(place_barriers(branch, pending) for branch in event.branches))
        else:
            while not (again := place_barriers([*event.test, *event.body], pending)) <= pending:
                pending |= again
            pending = place_barriers(event.test, pending)
    return pending


def _clash(earlier: Access, later: Access) -> bool:
    return earlier.buffer is later.buffer and (earlier.writes or later.writes) and not (earlier.own and later.own)
