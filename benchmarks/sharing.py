"""Giving a peer the cores that unsatz has."""

import atexit
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import cache
from multiprocessing import get_context
from unittest.mock import patch

from harness import cores


@cache
def _pool():
    settings = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
    with patch.dict(os.environ, settings), chdir(tempfile.gettempdir()):  # they outlive a case's folder
        pool = get_context("spawn").Pool(cores())
    atexit.register(pool.terminate)
    return pool


def in_processes(function, items):
    """For Python code. The processes stay, so that a warm time does not include starting them."""
    return _pool().map(function, items, chunksize=1)


@cache
def _threads():
    return ThreadPoolExecutor(cores())


def in_threads(function, *items):
    """For compiled code that releases the GIL."""
    return list(_threads().map(function, *items))


def shares(count):
    """`count` as a nearly equal part for each core that gets any."""
    return [part for core in range(cores()) if (part := len(range(core, count, cores())))]
