"""Running kernels on a card, through CuPy."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import cupy
import jax
import numpy as np

from unsatz_jax.engine.gpu.launcher import Code, Gpu
from unsatz_jax.engine.shelf import Compilations

_MOST_WORKSPACE = 2**30  # bytes for one queue, unless a single item needs more
_kernels = Compilations()


def _loaded(text: str) -> Any:
    module = cupy.cuda.Module()
    module.load(text.encode())
    return module.get_function("run")


def _offsets(sizes: Sequence[int]) -> list[int]:
    """Where arrays of so many bytes begin in one allocation, and then its size."""
    return list(accumulate((-(-size // 256) * 256 for size in sizes), initial=0))


class CudaGpu(Gpu):
    """Queues of one card run side by side, so a slow item in one call does not leave the card idle."""

    def __init__(self, card: int) -> None:
        self._card = card
        with cupy.cuda.Device(card):
            self._stream = cupy.cuda.Stream(non_blocking=True)

    def run(self, code: Code, inputs: Sequence[Any], count: int) -> list[Any]:
        resident = [isinstance(x, jax.Array) for x in inputs]
        sent = [np.empty(0) if there else x for x, there in zip(inputs, resident, strict=True)]
        packed = np.empty((places := _offsets([x.nbytes for x in sent]))[-1], np.uint8)
        for x, place in zip(sent, places, strict=False):
            np.ndarray(x.shape, x.dtype, packed, place)[...] = x
        kinds = [((count, *shape), dtype) for shape, dtype in code.results]
        ends = _offsets([math.prod(shape) * dtype.itemsize for shape, dtype in kinds])
        with cupy.cuda.Device(self._card), self._stream:
            uploaded, found = cupy.asarray(packed), cupy.empty(ends[-1], np.uint8)
            addresses = [
                x.block_until_ready().unsafe_buffer_pointer() if there else uploaded.data.ptr + place
                for x, there, place in zip(inputs, resident, places, strict=False)
            ]
            self._start(code, [*addresses, *(found.data.ptr + place for place in ends[:-1])], count)
            if any(resident):
                parts = (cupy.ndarray(*kind, found.data + place) for kind, place in zip(kinds, ends, strict=False))
                return [jax.dlpack.from_dlpack(part) for part in parts]
            fetched = found.get()
        return [np.ndarray(*kind, fetched, place) for kind, place in zip(kinds, ends, strict=False)]

    def _start(self, code: Code, addresses: list[int], count: int) -> None:
        kernel = _kernels.once((code.text, self._card), lambda: _loaded(code.text))
        blocks = min(count, max(1, _MOST_WORKSPACE // max(code.workspace, 1)))
        workspace = cupy.empty(blocks * code.workspace, np.uint8)
        for first in range(0, count, blocks):
            arguments = (np.int32(first), *map(np.uint64, (workspace.data.ptr, *addresses)))
            kernel((min(blocks, count - first),), (code.threads,), arguments)
        done = cupy.cuda.Event(block=True, disable_timing=True)  # waiting for a stream would spin on a core
        done.record()
        done.synchronize()
