"""Sharing a long list of programs among all cores or GPUs, a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue
from typing import TypeVar

from unsatz_jax.engine.kernels import Worker, available_workers
from unsatz_jax.engine.runtime import Layout

Item = TypeVar("Item")
Result = TypeVar("Result")

# Programs in a chunk, and rows of data times programs. Small chunks lose little when a run is interrupted.
_CHUNK = {Layout.SERIAL: (64, 50_000), Layout.WIDE: (2048, 20_000_000)}


def run_in_chunks(
    function: Callable[[Sequence[Item], Worker], Result], items: Sequence[Item], rows: int, layout: Layout | None = None
) -> Iterator[tuple[Sequence[Item], Result]]:
    """Each chunk with its result, as they finish."""
    workers = available_workers(layout)
    most, cells = _CHUNK[workers[0].layout]
    chunks_each = 4 if workers[0].layout is Layout.SERIAL else 1
    size = max(1, min(most, cells // rows, -(-len(items) // (chunks_each * len(workers)))))
    # From both ends in turn: the list is sorted by size, so different kernels then compile side by side.
    chunks = [items[first : first + size] for first in range(0, len(items), size)]
    chunks = [chunks[i // 2] if i % 2 else chunks[-1 - i // 2] for i in range(len(chunks))]
    return share_out(function, chunks, workers)


def share_out(
    function: Callable[[Item, Worker], Result],
    jobs: Sequence[Item],
    workers: Sequence[Worker],
    abandon: Callable[[Item], None] = lambda _: None,
) -> Iterator[tuple[Item, Result]]:
    """Each job with its result, as they finish. Threads serve, since kernels release the interpreter lock.

    At the end `abandon` is called on every job, so that an interruption need not wait for long ones.
    """
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(job: Item) -> tuple[Item, Result]:
        worker = idle.get()
        try:
            return job, function(job, worker)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(len(workers))
    try:
        for future in as_completed(pool.submit(run, job) for job in jobs):
            yield future.result()
    finally:
        for job in jobs:
            abandon(job)
        pool.shutdown(cancel_futures=True)
