"""The Euler-Maruyama steps between given times, in stretches that one kernel call can take."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unsatz_jax.engine.schedule import Flags, Floats, Integers
from unsatz_jax.errors import DataError

MAX_STEPS = 50_000_000


def steps_between(spans: Floats, step: float) -> Integers:
    """How many equal steps of at most `step` cover each span."""
    pieces = np.ceil(spans / step * (1 - 1e-9)).clip(min=1)
    if pieces.sum() > MAX_STEPS:
        raise DataError(f"a step of {step:g} needs more than the limit of {MAX_STEPS:,} steps. Pass a larger --dt.")
    return pieces.astype(np.intp)


@dataclass(frozen=True)
class Stretch:
    """The arrays have one entry for each step, and repeat the last up to the stretch's capacity."""

    count: int
    block: int  # of the noise
    index: Integers  # counted from the timeline's start
    leg: Integers
    time: Floats  # at the step's start
    length: Floats
    departs: Flags  # whether it is its leg's first
    arrives: Flags  # whether it is its leg's last; never in the padding
    offset: Integers  # of its draws, within the block


class Timeline:
    """Each leg, from one time to the next, is cut into equal steps of at most `step`.

    From `first_draw` on, a step takes `draws` normals unless it has no length, and an arrival `arrival_draws` more.
    """

    def __init__(self, times: Floats, step: float, first_draw: int, draws: int, arrival_draws: int = 0) -> None:
        self.times, self.spans = times, np.diff(times)
        self.pieces = steps_between(self.spans, step)
        self.draws = np.where(self.spans > 0, draws, 0)
        self._first_step = np.append(0, np.cumsum(self.pieces))
        self._first_draw = first_draw + np.append(0, np.cumsum(self.pieces * self.draws + arrival_draws))
        self.last_draw = int(self._first_draw[-1])

    def stretches(
        self, capacity: int, block_size: int, legs: range | None = None, most_legs: int = MAX_STEPS
    ) -> Iterator[Stretch]:
        first, end = self._first_step[[0, -1] if legs is None else [legs.start, legs.stop]]
        while first < end:
            index = np.arange(first, first + capacity).clip(max=end - 1)
            leg = np.searchsorted(self._first_step, index, side="right") - 1
            piece = index - self._first_step[leg]
            offset = self._first_draw[leg] + piece * self.draws[leg]
            block = int(offset[0]) // block_size
            in_block = np.searchsorted(offset, (block + 1) * block_size)
            count = int(min(end - first, in_block, np.searchsorted(leg, leg[0] + most_legs)))
            spans, pieces = self.spans[leg], self.pieces[leg]
            arrives = (piece + 1 == pieces) & (np.arange(capacity) < count)
            time = self.times[leg] + spans * piece / pieces
            yield Stretch(
                count, block, index, leg, time, spans / pieces, piece == 0, arrives, offset - block * block_size
            )
            first += count
