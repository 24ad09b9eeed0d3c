"""Checks on the options that the jobs share."""

from unsatz_jax.errors import DataError

MAX_STARTS = 4096


def check_seed(seed: int) -> None:
    if seed < 0:
        raise DataError(f"--seed is a whole number of zero or more, not {seed}")


def check_effort(starts: int, seed: int) -> None:
    check_seed(seed)
    if not 1 <= starts <= MAX_STARTS:
        raise DataError(f"--starts is between 1 and {MAX_STARTS}, not {starts}")
