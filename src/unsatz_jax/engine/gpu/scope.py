"""The values of one body while it is translated, and the buffers that it may overwrite."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from unsatz_jax.engine.gpu.block import Block
from unsatz_jax.engine.gpu.tensors import Buffer, Tensor, held_in, uniform

WORTH_STORING = 12  # the cost above which a value is stored rather than computed again


class Scope:
    """`foreign` buffers hold values of the bodies around this one. `carried` ones are its loop's."""

    def __init__(self, block: Block, foreign: Iterable[Buffer] = (), carried: Iterable[Buffer] = ()) -> None:
        self.block, self._carried = block, set(carried)
        self._foreign = set(foreign) - self._carried
        self.values: dict[Hashable, Tensor] = {}  # those that later steps need
        self.held: set[Buffer] = set()  # by the step at hand

    @property
    def busy(self) -> set[Buffer]:
        return self._foreign.union(self._carried, self.held, *(x.buffers for x in self.values.values()))

    def buffer(self, shape: Sequence[int], dtype: Any) -> Buffer:
        self.held.add(buffer := self.block.buffer(math.prod(shape), dtype, self.busy))
        return buffer

    def copy(self, x: Tensor) -> Buffer:
        self.block.write(buffer := self.buffer(x.shape, x.dtype), x)
        return buffer

    def stored(self, x: Tensor) -> Tensor:
        return uniform(x.shape, x.dtype, self.block.number(x)) if x.size == 1 else held_in(self.copy(x), x.shape)

    def cheap(self, x: Tensor) -> Tensor:
        """For reading many times."""
        return self.stored(x) if x.cost > WORTH_STORING else x

    def claim(self, x: Tensor, others: Sequence[Tensor] = ()) -> Buffer:
        """A buffer with the elements of `x`, which neither `others` nor any later step reads."""
        home = x.home
        if (
            home is None
            or home in self._foreign
            or not self.block.is_working_memory(home)
            or any(home in other.buffers for other in others)
            or sum(value.size for value in self.values.values() if home in value.buffers) >= home.size
        ):
            return self.copy(x)
        self._vacate(home)
        return home

    def _vacate(self, buffer: Buffer) -> None:
        for name, value in self.values.items():
            if buffer in value.buffers:
                self.values[name] = self.stored(value)

    def overwrite(self, buffer: Buffer, x: Tensor, place: Callable[[Any], Any] | None = None) -> None:
        if x.home is buffer:
            return
        self.held |= x.buffers
        self._vacate(buffer)
        in_the_way = (buffer, False) in x.reads or (place is not None and buffer in x.buffers)
        self.block.write(buffer, self.stored(x) if in_the_way else x, place)
