"""ODEBench as tables: noisy runs from two starts to learn from, and a clean run from their midpoint to predict."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import unsatz_jax as uz

SYSTEMS = Path(__file__).resolve().parents[2] / "shared" / "data" / "odebench.json"
CHAOTIC = (56, 60)
TIMES = np.linspace(0, 10, 150)


def systems():
    return [system for system in json.loads(SYSTEMS.read_text()) if int(system["id"]) not in CHAOTIC]


def solved(field, start):
    """[time, state], or NaN if the solution does not last."""

    def bounded(t, x):
        nonlocal calls
        if (calls := calls + 1) > 200_000 or not np.abs(x).max() < 1e12:
            raise FloatingPointError
        return field(x)

    calls = 0
    try:
        with np.errstate(all="ignore"):
            solution = solve_ivp(bounded, TIMES[[0, -1]], start, "LSODA", TIMES, rtol=1e-8, atol=1e-10)
    except FloatingPointError:
        solution = None
    return solution.y.T if solution and solution.success else np.full((len(TIMES), len(start)), np.nan)


def task(system, seed=0):
    """The training table, and the test's clean run."""
    import sympy

    names = [f"x_{i}" for i in range(int(system["dim"]))]
    constants = {f"c_{i}": value for i, value in enumerate(system["constants"])}
    sides = [sympy.parse_expr(text.replace("^", "**")).subs(constants) for text in system["equations"]]
    field, starts = sympy.lambdify([names], sides), np.array(system["initial_conditions"], float)
    rng, tables = np.random.default_rng([seed, int(system["id"])]), []
    for run, clean in enumerate(solved(field, start) for start in starts):
        noisy = clean + 0.01 * clean.std(axis=0) * rng.standard_normal(clean.shape)
        tables.append(pd.DataFrame(noisy, columns=names).assign(t=TIMES, experiment=run))
    return pd.concat(tables, ignore_index=True), solved(field, starts.mean(axis=0))


def r_squared(predicted, truth):
    """Weighted by each variable's variance, as in ODEBench."""
    score = 1 - ((predicted - truth) ** 2).sum() / ((truth - truth.mean(axis=0)) ** 2).sum()
    return float(score) if np.isfinite(score) else -np.inf


def predicted(found, truth):
    """The R² of a result of `discover` on the test's run."""
    names, at = list(found.columns), pd.DataFrame({"t": TIMES})
    at.loc[0, names] = truth[0]
    try:
        return r_squared(uz.simulate(found.program, at)[names].to_numpy(), truth)
    except uz.SimulationError:
        return -np.inf
