"""Standard normals from NumPy, in blocks. A stream is the same on every device, and serves any number of models."""

import threading
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from jax import Array, lax

from unsatz_jax.engine.schedule import Floats

_PICKS_AT_ONCE = 2**15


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


@cache
def _quantiles() -> Floats:
    lower = np.fromiter(map(NormalDist().inv_cdf, ((np.arange(2**15) + 0.5) / 2**16).tolist()), float)
    quantiles: Floats = np.append(lower, -lower) / np.sqrt(np.mean(lower**2))
    return quantiles


class Tabulated(np.random.Generator):
    """Its normals are picks among 65,536 quantiles, within ±4.3, which is several times faster.

    That serves an ensemble of which only the moments or the bulk matter.
    """

    def standard_normal(self, size: int = 0, *, out: Floats | None = None) -> Floats:  # type: ignore[override]
        out = aligned(size) if out is None else out
        for first in range(0, len(out), _PICKS_AT_ONCE):
            part = out[first : first + _PICKS_AT_ONCE]
            picks = self.bit_generator.random_raw(-(-len(part) // 4)).view(np.uint16)
            _quantiles().take(picks[: len(part)], out=part, mode="clip")  # which, unlike the default, copies nothing
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return Tabulated, (self.bit_generator,)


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
