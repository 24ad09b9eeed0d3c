"""The translation of traced code for a GPU, held to what XLA computes on the CPU."""

import os
import random
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from process_jobs import doubled_on_gpu, ending, long_sums

from unsatz_jax import UnsatzError
from unsatz_jax.engine import workers
from unsatz_jax.engine.gpu.barriers import Access, Choice, Loop, Stage, place_barriers
from unsatz_jax.engine.processes import processes
from unsatz_jax.engine.runtime import launch, row, set_row

# Each makes a square array from two others and a whole number. Most move elements from thread to thread.
OPERATIONS = [
    lambda x, y, n: y,
    lambda x, y, n: x.T,
    lambda x, y, n: jnp.sin(x) * y,
    lambda x, y, n: x + jnp.cos(row(y, n)),
    lambda x, y, n: jnp.roll(x, 1, axis=1) - y / 2,
    lambda x, y, n: set_row(x, n, row(x, n + 1) + y[:, 0]),
    lambda x, y, n: lax.dynamic_update_slice(x, x[1:3, :4], (n, n)),
    lambda x, y, n: x / (1 + jnp.abs(y).sum(axis=0)),
    lambda x, y, n: jnp.tanh(x @ y),
    lambda x, y, n: jnp.where((x > 2).any() | (y < 0).all(), x, y - x.max()),
    lambda x, y, n: x.at[(jnp.arange(len(x)) * 2 + n) % len(x)].get(mode="promise_in_bounds"),
    lambda x, y, n: jnp.concatenate([y[3:], jnp.stack([x[0], y[1], x[:, 2]])]),
    lambda x, y, n: jnp.diag(x[0]) + jnp.tile(y[:1], (len(x), 1)),
]


def changed(seed, depth, arrays, n):
    """Arrays after a few drawn steps, some of which are loops and branches over further ones."""
    chance, arrays = random.Random(seed), list(arrays)
    for _ in range(3):
        inner, other = (partial(changed, chance.random(), depth - 1) for _ in range(2))
        kind, (i, j, k) = chance.randrange(7 if depth else 1), (chance.randrange(len(arrays)) for _ in range(3))
        pair = [arrays[i], arrays[j]]
        if kind == 1:
            pair = lax.fori_loop(0, n % 3, lambda m, pair, f=inner, fixed=arrays[k]: f([*pair, fixed], m)[1::-1], pair)
        elif kind == 2:
            pair = lax.cond(arrays[k][0, 1] > 0.1, inner, other, pair, n)
        elif kind == 3:
            pair, rows = lax.scan(lambda pair, line, f=inner: (f(pair, n), line + pair[0][1]), pair, arrays[k])
            pair[1] = rows
        else:
            pair = [arrays[k], chance.choice(OPERATIONS)(*pair, n)]
        arrays[k], arrays[chance.randrange(len(arrays))] = pair
    return arrays


def drawn_function(seed, shared, item):
    return changed(seed, 2, [jnp.asarray(shared), *item[0]], item[1])


@pytest.mark.parametrize("seed", range(30))
def test_drawn_programs_of_loops_branches_and_updates(seed, gpu, float64):
    rng, side = np.random.default_rng(seed), (5, 14)[seed % 2]
    shared, items = rng.normal(size=(side, side)), (rng.normal(size=(3, 2, side, side)), np.arange(3))
    found = launch(drawn_function, seed, shared, items, 3, gpu=gpu.gpu)
    with jax.default_device("cpu"):
        expected = jax.jit(lambda items: lax.map(partial(drawn_function, seed, shared), items))(items)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def test_long_sums_and_inputs_that_are_on_the_device(gpu, float64):
    rng = np.random.default_rng(0)
    weights, items = rng.normal(size=512), rng.normal(size=(4, 2, 512))
    sums, most, large, nothing = launch(long_sums, None, jax.device_put(weights, gpu.device), items, 3, gpu=gpu.gpu)
    np.testing.assert_allclose(sums, items[:3] @ weights, rtol=1e-12)
    np.testing.assert_array_equal(most, items[:3].max(axis=(1, 2)))
    np.testing.assert_array_equal(large, (items[:3] > 3).any(axis=2))
    assert nothing.shape == (3, 0, 2)


def test_threads_wait_only_where_one_meets_the_elements_of_another():
    def stage(buffer, writes, own):
        return Stage(None, frozenset({Access(buffer, writes, own)}))

    write, read_own, read_any, unrelated = (
        stage(*access) for access in [("a", True, True), ("a", False, True), ("a", False, False), ("b", True, False)]
    )
    place_barriers([write, read_own, unrelated, Choice([[], [read_any]])])
    assert [s.waits_before for s in (write, read_own, unrelated, read_any)] == [False, False, False, True]
    place_barriers([Loop([], [write, read_any])])  # the next turn overwrites what this one reads
    assert write.waits_before


def test_another_process_launches_through_this_one(gpu):
    for count in (1, 2):
        process, sums = processes.run(doubled_on_gpu, np.ones((count, 2, 32)), gpu)
        assert process != os.getpid() and sums.tolist() == [[64, 64]] * count


def test_a_process_passes_on_errors_and_is_replaced_when_it_dies():
    worker = workers.lone_worker()
    with pytest.raises(TypeError, match="unsupported operand"):
        processes.run(divmod, 1, worker)
    with pytest.raises(UnsatzError, match="worker process ended with status 9"):
        processes.run(ending, 9, worker)
    assert processes.run(ending, 0, worker) == "alive"


def test_a_busy_process_ends_when_its_parent_is_killed():
    script = "from process_jobs import *; from unsatz_jax.engine.processes import *; "
    script += "processes.run(announce_and_sleep, 120, lone_worker())"
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], env=paths, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"asleep\n"
        parent.kill()
        parent.communicate(timeout=30)  # the pipe stays open for as long as the worker lives


def test_without_the_extra_a_card_is_left_alone_and_the_install_command_is_given(monkeypatch):
    monkeypatch.setattr(workers, "_chosen_devices", lambda: [type("Card", (), {"platform": "gpu"})])
    monkeypatch.setattr(workers, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match=r'(-m pip install|uv pip install -p "[^"]+") "unsatz-jax\[gpu\]"'):
        assert {(worker.device.platform, worker.gpu) for worker in workers.available_workers()} == {("cpu", None)}
