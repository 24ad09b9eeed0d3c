"""Tracing a function of one item for a GPU, and running it over a batch there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from unsatz_jax.engine.shelf import Compilations, shelved
lazy from unsatz_jax.engine.gpu.ptx import to_ptx
lazy from unsatz_jax.engine.gpu.translation import translate

Kind = tuple[tuple[int, ...], np.dtype[Any]]


class Code(NamedTuple):
    text: str
    threads: int  # in a block
    workspace: int  # bytes for a block
    results: tuple[Kind, ...]  # for an item


class Gpu(ABC):
    """A queue of work on one card."""

    @abstractmethod
    def run(self, code: Code, inputs: Sequence[Any], count: int) -> list[Any]:
        """The results for `count` items. They stay on the card if any input was there."""

    @staticmethod
    def assemble(module: str) -> str:
        return to_ptx(module)

    def launch(self, one: Callable[..., Any], design: Any, shared: Any, items: Any, count: int, *large: Any) -> Any:
        leaves, tree = jax.tree.flatten((shared, items, *large))
        first, own = len(jax.tree.leaves(shared)), len(jax.tree.leaves(items))
        batched = tuple(first <= i < first + own for i in range(len(leaves)))
        inputs = [leaf if isinstance(leaf, jax.Array) else np.asarray(leaf) for leaf in leaves]
        kinds = tuple((x.shape[is_batched:], x.dtype) for x, is_batched in zip(inputs, batched, strict=True))
        key = (self.assemble, one, design, tree, kinds, batched)
        code, results = _ready.once(key, lambda: shelved(key, partial(_compiled, *key)))
        return jax.tree.unflatten(results, self.run(code, inputs, count))


_ready = Compilations()


def _compiled(
    assemble: Callable[[str], str], one: Callable[..., Any], design: Any, tree: Any, kinds: Sequence[Kind],
    batched: Sequence[bool],
) -> tuple[Code, Any]:  # fmt: skip
    arguments = jax.tree.unflatten(tree, [jax.ShapeDtypeStruct(*kind) for kind in kinds])  # type: ignore[no-untyped-call]
    jaxpr, results = jax.make_jaxpr(partial(one, design), return_shape=True)(*arguments)
    module, threads, workspace = translate(jaxpr, batched)
    leaves, structure = jax.tree.flatten(results)
    return Code(assemble(module), threads, workspace, tuple((leaf.shape, leaf.dtype) for leaf in leaves)), structure
