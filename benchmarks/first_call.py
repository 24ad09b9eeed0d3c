"""Time a pickled call in this fresh process, first cold and then warm: first_call.py CALL INPUTS RESULT"""

import builtins
import pickle
import sys
import threading
import time
from functools import partial
from pathlib import Path

from case import in_copy
from harness import fastest, timed


class Imports:
    """The seconds during which any thread is importing, since unsatz imports much only when a call needs it."""

    def __enter__(self):
        self.seconds, self._open, self._lock, self._plain = 0.0, 0, threading.Lock(), builtins.__import__
        builtins.__import__ = self._counted
        return self

    def __exit__(self, *_):
        builtins.__import__ = self._plain

    def _counted(self, *args, **options):
        with self._lock:
            self._open += 1
            self.seconds -= time.perf_counter() * (self._open == 1)
        try:
            return self._plain(*args, **options)
        finally:
            with self._lock:
                self.seconds += time.perf_counter() * (self._open == 1)
                self._open -= 1


def main(source, inputs, result):
    call, wanted = pickle.loads(source.read_bytes())
    with in_copy(inputs), Imports() as imports:
        cold, _ = timed(call)
    warm, answer = fastest(call, around=partial(in_copy, inputs))
    result.write_bytes(pickle.dumps((cold - imports.seconds, warm, answer if wanted else None)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
