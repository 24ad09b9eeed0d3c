"""Batch scoring beside its peers, from text to answer, on the same cores. Peers run one process per core."""

import argparse
import multiprocessing
import os
import warnings
from functools import partial

import harness
import numpy as np
import peers
import workloads

import unsatz_jax as uz

TUNED_ON = 600  # the search's settings were chosen on the first programs of the reference workload


def quietly(function, *args):
    with warnings.catch_warnings(action="ignore"):
        return function(*args)


def attempt(peer, record, text):
    return harness.timed(quietly, peer, text, record)


def judge(record, text, params):
    return quietly(peers.tight_sse, text, params, record)


def compare(workload, candidates, samples, pool, speedups):
    """`samples` gives the number of programs for each peer, and `speedups` the targets."""
    print(f"\n{workload.name}: {len(workload.programs):,} programs")
    record, count = peers.records_of(workload.table), len(workload.programs)
    cold, _ = harness.timed(uz.score, workload.programs, workload.table, starts=peers.STARTS)
    warm, ranking = harness.timed(uz.score, workload.programs, workload.table, starts=peers.STARTS)
    print(f"  unsatz: {count / warm:.1f} programs/s, and {cold - warm:.1f} s once to compile")

    ids = np.random.default_rng(0).permutation(candidates)[: max(samples.values())].tolist()
    texts, best = [workload.programs[i] for i in ids], np.full(len(ids), np.inf)
    for peer, size in samples.items():
        sample = texts[:size]
        seconds, answers = zip(*pool.map(partial(attempt, peer, record), sample, chunksize=1), strict=True)
        rate, compiling = harness.cores() / np.mean(seconds), np.mean([a.compile_seconds for a in answers])
        remark = f"; {compiling:.1f} s of each program's {np.mean(seconds):.1f} s is compiling" if compiling else ""
        print(f"  {peer.__name__}: {rate:.2f} programs/s, on {len(sample)}{remark}")
        if peer in speedups:
            harness.target(f"{workload.name}, times {peer.__name__}", count / warm / rate, at_least=speedups[peer])
        found = pool.starmap(partial(judge, record), zip(sample, (a.params for a in answers), strict=True))
        best[:size] = np.minimum(best[:size], found)

    rows = ranking.set_index("id").loc[ids]
    solved = [(text, list(params.values())) for text, params in zip(texts, rows["params"], strict=True) if params]
    ours = np.full(len(ids), np.inf)
    ours[(rows["status"] == "ok").to_numpy()] = pool.starmap(partial(judge, record), solved)
    harness.target(f"{workload.name}, % within 1% of the best peer", 100 * np.mean(ours <= 1.01 * best), at_least=97)
    print(f"  better than every peer by over 1%: {100 * np.mean(ours < 0.99 * best):.1f}%")
    print(f"  largest gap between our sse and LSODA's at our answer: {np.nanmax(np.abs(rows['sse'] / ours - 1)):.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=400, help="reference programs for CasADi; others get fewer")
    parser.add_argument("--only", default="", help="a word of the workloads' names")
    sample, only = (options := parser.parse_args()).sample, options.only
    harness.describe_machine("casadi", "optimistix")
    # Each peer process has one core, and a peer never gets the GPU.
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}
    with multiprocessing.get_context("spawn").Pool(harness.cores()) as pool:
        if not (reference := workloads.reference()):
            print("The reference workload is not in ../shared/data, so it is skipped.")
        elif only in reference.name:
            samples = {
                peers.casadi_scipy: sample,
                peers.odeint_scipy: max(sample // 100, 1),
                peers.diffrax_optimistix: max(sample // 150, 1),
            }
            speedups = {peers.casadi_scipy: 10, peers.diffrax_optimistix: 100}
            compare(reference, list(reference.programs)[TUNED_ON:], samples, pool, speedups)
        for workload in (workload for workload in workloads.untuned(200) if only in workload.name):
            # One RK4 step for each row cannot follow a stiff program.
            peer = peers.cvodes_scipy if "stiff" in workload.name else peers.casadi_scipy
            samples = {peer: max(sample * len(workload.programs) // 1000, 1)}
            compare(workload, list(workload.programs), samples, pool, {peer: 2})
    harness.finish()


if __name__ == "__main__":
    main()
