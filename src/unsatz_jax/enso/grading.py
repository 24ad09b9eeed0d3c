"""Grade models: run the exam's experiments for each model and seed, and score them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from unsatz_jax.analysis.cluster import KILLER, ClusterLike, capacity_of, connected, spread
from unsatz_jax.analysis.options import check_seed
from unsatz_jax.data.files import reporting
from unsatz_jax.data.journal import Journal
from unsatz_jax.data.resuming import key_for, resumed
from unsatz_jax.data.tables import TableLike
from unsatz_jax.engine.batch import on_idle_worker, share_out
from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.engine.workers import Worker, available_workers, lone_worker
from unsatz_jax.enso.draws import SEGMENTS
from unsatz_jax.enso.entrants import Entrant, ModelLike, ModelsLike, load_entrants, load_one
from unsatz_jax.enso.fleet import Member
from unsatz_jax.enso.jobs import Job, cpu_workers, plan
from unsatz_jax.enso.observations import Observations
from unsatz_jax.enso.outcome import Outcome, decoded, encoded
from unsatz_jax.enso.protocol import GATE_MONTHS, RUN_MONTHS, SMOOTHER_TESTS, Runs
from unsatz_jax.enso.result import Grade
from unsatz_jax.enso.sandbox import Isolation, ModelFailure, own_files
from unsatz_jax.enso.scoring import Scores, Truth, score_all
from unsatz_jax.enso.submission import Submission
from unsatz_jax.enso.twin import ObservationsLike, load_observations
from unsatz_jax.errors import DataError, ProgramError, UnsatzError

MAX_SEEDS = 1000
_SAFE = Isolation()
_RUNAWAY = 100  # °C of standard deviation
_Turn = tuple[int, Submission, int]  # its position among the entrants, and a seed


def grade(
    model: ModelLike, obs: ObservationsLike = None, *, seed: int = 0, seeds: int = 1, isolation: Isolation = _SAFE
) -> Grade:
    """Grade one ENSO model. One that cannot be read raises an error, and one that cannot be run gets a status.

    Args:
        model: a `Program`, its text, a built-in name, a `.uz` file or a submission folder.
        obs: a folder of observations, `"twin"` for a synthetic record, or by default what `fetch` downloaded.
        seed: the first seed. Seed 0 is the paper's.
        seeds: how many seeds to average over.
        isolation: the limits on a submission's code.
    """
    return _grade([Entrant(*load_one(model))], obs, seed, seeds, isolation, evidence=True)[0]


def grade_many(
    models: ModelsLike,
    obs: ObservationsLike = None,
    *,
    params: TableLike | None = None,
    seed: int = 0,
    seeds: int = 1,
    isolation: Isolation = _SAFE,
    evidence: bool = False,
    progress: Callable[[int, int], None] | None = None,
    cluster: ClusterLike = None,
    journal: Journal | None = None,
) -> list[Grade]:
    """Grade any number of models on the same noise. Each gets a `Grade`, in order, whatever is wrong with it.

    Args:
        models: a list of models, a dictionary of them by name, a folder of them, or JSON Lines of programs.
        params: for one program, a table with a column for each parameter that varies and a row for each set.
        evidence: keep the curves and reconstructions that a report draws, about 0.2 MB for each model.
        progress: called with the number of grades that are done, and the number in all.
        cluster: a Dask client or its scheduler's address, to grade programs there. Submission folders stay here.
        journal: keeps finished grades, so that the same call goes on after an interruption.

    The other arguments are those of `grade`.
    """
    entrants = load_entrants(models, params)
    return _grade(entrants, obs, seed, seeds, isolation, evidence, progress, cluster, journal)


def check_seeds(count: int | None) -> None:
    if count is not None and not 1 <= count <= MAX_SEEDS:
        raise DataError(f"--seeds is between 1 and {MAX_SEEDS}, not {count}")


def _grade(
    entrants: list[Entrant], obs: ObservationsLike, seed: int, count: int, isolation: Isolation, evidence: bool,
    progress: Callable[[int, int], None] | None = None, cluster: ClusterLike = None,
    journal: Journal | None = None,
) -> list[Grade]:  # fmt: skip
    check_seed(seed)
    check_seeds(count)
    seeds, observations = tuple(range(seed, seed + count)), load_observations(obs)
    observations.check_forecasts()
    folders = {i: entrant.model for i, entrant in enumerate(entrants) if isinstance(entrant.model, Path)}
    members = {i: entrant.model for i, entrant in enumerate(entrants) if isinstance(entrant.model, tuple)}
    if folders:
        isolation = isolation.checked(observations.source)
    exam = _Exam(observations, Truth.of(observations), seed, evidence)

    def finished() -> Iterator[tuple[int, int, Outcome]]:
        for job, found in _of_programs(exam, members, seeds, cluster, journal):
            yield from ((i, job.seed, outcome) for i, outcome in zip(job.positions, found, strict=True))
        if turns := [(i, Submission(folder, isolation), seed) for seed in seeds for i, folder in folders.items()]:
            results = resumed(journal, turns, exam.of_submissions, exam.key_of_turn, encoded, decoded)
            yield from ((position, seed, outcome) for (position, _, seed), (outcome,) in results)

    outcomes: list[dict[int, Outcome]] = [{} for _ in entrants]
    for done, (position, seed, outcome) in enumerate(finished(), 1):
        outcomes[position][seed] = outcome
        if progress:
            progress(done, (len(members) + len(folders)) * count)
    return [_summed_up(entrant, found, seeds, observations) for entrant, found in zip(entrants, outcomes, strict=True)]


def _of_programs(
    exam: _Exam, members: dict[int, Member], seeds: tuple[int, ...], cluster: ClusterLike,
    journal: Journal | None,
) -> Iterator[tuple[Job, list[Outcome]]]:  # fmt: skip
    def run(jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Outcome]]]:
        if client is not None:
            jobs = [job.trimmed() for job in jobs]
            yield from spread(_on_cluster, jobs, client, (exam,), parts=Job.singly, lost=lambda _: [Outcome(KILLER)])
            return
        for on_gpu, group in groupby(jobs, lambda job: job.on_gpu):
            some = list(group)
            workers = available_workers() if on_gpu else cpu_workers(len(some))
            yield from share_out(exam.of_fleet, some, workers)

    with connected(cluster) as client:
        # Finished models are planned too, so that the others meet the same kernels, and get the same last digits.
        planned = plan(members, seeds, capacity_of(client))
        yield from resumed(journal, planned, run, exam.key_of_job, encoded, decoded)


def _on_cluster(job: Job, exam: _Exam) -> list[Outcome]:
    if job.on_gpu:
        return on_idle_worker(exam.of_fleet, job)
    return exam.of_fleet(job, replace(lone_worker(), threads=1))  # the other cores have Dask's other threads


def _summed_up(entrant: Entrant, outcomes: dict[int, Outcome], seeds: tuple[int, ...], obs: Observations) -> Grade:
    model = entrant.model
    if isinstance(model, ProgramError):
        return Grade(entrant.name, "parse_error", model.summary, seeds, obs)
    if isinstance(model, UnsatzError):
        return Grade(entrant.name, "invalid", str(model), seeds, obs)
    first = outcomes[seeds[0]]
    grade = Grade(entrant.name, "ok", "", seeds, obs, flags=first.flags)
    if isinstance(model, tuple):
        grade = replace(grade, program=model[0].program, params=model[0].values(model[1]))
    for seed in (seed for seed in seeds if outcomes[seed].fault):
        message = outcomes[seed].fault + (f" (seed {seed})" if len(seeds) > 1 else "")
        return replace(grade, status="failed_gate", message=message)
    by_seed = Scores(*map(np.array, zip(*(outcomes[seed].scores or () for seed in seeds), strict=True)))
    if not (by_seed.largest_variance < _RUNAWAY**2).all():
        flag = f"It is unstable: SST passes {_RUNAWAY} °C in the free run. It is scored because it stays finite."
        grade = replace(grade, flags=(*grade.flags, flag))
    return replace(grade, by_seed=by_seed, evidence=first.evidence)


class _Exam(NamedTuple):
    observations: Observations
    truth: Truth
    first_seed: int
    evidence: bool

    def _run(self, subject: Any, seed: int, worker: Worker) -> tuple[Runs, Any]:
        """The experiments of a fleet or a submission, and how far each free run stayed finite."""

        def on_worker(experiment: Callable[[], Any]) -> Any:
            with engine_settings(), jax.default_device(worker.device):
                return jax.block_until_ready(experiment())  # type: ignore[no-untyped-call]

        experiments = [
            partial(subject.free_run, seed),
            *(partial(subject.reconstruct, seed, self.observations, observed) for observed in SMOOTHER_TESTS),
            partial(subject.hindcast, seed, self.observations),
        ]
        with ThreadPoolExecutor(worker.threads) as pool:
            (monthly, sound), *tests, forecasts = pool.map(on_worker, experiments)
        training, whole = (np.stack(both, axis=1) for both in zip(*tests, strict=True))
        return Runs(monthly, training, whole, forecasts), np.asarray(sound)

    def _scored(self, runs: Runs, sound: Any, count: int, seed: int, worker: Worker) -> list[Outcome]:
        with engine_settings(), jax.default_device(worker.device):
            evidence = self.evidence and seed == self.first_seed
            scored = score_all(runs, self.truth, count, evidence, together=bool(worker.gpu))
        return [Outcome(_fault(runs, sound, i), *found) for i, found in enumerate(scored)]

    def of_fleet(self, job: Job, worker: Worker) -> list[Outcome]:
        fleet = replace(job.fleet, gpu=worker.gpu)  # a copy, or the tables that it keeps would pile up
        outcomes = self._scored(*self._run(fleet, job.seed, worker), len(job.positions), job.seed, worker)
        if job.seed == self.first_seed:
            for i, (family, index) in enumerate(fleet.members):
                outcomes[i] = outcomes[i]._replace(flags=_flags(family.departure(index)))
        return outcomes

    def of_submissions(self, turns: Sequence[_Turn]) -> Iterator[tuple[_Turn, list[Outcome]]]:
        return share_out(self._of_submission, turns, cpu_workers(len(turns)), lambda turn: turn[1].stop.set())

    def _of_submission(self, turn: _Turn, worker: Worker) -> list[Outcome]:
        _, submission, seed = turn
        try:
            flags = _flags(submission.departure()) if seed == self.first_seed else ()
            return [self._scored(*self._run(submission, seed, worker), 1, seed, worker)[0]._replace(flags=flags)]
        except ModelFailure as failure:
            return [Outcome(str(failure))]

    def _key(self, seed: int, *subject: object) -> str:
        return key_for(self.observations.fingerprint, seed, seed == self.first_seed, self.evidence, *subject)

    def key_of_job(self, job: Job) -> str:
        return self._key(job.seed, *((family.fingerprint, family.values(i)) for family, i in job.fleet.members))

    def key_of_turn(self, turn: _Turn) -> str:
        _, submission, seed = turn
        with reporting("read", submission.folder):
            return self._key(seed, *((file.name, file.read_bytes()) for file in sorted(own_files(submission.folder))))


def _fault(runs: Runs, sound: Any, i: int) -> str:
    cure = "Damp it, bound its states, ask for substeps, or guard a root or logarithm with max."
    if sound[i] < SEGMENTS:
        years = (sound[i] + 1) * RUN_MONTHS // SEGMENTS // 12
        when = f"within {GATE_MONTHS // 12} years" if sound[i] == 0 else f"by its year {years}"
        return f"the free run became infinite or undefined {when}. {cure}"
    for name, values in (("a smoother test", runs.whole), ("a forecast", runs.forecasts)):
        if not np.isfinite(values[i]).all():
            return f"{name} became infinite or undefined, from an observed state. {cure}"
    return ""


def _flags(departure: float | None) -> tuple[str, ...]:
    if departure is None:
        return ()
    return (
        f"Its dependence on t does not repeat every 12 months, first at t = {departure:.1f}. Such a model can replay "
        "the training years, so judge it by its held-out dynamics.",
    )
