"""Running jobs on a Dask cluster, so that no result is lost when a worker dies."""

import asyncio
import logging
import pickle
import threading
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any

lazy import cloudpickle
lazy import distributed

from unsatz_jax.data.files import needing
from unsatz_jax.errors import DataError
lazy from unsatz_jax.engine.batch import Capacity
lazy from unsatz_jax.engine.workers import available_workers

#: A `distributed.Client`, a scheduler's address, or None for this process.
ClusterLike = Any

KILLER = "every worker that ran it died, even when it ran alone. Look in their logs, and at their memory limit."
_CONNECT_SECONDS, _QUIET_SECONDS = 10, 10
_fetching = threading.Lock()


@contextmanager
def connected(cluster: ClusterLike) -> Iterator[Any]:
    """A client for the cluster, or None for none. Only a client that is opened here is closed here."""
    if cluster is None:
        yield None
        return
    with needing("cluster", "a cluster"):
        import distributed
    if isinstance(cluster, distributed.Client):
        if cluster.status != "running":
            raise DataError(f"the cluster's client is {cluster.status}. Open a new one.")
        yield cluster
        return
    try:
        if isinstance(cluster, str):
            with ThreadPoolExecutor(1) as pool:  # in a notebook, this thread has an event loop already
                pool.submit(asyncio.run, _greet(cluster)).result()
        client = distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        cause = str(error.__cause__ or error) or "it does not answer"
        raise DataError(f"cannot reach a Dask scheduler at {cluster!r}: {cause}") from None
    try:
        yield client
    finally:
        # A client that has lost its scheduler is trying again, and would log a traceback when it is stopped.
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True
        try:
            client.close()
        finally:
            log.disabled = was_disabled


async def _greet(address: str) -> None:
    """A client would wait for ever on another kind of server, such as the dashboard, or on a malformed address."""
    security = distributed.Security().get_connection_args("client")
    connecting = distributed.comm.connect(address, _CONNECT_SECONDS, **security)
    await (await asyncio.wait_for(connecting, 1.2 * _CONNECT_SECONDS)).close()


def spread[Result, Job](
    function: Callable[..., Result],
    jobs: Iterable[Job],
    cluster: ClusterLike,
    shared: Sequence[Any] = (),
    *,
    parts: Callable[[Job], Iterable[Job]] = lambda job: [job],
    lost: Callable[[Job], Result] | None = None,
) -> Iterator[tuple[Job, Result]]:
    """Each job with `function(job, *shared)`, as they finish. Without a cluster they run here, in turn.

    A job has one of a worker's threads, and `shared` goes to each worker once. Dask repeats the jobs of a worker that
    dies, but after several deaths it gives up on all that were present. Those run last, split into `parts`, and one at
    a time. The result of a part that still kills its workers is `lost(part)`, or else a `DataError` after all others.
    """
    with connected(cluster) as client:
        if client is None:
            yield from ((job, function(job, *shared)) for job in jobs)
            return
        # The scheduler keeps what is shared. Scattered data would die with its workers, and a task's result would
        # draw all jobs to the worker that holds it.
        run = f"unsatz-{uuid.uuid4().hex}"
        client.publish_dataset((version("unsatz-jax"), _packed((function, shared))), name=run)
        try:
            suspects = yield from _attempt(client, run, list(jobs))
            killers = []
            for part in (part for job in suspects for part in parts(job)):
                killers += yield from _attempt(client, run, [part])
        finally:
            if client.status == "running":
                client.unpublish_dataset(run)
    if lost is not None:
        yield from ((job, lost(job)) for job in killers)
    elif killers:
        raise DataError(f"the job {str(killers[0])[:200]} has no result: {KILLER}")


def capacity_of(client: Any) -> Capacity:
    """What a cluster offers, or with no client this machine. One worker speaks for all; ours may have no GPU."""
    ((_, one),) = spread(_own_capacity, [None], client)
    if client is None:
        return one
    threads = list(client.nthreads().values()) or [1]  # the one that answered may have died since
    return Capacity(one.has_gpu, *(sum(min(count, most) for count in threads) for most in one[1:]))


def _own_capacity(_: None) -> Capacity:
    """Not a lambda, which would be pickled with the lazy imports that it names."""
    return Capacity.of(available_workers())


def _attempt[Job](client: Any, run: str, jobs: list[Job]) -> Generator[tuple[Job, Any], None, list[Job]]:
    """Yields the jobs that finish with their results, and returns those on which Dask gave up."""
    # With one name the scheduler sees a group, and hands its tasks out only as threads come free.
    name = f"unsatz-{uuid.uuid4().hex}"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # its advice is to scatter
        futures = client.map(_run, list(map(_packed, jobs)), key=[(name, i) for i in range(len(jobs))], run=run)
    job_of, suspects = dict(zip(futures, jobs, strict=True)), []
    try:
        for future in _finished(client, futures):
            try:
                result = future.result()
            except distributed.KilledWorker:
                suspects.append(job_of[future])
            except CancelledError as error:
                cause = getattr(error, "msg", None) or "its jobs were cancelled"
                raise DataError(f"the cluster dropped the run: {cause}") from None
            else:
                yield job_of[future], result
            future.release()
    finally:
        for future in futures:
            future.release()  # the scheduler cancels what nobody wants
    return suspects


def _finished(client: Any, futures: list[Any]) -> Iterator[Any]:
    """The futures as they finish. A wait for workers has no end of its own, so it is announced."""
    done: SimpleQueue[Any] = SimpleQueue()
    for future in futures:
        future.add_done_callback(done.put)
    left, deserted = len(futures), False
    while left:
        try:
            future = done.get(timeout=_QUIET_SECONDS)
        except Empty:
            was_deserted, deserted = deserted, client.status == "running" and not client.nthreads()
            if deserted and not was_deserted:
                logging.getLogger(__name__).warning("The cluster has no workers. Waiting for one.")
        else:
            left -= 1
            yield future


def _packed(value: Any) -> bytes:
    """As bytes, so that Dask does not look inside a value and the scheduler need not import JAX."""
    return bytes(cloudpickle.dumps(value))


@lru_cache(maxsize=4)
def _fetched(run: str) -> Any:
    """A run's function and what its jobs share."""
    theirs, packed = distributed.get_client().get_dataset(run)
    if (ours := version("unsatz-jax")) != theirs:
        raise DataError(f"a worker has unsatz {ours} and the client has {theirs}. Install the same version on both.")
    return pickle.loads(packed)


def _run(job: bytes, run: str) -> Any:
    with _fetching:
        function, shared = _fetched(run)
    return function(pickle.loads(job), *shared)
