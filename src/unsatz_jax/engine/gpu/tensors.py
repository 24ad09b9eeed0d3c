"""Arrays as recipes for their elements. Nothing is computed until one is stored, so chains of operations fuse."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsatz_jax.engine.gpu.arithmetic import BYTE, FLAG, INDEX, apply, converted, type_of

Shape = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    pointer: Any
    size: int
    dtype: np.dtype[Any]
    traffic: float = 0.0  # elements moved, with those in loops counted many times

    def _address(self, b: Any, position: Any) -> tuple[Any, Any]:
        cell = BYTE if self.dtype == bool else type_of(self.dtype)
        return b.gep(self.pointer, [position], inbounds=True, source_etype=cell), cell

    def load(self, b: Any, position: Any) -> Any:
        address, cell = self._address(b, position)
        return converted(b, b.load(address, typ=cell), type_of(self.dtype))

    def store(self, b: Any, position: Any, value: Any) -> None:
        b.store(b.zext(value, BYTE) if value.type == FLAG else value, self._address(b, position)[0])


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: Shape
    dtype: np.dtype[Any]
    at: Callable[[Any, Any], Any]  # emits the element at a position in row-major order, given the builder
    reads: frozenset[tuple[Buffer, bool]] = frozenset()  # each with whether it is read at that same position
    cost: int = 0
    home: Buffer | None = None  # the buffer that holds just this

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def buffers(self) -> set[Buffer]:
        return {buffer for buffer, _ in self.reads}


def uniform(shape: Shape, dtype: Any, value: Any) -> Tensor:
    return Tensor(shape, np.dtype(dtype), lambda b, position: value)


def held_in(buffer: Buffer, shape: Shape) -> Tensor:
    return Tensor(shape, buffer.dtype, buffer.load, frozenset({(buffer, True)}), 1, buffer)


def rearranged(shape: Shape, at: Callable[[Any, Any], Any], sources: Sequence[Tensor], times: int = 1) -> Tensor:
    """A tensor that reads each of its sources so many `times`, at any positions."""
    reads = frozenset((buffer, False) for source in sources for buffer in source.buffers)
    return Tensor(shape, sources[0].dtype, at, reads, times * sum(source.cost for source in sources) + times - 1)


def mapped(shape: Shape, dtype: Any, function: Callable[..., Any], sources: Sequence[Tensor], cost: int) -> Tensor:
    sources = [broadcast(x, shape, range(len(shape) - len(x.shape), len(shape))) for x in sources]
    return Tensor(
        shape,
        dtype,
        lambda b, position: function(b, *(source.at(b, position) for source in sources)),
        frozenset().union(*(source.reads for source in sources)),
        cost + sum(source.cost for source in sources),
    )


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _runs(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """The length and stride of each axis, with neighbours that continue each other taken as one."""
    runs: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if runs and runs[-1][1] == length * stride:
            runs[-1] = (runs[-1][0] * length, stride)
        elif length > 1:
            runs.append((length, stride))
    return runs


def strided(b: Any, position: Any, shape: Sequence[int], strides: Sequence[int], offset: Any = None) -> Any:
    """`offset`, plus the coordinates of a position in `shape` times `strides`."""
    runs = _runs(shape, strides)
    for i, ((length, stride), inner) in enumerate(zip(runs, strides_of([n for n, _ in runs]), strict=True)):
        if stride:
            term = b.udiv(position, INDEX(inner)) if inner > 1 else position
            term = b.urem(term, INDEX(length)) if i else term
            term = b.mul(term, INDEX(stride)) if stride != 1 else term
            offset = term if offset is None else b.add(offset, term)
    return INDEX(0) if offset is None else offset


def view(x: Tensor, shape: Sequence[int], strides: Sequence[int], offset: Any = None) -> Tensor:
    if math.prod(shape) == x.size and _runs(shape, strides) in ([], [(x.size, 1)]):
        return replace(x, shape=tuple(shape))
    return rearranged(tuple(shape), lambda b, position: x.at(b, strided(b, position, shape, strides, offset)), [x])


def broadcast(x: Tensor, shape: Sequence[int], axes: Sequence[int]) -> Tensor:
    """`axes` are where those of `x` go."""
    strides = {axis: stride for axis, n, stride in zip(axes, x.shape, strides_of(x.shape), strict=True) if n > 1}
    return view(x, shape, [strides.get(axis, 0) for axis in range(len(shape))])


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    return view(x, [x.shape[axis] for axis in order], [strides_of(x.shape)[axis] for axis in order])


def coordinate(b: Any, position: Any, shape: Shape, axis: int) -> Any:
    return strided(b, position, shape, [int(i == axis) for i in range(len(shape))])


def _clamped(b: Any, index: Any, most: int) -> Any:
    return converted(b, apply(b, "clamp", index.type(0), index, index.type(most)), INDEX)


def corner(b: Any, whole: Shape, part: Sequence[int], starts: dict[int, Any]) -> Any:
    """The position at which a slice begins. As in XLA, one that would stick out is moved inside."""
    offset = INDEX(0)
    for axis, start in starts.items():
        if room := whole[axis] - part[axis]:
            offset = b.add(offset, b.mul(_clamped(b, start, room), INDEX(strides_of(whole)[axis])))
    return offset


def concatenated(parts: Sequence[Tensor], shape: Shape, axis: int) -> Tensor:
    parts, inner = [part for part in parts if part.size], strides_of(shape)[axis]

    def at(b: Any, position: Any) -> Any:
        along, first, value = coordinate(b, position, shape, axis), 0, None
        for part in parts:
            length = part.size * shape[axis] // math.prod(shape)
            strides = strides_of((*shape[:axis], length, *shape[axis + 1 :]))
            strides[axis] = 0
            offset = b.mul(_clamped(b, b.sub(along, INDEX(first)), length - 1), INDEX(inner)) if length > 1 else None
            own = part.at(b, strided(b, position, shape, strides, offset))
            value = own if value is None else b.select(apply(b, "ge", along, INDEX(first)), own, value)
            first += length
        return value

    return rearranged(shape, at, parts)


def gathered(x: Tensor, indices: Tensor, shape: Shape, numbers: Any, sizes: Shape) -> Tensor:
    """XLA's gather, without batch axes in `x`."""
    kept = [stride for axis, stride in enumerate(strides_of(x.shape)) if axis not in numbers.collapsed_slice_dims]
    in_slice = dict(zip(numbers.offset_dims, kept, strict=True))
    listed = [axis for axis in range(len(shape)) if axis not in in_slice]
    in_list = dict(zip(listed, strides_of(indices.shape)[:-1], strict=True))

    def at(b: Any, position: Any) -> Any:
        def moved(strides: dict[int, int], offset: Any) -> Any:
            return strided(b, position, shape, [strides.get(axis, 0) for axis in range(len(shape))], offset)

        starts = {axis: indices.at(b, moved(in_list, INDEX(i))) for i, axis in enumerate(numbers.start_index_map)}
        return x.at(b, moved(in_slice, corner(b, x.shape, sizes, starts)))

    return rearranged(shape, at, [x, indices])
