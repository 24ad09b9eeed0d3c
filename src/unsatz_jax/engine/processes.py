"""Workers with Python processes of their own, since one interpreter cannot prepare programs for a GPU or many cores.

Their GPU kernels are passed back to this process: those of different processes would only take turns on a card.
"""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import batched, chain
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import jax

from unsatz_jax.engine.gpu.launcher import Code, Gpu
from unsatz_jax.engine.shelf import cache_folder
from unsatz_jax.engine.workers import Worker, lone_worker
from unsatz_jax.errors import UnsatzError

_AT_ONCE = 5  # few, since an interruption waits for those that have been handed out


class _Launch(NamedTuple):
    code: Code | int  # or its number among those that were sent before
    inputs: Sequence[Any]
    items: int


class _Done(NamedTuple):
    result: Any = None
    error: Exception | None = None


class _ParentsGpu(Gpu):
    def __init__(self, connection: Connection, assemble: Callable[[str], str]) -> None:
        self._connection, self._sent = connection, dict[Code, int]()
        self.assemble = assemble  # type: ignore[assignment,method-assign]

    def run(self, code: Code, inputs: Sequence[Any], count: int) -> list[Any]:
        self._connection.send(_Launch(self._sent.get(code, code), inputs, count))
        self._sent.setdefault(code, len(self._sent))
        results: list[Any] = self._connection.recv()
        return results


def serve(descriptor: int) -> None:
    """A process's life, which ends with its parent's."""

    def follow_parent() -> None:
        os.read(0, 1)  # nothing is ever sent, so this returns when the pipe closes
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    connection = Connection(descriptor)
    gpu = cache(lambda assemble: assemble and _ParentsGpu(connection, assemble))
    with suppress(EOFError, ConnectionError):
        while True:
            function, job, threads, assemble, folder = connection.recv()
            jax.config.update("jax_compilation_cache_dir", folder)  # type: ignore[no-untyped-call]
            try:
                done = _Done(function(job, Worker(lone_worker().device, threads, gpu(assemble))))
            except Exception as error:
                done = _Done(error=error)
            connection.send(done)


class _Process:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        self._codes: list[Code] = []
        # Not multiprocessing's own, which would run the caller's script again.
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"]
        own = {"JAX_PLATFORMS": "cpu", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            self._process = subprocess.Popen(
                command, env=os.environ | own, pass_fds=[theirs.fileno()], stdin=subprocess.PIPE, process_group=0
            )

    def run[Item](self, function: Callable[[Item, Worker], Any], job: Item, worker: Worker) -> _Done:
        gpu = worker.gpu
        try:
            self._connection.send((function, job, worker.threads, gpu and gpu.assemble, cache_folder()))
            while not isinstance(message := self._connection.recv(), _Done):
                assert gpu
                if isinstance(code := message.code, Code):
                    self._codes.append(code)
                self._connection.send(gpu.run(self._codes[code] if isinstance(code, int) else code, *message[1:]))
        except EOFError, ConnectionError:
            raise UnsatzError(
                f"a worker process ended with status {self._process.wait()}, perhaps for lack of memory"
            ) from None
        return message

    def close(self) -> None:
        with self._process:
            self._process.kill()


class _Pool:
    """Processes stay for later calls, with their compiled kernels."""

    def __init__(self) -> None:
        self._idle: list[_Process] = []
        self._lock = threading.Lock()

    def run[Item, Result](self, function: Callable[[Item, Worker], Result], job: Item, worker: Worker) -> Result:
        """`function(job, worker)` in another process. The function, the job and the result are pickled."""
        with self._lock:
            process = self._idle.pop() if self._idle else _Process()
        try:
            done = process.run(function, job, worker)
        except BaseException:
            process.close()
            raise
        self._idle.append(process)
        if done.error:
            raise done.error
        result: Result = done.result
        return result

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


processes = _Pool()
atexit.register(processes.close)


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    run = partial(processes.run, partial(_each, function), worker=lone_worker())
    pool = ThreadPoolExecutor(count)
    try:
        yield from chain.from_iterable(pool.map(run, batched(items, _AT_ONCE, strict=False), buffersize=4 * count))
    finally:
        pool.shutdown(cancel_futures=True)


def _each[Item, Result](function: Callable[[Item], Result], items: Sequence[Item], _: Worker) -> list[Result]:
    return list(map(function, items))
