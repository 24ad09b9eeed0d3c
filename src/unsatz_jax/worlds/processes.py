"""A pool of processes that never outlive the one that started them."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context, parent_process

from unsatz_jax.errors import SimulationError

_AT_ONCE = 5  # few, since an interruption waits for those that have been handed out


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], processes: int
) -> Iterator[Result]:
    pool = ProcessPoolExecutor(processes, get_context("spawn"), _follow_parent)
    try:
        yield from pool.map(function, items, chunksize=_AT_ONCE)
    except BrokenExecutor:
        raise SimulationError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end if it is killed, which the pool's own workers never notice."""

    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
