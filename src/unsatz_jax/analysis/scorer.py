"""The rules under which every program of a ranking is fitted and judged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from unsatz_jax.analysis.statistics import OUTCOMES, Status, bic, cell_count
from unsatz_jax.data.dataset import Dataset, Target
from unsatz_jax.engine.plans import QUICK
from unsatz_jax.engine.problem import Problem, build_problem
from unsatz_jax.engine.search import search
from unsatz_jax.engine.solution import Solution, evaluate
from unsatz_jax.engine.workers import Worker
from unsatz_jax.errors import DataError, MissingTargetError
from unsatz_jax.language.program import Observation, Program


@dataclass(frozen=True)
class Score:
    """A row of the ranking."""

    status: Status
    sse: float = math.nan
    bic: float = math.nan
    test_sse: float = math.nan
    n: int | None = None
    k: int | None = None
    params: dict[str, float] = field(default_factory=dict)
    message: str = ""

    def remarking(self, remark: str) -> Score:
        return replace(self, message="; ".join(filter(None, (self.message, remark))))


@dataclass(frozen=True)
class Scorer:
    dataset: Dataset
    held_out: Dataset | None
    targets: list[Target]
    starts: int
    seed: int

    def fingerprint(self) -> str:
        tables = [dataset.fingerprint() for dataset in (self.dataset, self.held_out) if dataset]
        return repr((tables, self.targets, self.starts, self.seed))

    def check_data(self, programs: Sequence[Program]) -> None:
        """Raise what is wrong with the tables themselves, rather than blame every program for it."""
        if not self.targets:
            return
        for dataset in filter(None, (self.dataset, self.held_out)):
            try:
                if not dataset.cells(self._targets_in(dataset))[2].any():
                    raise DataError("nothing to compare: the target columns are empty")
                if all(program.states for program in programs):
                    _ = dataset.times  # raises if the time column is missing or incomplete
            except DataError as error:
                raise error if dataset is self.dataset else DataError(f"in the held-out data: {error}") from None

    def score(self, programs: Sequence[Program], worker: Worker) -> list[Score]:
        scores: dict[int, Score] = {}
        problems: dict[int, Problem] = {}
        for i, program in enumerate(programs):
            try:
                problems[i] = self.problem(program, self.dataset)
            except DataError as error:
                status: Status = "missing_target" if isinstance(error, MissingTargetError) else "data_error"
                scores[i] = Score(status, message=str(error))
        for i, solution in zip(problems, search(list(problems.values()), QUICK, worker), strict=True):
            scores[i] = self._score(programs[i], problems[i], solution)
        if self.held_out is not None:
            self._test(programs, scores, self.held_out, worker)
        return [scores[i] for i in range(len(programs))]

    def _targets_in(self, dataset: Dataset) -> list[Target]:
        return [replace(target, column=dataset.columns.find(target.column, "the targets")) for target in self.targets]

    def problem(self, program: Program, dataset: Dataset) -> Problem:
        targets, predicted = self._targets_in(dataset), dataset.columns.predicted(program)
        found = dataset.columns.match(program)
        for target in targets:
            if target.column not in predicted:
                raise MissingTargetError(
                    f"it reads the target {target.column} as an input"
                    if target.column in found.values()
                    else f"it has no state or output for the target {target.column}"
                )
        program = without_noise(program)
        if any(found.get(variable.name, "") == dataset.columns.weights for variable in program.inputs):
            raise DataError("it reads the weights as an input, and weights can give the targets away")
        compared = [Observation(predicted[target.column], target.scale) for target in targets]
        binding = dataset.bind(program, targets)
        if binding.dropped:
            raise DataError(f"its inputs are missing in {binding.dropped} of the compared rows")
        return build_problem(
            program, binding.rows, compared, binding.first_states, starts=self.starts, seed=self.seed, thin=True
        )

    def _score(self, program: Program, problem: Problem, solution: Solution) -> Score:
        status, message = OUTCOMES[solution.fate]
        if status != "ok":
            return Score(status, message=message)
        from_data = [state.name for state in program.states if state.initial is None]
        scales = {target.scale for target in self.targets}
        remarks = {
            f"initial {', '.join(from_data)} from the first row": from_data,
            "stiff: solved implicitly": solution.stiff,
            "an SDE, scored on its drift alone": program.increments,
            "its observe lines are not used: all programs share the call's scale and weights": any(
                o.sd is not None or {o.scale} != scales for o in program.observations
            ),
            "still improving when its iterations ran out": not solution.converged,
        }
        return Score(
            "ok",
            solution.sse,
            bic(solution.sse, problem.rows, problem.unknowns),
            n=cell_count(problem.rows),
            k=problem.unknowns,
            params=dict(zip(problem.sought.names(self.dataset.run_names), solution.theta.tolist(), strict=True)),
            message="; ".join(remark for remark, applies in remarks.items() if applies),
        )

    def _test(self, programs: Sequence[Program], scores: dict[int, Score], held_out: Dataset, worker: Worker) -> None:
        problems, points = {}, []
        for i, score in list(scores.items()):
            if score.status != "ok":
                continue
            try:
                problem = self.problem(programs[i], held_out)
                points.append(np.array([
                    _fitted_value(score.params, p.name, run, self.dataset.run_names)
                    for p in problem.sought.params
                    for run in (held_out.run_names if p.per_experiment else [None])
                ]))  # fmt: skip
                problems[i] = problem
            except DataError as error:
                scores[i] = score.remarking(f"held-out data: {error}")
        for i, solution in zip(problems, evaluate(list(problems.values()), points, worker), strict=True):
            scores[i] = replace(scores[i], test_sse=solution.sse)
            if math.isnan(solution.sse):
                scores[i] = scores[i].remarking(f"held-out data: {OUTCOMES[solution.fate][0]}")


def _fitted_value(params: dict[str, float], name: str, run: str | None, fitted_runs: list[str]) -> float:
    if run is not None and run not in fitted_runs:
        raise DataError(f"{name} has a value per experiment, and none was fitted for the experiment {run!r}")
    return params[name] if name in params else params[f"{name}[{run}]"]


def without_noise(program: Program) -> Program:
    """The program less its noise and `observe` lines, and the parameters and inputs that serve only those."""
    noise = [o.sd for o in program.observations if o.sd is not None]
    noise += [coefficient for state in program.states for _, coefficient in state.noise]
    if not noise:
        return program
    motion = [e for state in program.states for e in (state.drift, state.initial) if e is not None]
    idle = program.uses(noise) - program.uses([*motion, *program.outputs, *(jump.amount for jump in program.jumps)])
    return replace(
        program.without_noise(),
        params=tuple(p for p in program.params if p.name not in idle),
        inputs=tuple(v for v in program.inputs if v.name not in idle),
        observations=(),
    )
