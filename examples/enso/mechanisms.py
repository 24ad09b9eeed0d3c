"""Is ENSO lopsided because its drift is nonlinear, or because its noise depends on its state? Can the exam tell?

Both kinds of model get the same seasonal linear core, the same data, and the same number of steps and tunings.
"""

import argparse

import numpy as np
from scipy import stats
from structures import STRUCTURES

from unsatz_jax import enso

RIVALS = ("linear-multiplicative", "nonlinear-additive")
PARTS = ("composite", "statistics", "dynamics", "prediction")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--obs")
parser.add_argument("--track", default="open")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--tunings", type=int, default=3, help="for each model, at least two")
options = parser.parse_args()
obs = enso.load_observations(options.obs)

scores = {}
for name in RIVALS:
    tuned = [
        enso.tune(str(STRUCTURES[name]), obs, track=options.track, steps=options.steps, seed=seed).program
        for seed in range(max(options.tunings, 2))
    ]
    grades = enso.grade_many(tuned, obs, seeds=16)
    scores[name] = np.array([[getattr(grade.by_seed, part) for part in PARTS] for grade in grades])
    means = ", ".join(f"{part} {mean:.3f}" for part, mean in zip(PARTS, scores[name].mean(axis=(0, 2)), strict=True))
    print(f"{name}, {len(tuned[0].params)} parameters: {means}", flush=True)

gaps = scores[RIVALS[1]] - scores[RIVALS[0]]  # [tuning, part, seed]
print(f"\n{RIVALS[1]} less {RIVALS[0]}, with a 95% interval over tunings and seeds:")
for part, gap in zip(PARTS, gaps.swapaxes(0, 1), strict=True):
    by_tuning, by_seed = gap.mean(axis=1), gap.mean(axis=0)
    margin = np.hypot(*(stats.t.ppf(0.975, len(means) - 1) * stats.sem(means) for means in (by_tuning, by_seed)))
    verdict = "told apart" if abs(gap.mean()) > margin else "not told apart"
    print(f"  {part}: {gap.mean():+.3f} ± {margin:.3f}, {verdict}")
print(f"On one seed, as in the paper, the first is ahead in {(gaps[:, 0] < 0).mean():.0%} of the pairs.")
print("These errors leave out the shortness of the record, which both models share.")
