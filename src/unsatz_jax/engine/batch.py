"""Sharing a long list of programs among all cores or GPUs, a chunk at a time."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from queue import SimpleQueue
from typing import NamedTuple

from unsatz_jax.engine.cores import core_count
from unsatz_jax.engine.workers import Worker, available_workers

# Programs in a chunk, and rows of data times programs. Small chunks lose little when a run is interrupted.
_CPU_CHUNK, _GPU_CHUNK = (64, 50_000), (2048, 20_000_000)


class Capacity(NamedTuple):
    """What a machine or a cluster offers, by which jobs are sized."""

    has_gpu: bool
    workers: int  # jobs at once on its devices
    devices: int
    cores: int

    @staticmethod
    def of(workers: Sequence[Worker]) -> Capacity:
        return Capacity(bool(workers[0].gpu), len(workers), len({w.device for w in workers}), core_count())


def in_chunks[Item](items: Sequence[Item], rows: int, capacity: Capacity) -> list[Sequence[Item]]:
    most, cells = _GPU_CHUNK if capacity.has_gpu else _CPU_CHUNK
    chunks_each = 1 if capacity.has_gpu else 4
    size = max(1, min(most, cells // rows, -(-len(items) // (chunks_each * capacity.workers))))
    # From both ends in turn: the list is sorted by size, so different kernels then compile side by side.
    chunks = [items[first : first + size] for first in range(0, len(items), size)]
    return [chunks[i // 2] if i % 2 else chunks[-1 - i // 2] for i in range(len(chunks))]


class _Crew:
    """Workers that each take one job at a time, from whichever thread brings it."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in workers:
            self._idle.put(worker)

    def run[Item, Result](self, function: Callable[[Item, Worker], Result], job: Item) -> Result:
        worker = self._idle.get()
        try:
            return function(job, worker)
        finally:
            self._idle.put(worker)


_standing_crew, _standing_lock = cache(lambda: _Crew(available_workers())), threading.Lock()


def on_idle_worker[Item, Result](function: Callable[[Item, Worker], Result], job: Item) -> Result:
    """Run a job on the next free core or GPU of this process. For threads that are not ours, such as Dask's."""
    with _standing_lock:
        crew = _standing_crew()
    return crew.run(function, job)


def share_out[Item, Result](
    function: Callable[[Item, Worker], Result],
    jobs: Sequence[Item],
    workers: Sequence[Worker],
    abandon: Callable[[Item], None] = lambda _: None,
) -> Iterator[tuple[Item, Result]]:
    """Each job with its result, as they finish. Threads serve, since kernels release the interpreter lock.

    At the end `abandon` is called on every job, so that an interruption need not wait for long ones.
    """
    crew, pool = _Crew(workers), ThreadPoolExecutor(len(workers))
    try:
        futures = {pool.submit(crew.run, function, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
    finally:
        for job in jobs:
            abandon(job)
        pool.shutdown(cancel_futures=True)
