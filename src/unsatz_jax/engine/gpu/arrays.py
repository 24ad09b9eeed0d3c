"""JAX's primitives that move or combine the elements of arrays."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

from jax.lax import GatherScatterMode

from unsatz_jax.engine.gpu.arithmetic import ELEMENTWISE, INDEX, apply, converted, cost_of, type_of
from unsatz_jax.engine.gpu.block import WARP
from unsatz_jax.engine.gpu.scope import Scope
from unsatz_jax.engine.gpu.steps import Step
from unsatz_jax.engine.gpu.tensors import (
    Tensor,
    broadcast,
    concatenated,
    coordinate,
    corner,
    gathered,
    held_in,
    mapped,
    rearranged,
    strided,
    strides_of,
    transposed,
    uniform,
    view,
)

_MOST_UNROLLED = 16


def translate_array_step(scope: Scope, step: Step, operands: list[Tensor]) -> list[Tensor]:
    first = step.outputs[0]
    if step.primitive in ELEMENTWISE:
        operands = [x if x.size == math.prod(first.shape) else scope.cheap(x) for x in operands]
        return [_elementwise(step.primitive, first.shape, first.dtype, *operands, **step.params)]
    if step.primitive not in _RULES:
        raise NotImplementedError(f"a GPU kernel cannot use {step.primitive}")
    results = _RULES[step.primitive](scope, first.shape, *operands, **step.params)
    return results if isinstance(results, list) else [results]


def _elementwise(primitive: str, shape: Any, dtype: Any, /, *operands: Tensor, **params: Any) -> Tensor:
    return mapped(shape, dtype, lambda b, *args: apply(b, primitive, *args, **params), operands, cost_of(primitive))


def _reshape(_: Scope, shape: Any, x: Tensor, /, dimensions: Any = None, **__: Any) -> Tensor:
    return replace(transposed(x, dimensions) if dimensions else x, shape=shape)


def _broadcast(scope: Scope, shape: Any, x: Tensor, /, broadcast_dimensions: Any, **_: Any) -> Tensor:
    return broadcast(x if x.size == math.prod(shape) else scope.cheap(x), shape, broadcast_dimensions)


def _tile(scope: Scope, shape: Any, x: Tensor, reps: Any) -> Tensor:
    paired = [n for pair in zip(reps, x.shape, strict=True) for n in pair]
    return replace(broadcast(scope.cheap(x), paired, range(1, len(paired), 2)), shape=shape)


def _slice(_: Scope, shape: Any, x: Tensor, start_indices: Any, strides: Any, **__: Any) -> Tensor:
    whole = strides_of(x.shape)
    steps = [a * b for a, b in zip(whole, strides or [1] * len(shape), strict=True)]
    return view(x, shape, steps, INDEX(sum(a * b for a, b in zip(whole, start_indices, strict=True))))


def _split(_: Scope, __: Any, x: Tensor, sizes: Any, axis: int) -> list[Tensor]:
    strides = strides_of(x.shape)
    return [
        view(x, (*x.shape[:axis], int(size), *x.shape[axis + 1 :]), strides, INDEX(int(first) * strides[axis]))
        for size, first in zip(sizes, accumulate(sizes, initial=0), strict=False)
    ]


def _unstack(scope: Scope, shape: Any, x: Tensor, axis: int) -> list[Tensor]:
    return [replace(part, shape=shape) for part in _split(scope, shape, x, [1] * x.shape[axis], axis)]


def _corner(scope: Scope, x: Tensor, part: Any, starts: tuple[Tensor, ...]) -> Any:
    return corner(scope.block.b, x.shape, part, dict(enumerate(map(scope.block.number, starts))))


def _dynamic_slice(scope: Scope, shape: Any, x: Tensor, *starts: Tensor, **_: Any) -> Tensor:
    return view(x, shape, strides_of(x.shape), _corner(scope, x, shape, starts))


def _update_slice(scope: Scope, shape: Any, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    if update.shape == shape:
        return update
    offset, buffer = _corner(scope, x, update.shape, starts), scope.claim(x)
    scope.overwrite(buffer, update, lambda at: strided(scope.block.b, at, update.shape, strides_of(shape), offset))
    return held_in(buffer, shape)


def _pad(scope: Scope, shape: Any, x: Tensor, filler: Tensor, padding_config: Any) -> Tensor:
    assert all(low >= 0 and high >= 0 and not between for low, high, between in padding_config)
    starts = (uniform((), "int32", INDEX(int(low))) for low, _, _ in padding_config)
    return _update_slice(scope, shape, broadcast(filler, shape, ()), x, *starts)


def _iota(_: Scope, shape: Any, /, dtype: Any, dimension: int, **__: Any) -> Tensor:
    return Tensor(shape, dtype, lambda b, at: converted(b, coordinate(b, at, shape, dimension), type_of(dtype)))


def _gather(scope: Scope, shape: Any, x: Tensor, indices: Tensor, **params: Any) -> Tensor:
    assert params["mode"] != GatherScatterMode.FILL_OR_DROP and not params["dimension_numbers"].operand_batching_dims
    return gathered(scope.cheap(x), scope.cheap(indices), shape, params["dimension_numbers"], params["slice_sizes"])


def _reduce(primitive: str, scope: Scope, shape: Any, x: Tensor, axes: Any, **_: Any) -> Tensor:
    block, results = scope.block, math.prod(shape)
    if results == 1 and x.size > 1 and x.dtype == bool:
        if primitive in ("or", "max"):
            return uniform(shape, bool, block.any(x))
        return uniform(shape, bool, block.b.not_(block.any(_elementwise("not", x.shape, x.dtype, x))))
    x, terms = transposed(x, [*(axis for axis in range(len(x.shape)) if axis not in axes), *axes]), x.size // results
    if terms > WARP and terms % WARP == 0 and results < block.threads:
        # Too few results to occupy the threads, so a warp shares each.
        shares = replace(x, shape=(results, terms // WARP, WARP))
        x, terms = scope.stored(_reduce(primitive, scope, (results, WARP), shares, [1])), WARP
    together = max(n for n in range(1, _MOST_UNROLLED + 1) if terms % n == 0 and (n == 1 or n * x.cost <= 64))

    def at(b: Any, position: Any) -> Any:
        def some(first: Any) -> Any:
            first = b.add(b.mul(position, INDEX(terms)), first)
            return reduce(partial(apply, b, primitive), (x.at(b, b.add(first, INDEX(i))) for i in range(together)))

        if together == terms:
            return some(INDEX(0))
        total = block.variable(type_of(x.dtype))
        with block.counting(INDEX(0), terms, together) as first:
            part = some(first)
            b.store(b.select(apply(b, "eq", first, INDEX(0)), part, apply(b, primitive, b.load(total), part)), total)
        return b.load(total)

    return rearranged(shape, at, [x], terms)


def _dot(scope: Scope, shape: Any, x: Tensor, y: Tensor, dimension_numbers: Any, **_: Any) -> Tensor:
    summed, batches = dimension_numbers
    assert not batches[0]
    whole, first, factors = (*shape, *(x.shape[axis] for axis in summed[0])), 0, []
    for factor, own in zip((x, y), summed, strict=True):
        free = [axis for axis in range(len(factor.shape)) if axis not in own]
        factor = transposed(factor if factor.size == math.prod(whole) else scope.cheap(factor), [*free, *own])
        factors.append(broadcast(factor, whole, [*range(first, first + len(free)), *range(len(shape), len(whole))]))
        first += len(free)
    return _reduce("add", scope, shape, _elementwise("mul", whole, x.dtype, *factors), range(len(shape), len(whole)))


_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("squeeze", "copy", "stop_gradient"), lambda _, shape, x, **__: replace(x, shape=shape)),
    **{f"reduce_{name}": partial(_reduce, name) for name in ("max", "min", "and", "or")},
    "reduce_sum": partial(_reduce, "add"),
    "dot_general": _dot,
    "reshape": _reshape,
    "transpose": lambda _, __, x, permutation: transposed(x, permutation),
    "broadcast_in_dim": _broadcast,
    "tile": _tile,
    "iota": _iota,
    "slice": _slice,
    "split": _split,
    "unstack": _unstack,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _update_slice,
    "pad": _pad,
    "gather": _gather,
    "concatenate": lambda _, shape, *parts, dimension: concatenated(parts, shape, dimension),
    "stack": lambda _, shape, *parts, axis: concatenated(parts, shape, axis),
}
