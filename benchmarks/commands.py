"""Every command and its Python call, cold and warm, on a small and a large input, beside the fastest peer."""

import argparse
import io
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
import warnings
from contextlib import chdir, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path

import harness
from case import in_copy

HEADER = "job and input", "command, cold", "command, warm", "Python, cold", "Python, warm", "peer, warm", "ratio"


def all_cases():
    """Each case's name, and a function that writes its inputs into the current folder and gives the case."""
    before = dict(os.environ)
    modules = [import_module(f"cases_{name}") for name in ("programs", "game", "enso")]
    for name in os.environ.keys() - before.keys():  # other benchmarks limit their peers' threads when imported
        del os.environ[name]
    return {name: build for module in modules for name, build in module.CASES.items()}


def duration(seconds):
    if seconds is None:
        return ""
    number, unit = (seconds, "s") if seconds >= 0.9995 else (1e3 * seconds, "ms")
    return f"{rounded(number)} {unit}"


def rounded(number):
    return f"{number:,.0f}" if number >= 9.95 else f"{number:#.2g}"


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def time_command(name, case, folder):
    def seconds(arguments):
        with in_copy(folder / "inputs"):
            return case.run(*arguments, cache=folder / "command cache")[0]

    cold, warm = seconds(case.command), seconds(case.command)
    if case.most_seconds:
        harness.target(f"{name}, seconds", warm, at_most=case.most_seconds)
    if case.unseen:
        harness.target(f"{name}, seconds for a program never seen", seconds(case.unseen), at_most=case.most_seconds)
    return cold, warm


def time_call(case, folder):
    """The cold and warm seconds, and the answer if there is a peer to compare it with."""
    if not case.call:
        return None, None, None
    (folder / "call").write_bytes(pickle.dumps((case.call, bool(case.peer))))
    script, paths = Path(__file__).with_name("first_call.py"), (folder / name for name in ("call", "inputs", "result"))
    process = subprocess.run(
        [sys.executable, script, *paths], env=harness.with_cache(folder / "call cache"), capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(process.stderr[-2000:])
    return pickle.loads((folder / "result").read_bytes())


def time_peer(name, peer, warm, answer, folder):
    # The first run may compile or import.
    seconds, theirs = harness.fastest(peer.run, at_least=2, around=partial(in_copy, folder / "inputs"))
    seconds *= peer.scale
    harness.target(f"{name}, gap to the peer's answer", peer.gap(answer, theirs), at_most=peer.tolerance)
    harness.target(f"{name}, times the peer", seconds / warm, at_least=2)
    remark = f"; {peer.remark(answer, theirs)}" if peer.remark else ""
    return f"{peer.name}: {duration(seconds)}{remark}", rounded(seconds / warm)


def measure(name, build):
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        (folder / "inputs").mkdir()
        with chdir(folder / "inputs"):
            case = build()
        command, (cold, warm, answer) = time_command(name, case, folder), time_call(case, folder)
        peer = time_peer(name, case.peer, warm, answer, folder) if case.peer else ("", "")
    return name, *map(duration, (*command, cold, warm)), *peer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="WORD", action="append", help="a part of the cases' names; may be repeated")
    words = parser.parse_args().only or [""]
    if not (cases := {name: build for name, build in all_cases().items() if any(word in name for word in words)}):
        parser.error("no case has such a name")
    warnings.simplefilter("ignore")
    harness.describe_machine("numpy", "sympy", "numba", "casadi", "pysindy", "xarray", "pooch")
    print()
    print_row(HEADER)
    print_row(["---"] * len(HEADER))
    targets = io.StringIO()  # kept for the end, so that the table stays whole
    for name, build in cases.items():
        try:
            with redirect_stdout(targets):
                cells = measure(name, build)
        except Exception:  # one broken case should not cost the rest of a long run
            targets.write(traceback.format_exc())
            harness.missed.append(f"{name}, which failed")
            cells = name, "failed", *[""] * (len(HEADER) - 2)
        print_row(cells)
    print(f"\n{targets.getvalue()}", end="")
    harness.finish()


if __name__ == "__main__":
    main()
