"""`unsatz enso simplify` on the top agent model, with an empty compilation cache."""

import argparse
import tempfile
from pathlib import Path

from harness import describe_machine, finish, run_command, target

from unsatz_jax import enso
from unsatz_jax.enso.entrants import load_one
from unsatz_jax.enso.expansion import Algebra
from unsatz_jax.enso.screen import SHARES, skewnesses
from unsatz_jax.enso.term_groups import Anatomy

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data" / "enso"
UNSEEN_SEED, SEEDS = 100, 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--obs", default=SHARED if SHARED.exists() else "twin")
    obs = parser.parse_args().obs
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "reduction.uz")
        seconds, peak = run_command("enso", "simplify", "top-agent", "--obs", obs, "--out", out, cache=folder)
        text = out.read_text()
    print(f"On {obs}, in {peak / 1e9:.1f} GB:\n\n{text}")
    target("seconds", seconds, at_most=120)

    kinds = [group.kind for group in Anatomy(Algebra(load_one(text)[1][0])).groups]
    target("nonlinear terms", kinds.count("nonlinear"), at_most=0)
    target("noises that depend on the state", kinds.count("noise state"), at_least=1)
    print(f"The screen again, on {SEEDS} seeds that neither the search nor the choice used:")
    reduction, original = enso.grade_many([text, "top-agent"], obs, seed=UNSEEN_SEED, seeds=SEEDS)
    for part, share in SHARES.items():
        target(f"share of {part}", getattr(reduction, part) / getattr(original, part), at_least=share)
    (skewness,) = skewnesses([reduction.program], reduction.seeds)
    target("skewness of TE", skewness.mean, at_least=3 * skewness.stderr)
    finish()


if __name__ == "__main__":
    main()
