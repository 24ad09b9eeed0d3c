"""The code of one block of threads, as it is written: its memory, and its passes over arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from unsatz_jax.engine.gpu.arithmetic import BYTE, FLAG, INDEX, LONG, apply, call, converted, type_of
from unsatz_jax.engine.gpu.barriers import Access, Event, Stage, place_barriers
from unsatz_jax.engine.gpu.tensors import Buffer, Tensor, held_in, uniform

GLOBAL, _SHARED = 1, 3  # NVPTX's address spaces
WARP = 32
SHARED_BYTES = 24 * 1024  # the rest of a core's fast memory caches the larger arrays
_ALIGNMENT = 128
_CHEAP, _AT_ONCE = 16, 4  # a thread loads for several cheap elements before it waits for any
_TURNS = 8  # a guess at those of any loop


class Block:
    """Every thread computes each single number. Of an array, it takes every `threads`-th element."""

    def __init__(self, function: Any, threads: int) -> None:
        self._addresses, self._header, self.b = (ir.IRBuilder(function.append_basic_block()) for _ in range(3))
        self.threads, self.thread = threads, call(self._addresses, "llvm.nvvm.read.ptx.sreg.tid.x", INDEX)
        self.number_in_grid = call(self._addresses, "llvm.nvvm.read.ptx.sreg.ctaid.x", INDEX)
        self.events: list[Event] = []
        self._stages: list[Stage] = []
        self._buffers: list[Buffer] = []
        self._weight = 1.0

    def variable(self, kind: Any) -> Any:
        return self._header.alloca(kind)

    def constant(self, values: Any) -> Tensor:
        kind, flat = type_of(values.dtype), values.ravel()
        if flat.tobytes() == flat[:1].tobytes() * len(flat):
            return uniform(values.shape, values.dtype, kind(flat[0].item() if len(flat) else 0))
        table = self._array(flat.nbytes, GLOBAL, bytearray(flat.tobytes()))
        return held_in(Buffer(table, len(flat), values.dtype), values.shape)

    def _array(self, size: int, space: int, content: Any) -> Any:
        kind = ir.ArrayType(BYTE, size)
        array = ir.GlobalVariable(self.b.module, kind, self.b.module.get_unique_name("array"), space)
        array.linkage, array.align, array.initializer = "internal", 8, kind(content)
        array.global_constant, array.type = space == GLOBAL, ir.PointerType(addrspace=space)
        return array

    def buffer(self, size: int, dtype: Any, busy: set[Buffer]) -> Buffer:
        """Working memory that is not `busy`. Where it lies is settled at the end."""
        for buffer in self._buffers:
            if (buffer.size, buffer.dtype) == (size, dtype) and buffer not in busy:
                return buffer
        pointer = self._header.addrspacecast(ir.PointerType(addrspace=GLOBAL)(None), ir.PointerType())
        self._buffers.append(Buffer(pointer, size, dtype))
        return self._buffers[-1]

    def is_working_memory(self, buffer: Buffer) -> bool:
        return buffer in self._buffers

    @contextmanager
    def recording(self, events: list[Event], *, repeats: bool) -> Iterator[None]:
        outer = self.events, self._weight
        self.events, self._weight = events, self._weight * (_TURNS if repeats else 1)
        yield
        self.events, self._weight = outer

    def _begin(self, x: Tensor, *written: Access) -> Stage:
        start = self.b.append_basic_block()
        self.b.branch(start)
        self.b.position_at_end(start)
        stage = Stage(start, frozenset([*(Access(buffer, False, own) for buffer, own in x.reads), *written]))
        for access in stage.accesses:
            access.buffer.traffic += self._weight * max(x.size, self.threads)
        self.events.append(stage)
        self._stages.append(stage)
        return stage

    def number(self, x: Tensor) -> Any:
        """The only element of `x`, in every thread."""
        if x.reads:
            self._begin(Tensor((), x.dtype, x.at, frozenset((buffer, False) for buffer in x.buffers)))
        return x.at(self.b, INDEX(0))

    @contextmanager
    def counting(self, first: Any, end: int, stride: int, *, once: bool = False) -> Iterator[Any]:
        """A loop without barriers, in which threads may go different ways."""
        b, counter = self.b, self.variable(INDEX)
        body, after = b.append_basic_block(), b.append_basic_block()
        b.store(first, counter)
        b.cbranch(apply(b, "lt", first, INDEX(end)), body, after)
        b.position_at_end(body)
        yield (count := b.load(counter))
        b.store(following := b.add(count, INDEX(stride)), counter)
        b.cbranch(FLAG(0) if once else apply(b, "lt", following, INDEX(end)), body, after)
        b.position_at_end(after)

    def _each(self, x: Tensor, use: Callable[[Any, Any], None]) -> None:
        b, rounds = self.b, -(-x.size // self.threads)
        together = -(-rounds // -(-rounds // _AT_ONCE)) if x.cost <= _CHEAP else 1
        stride = together * self.threads
        with self.counting(self.thread, x.size, stride, once=x.size <= stride) as first:
            positions = [first, *(b.add(first, INDEX(i * self.threads)) for i in range(1, together))]
            ragged = [0 < x.size % stride < (i + 1) * self.threads and i > 0 for i in range(together)]
            inside = [apply(b, "lt", p, INDEX(x.size)) if r else None for p, r in zip(positions, ragged, strict=True)]
            values = [x.at(b, b.select(i, p, first) if i else p) for p, i in zip(positions, inside, strict=True)]
            for position, is_inside, value in zip(positions, inside, values, strict=True):
                with b.if_then(is_inside or FLAG(1)):
                    use(position, value)

    def write(self, buffer: Buffer, x: Tensor, place: Callable[[Any], Any] | None = None) -> None:
        """Store each element at its own position, or at the one that `place` makes of it."""
        if x.size:
            self._begin(x, Access(buffer, True, place is None))
            self._each(x, lambda position, value: buffer.store(self.b, place(position) if place else position, value))

    def any(self, flags: Tensor) -> Any:
        b, found = self.b, self.variable(FLAG)
        self._begin(flags).waits_after = True
        b.store(FLAG(0), found)
        self._each(flags, lambda _, flag: b.store(b.or_(b.load(found), flag), found))
        return converted(b, call(b, "llvm.nvvm.barrier0.or", INDEX, converted(b, b.load(found), INDEX)), FLAG)

    def finish(self, workspace: Any) -> int:
        """Place barriers and buffers. Returns the bytes of `workspace` that each block takes."""
        self.b.ret_void()
        place_barriers(self.events)
        for stage in self._stages:
            if stage.waits_before:
                self.b.position_at_start(stage.start)
                call(self.b, "llvm.nvvm.barrier0", ir.VoidType())
        room, offsets, total = SHARED_BYTES, {}, 0
        for buffer in sorted(self._buffers, key=lambda buffer: buffer.size / (1 + buffer.traffic)):
            size = buffer.size * np.dtype(buffer.dtype).itemsize
            if size <= room:
                buffer.pointer.operands, room = [self._array(size, _SHARED, ir.Undefined)], room - size
            else:
                offsets[buffer], total = total, total + -(-size // _ALIGNMENT) * _ALIGNMENT
        b = self._addresses
        own = b.gep(workspace, [b.mul(b.zext(self.number_in_grid, LONG), LONG(total))], source_etype=BYTE)
        for buffer, offset in offsets.items():
            buffer.pointer.operands = [b.gep(own, [LONG(offset)], source_etype=BYTE)]
        b.branch(self._header.block)
        self._header.branch(b.function.blocks[2])
        return total
