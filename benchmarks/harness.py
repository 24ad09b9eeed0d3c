"""What the benchmarks share: timing, and figures printed beside their targets."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("unsatz"))
missed = []


def describe_machine(*packages):
    import jax

    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "diffrax", "scipy", *packages))
    print(
        f"{cores()} cores ({platform.machine()}), {jax.devices()[0].device_kind}; "
        f"Python {platform.python_version()}, {versions}"
    )


def cores():
    from unsatz_jax.engine.workers import lone_worker

    return lone_worker().threads


def timed(function, *args, **options):
    began = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - began, result


def fastest(function, *, at_least=1, around=nullcontext):
    """The least seconds of up to five runs within about a second, and an answer. Each run is inside `around()`."""
    runs = []
    while len(runs) < at_least or (len(runs) < 5 and sum(seconds for seconds, _ in runs) < 1):
        if sympy := sys.modules.get("sympy"):
            sympy.core.cache.clear_cache()  # or a repeat would only look its answer up
        with around():
            runs.append(timed(function))
    return min(seconds for seconds, _ in runs), runs[0][1]


def with_cache(cache):
    return os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}


def run_command(*arguments, cache, launcher=(COMMAND,)):
    """The seconds and the peak bytes of one `unsatz` command."""
    with tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            [*launcher, *map(str, arguments)], env=with_cache(cache), stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"unsatz {arguments[0]} exited with {process.returncode}: {errors.read()[-1000:]}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def target(name, figure, *, at_least=None, at_most=None):
    met = figure >= at_least if at_most is None else figure <= at_most
    bound = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"  {name}: {figure:.4g} (target {bound}: {'met' if met else 'MISSED'})", flush=True)
    if not met:
        missed.append(name)


def finish():
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)
