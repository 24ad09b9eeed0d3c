"""Find a law or a system of ODEs in a table."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unsatz_jax.analysis.options import check_seed
from unsatz_jax.analysis.statistics import bic
from unsatz_jax.data.blocks import Block, Code, Table, as_html
from unsatz_jax.data.files import for_json
from unsatz_jax.data.journal import Journal
from unsatz_jax.data.programs import ProgramLike, load_program
from unsatz_jax.data.resuming import key_for
from unsatz_jax.data.tables import TableLike
from unsatz_jax.discovery.baselines import KINDS, Baseline, generate_baselines
from unsatz_jax.discovery.candidates import Candidate, Pool
from unsatz_jax.discovery.checkpoints import run_kept
from unsatz_jax.discovery.fitter import trajectories
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.discovery.law_search import LawSearch
from unsatz_jax.discovery.ode_search import OdeSearch
from unsatz_jax.discovery.rounds import Search
from unsatz_jax.discovery.table import Task, as_list, read_task
from unsatz_jax.engine.clock import clock
from unsatz_jax.errors import DataError, SimulationError
from unsatz_jax.language.program import Program, Variable


@dataclass(frozen=True)
class Found:
    """A program that holds its fitted values. `size` counts its leaves and functions, and `sse` is unweighted.

    An ODE's `sse` and `bic` are from its fitted `initial` values, which are by state and then by experiment. The
    program itself declares none, so that it starts from any table's first row.
    """

    program: Program
    size: int
    sse: float
    bic: float
    initial: dict[str, list[float]] = field(default_factory=dict)

    @property
    def form(self) -> str:
        """The equations on one line."""
        return "; ".join(str(self.program).splitlines()[-len(self.program.predicted) :]).replace("output ", "")

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = for_json(vars(self) | {"program": str(self.program)})
        return fields


@dataclass(frozen=True, repr=False)
class Discovery:
    """The choice, and from the smallest up each program that fits better than all smaller ones."""

    choice: Found
    front: list[Found]
    candidates: int  # that were fitted
    seconds: float  # apart from compiling
    columns: dict[str, str]  # for each name in the programs

    @property
    def program(self) -> Program:
        return self.choice.program

    def to_dict(self) -> dict[str, Any]:
        about = {"candidates": self.candidates, "seconds": self.seconds, "columns": self.columns}
        return self.choice.to_dict() | {"front": [found.to_dict() for found in self.front]} | about

    def blocks(self) -> list[Block]:
        rows = [["", "size", "sse", "bic", "form"]]
        for each in self.front:
            rows.append(["*" * (each is self.choice), str(each.size), f"{each.sse:.5g}", f"{each.bic:.1f}", each.form])
        headers = {name: " ".join(header.split()) for name, header in self.columns.items()}
        renamed = "".join(f"\n# {name} is the column {c}" for name, c in headers.items() if name != c)
        about = f"# Chosen from {self.candidates:,} fitted in {self.seconds:.0f} s{renamed}"
        return [Table(rows), Code(f"{about}\n{self.program}")]

    def __repr__(self) -> str:
        return f"<Discovery of {self.choice.form}: sse={self.choice.sse:.5g}>"

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def discover(
    data: TableLike, *, inputs: Sequence[str] | None = None, targets: Sequence[str] | None = None,
    seconds: float = 30.0, terms: Sequence[str] = (), seed: int = 0, time: str | None = None, by: str | None = None,
    journal: Journal | None = None,
) -> Discovery:  # fmt: skip
    """With `inputs`, search for a law for the other columns. Otherwise, search for an ODE for all of them.

    Args:
        targets: the columns to explain, if not all the others.
        seconds: the time limit, apart from compiling. The search ends sooner once it stops gaining.
        terms: further templates for the library, such as "erf(k*x)".
        journal: keeps each round's best, so that after an interruption the same call goes on with the time left.

    The other arguments are those of `fit`.
    """
    check_seed(seed)
    if not 0 < seconds < math.inf:
        raise DataError("--seconds is positive")
    return _discover(read_task(data, inputs, targets, time, by), seconds, as_list(terms), seed, journal)


def baselines(
    data: TableLike, *, inputs: Sequence[str] | None = None, targets: Sequence[str] | None = None, count: int = 1000,
    near: ProgramLike | None = None, kinds: Sequence[str] | None = None, terms: Sequence[str] = (), seed: int = 0,
    time: str | None = None, by: str | None = None,
) -> list[Baseline]:  # fmt: skip
    """Up to `count` different simple programs for the same task as `discover`. `near` is a textbook law for it."""
    given, chosen = None if near is None else load_program(near), as_list(kinds)
    if given is None and (needy := {"textbook", "neighbour"}.intersection(chosen)):
        raise DataError(f"the kind {min(needy)} needs a program. Pass --near PROGRAM.")
    interface = read_task(data, inputs, targets, time, by, near=given).interface
    given = given and _as_textbook(given, interface)
    return generate_baselines(interface, count, given=given, kinds=chosen or KINDS, terms=as_list(terms), seed=seed)


def _as_textbook(given: Program, interface: Interface) -> Program:
    """The program with the inputs that it ignores declared too, since its neighbours may read them."""
    for name in (name for name in interface.targets if name not in given.predicted):
        raise DataError(f"the program for --near has no state or output {name}. Rename one, or pass --targets.")
    ignored = [name for name in interface.inputs if name not in (*(v.name for v in given.inputs), *given.predicted)]
    defined = {v.name for v in (*given.params, *given.consts)} | {d.name for d in given.definitions}
    for name in (name for name in ignored if name in defined):
        raise DataError(f"{name} is one of --inputs, but the program for --near defines it. Make it an input.")
    return replace(given, inputs=(*given.inputs, *map(Variable, ignored)))


def _searches(task: Task, terms: Sequence[str], seed: int) -> Iterator[Search]:
    """One for a system, or one for each law."""
    interface, rows = task.interface, task.rows
    if interface.dynamic:
        yield OdeSearch(rows, interface.targets, terms=terms, seed=seed)
        return
    for i, target in enumerate(interface.targets):
        seen = rows.weights[:, i] > 0
        inputs: Mapping[str, Any] = dict(zip(interface.inputs, rows.feeds[seen].T, strict=True))
        yield LawSearch(inputs, target, rows.measured[seen, i], np.ones(seen.sum()), terms=terms, seed=seed)


def _discover(task: Task, seconds: float, terms: Sequence[str], seed: int, journal: Journal | None) -> Discovery:
    began, interface, rows, pools = clock.now(), task.interface, task.rows, []
    job = key_for(interface.inputs, interface.targets, rows.run, rows.time, rows.feeds, rows.measured, rows.weights)
    count = 1 if interface.dynamic else len(interface.targets)
    for i, search in enumerate(_searches(task, terms, seed)):
        share = (0.97 * seconds - (clock.now() - began)) / (count - i)
        pool, earlier = run_kept(search, share, journal, key_for(job, seconds, terms, seed, i))
        pools.append(pool)
        began -= earlier
    if not all(pool.ranked() for pool in pools):
        raise SimulationError("no candidate is defined on the data")
    choice = _found(task, [pool.ranked()[0] for pool in pools])
    front: list[Found] = []
    for found in sorted(
        [choice, *(_found(task, parts) for parts in _joint_front(pools))], key=lambda f: (f.size, f is not choice)
    ):
        if found is choice or (found.sse < (front[-1].sse if front else math.inf) and found.size != choice.size):
            front.append(found)
    return Discovery(choice, front, sum(pool.fitted for pool in pools), clock.now() - began, task.columns)


def _joint_front(pools: list[Pool]) -> list[list[Candidate]]:
    """From every target's smallest, step by step to the larger form that gains most for its size."""
    fronts, steps = [pool.front() for pool in pools], []
    while True:
        steps.append([front[0] for front in fronts])
        if not (growing := [front for front in fronts if len(front) > 1]):
            return steps
        max(growing, key=lambda f: math.log(f[0].sse / f[1].sse) / (f[1].size - f[0].size)).pop(0)


def _found(task: Task, parts: list[Candidate]) -> Found:
    interface, rows = task.interface, task.rows
    program = interface.program([form for part in parts for form in part.forms])
    initial = dict(zip(interface.targets, parts[0].initial, strict=True)) if interface.dynamic else {}
    try:
        values = trajectories(program, rows, parts[0].initial).T
        sse = float(((values - rows.measured)[rows.weights > 0] ** 2).sum())
    except SimulationError:
        sse = math.inf
    unknowns = len(program.params) + sum(map(len, initial.values()))
    starts = {name: own.tolist() for name, own in initial.items()}
    return Found(program, sum(part.size for part in parts), sse, bic(sse, rows, unknowns), starts)
