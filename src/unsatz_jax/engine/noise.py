"""NumPy's stream of standard normals, in blocks. It is the same on every device, and serves any number of models."""

import threading
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from jax import Array, lax

from unsatz_jax.engine.schedule import Floats


def lanes_for(paths: int) -> int:
    """Rows of whole, aligned vectors are faster. The spare lanes run like the others, and are ignored."""
    return paths if paths < 8 else -(-paths // 32) * 32


def aligned(size: int) -> Floats:
    """An empty array that JAX reads on a CPU without copying it."""
    spare = np.empty(size + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][:size]


def draws_at(noise: Array, offset: Any, paths: Any, lanes: int) -> Callable[[Any], Array]:
    """The rows of a draw of `standard_normal((rows, paths))` that starts at `offset` in a flat block."""
    return lambda row: lax.dynamic_slice(noise, (offset + row * paths,), (lanes,), allow_negative_indices=False)


class Normals:
    """Block i holds the stream from i × `size` on, with `overlap` more, so that no step straddles two blocks.

    The first `keep` blocks are drawn only once, whoever reads them.
    """

    def __init__(self, generator: np.random.Generator, size: int, overlap: int, keep: int = 0) -> None:
        self.size, self.overlap, self._keep = size, overlap, keep
        self._generator, self._lock = generator, threading.Lock()
        self._kept: list[Floats] = []

    def _after(self, block: Floats | None, generator: np.random.Generator) -> Floats:
        following, known = aligned(self.size + self.overlap), 0 if block is None else self.overlap
        if block is not None:
            following[:known] = block[self.size :]
        generator.standard_normal(out=following[known:])
        return following

    def _kept_block(self, index: int) -> Floats:
        if index >= len(self._kept):
            with self._lock:
                while index >= len(self._kept):
                    self._kept.append(self._after(self._kept[-1] if self._kept else None, self._generator))
        return self._kept[index]

    def reader(self) -> Callable[[int], Floats]:
        """A function that gives blocks by their numbers, which must never fall."""
        reached, block, generator = self._keep - 1, None, None

        def read(index: int) -> Floats:
            nonlocal reached, block, generator
            if index < self._keep:
                return self._kept_block(index)
            if generator is None:
                block = self._kept_block(reached) if self._keep else None
                generator = deepcopy(self._generator)
            while block is None or reached < index:
                reached, block = reached + 1, self._after(block, generator)
            return block

        return read
