"""Fewer rows of a table, weighted to stand for all, on which a search takes its early steps."""

import numpy as np

from unsatz_jax.engine.schedule import Flags, Floats, Integers, Rows

_SAMPLED_ROWS = {"law": 1024, "ode": 256}
_THINNED_ROWS = 20
_ROUGHNESS = 0.5  # of a target's standard deviation


def sampled(rows: Rows, kind: str, jumps: int, by_run: bool) -> Rows:
    """A fixed random choice of a long table's observations."""
    seen = rows.weights > 0
    pool = rows.run if kind == "ode" or by_run else np.zeros_like(rows.run)
    chance = np.zeros(len(pool))
    for target in seen.T:
        chance = np.maximum(chance, target * _SAMPLED_ROWS[kind] / np.bincount(pool, target).clip(1)[pool])
    kept = np.random.default_rng(0).random(len(pool)) < chance
    return _chosen(rows, kept / np.clip(chance, 1e-300, 1), _events(rows, jumps) if kind == "ode" else kept)


def thinned(rows: Rows, jumps: int) -> Rows:
    """Every few rows of each run, where lines between those pass near all the others. Each row costs a step."""
    shares, ends = np.ones(len(rows.run)), np.searchsorted(rows.run, np.arange(rows.runs + 1))
    spreads = [
        own[seen].std() if seen.any() else 0.0 for own, seen in zip(rows.observed.T, rows.weights.T > 0, strict=True)
    ]
    for run in np.flatnonzero(np.diff(ends) > _THINNED_ROWS + 1):
        own, stride = np.arange(ends[run], ends[run + 1]), -(-(ends[run + 1] - ends[run] - 1) // _THINNED_ROWS)
        while stride > 1 and not _follows(rows, own, (own - own[0]) % stride == 0, spreads):
            stride //= 2
        shares[own] = stride * ((own - own[0]) % stride == 0)
    return _chosen(rows, shares, _events(rows, jumps))


def _follows(rows: Rows, run: Integers, kept: Flags, spreads: list[float]) -> bool:
    """At its worst row, so that one short spike is enough to keep all. A sparse target keeps them too."""
    time = rows.time[run]
    for values, seen, spread in zip(rows.observed[run].T, rows.weights[run].T > 0, spreads, strict=True):
        if seen.any() and (
            (seen & kept).sum() < _THINNED_ROWS / 2
            or np.abs(np.interp(time, time[seen & kept], values[seen & kept]) - values)[seen].max()
            > _ROUGHNESS * spread
        ):
            return False
    return True


def _events(rows: Rows, jumps: int) -> Flags:
    """The rows at which something happens to the states."""
    changes: Flags = (rows.feeds != np.roll(rows.feeds, 1, axis=0)).any(axis=1)
    return changes | rows.feeds[:, rows.feeds.shape[1] - jumps :].any(axis=1)


def _chosen(rows: Rows, shares: Floats, needed: Flags) -> Rows:
    """`shares` multiply the weights. A row with none stays if it is `needed`, or begins a run."""
    kept = (shares > 0) | needed | (np.diff(rows.run, prepend=-1) > 0)
    columns = (rows.run, rows.time, rows.feeds, rows.measured, rows.observed, rows.weights * shares[:, None])
    return Rows(*(column[kept] for column in columns))  # type: ignore[arg-type]
