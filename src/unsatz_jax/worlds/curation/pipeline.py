"""Curation from end to end: each paper goes as far as it can, and its outcome says where it stopped."""

import json
import logging
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from unsatz_jax.analysis.options import check_whole, private_seed
from unsatz_jax.data.files import PathLike, naming, write_text
from unsatz_jax.data.llm import Access, ModelLike
from unsatz_jax.errors import DataError
from unsatz_jax.locks import folder_lock, holding
from unsatz_jax.worlds.curation import prompts
from unsatz_jax.worlds.curation.asking import Role
from unsatz_jax.worlds.curation.census import Window
from unsatz_jax.worlds.curation.journals import Journals
from unsatz_jax.worlds.curation.ledger import Ledger
from unsatz_jax.worlds.curation.outcomes import Curation
from unsatz_jax.worlds.curation.papers import check_unseen, iso_date, papers_in
from unsatz_jax.worlds.curation.steps import Case, Pilot, Progress, Steps

DEFAULT_LIMIT = 100


def curate(
    papers: PathLike | Window, out: PathLike, *, extractor: ModelLike, reviewer: ModelLike, pilot: Pilot,
    table: PathLike | None = None, cutoff: str | date | None = None, earlier_preprints: bool = False,
    limit: int = DEFAULT_LIMIT, seed: int | None = None, progress: Progress = lambda *_: None,
) -> Curation:  # fmt: skip
    """Turn a folder of papers, or a window of journals, into cards in `out`. The same call resumes a run that stopped.

    Args:
        table: the dates and identifiers of a folder's papers. By default it is the folder's papers.csv.
        cutoff: the player's knowledge cutoff, which a paper must follow. A window's is the day before it, by default.
        earlier_preprints: let the journal date decide alone, even if the preprint came out before the cutoff.
        limit: the most papers that the models read. The others are deferred.
        seed: of the counterfactuals. By default a private one is drawn.
    """
    folder, first, second = Path(out), Access.of(extractor), Access.of(reviewer)
    cutoff = _cutoff(papers, cutoff)
    private_seed(seed)
    check_whole(limit=limit)
    if limit < 1:
        raise DataError("the limit is at least one paper")
    if isinstance(papers, Window) and table:
        raise DataError("a table of papers describes a folder. A window takes a table of links.")
    if not isinstance(papers, Window) and Path(papers).resolve() == folder.resolve():
        raise DataError("the cards need a folder other than that of the papers")
    listed = [] if isinstance(papers, Window) else papers_in(Path(papers), table, folder)
    for access in (first, second):  # before either is paid
        access.opened()
    if first.name == second.name:
        logging.getLogger(__name__).warning("The extractor reviews its own cards. Another model would catch more.")
    with holding(folder_lock(folder, 0o700)):
        ledger = Ledger(folder)
        journals = Journals(papers, folder, ledger) if isinstance(papers, Window) else None
        cases = [Case(paper) for paper in (journals.papers() if journals else listed)]
        roles = Role("extractor", first, prompts.EXTRACTOR, ledger), Role("reviewer", second, prompts.REVIEWER, ledger)
        steps = Steps(folder, ledger, *roles, pilot, seed, progress)
        read = steps.gather(
            cases, journals, limit, partial(check_unseen, cutoff=cutoff, earlier_preprints=earlier_preprints)
        )
        steps.finish(steps.review(steps.extract(read)))
        usage = {role.name: role.usage for role in roles}
        result = Curation(str(folder), cutoff, [case.outcome() for case in cases], usage, steps.set_aside(cases))
        write_text(folder / "outcomes.json", json.dumps(result.to_dict(), indent=2) + "\n")
    return result


def _cutoff(papers: PathLike | Window, given: str | date | None) -> str | None:
    with naming("the cutoff"):
        cutoff = None if given is None else iso_date(given, last=True)
    if not isinstance(papers, Window):
        return cutoff
    if cutoff and cutoff >= papers.dates[0]:
        raise DataError(f"the window starts on {papers.dates[0]}, and must start after the cutoff, {cutoff}")
    return cutoff or str(max(date.fromisoformat(papers.dates[0]), date(1, 1, 2)) - timedelta(days=1))
