"""Running only the jobs whose results a journal lacks."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from unsatz_jax.data.journal import Journal

_version = cache(version)


def packed(array: Any) -> list[Any]:
    """An array for JSON, to the last bit."""
    array = np.asarray(array)
    return [array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()]


def unpacked(saved: list[Any]) -> Any:
    dtype, shape, data = saved
    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()


def key_for(*parts: object) -> str:
    """A journal's key, from all that a result depends on: arrays, and things whose text says all about them."""
    texts = [str(packed(part) if isinstance(part, np.ndarray) else part) for part in parts]
    return hashlib.sha256(ascii([_version("unsatz-jax"), *texts]).encode()).hexdigest()


def resumed[Job, Result](
    journal: Journal | None,
    jobs: Sequence[Job],
    run: Callable[[Sequence[Job]], Iterable[tuple[Job, Result]]],
    key: Callable[[Job], str],
    encode: Callable[[Result], Any],
    decode: Callable[[Any], Result],
) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, first from the journal and then from `run`. One that encodes as None is not kept."""
    saved, pending = journal.open() if journal else {}, []
    for job in jobs:
        if saved and (found := saved.get(key(job))) is not None:
            yield job, decode(found)
        else:
            pending.append(job)
    for job, result in run(pending) if pending else ():
        if journal and (encoded := encode(result)) is not None:
            journal.add({key(job): encoded})
        yield job, result
