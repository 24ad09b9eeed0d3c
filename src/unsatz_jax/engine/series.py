"""A table's runs as stretches that a Kalman filter can take side by side."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unsatz_jax.engine.graph import apply_to_arrays
from unsatz_jax.engine.schedule import Floats, Integers, Rows
from unsatz_jax.language.program import Observation, Program

_STRETCHES, _LONGEST = 64, 120


class Series(NamedTuple):
    """Independent stretches of data. The fields are those of `kalman.Lanes`, with the stretch's axis first."""

    times: Floats
    feeds: Floats
    observed: Floats
    start: Floats
    start_slopes: Floats


def series_of(
    program: Program, rows: Rows, observations: Sequence[Observation], first_states: Mapping[str, Floats]
) -> tuple[Series, Integers]:
    """The series, and the row at each knot. A run is cut only at rows that give every state exactly."""
    states = [state.name for state in program.states]
    target = {observation.name: i for i, observation in enumerate(observations)}
    exact = np.array([observation.sd is None for observation in observations])
    observed, known = np.where(rows.weights > 0, rows.observed, np.nan), np.full((len(rows.run), len(states)), np.nan)
    for i, name in enumerate(states):
        if name in target and exact[target[name]]:
            known[:, i] = rows.measured[:, target[name]]
    restarts = np.flatnonzero(~np.isnan(known).any(axis=1))
    length = int(np.clip(-(-len(rows.run) // _STRETCHES), 8, _LONGEST))
    restarts = restarts[np.unique(restarts // length, return_index=True)[1]]

    firsts = np.searchsorted(rows.run, np.arange(rows.runs + 1))
    spans, opens = [], []
    for first, end in pairwise(firsts):
        cuts = restarts[np.searchsorted(restarts, first + 1) : np.searchsorted(restarts, end - 1).clip(min=0)]
        spans += list(pairwise([first, *cuts, end - 1]))
        opens += [True] + [False] * len(cuts)
    (begin, last), opening = np.array(spans).T[..., None], np.array(opens)
    # Knot 1 is the first row again, for a run whose declared start comes before it.
    places = begin + np.arange(-1, (last - begin).max() + 1).clip(min=0)
    at = places.clip(max=last)
    times, feeds, cells = rows.time[at], rows.feeds[at], np.where((places <= last)[..., None], observed[at], np.nan)
    cells[:, 0], cells[~opening, 1], feeds[:, 0, len(program.inputs) :] = np.nan, np.nan, 0.0
    if program.t0 is not None:
        times[opening, 0] = program.t0
    cells[:, 1][(times[:, 1] == times[:, 0])[:, None] & exact] = np.nan  # no noise has acted yet

    start, slopes = known[begin[:, 0]], np.zeros((len(at), len(states), len(observations)))
    for i, name in enumerate(states):
        start[opening, i] = first_states.get(name, np.nan)
        if name in first_states and name in target:
            cells[opening, 1, target[name]] = np.nan
            slopes[opening, i, target[name]] = _unscaled_slope(first_states[name], observations[target[name]].scale)
    return Series(times, feeds, cells, start, slopes), at


def _unscaled_slope(values: Floats, scale: str | None) -> Floats:
    """How fast a value moves with its reading on the scale of comparison."""
    if scale is None:
        return np.ones_like(values)
    nudge = 1e-6 * np.abs(values) + 1e-12
    slopes: Floats = nudge / (apply_to_arrays(scale, values + nudge) - apply_to_arrays(scale, values))
    return slopes
