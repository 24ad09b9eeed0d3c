"""The two compiled entry points of fitting, and the packing of programs into their fixed-size batches."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from unsatz_jax.engine.descent import Outcome, Rules, Starts, descend
from unsatz_jax.engine.runtime import engine_settings, launch
from unsatz_jax.engine.schedule import Floats, Knots
from unsatz_jax.engine.stepper import Accuracy
from unsatz_jax.engine.sweep import Design, Subject, measure, predict
from unsatz_jax.engine.tape import Shape
from unsatz_jax.engine.workers import Worker

# Items in one call, and the bytes that they may take together.
_CPU_CAPACITY, _GPU_CAPACITY = (32, 2**23), (8192, 2**28)


def _descend_one(design: Design, shared: tuple[Knots, Accuracy, Rules], item: tuple[Subject, Starts]) -> Outcome:
    (knots, accuracy, rules), (subject, starts) = shared, item

    def measure_at(theta: Any, live: Any, to_beat: Any) -> Any:
        return measure(design, knots, accuracy, subject, theta, live, jax.numpy.asarray(starts.nudge), to_beat)

    return descend(measure_at, starts, rules)


def _predict_one(design: Design, shared: tuple[Knots, Accuracy], item: tuple[Subject, Any]) -> Any:
    return predict(design, *shared, *item)


@dataclass(frozen=True)
class Kernels:
    """Runs lists of items that share a shape and a schedule."""

    worker: Worker
    shape: Shape
    knots: Knots
    implicit: bool

    def descend(self, items: Sequence[tuple[Subject, Starts]], accuracy: Accuracy, rules: Rules) -> list[Outcome]:
        if not items:
            return []
        unknowns, starts = items[0][1].theta.shape
        floats = 6 * unknowns**2 * starts
        # One type for each number, whichever way it was written, so that none causes another compilation.
        rules = Rules(*map(float, rules))
        return self._run(_descend_one, (self.knots, accuracy, rules), items, floats)

    def predict(self, items: Sequence[tuple[Subject, Floats]], accuracy: Accuracy) -> list[tuple[Floats, int]]:
        return self._run(_predict_one, (self.knots, accuracy), items, 2 * self.knots.observed.size) if items else []

    def _run(self, one: Callable[..., Any], shared: Any, items: Sequence[Any], floats: int) -> list[Any]:
        device, gpu, threads = self.worker.device, self.worker.gpu, self.worker.threads
        design = Design(self.shape, self.implicit)
        leaves, structure = jax.tree.flatten(items[0])
        most, budget = _GPU_CAPACITY if gpu else _CPU_CAPACITY
        fitting = max(1, budget // (8 * (floats + sum(leaf.size for leaf in leaves))))
        capacity = min(most, 1 << fitting.bit_length() - 1)
        share = capacity if threads == 1 else min(capacity, -(-len(items) // (4 * threads)))

        def run(first: int) -> list[Any]:
            batch = [jax.tree.leaves(item) for item in items[first : first + share]]
            padding = 0 if gpu else capacity - len(batch)
            stacked = [np.array(column + column[:1] * padding) for column in zip(*batch, strict=True)]
            with engine_settings(), jax.default_device(device):
                results = launch(one, design, shared, jax.tree.unflatten(structure, stacked), len(batch), gpu=gpu)
            arrays, result_structure = jax.tree.flatten(results)
            arrays = [np.asarray(array) for array in arrays]
            return [jax.tree.unflatten(result_structure, [array[i] for array in arrays]) for i in range(len(batch))]

        firsts = range(0, len(items), share)
        if threads == 1 or len(firsts) == 1:
            return [result for first in firsts for result in run(first)]
        with ThreadPoolExecutor(threads) as pool:
            return [result for batch in pool.map(run, firsts) for result in batch]
