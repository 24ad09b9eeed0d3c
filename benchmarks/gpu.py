"""Scoring and ENSO grades on a GPU, beside the same machine's cores. Arguments choose among `score` and `enso`."""

import json
import os
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import workloads
from enso import OBSERVATIONS, PARTS, parameter_sets, top_with_parameters
from harness import describe_machine, finish, run_command, target, timed

import unsatz_jax as uz
from unsatz_jax import enso
from unsatz_jax.engine.workers import gpu_workers

PROGRAMS, SETS, REPEATS = 10_000, 4096, 3


def scoring():
    random, reference = np.random.default_rng(3), workloads.reference()
    lists = [workloads.random_programs(random, PROGRAMS, workloads.REFERENCE_TERMS, 3) for _ in range(1 + REPEATS)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [json.dumps({"id": name, "program": text}) + "\n" for name, text in lists[0].items()]
        (folder / "programs.jsonl").write_text("".join(lines))
        reference.table.to_csv(folder / "data.csv", index=False)
        os.environ["CUDA_CACHE_PATH"] = str(folder / "driver")  # or the driver would remember earlier runs
        arguments = (folder / "programs.jsonl", folder / "data.csv", "--out", folder / "ranking.csv")
        cold, cached = (run_command("score", *arguments, cache=folder / "cache")[0] for _ in range(2))
    print(f"\n{PROGRAMS:,} programs of the reference kind: the command takes {cached:.1f} s with its caches filled")
    target("seconds for the command with empty caches", cold, at_most=30)
    runs = [timed(uz.score, programs, reference.table) for programs in lists][1:]
    print(f"  warm, each time on another list: {', '.join(f'{seconds:.2f} s' for seconds, _ in runs)}")
    target("programs a second", PROGRAMS / np.median([seconds for seconds, _ in runs]), at_least=2000)
    with jax.default_device("cpu"):
        uz.score(dict(list(lists[0].items())[:2000]), reference.table)
        seconds, theirs = timed(uz.score, lists[-1], reference.table)
    ours, theirs = (ranking.set_index("id").loc[list(lists[-1])] for ranking in (runs[-1][1], theirs))
    gap = ours["sse"] / theirs["sse"] - 1
    print(f"  on the cores: {PROGRAMS / seconds:.0f} programs a second")
    print(f"  the same status: {np.mean(ours['status'] == theirs['status']):.2%}; the same first: ", end="")
    print(f"{ours['bic'].idxmin() == theirs['bic'].idxmin()}; sse within 1e-6: {np.mean(gap.abs() <= 1e-6):.2%}")
    print(f"  sse over 1% apart: the GPU's is lower for {np.sum(gap < -0.01)} and higher for {np.sum(gap > 0.01)}")
    target("share whose sse is within 1% of the CPU's", np.mean(gap.abs() <= 0.01), at_least=0.99)


def grading():
    program, sets, obs = top_with_parameters(), parameter_sets(SETS), enso.load_observations(OBSERVATIONS)
    (first, _), *runs = (timed(enso.grade_many, program, obs, params=sets) for _ in range(1 + REPEATS))
    print(f"\n{SETS:,} ENSO parameter sets: {first:.1f} s at first, then {', '.join(f'{s:.2f} s' for s, _ in runs)}")
    target("seconds for the grades", np.median([seconds for seconds, _ in runs]), at_most=5)
    with jax.default_device("cpu"):
        enso.grade_many(program, obs, params=sets[:1024])
        seconds, theirs = timed(enso.grade_many, program, obs, params=sets)
    ours, theirs = (enso.to_frame(grades) for grades in (runs[-1][1], theirs))
    print(f"  on the cores: {seconds:.1f} s")
    target("grades whose status differs", np.sum(ours["status"] != theirs["status"]), at_most=0)
    target("largest gap to the CPU's scores", (ours[PARTS] - theirs[PARTS]).abs().max(axis=None), at_most=1e-6)


def main():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the commands share the card with this process
    describe_machine()
    if not gpu_workers():
        print("There is no GPU, so nothing is measured.")
        return
    for name in sys.argv[1:] or ["score", "enso"]:
        {"score": scoring, "enso": grading}[name]()
    finish()


if __name__ == "__main__":
    main()
