"""How the engine's functions are compiled, and the JAX settings under which they run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.flatten_util import ravel_pytree

from unsatz_jax.engine.gpu.launcher import Gpu
from unsatz_jax.engine.shelf import Kernel

KERNEL_OPTIONS = {
    # Level 3 unrolls the short loops over lanes before it would vectorise them.
    "xla_backend_optimization_level": 2,
    "xla_cpu_prefer_vector_width": 512,
    # Large reductions would go to a library, which `as_one_kernel` cannot call.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Each core has its own programs, so a kernel stays on one; and nothing may be hoisted out of `when`.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,while-loop-invariant-code-motion",
}


@contextmanager
def engine_settings() -> Iterator[None]:
    """float64 and JAX's usual rules, in this thread only, whatever the caller has set."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
        jax.transfer_guard("allow"),
    ):
        yield


def compiled[Result](function: Callable[..., Result], statics: int) -> Kernel[Result]:
    """`jit` for a function that runs tapes only inside `as_one_kernel`.

    Outside such a kernel, these options have made XLA compute atan wrongly.
    """
    return Kernel(function, statics, KERNEL_OPTIONS)


def as_one_kernel[Result](function: Callable[..., Result], *args: Any, large: tuple[Array, ...] = ()) -> Result:
    """`function(*args, *large)`, which XLA's CPU back end emits, loops and all, as one piece of machine code.

    Otherwise a scheduler runs each small operation, which costs an interpreter more than its arithmetic.
    The function must not sort, scatter or call LAPACK. It must read each `large` array, since these are not copied.
    """
    # XLA aborts on such a call if it has an argument that it never reads, so the others travel as one.
    flat, unflatten = ravel_pytree(args)
    results = jax.jit(lambda flat, *large: function(*unflatten(flat), *large))(flat, *large)
    result: Result = set_xla_metadata(  # type: ignore[no-untyped-call]
        results, xla_cpu_small_call="true", inlineable="false"
    )
    return result


def in_turn[Result](
    one: Callable[..., Result], design: Any, shared: Any, items: Any, count: Any, *large: Array
) -> Result:
    """What `launch` runs on a CPU: one item after another."""
    function, size = partial(one, design), len(jax.tree.leaves(items)[0])
    once = jax.jit(function)

    def run(shared: Any, items: Any, count: Array, *large: Array) -> Result:
        def next_item(i: Array, results: Result) -> Result:
            result = once(shared, jax.tree.map(lambda leaf: row(leaf, i), items), *large)
            results = jax.tree.map(lambda rows, leaf: set_row(rows, i, leaf), results, result)
            return results

        first = jax.tree.map(lambda leaf: leaf[0], items)
        if size == 1:
            return jax.tree.map(lambda leaf: leaf[None], function(shared, first, *large))  # type: ignore[no-any-return]
        example = jax.eval_shape(once, shared, first, *large)
        empty = jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype), example)
        results: Result = lax.fori_loop(0, count, next_item, empty)
        return results

    return as_one_kernel(run, shared, items, count, large=large)


CPU_KERNELS: Kernel[Any] = compiled(in_turn, 2)


def launch[Result](
    one: Callable[..., Result], design: Any, shared: Any, items: Any, count: int, *large: Any, gpu: Gpu | None = None
) -> Result:
    """`one(design, shared, item, *large)` for the first `count` items along the leading axis.

    It is compiled for each design, which is hashable. On a CPU it is also compiled for each length of that axis.
    """
    if gpu:
        return gpu.launch(one, design, shared, items, count, *large)  # type: ignore[no-any-return]
    return CPU_KERNELS(one, design, shared, items, np.int32(count), *large)  # type: ignore[no-any-return]


def when[Result](condition: Array | bool, update: Callable[[Result], Result], value: Result) -> Result:
    """`update(value)` if the condition holds, else `value`.

    As a loop of at most one turn this works in place, where `lax.cond` would copy. It also keeps XLA from
    fusing what `update` reads into it, and so from computing a lane's value again for every channel.
    """
    if isinstance(condition, bool):
        return update(value) if condition else value
    updated: Result = lax.fori_loop(0, condition.astype(jnp.int32), lambda _, value: update(value), value)
    return updated


def set_aside[Result](values: Result) -> Result:
    """Values that are computed once and stored, rather than fused into each operation that uses them.

    That matters most for slices of large arrays. XLA leaves a loop to its scheduler, whatever `as_one_kernel` says, if
    two independent operations in it touch 256 kB.
    """
    copies: Result = lax.optimization_barrier(values)  # type: ignore[no-untyped-call]
    return copies


def row(array: Any, index: Any, axis: int = 0) -> Array:
    found: Array = lax.dynamic_index_in_dim(array, index, axis, keepdims=False, allow_negative_indices=False)
    return found


def _over_rows(pairwise: Callable[..., Array], whole: Callable[..., Array], rows: Array) -> Array:
    """A reduction over the first axis. Written out for few rows, it vectorises along the lanes."""
    return whole(rows, axis=0) if len(rows) > 8 else reduce(pairwise, rows)


largest = partial(_over_rows, jnp.maximum, jnp.max)
total = partial(_over_rows, jnp.add, jnp.sum)


@jax.jit  # so that it has a name, by which a GPU's kernel leaves it out
def copied(values: Array) -> Array:
    """The same values. LLVM unrolls a bare copy of 32 lanes into scalar moves, but vectorises this."""
    return jnp.where(values == values, values, jnp.nan) if values.dtype == jnp.float64 else values


def set_row(array: Array, index: Any, value: Array) -> Array:
    array = lax.dynamic_update_index_in_dim(array, copied(value), index, 0, allow_negative_indices=False)
    return array


def set_rows(array: Array, first: int, values: Array) -> Array:
    """Overwrite a block that starts at row `first`. Unlike `.at[].set`, this is never a scatter."""
    return lax.dynamic_update_slice(array, copied(values), (first,) + (0,) * (array.ndim - 1))
