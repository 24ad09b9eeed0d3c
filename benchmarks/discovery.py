"""`discover` on ODEBench's systems that are not chaotic, beside PySINDy and Kozax."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from harness import cores, describe_machine, finish, target, timed
from kozax_peer import by_kozax, use_cores
from odebench import predicted, systems, task
from sindy_peer import by_sindy

import unsatz_jax as uz


def by_unsatz(table, truth, seconds):
    return predicted(uz.discover(table, seconds=seconds), truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30.0)
    seconds, rows, tasks = parser.parse_args().seconds, [], {int(system["id"]): task(system) for system in systems()}
    describe_machine("pysindy", "kozax")
    for number, (table, truth) in tasks.items():
        (took, ours), (chosen, best) = timed(by_unsatz, table, truth, seconds), by_sindy(table, truth)
        print(f"{number:>3} unsatz {ours:7.3f} in {took:2.0f} s; PySINDy {chosen:7.3f}, {best:7.3f}", flush=True)
        rows.append((number % 4 == 2, ours > 0.9, chosen > 0.9, best > 0.9))
    developed, ours, chosen, best = np.array(rows).T
    print(
        f"\nR² > 0.9, of {len(rows)}: unsatz {ours.sum()}; PySINDy {chosen.sum()}, or {best.sum()} chosen on the test"
    )
    print(f"  of the {(~developed).sum()} that the search was not developed on: unsatz {ours[~developed].sum()}")
    target("percent of systems", 100 * ours.mean(), at_least=80)
    evolved = 0
    # A process for each system, since Kozax maps more memory with each generation, and one process did not last.
    with ProcessPoolExecutor(1, get_context("spawn"), use_cores, (cores(),), max_tasks_per_child=1) as pool:
        for number, (table, truth) in tasks.items():
            score, generations = pool.submit(by_kozax, table, truth, seconds).result()
            print(f"{number:>3} Kozax {score:7.3f} after {generations} generations", flush=True)
            evolved += score > 0.9
    print(f"\nKozax: {evolved} of {len(rows)}")
    target("failures", (~ours).sum(), at_most=(len(rows) - max(best.sum(), evolved)) / 2)
    finish()


if __name__ == "__main__":
    main()
