"""Functions for worker processes, which cannot import a test's own module."""

import os
import time

import jax
import jax.numpy as jnp
import numpy as np

from unsatz_jax.engine.runtime import launch


def long_sums(_, weights, item):
    return item @ weights, item.max(), (item > 3).any(axis=1), jnp.zeros((0, 2))


def doubled_on_gpu(values, worker):
    with jax.enable_x64(True):
        return os.getpid(), launch(long_sums, None, np.full(32, 2.0), values, len(values), gpu=worker.gpu)[0]


def ending(status, _):
    return os._exit(status) if status else "alive"


def announce_and_sleep(seconds, _):
    print("asleep", flush=True)
    time.sleep(seconds)
