"""Fitting a round's candidates on the engine's kernels, from the values that proposed them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from unsatz_jax.discovery.candidates import Candidate, Forms
from unsatz_jax.discovery.forms import free, parameters, refilled
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.engine.batch import share_out
from unsatz_jax.engine.clock import clock
from unsatz_jax.engine.instructions import INSTRUCTIONS
from unsatz_jax.engine.ode import Patience
from unsatz_jax.engine.plans import Plan, Round, Solver
from unsatz_jax.engine.problem import Problem, build_problem
from unsatz_jax.engine.schedule import Floats, Rows
from unsatz_jax.engine.search import refine
from unsatz_jax.engine.simulation import simulate_rows
from unsatz_jax.engine.workers import Worker, lone_worker
from unsatz_jax.language.program import Observation, Program, Variable

_LAW = Plan((), polish=Round(60, 1e-7, patience=100, grace=8))
_ODE = Plan(
    (), polish=Round(12, 1e-3, Solver("Tsit5", 1e-4, 1e-2, 100, stride=2.0), patience=10, grace=1),
    nudging=Round(3, 1e-2, Solver("Tsit5", 1e-3, 1e-1, 50, stride=2.0)),
)  # fmt: skip
_FINAL = Plan((), polish=Round(30, 1e-10, Solver("Tsit5", 1e-7, 1e-3, 1000), patience=100))
#: Parameters are padded to these counts, and every kernel has all operators, so that a search compiles few.
_PADDED = {False: (8, 16), True: (8, 16, 32)}
_CHUNK = {False: 24, True: 2}
_STARTS = {False: 8, True: 2}
_RESOLVED = {False: 1e-11, True: 1e-5}  # errors below this share of the data's size count as none


def trajectories(program: Program, rows: Rows, initial: Any) -> Floats:
    """[target, row], for a program that holds its values. `initial` serves the states that declare none."""
    first = {state.name: initial[i] for i, state in enumerate(program.states) if state.initial is None}
    patience = Patience(implicit=0, explicit=0)
    return simulate_rows(program.settled(), rows, {}, first, rtol=1e-9, paths=1, step=None, seed=0, patience=patience)[
        ..., 0
    ]


@dataclass(frozen=True)
class Fitter:
    """`initial` has an ODE's starts, [state, run], which are fitted too if `fits_initial`."""

    interface: Interface
    rows: Rows
    initial: Any = None
    fits_initial: bool = False
    known_sse: float = 0.0  # what the measurements' errors are known to cause. A fit below it is no better.

    @property
    def cells(self) -> int:
        return int(np.count_nonzero(self.rows.weights))

    @property
    def most_parameters(self) -> int:
        room = _PADDED[self.interface.dynamic][-1] - self.fits_initial * len(self.interface.targets)
        return max(1, min(room, self.cells - 2))

    def program(self, forms: Forms) -> Program:
        """With the fitted starts as parameters, after those of the forms."""
        program = self.interface.program(forms)
        if not self.fits_initial:
            return program
        starts = [Variable(f"{state.name} start", per_experiment=True) for state in program.states]
        states = tuple(replace(s, initial=start.name) for s, start in zip(program.states, starts, strict=True))
        return replace(program, params=(*program.params, *starts), states=states, t0=0.0)

    def _problem(self, forms: Forms, initial: Any, final: bool) -> Problem:
        program, dynamic = self.program(forms), self.interface.dynamic
        spare = next(size for size in _PADDED[dynamic] if size >= len(program.params)) - len(program.params)
        program = replace(program, params=(*program.params, *(Variable(f"spare {i}") for i in range(spare))))
        values = np.array([value for form in forms for value in parameters(form)])
        # An ODE has the proposed values twice, since its second start is nudged.
        shakes = np.array([0.0, 0.0] if dynamic else [0, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0])[: 1 if final else None]
        starts = values[:, None] * np.exp(shakes * np.random.default_rng(0).standard_normal((len(values), len(shakes))))
        others = np.append(initial if self.fits_initial else [], np.ones(spare))
        starts = np.vstack([starts, np.repeat(others[:, None], len(shakes), axis=1)])
        given = dynamic and not (self.fits_initial or self.interface.initial)
        first = dict(zip(self.interface.targets, self.initial, strict=True)) if given else {}
        compared = list(map(Observation, self.interface.targets))
        problem = build_problem(program, self.rows, compared, first, starts=starts, seed=0)
        shape = problem.shape._replace(opcodes=len(INSTRUCTIONS))
        return replace(problem, shape=shape, group=min(problem.group, _STARTS[dynamic]))

    def fit(
        self, proposals: Sequence[Forms], deadline: float, initial: Any = None, *, final: bool = False
    ) -> list[Candidate]:
        """Those that are defined on the data. Any that the deadline overtakes are left out."""
        initial = self.initial if initial is None else initial
        plan = _FINAL if final else _ODE if self.interface.dynamic else _LAW
        floor = _RESOLVED[self.interface.dynamic] ** 2 * self.rows.squares[0] + self.known_sse + 1e-300

        def fitted(chunk: Sequence[Forms], worker: Worker) -> list[Candidate]:
            if clock.now() > deadline:
                return []
            found = []
            for forms, (sse, theta) in zip(
                chunk, refine([self._problem(f, initial, final) for f in chunk], plan, worker), strict=True
            ):
                if sse < np.inf:
                    values = iter(theta.tolist())
                    forms = tuple(refilled(form, map(free, values)) for form in forms)
                    starts = (
                        np.reshape(list(islice(values, initial.size)), initial.shape) if self.fits_initial else initial
                    )
                    found.append(Candidate(forms, max(sse, floor), self.cells, starts))
            return found

        usable = [forms for forms in proposals if sum(len(parameters(f)) for f in forms) <= self.most_parameters]
        # A round is too narrow for a GPU. Small chunks keep the cores level, and the deadline close.
        cpu, size = lone_worker(), _CHUNK[self.interface.dynamic]
        chunks = [usable[first : first + size] for first in range(0, len(usable), size)]
        workers = [replace(cpu, threads=1)] * cpu.threads
        done = {id(chunk): found for chunk, found in share_out(fitted, chunks, workers)}
        return [candidate for chunk in chunks for candidate in done[id(chunk)]]
