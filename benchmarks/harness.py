"""What the benchmarks share: timing, and figures printed beside their targets."""

import os
import platform
import subprocess
import sys
import time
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
    from unsatz_jax.engine.kernels import lone_worker

    return lone_worker().threads


def timed(function, *args, **options):
    began = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - began, result


def run_command(*arguments, cache):
    """The seconds and the peak bytes of one `unsatz` command."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [COMMAND, *map(str, arguments)],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"unsatz {arguments[0]} exited with {process.returncode}")
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def target(name, figure, *, at_least=None, at_most=None):
    met = figure >= at_least if at_most is None else figure <= at_most
    bound = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"  {name}: {figure:.4g} (target {bound}: {'met' if met else 'MISSED'})", flush=True)
    if not met:
        missed.append(name)


def finish():
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)
