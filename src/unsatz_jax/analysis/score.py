"""Fit many programs to one table, and rank them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.analysis.candidates import Candidate, Crew, fit_on_cluster, parsed
from unsatz_jax.analysis.cluster import ClusterLike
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
from unsatz_jax.errors import DataError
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
        cluster: a Dask client or its scheduler's address, to fit the programs there.
        progress: called with the number of programs done and their total.

    The other arguments are those of `fit`.

    Returns:
        A row for each program, best first, with the columns `rank`, `id`, `status`, `sse`, `bic`, `n`, `k`,
        `params` and `message`. `attrs["targets"]` lists the compared columns, and `attrs["notes"]` says what
        was left out.
    """
    check_effort(starts, seed)
    entries, unread = load_entries(programs), passed_over(programs)
    read = partial(Dataset, time=time, by=by, rename=rename, weights=weights, scale=scale)
    dataset = read(data)
    held_out = None if test is None else read(test, like=dataset)
    sources = list(dict.fromkeys(entry.source for entry in entries if entry.fault is None))
    crew = Crew.of(len(sources) if cluster is None else 0)
    found = crew.read(sources)
    outlines = Counter(c.outline for entry in entries if isinstance(c := found.get(entry.source), Candidate))
    readable = list(outlines)
    dataset.columns.check_renamed(*readable)
    scorer = Scorer(dataset, held_out, _choose_targets(outlines, dataset, targets, log), starts, seed)
    scorer.check_data(readable)

    scores = {source: outcome for source, outcome in found.items() if isinstance(outcome, Score)}
    journal, keys = None, {}
    if out is not None and not is_stream(out):
        journal, job = Journal(out), scorer.fingerprint()
        keys = {source: key_for(job, source) for source in sources}
        saved = journal.open()
        scores |= {source: Score(**saved[key]) for source, key in keys.items() if key in saved}
    pending = {source: c for source, c in found.items() if source not in scores and isinstance(c, Candidate)}

    report = progress or (lambda done, total: None)
    report(len(scores), len(sources))
    for chunk, results in crew.fit(scorer, pending) if cluster is None else fit_on_cluster(scorer, pending, cluster):
        finished = dict(zip(chunk, results, strict=True))
        if journal:
            journal.add({keys[source]: asdict(result) for source, result in finished.items()})
        scores |= finished
        report(len(scores), len(sources))

    ranking = rank(entries, scores, with_test=held_out is not None)
    ranking.attrs["targets"] = [target.column for target in scorer.targets]
    ranking.attrs["notes"] = dataset.notes(readable, ranking.attrs["targets"]) + unread
    if out is not None:
        write_ranking(ranking, out)
    if journal:
        journal.discard()
    return ranking


def refit(
    ranking: pd.DataFrame, programs: ProgramsLike, data: TableLike, *, log: Sequence[str] = (), **options: Any
) -> FitResult:
    """The full result of a ranking's first row, for the arguments that `score` had."""
    best, dataset = ranking.iloc[0], Dataset(data, **options)
    targets = _choose_targets({}, dataset, ranking.attrs["targets"], log)
    program = parsed(load_entries(programs)[ranking.attrs["best_position"]].source)
    names = dataset.columns.predicted(program)
    compared = {target.column: Observation(names[target.column], target.scale) for target in targets}
    program = replace(without_noise(program), observations=tuple(compared.values()))
    return fit_comparing(program, dataset, compared, first_start=np.array(list(best["params"].values())))


def _choose_targets(
    programs: Mapping[Program, int], dataset: Dataset, named: Sequence[str] | None, log: Sequence[str]
) -> list[Target]:
    columns = dataset.columns

    def resolved(names: Sequence[str], option: str) -> set[str]:
        names = [names] if isinstance(names, str) else names
        return {columns.renamed.get(name) or columns.find(name, option) for name in names}

    if named:
        chosen = resolved(named, "--targets")
    else:
        votes: Counter[frozenset[str]] = Counter()
        for program, count in programs.items():
            votes[frozenset(filter(dataset.has_values, columns.predicted(program)))] += count
        votes.pop(frozenset(), None)
        if programs and not votes:
            raise columns.nothing_to_compare(*programs)
        chosen = set(min(votes, key=lambda s: (-votes[s], -len(s), sorted(s)), default=()))
    logged = resolved(log, "--log")
    if chosen and logged - chosen:
        raise DataError(f"--log: {min(logged - chosen)} is not among the targets ({', '.join(sorted(chosen))})")
    return [Target(column, "log" if column in logged else None) for column in columns.headers if column in chosen]
