"""A traced function of one item, with its loops and branches, as LLVM code for a block of threads."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir

from unsatz_jax.engine.gpu.arithmetic import BYTE, INDEX, LONG, apply, type_of
from unsatz_jax.engine.gpu.arrays import translate_array_step
from unsatz_jax.engine.gpu.barriers import Choice, Loop
from unsatz_jax.engine.gpu.block import GLOBAL, WARP, Block
from unsatz_jax.engine.gpu.scope import Scope
from unsatz_jax.engine.gpu.steps import Body, Name, Step, flattened
from unsatz_jax.engine.gpu.tensors import Buffer, Tensor, held_in, strides_of, uniform, view

_MOST_THREADS, _MOST_REGISTERS = 128, 128
_MOST_FUSED = 150  # the cost at which a chain is cut, which bounds the depth of recursion here


class Translation(NamedTuple):
    """The kernel `run` takes the first block's item, the workspace, and the addresses of inputs and outputs."""

    module: str
    threads: int  # in a block
    workspace: int  # bytes for each block


def translate(jaxpr: Any, batched: Sequence[bool]) -> Translation:
    """All outputs, and the inputs that are `batched`, have a leading axis of items in memory."""
    body, module = flattened(jaxpr), ir.Module()
    names, address = [*body.inputs, *body.outputs], ir.PointerType(addrspace=GLOBAL)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [INDEX, *[address] * (1 + len(names))]), "run")
    function.calling_convention = "ptx_kernel"
    first, workspace, *addresses = function.args
    for pointer in function.args[1:]:
        pointer.add_attribute("noalias")
    block = Block(function, threads_for(body))
    b, buffers = block.b, []
    item = b.zext(b.add(first, block.number_in_grid), LONG)
    for name, pointer, is_batched in zip(names, addresses, [*batched, *[True] * len(body.outputs)], strict=True):
        size = math.prod(name.shape)
        own = b.gep(pointer, [b.mul(item, LONG(is_batched * size * name.dtype.itemsize))], source_etype=BYTE)
        buffers.append(Buffer(own, size, name.dtype))
    inputs = [held_in(buffer, name.shape) for buffer, name in zip(buffers, body.inputs, strict=False)]
    for buffer, result in zip(buffers[len(inputs) :], _run(Scope(block), body, inputs), strict=True):
        block.write(buffer, result)
    size = block.finish(workspace)
    module.add_named_metadata("nvvm.annotations", [function, "maxnreg", INDEX(_MOST_REGISTERS)])
    return Translation(str(module), block.threads, size)


def threads_for(body: Body) -> int:
    """Enough for the arrays of the innermost loops, in whole warps."""

    def sizes(body: Body, depth: int) -> Iterator[tuple[int, int]]:
        for step in body.steps:
            if step.primitive == "mul":
                yield depth, math.prod(step.outputs[0].shape)
            for inner in step.bodies:
                yield from sizes(inner, depth + (step.primitive != "cond"))

    weights: Counter[int] = Counter()
    for depth, size in sizes(body, 0):
        weights[size] += size * 8**depth
    usual = max(weights, key=weights.__getitem__, default=1)
    return WARP * -(-usual // (WARP * -(-usual // _MOST_THREADS)))


def _run(scope: Scope, body: Body, inputs: Sequence[Tensor]) -> list[Tensor]:
    uses = Counter([*body.outputs, *(name for step in body.steps for name in step.inputs)])
    scope.values |= {name: x for name, x in zip(body.inputs, inputs, strict=True) if uses[name]}

    def take(names: list[Name]) -> list[Tensor]:
        found = [scope.values[name] if name.constant is None else scope.block.constant(name.constant) for name in names]
        uses.subtract(names)
        for name in names:
            if not uses[name]:
                scope.values.pop(name, None)
        scope.held = set().union(*(x.buffers for x in found))
        return found

    for step in body.steps:
        operands = take(step.inputs)
        if any(math.prod(name.shape) for name in step.outputs):
            results = _CONTROL.get(step.primitive, translate_array_step)(scope, step, operands)
        else:
            results = [uniform(name.shape, name.dtype, type_of(name.dtype)(0)) for name in step.outputs]
        for name, x in zip(step.outputs, results, strict=True):
            if uses[name]:
                now = x.size == 1 or x.cost > _MOST_FUSED
                scope.values[name] = scope.stored(x) if now else scope.cheap(x) if uses[name] > 1 else x
    return take(body.outputs)


class _Slots:
    """Where values pass from one turn of a loop to the next, or out of a branch. Single numbers stay in registers."""

    def __init__(self, scope: Scope, kinds: Sequence[Name | Tensor], claim: Callable[[int], Buffer]) -> None:
        self._block, self._kinds = scope.block, kinds
        self._slots = [
            claim(i) if math.prod(kind.shape) > 1 else scope.block.variable(type_of(kind.dtype))
            for i, kind in enumerate(kinds)
        ]
        self.buffers = [slot for slot in self._slots if isinstance(slot, Buffer)]

    def read(self) -> list[Tensor]:
        return [
            held_in(slot, x.shape) if isinstance(slot, Buffer) else uniform(x.shape, x.dtype, self._block.b.load(slot))
            for slot, x in zip(self._slots, self._kinds, strict=True)
        ]

    def write_numbers(self, values: Sequence[Tensor]) -> None:
        for slot, x in zip(self._slots, values, strict=True):
            if x.size == 1:
                self._block.b.store(self._block.number(x), slot)

    def write(self, scope: Scope, values: Sequence[Tensor]) -> None:
        """As if all at once: a value that reads another's slot is put aside before that is overwritten."""
        self.write_numbers(values)
        scope.values = {slot: x for slot, x in zip(self._slots, values, strict=True) if isinstance(slot, Buffer)}
        while scope.values:
            read = {buffer for slot, x in scope.values.items() for buffer in x.buffers if buffer is not slot}
            slot = min((buffer for buffer in self.buffers if buffer in scope.values), key=read.__contains__)
            scope.held = set()
            scope.overwrite(slot, scope.values.pop(slot))


Turn = Callable[[Scope, list[Tensor]], list[Tensor]]


def _loop(scope: Scope, fixed: list[Tensor], start: list[Tensor], test: Turn, turn: Turn) -> list[Tensor]:
    """`fixed` are the values from outside that `test` and `turn` read."""
    block, b, loop = scope.block, scope.block.b, Loop([], [])
    slots = _Slots(scope, start, lambda i: scope.claim(start[i], [*fixed, *start[:i], *start[i + 1 :]]))
    slots.write_numbers(start)
    scope.held = set(slots.buffers).union(*(x.buffers for x in fixed))
    head, body, after = (b.append_basic_block() for _ in range(3))
    b.branch(head)
    b.position_at_end(head)
    with block.recording(loop.test, repeats=True):
        b.cbranch(block.number(*test(Scope(block, scope.busy), slots.read())), body, after)
    b.position_at_end(body)
    with block.recording(loop.body, repeats=True):
        inner = Scope(block, scope.busy, slots.buffers)
        slots.write(inner, turn(inner, slots.read()))
    b.branch(head)
    b.position_at_end(after)
    block.events.append(loop)
    return slots.read()


def _while(scope: Scope, step: Step, operands: list[Tensor]) -> list[Tensor]:
    (test, turn), split = step.bodies, step.params["cond_nconsts"]
    fixed = [scope.cheap(x) for x in operands[: split + step.params["body_nconsts"]]]
    return _loop(
        scope, fixed, operands[len(fixed) :],
        lambda inner, carry: _run(inner, test, [*fixed[:split], *carry]),
        lambda inner, carry: _run(inner, turn, [*fixed[split:], *carry]),
    )  # fmt: skip


def _scan(scope: Scope, step: Step, operands: list[Tensor]) -> list[Tensor]:
    (body,), block, b = step.bodies, scope.block, scope.block.b
    assert not step.params["reverse"]
    # What is scanned has one axis more outside than inside.
    carried = sum(outer.shape == inner.shape for outer, inner in zip(step.outputs, body.outputs, strict=True))
    whole = sum(outer.shape == inner.shape for outer, inner in zip(step.inputs, body.inputs, strict=True))
    fixed, rows = [scope.cheap(x) for x in operands[: whole - carried]], operands[whole:]
    stacks = [held_in(scope.buffer(name.shape, name.dtype), name.shape) for name in step.outputs[carried:]]

    def test(_: Scope, carry: list[Tensor]) -> list[Tensor]:
        return [uniform((), bool, apply(b, "lt", block.number(carry[0]), INDEX(step.params["length"])))]

    def turn(inner: Scope, carry: list[Tensor]) -> list[Tensor]:
        count = block.number(carry[0])

        def start_of_row(x: Tensor) -> Any:
            return b.mul(count, INDEX(strides_of(x.shape)[0]))

        own = [view(x, x.shape[1:], strides_of(x.shape)[1:], start_of_row(x)) for x in rows]
        results = _run(inner, body, [*fixed, *carry[1:], *own])
        for stack, x in zip(stacks, results[carried:], strict=True):
            block.write(stack.buffers.pop(), x, partial(b.add, start_of_row(stack)))
        return [uniform((), "int32", b.add(count, INDEX(1))), *results[:carried]]

    start = [uniform((), "int32", INDEX(0)), *operands[whole - carried : whole]]
    return [*_loop(scope, [*fixed, *rows, *stacks], start, test, turn)[1:], *stacks]


def _switch(scope: Scope, step: Step, operands: list[Tensor]) -> list[Tensor]:
    block, b, outputs = scope.block, scope.block.b, step.outputs
    index, inputs, choice = block.number(operands[0]), [scope.cheap(x) for x in operands[1:]], Choice([])
    slots = _Slots(scope, outputs, lambda i: scope.buffer(outputs[i].shape, outputs[i].dtype))
    starts, after = [b.append_basic_block() for _ in step.bodies], b.append_basic_block()
    switch = b.switch(index, starts[-1])
    for i, start in enumerate(starts[:-1]):
        switch.add_case(i, start)
    for start, body in zip(starts, step.bodies, strict=True):
        b.position_at_end(start)
        choice.branches.append([])
        with block.recording(choice.branches[-1], repeats=False):
            inner = Scope(block, scope.busy, slots.buffers)
            slots.write(inner, _run(inner, body, inputs))
        b.branch(after)
    b.position_at_end(after)
    block.events.append(choice)
    return slots.read()


_CONTROL = {"while": _while, "scan": _scan, "cond": _switch}
