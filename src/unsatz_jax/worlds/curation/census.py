"""A window of dates in some journals, and the articles that Crossref lists in it."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from unsatz_jax.data.files import PathLike, needing
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import Source
from unsatz_jax.worlds.curation.outcomes import Outage
from unsatz_jax.worlds.curation.papers import Paper, iso_date

MAX_ARTICLES, TIMEOUT = 20_000, 60
_PAGE = 1000
_DATES = ("published", "published-online", "published-print", "issued")
_FIELDS = ["DOI", "title", "container-title", "type", "update-to", "updated-by", *_DATES]
_GONE = re.compile(r"retract|withdraw|removal", re.IGNORECASE)
_MARKED = re.compile(r"\W*(retracted|withdrawn)( article)?\s*[:\])]", re.IGNORECASE)
_NOTICE = re.compile(
    r"(erratum|corrigendum|addendum|editorial|comment on|reply to|response to comment|publisher.s note"
    r"|(author|publisher) correction|retraction note|expression of concern)\b"
    r"|(correction|retraction|review|perspective|colloquium)( to)?\s*:",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Window:
    """The articles of some journals, by ISSN, from `first` to `last` inclusive.

    Args:
        links: a table with the columns doi and arxiv, for papers whose arXiv record lacks the DOI.
        crossref_url, arxiv_url: base addresses, in place of the clients' own.
        mailto: a contact address, which Crossref asks of its users.
        pause: seconds between requests to arXiv, which asks for three.
    """

    first: str | date
    last: str | date
    journals: Sequence[str]
    links: PathLike | None = None
    crossref_url: str | None = None
    arxiv_url: str | None = None
    mailto: str | None = None
    pause: float = 3.0

    def __post_init__(self) -> None:
        if self.dates[0] > self.dates[1]:
            raise DataError("the window ends on {1}, before it starts on {0}".format(*self.dates))
        if not self.issns:
            raise DataError("a window needs at least one journal's ISSN")
        for issn in (issn for issn in self.issns if not re.fullmatch(r"\d{4}-\d{3}[\dX]", issn)):
            raise DataError(f"a journal is named by its ISSN, NNNN-NNNN, not by {issn!r}")
        for url in (url for url in (self.crossref_url, self.arxiv_url) if url is not None):
            if not re.match(r"(?i)https?://[^/\s]", url):
                raise DataError(f"a service's address starts with http:// or https://, unlike {url!r}")
        if not 0 <= self.pause <= 3600:
            raise DataError("the pause is from 0 to 3,600 seconds")

    @property
    def dates(self) -> tuple[str, str]:
        return iso_date(self.first), iso_date(self.last, last=True)

    @property
    def issns(self) -> list[str]:
        journals = [self.journals] if isinstance(self.journals, str) else self.journals
        return sorted({issn.strip().upper() for issn in journals})


def list_works(window: Window) -> list[dict[str, Any]]:
    with needing("curate", "a Crossref window"):
        from habanero import Crossref

    address = {"base_url": window.crossref_url.rstrip("/")} if window.crossref_url else {}
    client = Crossref(mailto=window.mailto, timeout=TIMEOUT, **address)
    wanted = {"issn": window.issns, "from_pub_date": window.dates[0], "until_pub_date": window.dates[1]}
    works, cursor = list[dict[str, Any]](), "*"
    while True:
        try:
            # A page at a time, since the client's own paging never ends if a page comes back empty.
            page = client.works(filter=wanted, select=_FIELDS, limit=_PAGE, cursor=cursor, cursor_max=0)["message"]
            total, items, cursor = int(page["total-results"]), list(page["items"]), page.get("next-cursor")
        except Exception as error:  # the client passes on the errors of several libraries
            raise Outage(f"Crossref did not list the window: {error}") from None
        if total > MAX_ARTICLES:
            raise DataError(f"the window has {total:,} articles, and the limit is {MAX_ARTICLES:,}. Narrow it.")
        works += items
        if len(works) >= total:
            return works
        if not (items and cursor):
            raise Outage(f"Crossref listed only {len(works):,} of the window's {total:,} articles. Try again.")


def papers_of(works: list[dict[str, Any]], window: Window) -> list[Paper]:
    """In order of date."""
    try:
        # A notice may be listed before its article's own record is marked.
        gone = {u["DOI"].lower() for work in works for u in work.get("update-to", ()) if _GONE.search(u["type"])}
        papers = {work["DOI"].lower(): _paper(work, gone, window) for work in works}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise Outage(f"Crossref sent a record that cannot be read: {error!r}") from None
    return sorted(papers.values(), key=lambda paper: (paper.source.journal_date, paper.name))


def _paper(work: dict[str, Any], gone: set[str], window: Window) -> Paper:
    doi, (first, last) = work["DOI"].lower(), window.dates
    title, journal = (
        " ".join(html.unescape(re.sub(r"<[^<>]*>", "", (work.get(field) or [""])[0])).split())
        for field in ("title", "container-title")
    )
    known = [parts for field in _DATES for parts in work.get(field, {}).get("date-parts", ()) if parts and parts[0]]
    # The earliest date counts, and a month gives way to a day within it.
    exact = [p for p in known if not any(len(other) > len(p) and other[: len(p)] == p for other in known)]
    day = min((str(date(*[*parts, 1, 1][:3])) for parts in exact), default="")
    flaw = ""
    if doi in gone or _MARKED.match(title) or any(_GONE.search(u["type"]) for u in work.get("updated-by", ())):
        flaw = "it is retracted or withdrawn"
    elif work.get("type") != "journal-article" or work.get("update-to") or _NOTICE.match(title) or not title:
        flaw = "it is not original research"
    elif not first <= day <= last:
        flaw = f"its journal date, {day or 'unknown'}, is outside the window"
    return Paper(doi, Source(title=title, journal=journal, doi=doi, journal_date=day), flaw=flaw)
