"""Fit many programs to one table, and rank them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.analysis.cluster import KILLER, ClusterLike, capacity_of, connected, spread
from unsatz_jax.analysis.fit import fit_comparing
from unsatz_jax.analysis.fit_result import FitResult
from unsatz_jax.analysis.options import check_effort
from unsatz_jax.analysis.ranking import Ranking, rank, write_ranking
from unsatz_jax.analysis.scorer import Score, Scorer, without_noise
from unsatz_jax.data.dataset import ColumnScaling, Dataset, Target
from unsatz_jax.data.files import PathLike, is_stream
from unsatz_jax.data.journal import Journal
from unsatz_jax.data.programs import ProgramsLike, load_entries, passed_over
from unsatz_jax.data.resuming import key_for
from unsatz_jax.data.tables import TableLike
from unsatz_jax.engine.batch import in_chunks, on_idle_worker, share_out
from unsatz_jax.engine.kernels import available_workers
from unsatz_jax.engine.runtime import Layout
from unsatz_jax.errors import DataError, ProgramError
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Observation, Program


def score(
    programs: ProgramsLike,
    data: TableLike,
    *,
    targets: Sequence[str] | None = None,
    log: Sequence[str] = (),
    test: TableLike | None = None,
    starts: int = 16,
    seed: int = 0,
    time: str | None = None,
    by: str | None = None,
    rename: Mapping[str, str] | None = None,
    weights: str | None = None,
    scale: ColumnScaling = "none",
    out: PathLike | None = None,
    layout: str | None = None,
    cluster: ClusterLike = None,
    progress: Callable[[int, int], None] | None = None,
) -> Ranking:
    """Fit every program to the same cells, and rank them by BIC.

    Args:
        programs: a folder of `.uz` files, a JSON Lines file, a mapping from ids to programs, or a list of
            programs or of `{"id", "program"}`.
        data: a DataFrame or a file.
        targets: the columns to compare; by default the set that most programs predict.
        log: the targets to compare on a log scale. A program's own `observe` lines are not used.
        test: held-out data, on which each fitted program gets a `test_sse`.
        out: a CSV file for the ranking. Results are saved beside it as they finish, and the same call
            takes up an interrupted run.
        layout: "serial" or "wide"; by default the one that suits the device.
        cluster: a Dask client or its scheduler's address, to fit the programs there.
        progress: called with the number of programs done and their total.

    The other arguments are those of `fit`.

    Returns:
        A row for each program, best first, with the columns `rank`, `id`, `status`, `sse`, `bic`, `n`, `k`,
        `params` and `message`. `attrs["targets"]` lists the compared columns, and `attrs["notes"]` says what
        was left out.
    """
    check_effort(starts, seed)
    if layout not in (None, *(option.value for option in Layout)):
        raise DataError(f"the layout is serial or wide, not {layout}")
    entries, unread = load_entries(programs), passed_over(programs)
    read = partial(Dataset, time=time, by=by, rename=rename, weights=weights, scale=scale)
    dataset = read(data)
    held_out = None if test is None else read(test, like=dataset)
    parsed = {entry.source: _parsed(entry.source) for entry in entries if entry.fault is None}
    readable = [p for entry in entries if isinstance(p := parsed.get(entry.source), Program)]
    dataset.columns.check_renamed(*readable)
    scorer = Scorer(dataset, held_out, _choose_targets(readable, dataset, targets, log), starts, seed)
    scorer.check_data(readable)

    scores = {source: outcome for source, outcome in parsed.items() if isinstance(outcome, Score)}
    journal, keys = None, {}
    if out is not None and not is_stream(out):
        journal, job = Journal(out), scorer.fingerprint()
        keys = {source: key_for(job, source) for source in parsed}
        saved = journal.open()
        scores |= {source: Score(**saved[key]) for source, key in keys.items() if key in saved}
    pending = [(source, p) for source, p in parsed.items() if source not in scores and isinstance(p, Program)]
    # Neighbours of one size fill the same batches.
    pending.sort(key=lambda pair: (len(pair[1].states), len(pair[1].params)))

    report = progress or (lambda done, total: None)
    report(len(scores), len(parsed))
    for chunk, results in _fit_all(scorer, dict(pending), None if layout is None else Layout(layout), cluster):
        finished = dict(zip(chunk, results, strict=True))
        if journal:
            journal.add({keys[source]: asdict(result) for source, result in finished.items()})
        scores |= finished
        report(len(scores), len(parsed))

    ranking = rank(entries, scores, with_test=held_out is not None)
    ranking.attrs["targets"] = [target.column for target in scorer.targets]
    ranking.attrs["notes"] = dataset.notes(readable, ranking.attrs["targets"]) + unread
    if out is not None:
        write_ranking(ranking, out)
    if journal:
        journal.discard()
    return ranking


def _fit_all(
    scorer: Scorer, programs: Mapping[Program | str, Program], layout: Layout | None, cluster: ClusterLike
) -> Iterator[tuple[Sequence[Program | str], list[Score]]]:
    """Chunks of the programs' sources with their scores, as they finish."""
    with connected(cluster) as client:
        capacity = capacity_of(client, layout)
        chunks = in_chunks(list(programs), len(scorer.dataset.table), capacity)
        if client is None:
            yield from share_out(
                lambda chunk, worker: scorer.score([programs[source] for source in chunk], worker),
                chunks, available_workers(layout),
            )  # fmt: skip
        else:
            yield from spread(
                _on_cluster, chunks, client, (scorer, capacity.layout),
                parts=lambda chunk: [[source] for source in chunk],
                lost=lambda _: [Score("solver_failed", message=KILLER)],
            )  # fmt: skip


def _on_cluster(sources: Sequence[Program | str], scorer: Scorer, layout: Layout) -> list[Score]:
    """Programs are parsed again here, since text is much smaller to send than its trees."""
    programs = [parse(source) if isinstance(source, str) else source for source in sources]
    return on_idle_worker(scorer.score, programs, layout)


def refit(
    ranking: pd.DataFrame, programs: ProgramsLike, data: TableLike, *, log: Sequence[str] = (), **options: Any
) -> FitResult:
    """The full result of a ranking's first row, for the arguments that `score` had."""
    best, dataset = ranking.iloc[0], Dataset(data, **options)
    targets = _choose_targets([], dataset, ranking.attrs["targets"], log)
    program = _parsed(load_entries(programs)[ranking.attrs["best_position"]].source)
    assert isinstance(program, Program)
    names = dataset.columns.predicted(program)
    compared = {target.column: Observation(names[target.column], target.scale) for target in targets}
    program = replace(without_noise(program), observations=tuple(compared.values()))
    return fit_comparing(program, dataset, compared, first_start=np.array(list(best["params"].values())))


def _parsed(source: Program | str) -> Program | Score:
    try:
        return source if isinstance(source, Program) else parse(source)
    except ProgramError as error:
        return Score("parse_error", message=error.summary)


def _choose_targets(
    programs: list[Program], dataset: Dataset, named: Sequence[str] | None, log: Sequence[str]
) -> list[Target]:
    columns = dataset.columns

    def resolved(names: Sequence[str], option: str) -> set[str]:
        names = [names] if isinstance(names, str) else names
        return {columns.renamed.get(name) or columns.find(name, option) for name in names}

    if named:
        chosen = resolved(named, "--targets")
    else:
        votes = Counter(frozenset(filter(dataset.has_values, columns.predicted(program))) for program in programs)
        votes.pop(frozenset(), None)
        if programs and not votes:
            raise columns.nothing_to_compare(*programs)
        chosen = set(min(votes, key=lambda s: (-votes[s], -len(s), sorted(s)), default=()))
    logged = resolved(log, "--log")
    if chosen and logged - chosen:
        raise DataError(f"--log: {min(logged - chosen)} is not among the targets ({', '.join(sorted(chosen))})")
    return [Target(column, "log" if column in logged else None) for column in columns.headers if column in chosen]
