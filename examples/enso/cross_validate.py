"""Compare settings of `enso.tune` within 1980 to 2014, by holding out seven years at a time."""

import argparse
from pathlib import Path

import numpy as np

from unsatz_jax import enso

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("programs", nargs="+", type=Path)
parser.add_argument("--obs")
parser.add_argument("--steps", type=int, default=120)
parser.add_argument("--anchors", type=float, nargs="+", default=[1e-3, 1e-4])
options = parser.parse_args()
obs, folds = enso.load_observations(options.obs), np.arange(1980, 2015).reshape(5, 7).tolist()

for program in options.programs:
    for anchor in options.anchors:
        runs = [enso.tune(program, obs, steps=options.steps, anchor=anchor, hold_out=years) for years in folds]
        # The exam scores its statistics and dynamics largely on the training years, and its forecasts beyond them.
        parts = np.mean(
            [[r.rehearsed["statistics"], r.rehearsed["dynamics"], r.held_out["prediction"]] for r in runs], 0
        )
        print(f"{program}, anchor {anchor:g}: {parts @ [0.3, 0.3, 0.4]:.3f}, from {parts.round(3)}", flush=True)
