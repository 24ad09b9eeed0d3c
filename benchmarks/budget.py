"""Budgets: fits a second beside a SciPy loop, and the time to calibrate the shipped worlds on fresh replicates.

Arguments choose among `fits`, `laws` and `dynamical`. By default all run.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import sys
from statistics import fmean

import numpy as np
import sympy
from harness import describe_machine, finish, target, timed
from scipy.optimize import least_squares

from unsatz_jax.engine.plans import Round
from unsatz_jax.engine.replicates import Replicates
from unsatz_jax.engine.workers import available_workers
from unsatz_jax.worlds import calibrate, load_worlds, stored_budgets
from unsatz_jax.worlds.budgets import RELIABLE
from unsatz_jax.worlds.hidden_test import readout_names
from unsatz_jax.worlds.oracle import noise_levels
from unsatz_jax.worlds.replicas import Replicas
from unsatz_jax.worlds.screening import RESOLUTION, Screen

POINTS, SETS, PEER_SETS, NOISE = 32, 1000, 100, 0.01
DESCENT = Round(100, 1e-8)


def workload(world, worker):
    """A world's true structure, noisy data sets, and for each a start within 20% of the true values."""
    replicas, rng = Replicas(world, noise_levels(world.family, NOISE)), np.random.default_rng(0)
    truth = Screen(replicas, {}, worker, 0).truth
    starts = truth.theta * rng.uniform(0.8, 1.2, (truth.model.params, SETS))
    return truth, replicas.readings(rng.spawn(SETS), POINTS), starts


def ours(truth, tables, starts, worker):
    """For each of several arrays of starts. The time includes packing the data."""
    data = Replicates.of(tables, np.arange(SETS), np.full(SETS, POINTS), worker)
    return data.fit([truth.model] * len(starts), starts, DESCENT, RESOLUTION["law"])


def numpy_law(world, truth):
    names = [*(parameter.name for parameter in truth.program.params), *world.family.domain.names]
    symbols = [sympy.Symbol(name, real=True) for name in names]
    return sympy.lambdify(symbols, truth.program.to_sympy()[readout_names(world.family)[0]], cse=True)


def scipy_loop(law, tables, starts):
    """MINPACK's Levenberg-Marquardt, on the law as NumPy code."""
    sse = []
    for i in range(PEER_SETS):
        x, y, w = (np.ascontiguousarray(table[i, :, 0].T) for table in tables[1:])
        found = least_squares(lambda p, x=x, y=y, w=w: w[0] * (law(*p, *x) - y[0]), starts[:, i], method="lm")
        sse.append(2 * found.cost)
    return np.array(sse)


def fits(worker):
    worlds = [world for world in load_worlds("historical") if len(world.card.public.readouts) == 1]
    seconds, ratios = np.zeros(2), []
    for world in worlds:
        truth, tables, starts = workload(world, worker)
        law = numpy_law(world, truth)
        ours(truth, tables, [starts], worker)
        own, (found,) = timed(ours, truth, tables, [starts], worker)
        with np.errstate(all="ignore"):
            theirs, sse = timed(scipy_loop, law, tables, starts)
        seconds += own / SETS, theirs / PEER_SETS
        ratios += list(found.sse[:PEER_SETS] / sse)
    rate, peer = len(worlds) / seconds
    print(f"\n{len(worlds)} Historical laws at {POINTS} points, on one core or GPU each, after compiling")
    print(f"  {rate:,.0f} fits a second, and SciPy {peer:,.0f}")
    better, worse = fmean(ratio < 0.999 for ratio in ratios), fmean(ratio > 1.001 for ratio in ratios)
    print(f"  the sse is over 0.1% below SciPy's in {better:.1%} of fits, and as far above it in {worse:.1%}")
    target("fits a second over SciPy's", rate / peer, at_least=10)


def million(worker):
    truth, tables, starts = workload(load_worlds("pendulum:counterfactual")[0], worker)
    every = [np.roll(starts, shift, axis=1) for shift in range(10**6 // SETS)]
    ours(truth, tables, every, worker)
    target("seconds for a million fits on the GPU", timed(ours, truth, tables, every, worker)[0], at_most=2)


def calibration(name, collections):
    """With another seed than the cards', so that their budgets meet fresh replicates and rivals."""
    seconds, results = timed(calibrate, collections, seed=1)
    stored = {found.world: found for found in stored_budgets(collections)}
    pairs = [(stored[fresh.world], fresh) for fresh in results if fresh.world in stored]
    rungs = [rung for old, fresh in pairs for rung in fresh.curve if rung.budget == old.budget]
    print(f"\n{len(results)} {name} worlds: {seconds:.0f} s")
    if rungs:
        reached = sum(min(rung.passes.percent, rung.first.percent) >= RELIABLE for rung in rungs)
        covered = sum(min(rung.passes.high, rung.first.high) >= RELIABLE for rung in rungs)
        print(
            f"  of {len(rungs)} stored budgets, {reached} reach {RELIABLE}% again, and {covered} within the intervals"
        )
        print(f"  {sum(old.verdict == fresh.verdict for old, fresh in pairs)} of {len(pairs)} verdicts are the same")
    return seconds / 60


def main():
    describe_machine()
    parts, worker = sys.argv[1:] or ["fits", "laws", "dynamical"], available_workers()[0]
    gpu, minutes = worker.device.platform != "cpu", []
    if "fits" in parts:
        fits(worker)
        if gpu:
            million(worker)
    for part, name, collections, most in (
        ("laws", "law", ["historical", "temporal"], 20),
        ("dynamical", "dynamical", ["dynamical"], 120),
    ):
        if part in parts:
            minutes.append(calibration(name, collections))
            target(f"minutes for the {name} worlds", minutes[-1], at_most=most)
    if gpu and len(minutes) == 2:
        target("minutes for all worlds on the GPU", sum(minutes), at_most=5)
    finish()


if __name__ == "__main__":
    main()
