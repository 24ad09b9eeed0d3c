"""Papers with their dates and identifiers, as a user's folder and table give them."""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from unsatz_jax.data.files import PathLike, naming, reporting
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import suggestion
from unsatz_jax.worlds.card import Source
lazy from unsatz_jax.data.tables import load_table, place

TABLE = "papers.csv"
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)(?:[T ][\d:.+Z-]+)?)?")
# Since 2015 the number has five digits, so one that a spreadsheet has cut short is refused.
_ARXIV = re.compile(r"((?:0\d|1[0-4])\d\d\.\d{4}|(?:1[5-9]|[2-9]\d)\d\d\.\d{5}|[a-z-]+(?:\.[A-Z]{2})?/\d{7})(v\d+)?")


@dataclass(frozen=True)
class Paper:
    """`name` is its file's, or its DOI. `flaw` is why it is no standing piece of research."""

    name: str
    source: Source
    path: Path | None = None
    flaw: str = ""

    def knowing(self, **facts: str) -> Paper:
        return replace(self, source=self.source.model_copy(update=facts))


def iso_date(value: str | date, *, last: bool = False) -> str:
    """A day as YYYY-MM-DD. A month stands for its first day, or with `last` for its last."""
    if found := _DATE.fullmatch(str(value).strip()):
        year, month = int(found[1]), int(found[2])
        try:
            return str(date(year, month, int(found[3] or (calendar.monthrange(year, month)[1] if last else 1))))
        except ValueError:
            pass
    raise DataError(f"{str(value)[:40]!r} is not a date. Write YYYY-MM-DD, or YYYY-MM.")


def plain_doi(text: str) -> str:
    if not (found := re.fullmatch(r"(?:doi:\s*|https?://(?:dx\.)?doi\.org/)?(10\.\d+/\S+)", text.lower())):
        raise DataError(f"{text[:80]!r} is not a DOI. Write 10.NNNN/...")
    return found[1]


def plain_arxiv(text: str) -> str:
    if not _ARXIV.fullmatch(name := re.sub(r"(?i)^(arxiv:\s*|.*/abs/)", "", text)):
        raise DataError(f"{text[:80]!r} is not an arXiv identifier. Write YYMM.NNNNN or YYMM.NNNNNvN.")
    return name


_READERS: dict[str, Callable[[str], str]] = {
    "doi": plain_doi, "arxiv": plain_arxiv, "journal_date": iso_date, "preprint_date": iso_date,
}  # fmt: skip


def read_table(path: PathLike, key: str, columns: list[str]) -> dict[str, dict[str, str]]:
    """Each row's filled cells, by its `key`. An unknown column is refused, since it may be a misspelt date's."""
    table, known = load_table(path).fillna(""), [key, *columns, "notes"]
    names = [re.sub(r"[\s-]+", "_", name.lower()) for name in table.columns]
    rows: dict[str, dict[str, str]] = {}
    with naming(path):
        if key not in names or len(set(names)) < len(names):
            raise DataError(f"the table needs a column {key}, and distinct names without spaces: {', '.join(known)}")
        for name in (name for name in names if name not in known):
            raise DataError(f"the column {name} is not known.{suggestion(name, known)} They are: {', '.join(known)}.")
        for position, cells in enumerate(table.to_numpy().tolist()):
            with naming(place(table, position)):
                filled = ((name, str(cell).strip()) for name, cell in zip(names, cells, strict=True))
                row = {name: _READERS.get(name, str)(cell) for name, cell in filled if cell and name != "notes"}
                if (own := row.pop(key, None)) is None or own in rows:
                    raise DataError(f"each row needs a {key} of its own")
                rows[own] = row
    return rows


def papers_in(folder: Path, table: PathLike | None, out: Path) -> list[Paper]:
    """One for each file or subfolder, but for the table and the results."""
    if table is None and (folder / TABLE).is_file():
        table = folder / TABLE
    others = {Path(path).resolve() for path in (folder / TABLE, out, table or out)}
    with reporting("read", folder):
        paths = {p.name: p for p in sorted(folder.iterdir()) if p.name[0] != "." and p.resolve() not in others}
    if not paths:
        raise DataError(f"{folder} has no papers")
    rows = read_table(table, "file", list(Source.model_fields)) if table else {}
    for name in (name for name in rows if name not in paths):
        raise DataError(f"{table}: {folder} has no paper {name}.{suggestion(name, paths)}")
    return [Paper(name, Source(**rows.get(name, {})), path) for name, path in paths.items()]


def check_unseen(source: Source, cutoff: str | None, earlier_preprints: bool) -> None:
    """Refuse a paper that a model with this knowledge cutoff may have read."""
    if cutoff is None:
        return
    if not (source.journal_date or source.preprint_date):
        raise DataError(f"it has no date to compare with the cutoff. Give one in {TABLE}.")
    if source.journal_date and source.journal_date <= cutoff:
        raise DataError(f"its journal date, {source.journal_date}, is not after the cutoff, {cutoff}")
    if source.preprint_date and source.preprint_date <= cutoff and not (earlier_preprints and source.journal_date):
        raise DataError(f"its preprint date, {source.preprint_date}, is not after the cutoff, {cutoff}")
