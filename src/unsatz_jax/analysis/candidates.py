"""Reading and fitting the programs of a ranking: on threads, in processes, on GPUs or on a cluster."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from unsatz_jax.analysis.cluster import KILLER, ClusterLike, capacity_of, connected, spread
from unsatz_jax.analysis.scorer import Score, Scorer
from unsatz_jax.engine.batch import Capacity, in_chunks, on_idle_worker, share_out
from unsatz_jax.engine.cores import core_count
from unsatz_jax.engine.processes import processes
from unsatz_jax.engine.workers import Worker, core_workers, gpu_workers, lone_worker
from unsatz_jax.errors import ProgramError
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Definition, Program, State

Source = Program | str

_LONG_LIST = 1000  # below this, starting processes or a GPU takes longer than it saves
_MANY_CORES, _MOST_PROCESSES = 8, 16  # the latter for each GPU


class Candidate(NamedTuple):
    outline: Program  # its inputs, states and outputs, without equations
    params: int
    program: Program | None  # None if it was read in another process, since text is quicker to send than trees


def parsed(source: Source) -> Program:
    return parse(source) if isinstance(source, str) else source


@dataclass(frozen=True)
class Crew:
    """The workers of this machine for one list of programs."""

    workers: list[Worker]
    in_processes: bool

    @staticmethod
    def of(programs: int) -> Crew:
        if programs < _LONG_LIST:
            return Crew(core_workers(), False)
        if cards := gpu_workers(1):
            return Crew(gpu_workers(min(_MOST_PROCESSES, -(-core_count() // len(cards)))), True)
        if (cores := core_count()) < _MANY_CORES or os.name != "posix":
            return Crew(core_workers(), False)
        threads = -(-cores // _MOST_PROCESSES)
        return Crew([replace(lone_worker(), threads=threads)] * (cores // threads), True)

    def read(self, sources: Sequence[Source]) -> dict[Source, Candidate | Score]:
        """A program that cannot be read has its score already."""
        if not self.in_processes:
            return dict(zip(sources, _read(sources, keep=True), strict=True))
        shares = [range(first, len(sources), len(self.workers)) for first in range(len(self.workers))]
        found = share_out(
            lambda share, worker: processes.run(_read, [sources[i] for i in share], worker), shares, self.workers
        )
        by_position = {i: outcome for share, outcomes in found for i, outcome in zip(share, outcomes, strict=True)}
        return {source: by_position[i] for i, source in enumerate(sources)}

    def fit(
        self, scorer: Scorer, candidates: Mapping[Source, Candidate]
    ) -> Iterator[tuple[Sequence[Source], list[Score]]]:
        def run(chunk: Sequence[Source], worker: Worker) -> list[Score]:
            if self.in_processes:
                return processes.run(partial(_score, scorer), chunk, worker)
            return _score(scorer, [candidates[source].program or source for source in chunk], worker)

        return share_out(run, _chunks(scorer, candidates, Capacity.of(self.workers)), self.workers)


def fit_on_cluster(
    scorer: Scorer, candidates: Mapping[Source, Candidate], cluster: ClusterLike
) -> Iterator[tuple[Sequence[Source], list[Score]]]:
    with connected(cluster) as client:
        yield from spread(
            _on_cluster, _chunks(scorer, candidates, capacity_of(client)), client, (scorer,),
            parts=lambda chunk: [[source] for source in chunk],
            lost=lambda _: [Score("solver_failed", message=KILLER)],
        )  # fmt: skip


def _read(sources: Sequence[Source], _: Any = None, keep: bool = False) -> list[Candidate | Score]:
    outlines: dict[Any, Program] = {}

    def read(source: Source) -> Candidate | Score:
        try:
            program = parsed(source)
        except ProgramError as error:
            return Score("parse_error", message=error.summary)
        if (kind := (program.inputs, program.predicted, len(program.states))) not in outlines:
            outlines[kind] = Program(
                inputs=program.inputs,
                states=tuple(State(state.name, 0.0) for state in program.states),
                definitions=tuple(Definition(name, 0.0, is_output=True) for name in program.outputs),
            )
        return Candidate(outlines[kind], len(program.params), program if keep else None)

    return list(map(read, sources))


def _chunks(scorer: Scorer, candidates: Mapping[Source, Candidate], capacity: Capacity) -> list[Sequence[Source]]:
    # Neighbours of one size fill the same batches.
    ordered = sorted(candidates, key=lambda source: (len(candidates[source].outline.states), candidates[source].params))
    return in_chunks(ordered, len(scorer.dataset.table), capacity)


def _score(scorer: Scorer, sources: Sequence[Source], worker: Worker) -> list[Score]:
    return scorer.score(list(map(parsed, sources)), worker)


def _on_cluster(sources: Sequence[Source], scorer: Scorer) -> list[Score]:
    return on_idle_worker(partial(_score, scorer), sources)
