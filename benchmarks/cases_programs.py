"""The commands that work on programs and tables."""

import json
from functools import partial
from random import Random

import numpy as np
import odebench
import pandas as pd
import peers
import peers_scipy
import peers_sde
import sindy_peer
import workloads
from case import Case, Peer, flags, written
from sharing import in_processes

import unsatz_jax as uz

BRUSSELATOR = """param a = 0.8, b = 1.9, c = 0.7, d = 0.6 in [0.001, 10]
x(0) = 2; y(0) = 1; x' = a - (b + c)*x + d*x^2*y; y' = b*x - d*x^2*y"""
BRUSSELATOR_SIDES = {"x": "a - (b + c)*x + d*x^2*y", "y": "b*x - d*x^2*y"}
BRUSSELATOR_START, BRUSSELATOR_RATES = [2.0, 1.0], (0.8, 1.9, 0.7, 0.6)
EPIDEMIC = """param a, b, c, d in [0.001, 10]
s(0) = 0.99; i(0) = 0.01; r(0) = 0; caught = a*s*i/(1 + d*i)
s' = c*r - caught; i' = caught - b*i; r' = b*i - c*r"""
INHIBITION = "input x; param a, b, c in [0.001, 100]; output y = a*x/(b + x + x^2/c)"
HILL = "input x; param a, b, c in [0.001, 100]; output y = a/(1 + (b/x)^c)"
REVERTING = "x(0) = 1; dx = 0.6*(1 - x)*dt + 0.3*sqrt(0.2 + x^2)*dW_x"
LOGISTIC = "dx = r*x*(1 - x/K)*dt + s*x*dW_x"
DUFFING = "x(0) = 1; v(0) = 0; dx = v*dt; dv = (-x - 0.3*x^3 - 0.4*v)*dt + 0.5*dW_v"
GRAZING = {"id": 1001, "dim": 2, "constants": []}
GRAZING["equations"] = ["1.1*x_0*(1 - x_0/4) - x_0*x_1/(1.3 + x_0)", "0.9*x_0*x_1/(1.3 + x_0) - 0.45*x_1"]


def ring_sides(states):
    flows = [f"{rate}*x{i}/(1 + x{i})" for i, rate in enumerate(ring_rates(states))]
    return {f"x{i}": f"{flows[i - 1]} - {flows[i]} + 0.1*(1 + sin(t) - x{i})" for i in range(states)}


def ring_rates(states):
    return np.random.default_rng(3).uniform(0.5, 2, states).round(3)


def ring(states):
    return "\n".join(f"{name}(0) = 1; {name}' = {side}" for name, side in ring_sides(states).items())


def check(text, sides):
    def gap(program, theirs):
        def value(side):
            return float(side.xreplace({name: Random(name.name).random() for name in side.free_symbols}))

        ours = program.to_sympy()
        return max(abs(value(ours[name]) - value(side)) for name, side in zip(sides, theirs, strict=True))

    peer = Peer("sympy's parser", partial(peers_scipy.parse, sides.values()), gap, 1e-12)
    return Case(["check", written("model.uz", text)], partial(uz.parse, text), peer, most_seconds=1)


def simulate_ode(text, field, first, rates, until, rows):
    def gap(ours, theirs):
        return np.abs(ours.drop(columns="t").to_numpy() - theirs.to_numpy()).max() / theirs.to_numpy().max()

    peer = partial(peers_scipy.simulate, field, first, np.linspace(0, until, rows + 1), rates)
    return Case(
        ["simulate", written("model.uz", text), "--until", until, "--every", until / rows, "--out", "out.csv"],
        partial(uz.simulate, text, until=until, every=until / rows),
        Peer("SciPy `odeint`", peer, gap, 1e-3),
    )


def simulate_sde(paths, steps):
    def gap(ours, theirs):
        """The peer's threads draw other noise, so only the distributions can agree."""
        levels = [0.1, 0.5, 0.9]
        return np.abs(ours["x"].quantile(levels) - theirs["x"].quantile(levels)).max() / theirs["x"].std()

    options = {"until": steps / 10, "every": 1, "dt": 0.1, "paths": paths}
    return Case(
        ["simulate", written("model.uz", REVERTING), *flags(options), "--out", "out.csv"],
        partial(uz.simulate, REVERTING, **options),
        Peer("Numba", partial(peers_sde.paths, paths, steps), gap, 0.1),
    )


def fit(text, table, name, peer, **limits):
    return Case(
        ["fit", written("model.uz", text), written("data.csv", table)],
        partial(uz.fit, text, table),
        Peer(name, peer, lambda ours, sse: abs(ours.sse / sse - 1), 1e-4),
        **limits,
    )


def fit_ode(text, field, first, rates, times, sd, **limits):
    measured = peers_scipy.solved(field, list(first.values()), times, rates, 1e-10)
    measured += np.random.default_rng(0).normal(0, sd, measured.shape)
    peer = partial(peers_scipy.fit_ode, field, list(first.values()), times, measured, (0.001, 10))
    table = pd.DataFrame(measured, columns=list(first)).assign(t=times)
    return fit(text, table, "SciPy `odeint` and `least_squares`", peer, **limits)


def fit_brusselator():
    unseen = ["fit", written("unseen.uz", BRUSSELATOR.replace("= a -", "= a/(1 + x/900) -")), "data.csv"]
    first, limits = dict(zip("xy", BRUSSELATOR_START, strict=True)), {"most_seconds": 3, "unseen": unseen}
    return fit_ode(BRUSSELATOR, peers_scipy.brusselator, first, BRUSSELATOR_RATES, np.arange(21.0), 0.1, **limits)


def fit_epidemic(rows):
    first = {"s": 0.99, "i": 0.01, "r": 0.0}
    return fit_ode(EPIDEMIC, peers_scipy.epidemic, first, (0.9, 0.2, 0.04, 1.5), np.linspace(0, 60, rows), 0.01)


def fit_law(text, law, params, low, rows):
    x = np.linspace(low, 10, rows)
    y = law(x, *params)[0] + np.random.default_rng(0).normal(0, 0.1, rows)
    peer = partial(peers_scipy.fit_law, law, x, y, (0.001, 100))
    return fit(text, pd.DataFrame({"x": x, "y": y}), "SciPy `least_squares`", peer)


def noisy_run(text, rows, sd):
    table = uz.simulate(text, until=(rows - 1) / 4, every=0.25, dt=0.025, seed=5)[["t", "x"]]
    return table.assign(x=table["x"] + np.random.default_rng(6).normal(0, sd, rows))


def fit_sde(rows):
    table = noisy_run(f"param r = 0.7, K = 3, s = 0.2; x(0) = 3; {LOGISTIC}", rows, 0.15)
    text, options = f"param r, K, s, e in [0.01, 10]; {LOGISTIC}; observe x sd e", {"starts": 8, "dt": 0.025}
    peer = partial(peers_sde.fit_logistic, table["x"].to_numpy(), 0.025, (0.01, 10), 8)
    return Case(
        ["fit", written("model.uz", text), written("data.csv", table), *flags(options)],
        partial(uz.fit, text, table, **options),
        Peer("Numba filter and SciPy `minimize`", peer, lambda ours, nll: abs(ours.nll - nll), 0.05),
    )


def smooth(rows):
    def gap(ours, theirs):
        """In standard deviations, of which sampling by 1,000 members leaves about 0.1."""
        gaps = (ours[theirs.columns] - theirs).to_numpy()[1:] / theirs[["x_sd", "x_sd", "v_sd", "v_sd"]].to_numpy()[1:]
        return np.sqrt(np.mean(gaps**2))

    table, options = noisy_run(DUFFING, rows, 0.2), {"members": 1000, "lag": 10, "dt": 0.025}
    files = written("model.uz", DUFFING), written("data.csv", table)
    return Case(
        ["smooth", *files, "--sd", "x=0.2", *flags(options), "--out", "out.csv"],
        partial(uz.smooth, DUFFING, table, sd={"x": 0.2}, **options),
        Peer("Numba", partial(peers_sde.smooth_duffing, table["x"].to_numpy(), 0.2, 0.025, 1000, 10), gap, 0.15),
    )


def score(count, sample):
    terms = workloads.REFERENCE_TERMS
    work = workloads.generated("", terms, states=3, experiments=4, rows=30, count=count, seed=11)
    records, timed = peers.records_of(work.table), dict(list(work.programs.items())[:sample])

    def gap(ranking, answers):
        """The share of programs for which our sse is over 1% above the peer's."""
        theirs = [peers.tight_sse(text, own.params, records) for text, own in zip(timed.values(), answers, strict=True)]
        return 1 - np.mean(ranking.set_index("id").loc[list(timed), "sse"] <= 1.01 * np.array(theirs))

    lines = "\n".join(json.dumps({"id": name, "program": text}) for name, text in work.programs.items())
    peer = partial(in_processes, partial(peers.casadi_scipy, records=records), timed.values())
    return Case(
        ["score", written("programs.jsonl", lines), written("data.csv", work.table), "--out", "out.csv"],
        partial(uz.score, work.programs, work.table),
        Peer("CasADi and SciPy" + f", scaled from {sample}" * (sample < count), peer, gap, 0.1, count / sample),
    )


def grazing(runs):
    return odebench.task(GRAZING | {"initial_conditions": np.random.default_rng(4).uniform(0.5, 3.5, (runs, 2))})


def discover(runs, seconds):
    table, truth = grazing(runs)
    peer = Peer(
        "PySINDy, 28 settings",
        partial(sindy_peer.by_sindy, table, truth, in_processes),
        gap=lambda ours, theirs: theirs[0] - odebench.predicted(ours, truth),
        tolerance=0.01,
        remark=lambda ours, theirs: f"R² {theirs[0]:.4f} on a new run, and ours {odebench.predicted(ours, truth):.4f}",
    )
    command = ["discover", written("data.csv", table), "--seconds", seconds]
    return Case(command, partial(uz.discover, table, seconds=seconds), peer)


def baselines(count):
    table, _ = grazing(2)
    command = ["baselines", written("data.csv", table), "--count", count, "--out", "out.jsonl"]
    return Case(command, partial(uz.baselines, table, count=count))


def equivalent(first, second):
    texts = [f"input x in [0, 3]; output y = {formula}" for formula in (first, second)]
    peer = partial(peers_scipy.equivalent, first, second)
    return Case(
        ["equivalent", written("a.uz", texts[0]), written("b.uz", texts[1])],
        partial(uz.equivalent, *texts),
        Peer("sympy `simplify`", peer, lambda ours, same: int((ours.verdict == "equivalent") != same), 0),
    )


def rewritten(terms):
    """A sum, and the same with each term written another way."""
    pairs = [
        ("(x + {k})^2", "(x^2 + 2*{k}*x + {k}^2)"),
        ("x/({k} + x)", "(1 - {k}/({k} + x))"),
        ("exp(-{k}*x)*exp(x)", "exp((1 - {k})*x)"),
        ("sin(2*{k}*x)", "2*sin({k}*x)*cos({k}*x)"),
    ]
    return [" + ".join(pairs[k % 4][side].format(k=k // 4 + 2) for k in range(terms)) for side in (0, 1)]


_brusselator = partial(simulate_ode, BRUSSELATOR, peers_scipy.brusselator, BRUSSELATOR_START, BRUSSELATOR_RATES)
_inhibition = partial(fit_law, INHIBITION, peers_scipy.inhibition, (9, 1.4, 3.5), 0)

CASES = {
    "`--help`": partial(Case, ["--help"], None, most_seconds=0.3),
    "`check`, 2 states": partial(check, BRUSSELATOR, BRUSSELATOR_SIDES),
    "`check`, 100 states": partial(check, ring(100), ring_sides(100)),
    "`simulate` an ODE, 200 rows": partial(_brusselator, 20, 200),
    "`simulate` an ODE, 100,000 rows": partial(_brusselator, 2000, 100_000),
    "`simulate` an ODE, 30 states and 2,000 rows": partial(
        simulate_ode, ring(30), peers_scipy.ring, np.ones(30), [ring_rates(30)], 200, 2000
    ),
    "`simulate` an SDE, 1 path of 100,000 steps": partial(simulate_sde, 1, 100_000),
    "`simulate` an SDE, 1,000 paths of 1,000 steps": partial(simulate_sde, 1000, 1000),
    "`simulate` an SDE, 10,000 paths of 1,000 steps": partial(simulate_sde, 10_000, 1000),
    "`fit` a law, 30 rows": partial(_inhibition, 30),
    "`fit` a law, 3,000 rows": partial(fit_law, HILL, peers_scipy.hill, (4, 2.5, 3), 0.1, 3000),
    "`fit` a law, 100,000 rows": partial(_inhibition, 100_000),
    "`fit` an ODE, 21 rows": fit_brusselator,
    "`fit` an ODE, 2,000 rows": partial(fit_epidemic, 2000),
    "`fit` an SDE, 200 rows, 8 starts": partial(fit_sde, 200),
    "`fit` an SDE, 20,000 rows, 8 starts": partial(fit_sde, 20_000),
    "`score`, 20 programs": partial(score, 20, 20),
    "`score`, 10,000 programs": partial(score, 10_000, 60),
    "`smooth`, 100 rows": partial(smooth, 100),
    "`smooth`, 5,000 rows": partial(smooth, 5000),
    "`discover --seconds 3`, 300 rows": partial(discover, 2, 3),
    "`discover --seconds 3`, 3,000 rows": partial(discover, 20, 3),
    "`baselines`, 30 programs": partial(baselines, 30),
    "`baselines`, 10,000 programs": partial(baselines, 10_000),
    "`equivalent`, 1 term": partial(equivalent, "sin(2*x)", "2*sin(x)*cos(x)"),
    "`equivalent`, 20 terms": partial(equivalent, *rewritten(20)),
}
