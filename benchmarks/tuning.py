"""The commands that reproduce the tuned ENSO models, with an empty cache, and the published models beside them."""

import argparse
import runpy
import tempfile
from pathlib import Path

from harness import describe_machine, finish, run_command, target

from unsatz_jax import enso

ROOT = Path(__file__).resolve().parents[1]
TARGETS = {"exam": 0.56, "open": 0.60}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--obs", default=ROOT.parent / "shared" / "data" / "enso")
    parser.add_argument("--tracks", nargs="+", choices=TARGETS, default=list(TARGETS))
    options = parser.parse_args()
    describe_machine("optax")
    text = str(runpy.run_path(ROOT / "examples" / "enso" / "structures.py")["STRUCTURES"]["seasonal"])
    for track in options.tracks:
        with tempfile.TemporaryDirectory() as folder:
            source, out = Path(folder, "seasonal.uz"), Path(folder, "tuned.uz")
            source.write_text(text)
            arguments = "--obs", options.obs, "--track", track, "--out", out
            seconds, peak = run_command("enso", "tune", source, *arguments, cache=folder)
            again, shipped = enso.grade_many([out, f"tuned-{track}"], options.obs, seeds=16)
        print(f"\n{track}, in {peak / 1e9:.1f} GB. The shipped model scores {shipped.composite:.3f}.")
        target("minutes", seconds / 60, at_most=20)
        target("composite", again.composite, at_least=TARGETS[track])
    for grade in enso.grade_many(["top-agent-simplified", "top-agent", "reference"], options.obs, seeds=16):
        print(f"{grade.model}: {grade.composite:.3f}")
    finish()


if __name__ == "__main__":
    main()
