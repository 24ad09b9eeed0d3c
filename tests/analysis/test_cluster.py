import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cloudpickle
import dask
import distributed
import numpy as np
import pandas as pd
import pytest
from game_fixtures import GAUGE, family

import unsatz_jax as uz
from unsatz_jax import DataError, enso, worlds
from unsatz_jax.analysis.candidates import _on_cluster as score_on_cluster
from unsatz_jax.analysis.cluster import KILLER, spread
from unsatz_jax.cli.main import main
from unsatz_jax.enso.grading import _on_cluster as grade_on_cluster
from unsatz_jax.enso.outcome import Outcome
from unsatz_jax.worlds.budgets import _on_cluster as measure_on_cluster

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="workers are killed with SIGKILL")

LAWS = {f"p{i}": f"input x; param a, b; output y = a + b*x^{1 + i / 10}" for i in range(24)}
POINTS = pd.DataFrame({"x": np.arange(1.0, 9), "height": np.arange(1.0, 9) ** 2 + np.resize([0.3, -0.2, 0.1], 8)})
OPTIONS = {"rename": {"y": "height"}}
MODEL = """
param damping = 0.15
dTC = (-damping*TC + 0.05*TE + 0.04*tau)*dt + 0.15*dW_C
dTE = (-0.1*TE + 0.003*hW + 0.6*u)*dt + 0.2*dW_E
dhW = (-0.1*hW - 2*TE)*dt + 2.5*dW_h
du = (-0.4*u + 0.004*hW)*dt + 0.1*dW_u
dtau = (-0.5*tau + 0.5*TC)*dt + 1.5*dW_tau
"""
CARD = GAUGE.replace("allowed_values = [1, 2]", "minimum = 1, maximum = 2").replace("2.71875", "2.7")
CARD = CARD.replace('"transform"', '"exponent"').replace("_*(1 + 0.4*sin(9*_))", "_*_")
SETS = pd.DataFrame({"damping": [0.1, -1.0, 0.2, 0.3]})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Workers cannot import this file. And Dask gives up on a job at its second death, which saves restarts.
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    # By default, a worker is dropped for good if it happens to be restarting 15 s after an earlier death.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}), distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None, memory_limit=0,
        local_directory=tmp_path_factory.mktemp("dask"), scheduler_kwargs={"allowed_failures": 1},
    ) as cluster:  # fmt: skip
        yield cluster
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        yield client
        assert client.status == "running" and not client.list_datasets()


@pytest.fixture(scope="module")
def ranking():
    return uz.score(LAWS, POINTS, **OPTIONS)


@pytest.fixture(scope="module")
def grades():
    return as_dicts(enso.grade_many(MODEL, "twin", params=SETS))


@pytest.fixture
def unsatz(capsys, tmp_path, monkeypatch):
    """Runs a command on files that the workers, being in another folder, cannot find."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    Path("laws.jsonl").write_text("\n".join(json.dumps({"id": id_, "program": law}) for id_, law in LAWS.items()))
    Path("model.uz").write_text(MODEL)
    POINTS.to_csv("points.csv", index=False)
    SETS.to_csv("sets.csv", index=False)

    def run(line):
        with pytest.raises(SystemExit) as exit_:
            main(line.split())
        return exit_.value.code, *capsys.readouterr()

    return run


def as_dicts(grades):
    return [grade.to_dict() for grade in grades]


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def dying_once(function, folder):
    """The function, except that its third call in the whole cluster kills the worker, and leaves the file `killed`."""

    def mortal(*arguments):
        for name in ("first", "second", "killed"):
            with suppress(FileExistsError):
                (folder / name).touch(exist_ok=False)
                return die() if name == "killed" else function(*arguments)
        return function(*arguments)

    return mortal


def test_jobs_reach_every_worker_and_what_they_share_arrives_once(client):
    def count(job, seen):
        time.sleep(0.2)
        seen.append(job)
        return os.getpid(), len(seen)

    results = dict(spread(count, range(4), client, ([],)))
    assert sorted(results) == [0, 1, 2, 3] and len({pid for pid, _ in results.values()}) == 2
    assert len(set(results.values())) == 4
    assert list(spread(pow, [2, 3], None, (2,))) == [(2, 4), (3, 9)]


def test_an_interruption_cancels_the_rest_and_an_error_arrives_as_itself(client, cluster):
    results = spread(time.sleep, [0.1] * 1000, client)
    next(results)
    results.close()
    deadline = time.monotonic() + 10
    while cluster.scheduler.tasks:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    with pytest.raises(DataError, match="cannot read"):
        list(spread(uz.score, ["absent.jsonl"], client, (POINTS,)))


def test_a_wait_for_workers_is_announced_and_ends_when_one_comes(monkeypatch, caplog):
    monkeypatch.setattr("unsatz_jax.analysis.cluster._QUIET_SECONDS", 0.05)
    options = {
        "processes": False,
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "threads_per_worker": 1,
    }
    with (
        ThreadPoolExecutor(1) as pool,
        distributed.LocalCluster(n_workers=0, **options) as empty,
        distributed.Client(empty, set_as_default=False) as client,
    ):
        results, deadline = pool.submit(dict, spread(abs, [-1], client)), time.monotonic() + 30
        while "no workers" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.02)
        empty.scale(1)
        assert results.result(60) == {-1: 1}
    assert caplog.text.count("The cluster has no workers") == 1


def test_a_worker_with_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr("unsatz_jax.analysis.cluster.version", lambda _: "0.0")
    with pytest.raises(DataError, match="same version"):
        list(spread(abs, [1], client))


def test_a_job_that_kills_every_worker_is_reported_after_the_others(client):
    results = {}
    with pytest.raises(DataError, match="the job 0 has no result"):
        results.update(spread(lambda job, sign: sign * job or die(), range(8), client, (-1,)))
    assert results == {job: -job for job in range(1, 8)}


def test_a_program_that_kills_its_workers_costs_only_its_own_row(client, monkeypatch, ranking):
    def fatal(sources, *shared):
        return die() if LAWS[worst] in sources else score_on_cluster(sources, *shared)

    worst = ranking["id"].iloc[-1]
    monkeypatch.setattr("unsatz_jax.analysis.candidates._on_cluster", fatal)
    found = uz.score(LAWS, POINTS, cluster=client, **OPTIONS)
    assert found.iloc[-1][["id", "status", "message"]].tolist() == [worst, "solver_failed", KILLER]
    pd.testing.assert_frame_equal(found[:-1], ranking[:-1], check_exact=True)


def test_a_model_that_kills_its_workers_costs_only_its_own_grade(client, monkeypatch):
    def fatal(job, exam):
        dampings = [family.values(index)["damping"] for family, index in job.fleet.members]
        return die() if 0 in dampings else [Outcome(f"ran {damping:g}") for damping in dampings]

    monkeypatch.setattr("unsatz_jax.enso.grading._on_cluster", fatal)
    found = enso.grade_many(MODEL, "twin", params=pd.DataFrame({"damping": range(40)}), cluster=client)
    assert [grade.message for grade in found] == [KILLER, *(f"ran {i}" for i in range(1, 40))]


def test_score_loses_nothing_when_a_worker_is_killed(client, ranking, monkeypatch, tmp_path):
    monkeypatch.setattr("unsatz_jax.analysis.candidates._on_cluster", dying_once(score_on_cluster, tmp_path))
    pd.testing.assert_frame_equal(uz.score(LAWS, POINTS, cluster=client, **OPTIONS), ranking, check_exact=True)
    assert (tmp_path / "killed").exists()


def test_grading_loses_nothing_when_a_worker_is_killed(client, grades, monkeypatch, tmp_path):
    monkeypatch.setattr("unsatz_jax.enso.grading._on_cluster", dying_once(grade_on_cluster, tmp_path))
    assert as_dicts(enso.grade_many(MODEL, "twin", params=SETS, cluster=client)) == grades
    assert (tmp_path / "killed").exists() and [grade["status"] for grade in grades] == ["ok", "failed_gate", "ok", "ok"]


def test_budgets_lose_nothing_when_a_worker_is_killed(client, monkeypatch, tmp_path):
    families, options = [family(CARD), family(CARD, ("2.7", "4.1"))], {"ladder": [4], "replicates": 20, "rivals": 0}
    local = worlds.calibrate(families, **options)  # first, so that the workers find its kernels on disk
    assert len({result.curve[0].passes.percent for result in local}) > 2  # a mix-up or another draw would show
    monkeypatch.setattr("unsatz_jax.worlds.budgets._on_cluster", dying_once(measure_on_cluster, tmp_path))
    assert worlds.calibrate(families, cluster=client, **options) == local and (tmp_path / "killed").exists()


def test_score_keeps_its_targets_options_and_failures(client):
    programs = LAWS | {"bad": "y = (", "other": "input x; param a; output z = a*x", "tree": uz.parse("output y = 3")}
    table = POINTS.assign(z=1.0, w=np.arange(8.0), run=list("aaaabbbb"))
    options = OPTIONS | {"test": table[:5], "weights": "w", "scale": "std", "log": ["y"], "by": "run", "seed": 3}
    found = uz.score(programs, table, cluster=client, **options)
    pd.testing.assert_frame_equal(found, uz.score(programs, table, **options), check_exact=True)
    assert set(found["status"]) == {"ok", "parse_error", "missing_target"}


def test_an_interrupted_score_goes_on_from_its_journal(client, ranking, tmp_path):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        uz.score(LAWS, POINTS, out=tmp_path / "out.csv", cluster=client, progress=interrupt, **OPTIONS)
    seen = []
    found = uz.score(
        LAWS, POINTS, out=tmp_path / "out.csv", cluster=client, progress=lambda done, _: seen.append(done), **OPTIONS
    )
    assert 0 < seen[0] < seen[-1] == len(LAWS)
    pd.testing.assert_frame_equal(found, ranking, check_exact=True)


COMMANDS = [
    "score laws.jsonl points.csv --map y=height --json",
    "enso grade model.uz --params sets.csv --obs twin --json",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_print_the_same_through_an_address(unsatz, cluster, command):
    done_before = cluster.scheduler.n_tasks
    code, out, _ = unsatz(f"{command} --cluster {cluster.scheduler_address}")
    assert code == 0 and out == unsatz(command)[1]
    assert cluster.scheduler.n_tasks >= done_before + 4


@pytest.mark.parametrize("command", COMMANDS)
def test_a_closed_port_and_a_missing_extra_are_explained(unsatz, monkeypatch, command):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
    monkeypatch.setattr("unsatz_jax.analysis.cluster._CONNECT_SECONDS", 0.3)
    code, _, err = unsatz(f"{command} --cluster {address}")
    assert code == 2 and f"cannot reach a Dask scheduler at '{address}'" in err
    monkeypatch.setitem(sys.modules, "distributed", None)
    code, _, err = unsatz(f"{command} --cluster {address}")
    assert code == 2 and '"unsatz-jax[cluster]"' in err


@pytest.mark.parametrize(("address", "cause"), [("127.0.0.1", "missing port"), ("tpc://127.0.0.1:1", "scheme")])
def test_a_malformed_address_is_explained(address, cause):
    with pytest.raises(DataError, match=cause):
        uz.score(LAWS, POINTS, cluster=address, **OPTIONS)


def test_a_server_that_is_no_scheduler_is_not_waited_for(monkeypatch):
    monkeypatch.setattr("unsatz_jax.analysis.cluster._CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(DataError, match="does not answer"):
        uz.score(LAWS, POINTS, cluster=f"127.0.0.1:{silent.getsockname()[1]}", **OPTIONS)


SEVERAL_DEVICES = """
import json, sys
import jax, pandas as pd
import unsatz_jax as uz
from unsatz_jax.engine import runtime
from unsatz_jax.engine.batch import on_idle_worker

used, kernels = set(), runtime.CPU_KERNELS

def noting(*args):
    results = kernels(*args)
    used.update(device.id for device in jax.tree.leaves(results)[0].devices())
    return results

runtime.CPU_KERNELS = noting
sse = uz.score("laws.jsonl", "points.csv", rename={"y": "height"})["sse"].tolist()
lent = {on_idle_worker(lambda _, worker: worker.device.id, None) for _ in range(2)}
print(json.dumps([sse, sorted(used), sorted(lent)]))
"""


def test_one_machine_uses_all_its_devices(unsatz, ranking):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    sse, *devices = json.loads(subprocess.check_output([sys.executable, "-c", SEVERAL_DEVICES], env=environment))
    assert devices == [[0, 1]] * 2
    assert sse == pytest.approx(ranking["sse"].tolist())
