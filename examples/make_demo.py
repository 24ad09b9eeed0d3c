"""Write the demo's files to a folder: 1,000 candidate programs, and noisy counts simulated from one of them."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from predator_prey import candidates

import unsatz_jax as uz

TRUTH = "logistic-holling2-converted-linear-closed"
VALUES = {"r": 0.9, "K": 120, "a": 0.06, "H": 40, "e": 0.5, "m": 0.55}
FIRST_ROWS = [(30, 4), (90, 25), (12, 15), (60, 2)]
NOISE = 0.5


def counts(program: str) -> pd.DataFrame:
    times = np.arange(0, 20.5, 0.5)
    runs = [pd.DataFrame({"experiment": i, "t": times, "hare": h, "lynx": y}) for i, (h, y) in enumerate(FIRST_ROWS)]
    table = uz.simulate(program, pd.concat(runs), params=VALUES)
    later = table["t"] > 0
    table.loc[later, ["hare", "lynx"]] += NOISE * np.random.default_rng(0).standard_normal((later.sum(), 2))
    return table.round(3)


if __name__ == "__main__":
    folder, programs = Path(sys.argv[1]), candidates()
    folder.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps({"id": name, "program": text}) + "\n" for name, text in programs.items()]
    (folder / "candidates.jsonl").write_text("".join(lines))
    counts(programs[TRUTH]).to_csv(folder / "counts.csv", index=False)
    print(f"The counts are synthetic, from {TRUTH}:\n\n{uz.parse(programs[TRUTH]).with_values(VALUES)}")
