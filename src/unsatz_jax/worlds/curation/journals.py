"""The papers of a window, with their preprints."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from unsatz_jax.data.files import replacing
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.curation.census import Window, list_works, papers_of
from unsatz_jax.worlds.curation.ledger import Ledger, key_of
from unsatz_jax.worlds.curation.outcomes import blameless
from unsatz_jax.worlds.curation.papers import Paper, read_table
from unsatz_jax.worlds.curation.preprints import Preprints


class Journals:
    """A window whose census, links and sources are frozen the first time that they are fetched."""

    def __init__(self, window: Window, out: Path, ledger: Ledger) -> None:
        self._window, self._out, self._ledger, self._preprints = window, out, ledger, Preprints(window)
        self._links = read_table(window.links, "doi", ["arxiv"]) if window.links else {}

    def papers(self) -> list[Paper]:
        window = self._window
        if (key := key_of("census", window.dates, window.issns, window.crossref_url)) in self._ledger.entries:
            return papers_of(self._ledger.value(key), window)
        if not (papers := papers_of(works := list_works(window), window)):
            raise DataError("Crossref lists nothing in the window. Check its dates and ISSNs.")
        self._ledger.add(key, value=works)
        return papers

    def linked(self, paper: Paper) -> Paper:
        given = self._links.get(paper.source.doi, {}).get("arxiv")
        key = key_of("link", paper.source.doi, given, self._window.arxiv_url)
        return paper.knowing(**self._ledger.once(key, partial(self._preprints.link, paper.source, given)))

    def fetched(self, paper: Paper) -> Paper:
        path = self._out / "sources" / paper.source.arxiv.replace("/", "_")
        if not path.exists():
            content = self._preprints.download(paper.source.arxiv)
            with blameless(), replacing(path) as draft:
                draft.write_bytes(content)
        return replace(paper, path=path)
