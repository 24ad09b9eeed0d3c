"""One program at a time, through Python and as a command, beside hand-written SciPy and NumPy."""

import tempfile
import warnings
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import least_squares

import unsatz_jax as uz

CYCLES = """param a = 0.55, b = 0.028, c = 0.84, d = 0.026 in [0.001, 10]
x(0) = 30; y(0) = 4; x' = a*x - b*x*y; y' = d*x*y - c*y"""
RATES = (0.55, 0.028, 0.84, 0.026)
SATURATION = "input x; param a, b, c in [0.001, 100]; output y = a*(1 - exp(-b*x)) + c"
NOISE = "x(0) = 0; dx = -0.5*x*dt + 0.4*max(1 + x/4, 0.2)*dW_x"
STARTS = 64


def cycles(times, rates, rtol):
    def field(z, _, a, b, c, d):
        x, y = z.tolist()
        return a * x - b * x * y, d * x * y - c * y

    return odeint(field, [30.0, 4.0], times, tuple(map(float, rates)), rtol=rtol, atol=rtol, mxstep=5000)


def multistart(residuals, count, low, high, **options):
    starts = np.random.default_rng(0).uniform(np.log(low), np.log(high), (STARTS, count))
    return min(2 * least_squares(residuals, q, bounds=np.log([low, high]), **options).cost for q in starts)


def cases():
    """A name, our call and the peer's. Fits return their sse."""
    random = np.random.default_rng(0)
    times = np.arange(21.0)
    counts = cycles(times, RATES, 1e-10) + random.normal(0, 2, (21, 2))
    table = pd.DataFrame(counts, columns=["x", "y"]).assign(t=times)
    yield (
        "fit an ODE, 21 rows",
        lambda: uz.fit(CYCLES, table).sse,
        lambda: multistart(
            lambda q: np.fmin(np.abs(cycles(times, np.exp(q), 1e-8) - counts), 1e6).ravel(), 4, 0.001, 10,
            diff_step=1e-6, max_nfev=50,
        ),
    )  # fmt: skip
    for rows in (30, 100_000):
        x = np.linspace(0, 10, rows)
        y = 5 * (1 - np.exp(-0.4 * x)) + 1 + random.normal(0, 0.1, rows)

        def residuals(q, x=x, y=y):
            a, b, c = np.exp(q)
            return a * (1 - np.exp(-b * x)) + c - y

        def jacobian(q, x=x):
            a, b, c = np.exp(q)
            decay = np.exp(-b * x)
            return np.stack([a * (1 - decay), a * b * x * decay, np.full_like(x, c)], axis=1)

        yield (
            f"fit a law, {rows:,} rows",
            lambda x=x, y=y: uz.fit(SATURATION, pd.DataFrame({"x": x, "y": y})).sse,
            lambda f=residuals, jac=jacobian: multistart(f, 3, 0.001, 100, jac=jac),
        )
    for until, rows in ((20, 200), (2000, 100_000)):
        yield (
            f"simulate an ODE, {rows:,} rows",
            lambda until=until, rows=rows: uz.simulate(CYCLES, until=until, every=until / rows),
            lambda until=until, rows=rows: pd.DataFrame(cycles(np.linspace(0, until, rows + 1), RATES, 1e-10)),
        )
    for paths, steps in ((1, 100_000), (1000, 1000)):

        def euler(paths=paths, steps=steps):
            x, saved = np.zeros(paths), []
            for i, noise in enumerate(np.random.default_rng(0).standard_normal((steps, paths))):
                x = x - 0.05 * x + 0.4 * 0.1**0.5 * np.maximum(1 + x / 4, 0.2) * noise
                if i % 10 == 9:
                    saved.append(x)
            return pd.DataFrame({"x": np.array(saved).T.ravel()})

        yield (
            f"simulate an SDE, {paths:,} × {steps:,} steps",
            lambda paths=paths, steps=steps: uz.simulate(NOISE, until=steps / 10, every=1, dt=0.1, paths=paths),
            euler,
        )


def fastest(function):
    """The best of up to five runs, within about two seconds."""
    runs = [harness.timed(function)]
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < 2:
        runs.append(harness.timed(function))
    return min(seconds for seconds, _ in runs), runs[0][1]


def main():
    harness.describe_machine()
    warnings.simplefilter("ignore")
    for name, ours, theirs in cases():
        cold, _ = harness.timed(ours)
        (warm, answer), (peer, peer_answer) = fastest(ours), fastest(theirs)
        fits = f"; sse {answer:.6g} and {peer_answer:.6g}" if isinstance(answer, float) else ""
        print(f"{name}: {1e3 * warm:.1f} ms and {cold - warm:.1f} s to compile; the peer {1e3 * peer:.1f} ms{fits}")
        harness.target(f"{name}, times the peer", peer / warm, at_least=2)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program, data = folder / "cycles.uz", folder / "data.csv"
        program.write_text(CYCLES)
        unseen, laws = folder / "unseen.uz", [folder / "a.uz", folder / "b.uz"]
        unseen.write_text(CYCLES.replace("a*x -", "a*x/(1 + x/900) -"))
        for law, formula in zip(laws, ("sin(2*x)", "2*sin(x)*cos(x)"), strict=True):
            law.write_text(f"input x in [0, 3]; output y = {formula}")
        for arguments, most in (
            (["--help"], 0.3),
            (["check", program], 1),
            (["equivalent", *laws], None),
            (["simulate", program, "--until", 20, "--out", data], None),
            (["fit", program, data], 3),
            (["enso", "grade", "top-agent", "--obs", "twin"], None),
        ):
            cold, warm = (harness.run_command(*arguments, cache=folder / "cache")[0] for _ in range(2))
            print(f"unsatz {arguments[0]}: {cold:.2f} s the first time, then {warm:.2f} s")
            if most:
                harness.target(f"seconds for {arguments[0]}", warm, at_most=most)
        seconds, _ = harness.run_command("fit", unseen, data, cache=folder / "cache")
        harness.target("seconds to fit a program never seen", seconds, at_most=3)
    harness.finish()


if __name__ == "__main__":
    main()
