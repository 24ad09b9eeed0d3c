"""A clock that stands still while a kernel compiles, so that a time limit buys the same work on first use."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Clock:
    def __init__(self) -> None:
        self._lock, self._holders, self._lost, self._stopped_at = threading.Lock(), 0, 0.0, 0.0

    def now(self) -> float:
        with self._lock:
            return (self._stopped_at if self._holders else time.monotonic()) - self._lost

    @contextmanager
    def stopped(self) -> Iterator[None]:
        with self._lock:
            self._stopped_at = self._stopped_at if self._holders else time.monotonic()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                self._lost += 0.0 if self._holders else time.monotonic() - self._stopped_at


clock = _Clock()
