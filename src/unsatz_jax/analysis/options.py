"""Checks on the options that the jobs share."""

import math
import secrets
from numbers import Integral

from unsatz_jax.errors import DataError

MAX_STARTS = 4096


def check_whole(**named: object) -> None:
    """The command line reads these as integers, but Python can pass anything. None is left to the caller."""
    for name, value in named.items():
        if not (value is None or isinstance(value, Integral)):
            raise DataError(f"{name} is a whole number (an int), not {value!r}")


def check_seed(seed: int) -> None:
    check_whole(seed=seed)
    if seed < 0:
        raise DataError(f"--seed is a whole number of zero or more, not {seed}")


def private_seed(seed: int | None) -> int:
    """The given seed, or one that cannot be guessed."""
    check_seed(seed := secrets.randbits(128) if seed is None else seed)
    return seed


def check_step(dt: float | None) -> None:
    if not (dt is None or 0 < dt < math.inf):
        raise DataError("--dt is positive")


def check_effort(starts: int, seed: int) -> None:
    check_seed(seed)
    check_whole(starts=starts)
    if not 1 <= starts <= MAX_STARTS:
        raise DataError(f"--starts is between 1 and {MAX_STARTS}, not {starts}")
