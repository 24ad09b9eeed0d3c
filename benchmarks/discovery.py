"""`discover` on ODEBench's systems that are not chaotic, beside PySINDy and Kozax."""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pysindy
from harness import cores, describe_machine, finish, target, timed
from kozax_peer import by_kozax, use_cores
from odebench import TIMES, r_squared, solved, systems, task

import unsatz_jax as uz

THRESHOLDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


def by_unsatz(table, truth, seconds):
    found = uz.discover(table, seconds=seconds)
    names, at = list(found.columns), pd.DataFrame({"t": TIMES})
    at.loc[0, names] = truth[0]
    try:
        return r_squared(uz.simulate(found.program, at)[names].to_numpy(), truth)
    except uz.SimulationError:
        return -np.inf


def by_sindy(table, truth):
    """The test's R² for the model that integrates best on the training runs, and for the best on the test itself."""
    runs = [run.drop(columns=["t", "experiment"]).to_numpy() for _, run in table.groupby("experiment")]
    scores, seen = [], set()
    for degree, fourier, threshold in product((2, 3), (False, True), THRESHOLDS):
        library = pysindy.PolynomialLibrary(degree)
        library = library + pysindy.FourierLibrary(1) if fourier else library
        model = pysindy.SINDy(pysindy.STLSQ(threshold), library, pysindy.SmoothedFiniteDifference())
        with warnings.catch_warnings(action="ignore"):
            model.fit(runs, t=[TIMES] * len(runs))
        # Its own `predict` checks its input at each call, which takes a millisecond.
        names = [name.replace("(1 x", "(x").replace(" ", "*").replace("^", "**") for name in model.get_feature_names()]
        sides = [
            " + ".join(f"{c}*{n}" for c, n in zip(row, names, strict=True) if c) or "0" for row in model.coefficients()
        ]
        if (text := ", ".join(sides)) not in seen:
            seen.add(text)
            law = eval(
                f"lambda {', '.join(f'x{i}' for i in range(len(sides)))}: [{text}]", {"sin": np.sin, "cos": np.cos}
            )
            fits = [r_squared(solved(lambda x, law=law: law(*x), run[0]), run) for run in (*runs, truth)]
            scores.append((np.mean(fits[:-1]), fits[-1]))
    return max(scores)[1], max(test for _, test in scores)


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
