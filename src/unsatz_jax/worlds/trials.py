"""Experiments as arrays, and what a program predicts for them."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unsatz_jax.engine.graph import Graph
from unsatz_jax.errors import SimulationError
from unsatz_jax.language.program import Program
lazy from unsatz_jax.engine.ode import Patience
lazy from unsatz_jax.engine.schedule import Rows
lazy from unsatz_jax.engine.simulation import simulate_rows
lazy from unsatz_jax.engine.timing import timing_of

Floats = NDArray[np.float64]
#: Times from 0 on, each with the value that holds until the next.
Changes = list[list[float]]

_RTOL = 1e-8
_IMPLICIT_STEPS, _MOST_SHARP_STEPS = 20_000.0, 20_000
_SETS_AT_ONCE = 25


class Setup(NamedTuple):
    """One experiment. Only a dynamical world's has sampling times."""

    controls: Mapping[str, float | str | Changes]
    times: Sequence[float] = ()


@dataclass(frozen=True, eq=False)
class Trials:
    """A row for each experiment of a law. A run has one for its start, each sample and each change of a control."""

    inputs: dict[str, Floats]  # [row], with `t` for runs
    run: NDArray[np.intp]  # [row]
    samples: NDArray[np.intp]  # the rows at which something is read

    @staticmethod
    def at_points(inputs: dict[str, Floats]) -> Trials:
        rows = np.arange(len(next(iter(inputs.values()))))
        return Trials(inputs, rows, rows)

    @staticmethod
    def of(setups: Sequence[Setup]) -> Trials:
        names = [name for name, value in setups[0].controls.items() if not isinstance(value, str)]
        if not setups[0].times:
            return Trials.at_points({name: np.array([s.controls[name] for s in setups], float) for name in names})
        rows: list[list[float]] = []
        samples = []
        for run, (controls, times) in enumerate(setups):
            held: list[Any] = [c if isinstance(c := controls[name], list) else [[0.0, c]] for name in names]
            for t in sorted({*times, *(t for changes in held for t, _ in changes if t < times[-1]), 0.0}):
                samples += [len(rows)] * (t in times)
                rows.append([run, t, *(c[bisect_right(c, [t, np.inf]) - 1][1] for c in held)])
        runs, *columns = np.array(rows).T
        return Trials(dict(zip(["t", *names], columns, strict=True)), runs.astype(np.intp), np.array(samples))


def law_values(program: Program, names: Sequence[str], trials: Trials) -> Floats:
    """[name, sample], with NaN wherever any node is undefined or overflows."""
    graph = Graph(program, {})
    values = np.empty((len(names), len(trials.run)))
    for row, found in zip(values, graph.evaluate(list(map(graph.add, names)), trials.inputs, finite=True), strict=True):
        row[:] = found
    return values[:, trials.samples]


def run_values(
    program: Program, names: Sequence[str], trials: Trials, *, paths: int = 1, step: float | None = None,
    seed: int = 0, stiff: bool = True,
) -> Floats:  # fmt: skip
    """[name, sample, path], which is all NaN if the program cannot be followed with a bounded effort."""
    if not program.states:
        return law_values(program, names, trials)[..., None]
    # Here, so that a world of laws never waits for JAX.

    time, failed = trials.inputs["t"], np.full((len(names), len(trials.samples), 1), np.nan)
    graph = Graph(program, {})
    timing = timing_of(graph, graph.reachable([graph.add(state.drift) for state in program.states]))
    if not program.increments and timing.longest_step(time.max()) * _MOST_SHARP_STEPS < time.max():
        return failed
    try:
        values = simulate_rows(
            program if program.increments else program.without_noise(), _rows(program, [trials]), {}, {}, rtol=_RTOL,
            paths=paths, step=step, seed=seed, patience=Patience(_IMPLICIT_STEPS * stiff, 0),
        )  # fmt: skip
    except SimulationError:
        return failed
    return values[[program.predicted.index(name) for name in names]][:, trials.samples]


def ensemble_values(
    program: Program, names: Sequence[str], tests: Sequence[Trials], theta: Floats, paths: int, step: float, seed: int
) -> Iterator[Floats]:
    """`run_values` of an SDE for each test, with that row of `theta` for its parameters. All have as many runs."""
    runs, wanted = tests[0].run[-1] + 1, [program.predicted.index(name) for name in names]
    for first in range(0, len(tests), _SETS_AT_ONCE):
        own = tests[first : first + _SETS_AT_ONCE]
        chosen = np.arange(first, first + _SETS_AT_ONCE).clip(max=len(tests) - 1)  # so that one kernel serves
        values = {p.name: np.repeat(theta[chosen, i], runs) for i, p in enumerate(program.params)}
        rows = _rows(program, [tests[i] for i in chosen.tolist()])
        found = simulate_rows(
            program, rows, values, {}, rtol=_RTOL, paths=paths, step=step, seed=seed, sets=len(chosen)
        )
        for test, part in zip(own, np.split(found, np.cumsum([len(test.run) for test in own]), axis=1), strict=False):
            read = part[wanted][:, test.samples]
            yield read if np.isfinite(part[: len(program.states)]).all() else read * np.nan


def _rows(program: Program, tests: Sequence[Trials]) -> Rows:
    run = np.concatenate([test.run + i * (test.run[-1] + 1) for i, test in enumerate(tests)])
    names, nothing = ["t", *(variable.name for variable in program.inputs)], np.empty((len(run), 0))
    columns = np.hstack([[test.inputs[name] for name in names] for test in tests])
    return Rows(run, columns[0], columns[1:].T, nothing, nothing, nothing)
