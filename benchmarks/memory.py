"""The memory of one process that scores 100,000 new programs, 500 in each call. One call in ten has ODEs."""

import itertools

import harness
import numpy as np
import pandas as pd
import psutil

import unsatz_jax as uz

CALLS, EACH = 200, 500
TERMS = ("x", "x^2", "exp(-b*x)", "1/(b + x)", "sqrt(b + x)", "tanh(b*x)", "log(b + x)", "x/(b + x)")


def main():
    harness.describe_machine()
    random, serial, sizes = np.random.default_rng(0), itertools.count(), []

    def side():
        return f"a*{random.choice(TERMS)} + {1 + next(serial) / 1e6}*{random.choice(TERMS)}"

    for call in range(CALLS):
        x = np.sort(random.uniform(0.5, 3, 12))
        table = pd.DataFrame({"t": np.linspace(0, 0.3, 12), "x": x, "y": 2 * x + random.normal(0, 0.1, 12)})
        head = "input x; output y" if call % 10 else "dx/dt"
        programs = [f"param a, b in [0.1, 5]; {head} = {side()}" for _ in range(EACH)]
        assert (uz.score(programs, table, starts=2)["status"] == "ok").mean() > 0.9
        sizes.append(psutil.Process().memory_info().rss / 1e6)
        if (call + 1) % 20 == 0:
            print(f"{EACH * (call + 1):,} programs: {sizes[-1]:.0f} MB", flush=True)
    harness.target("memory at the end over that after a tenth", sizes[-1] / sizes[CALLS // 10 - 1], at_most=1.1)
    harness.finish()


if __name__ == "__main__":
    main()
