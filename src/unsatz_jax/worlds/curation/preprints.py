"""A paper's preprint on arXiv: one fixed version, and its source."""

import re
import socket
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

from unsatz_jax.data.files import needing
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import Source
from unsatz_jax.worlds.curation.archives import GZIP, PDF, bounded
from unsatz_jax.worlds.curation.census import TIMEOUT, Window
from unsatz_jax.worlds.curation.outcomes import Outage
from unsatz_jax.worlds.curation.papers import plain_arxiv

_QUERY = "/api/query?{}"
_CANDIDATES, _WORDS = 25, 6
_WITHDRAWN = re.compile(r"(?i)\b(paper|article|manuscript|submission|preprint) (has been|is|was) withdrawn")


class Preprints:
    def __init__(self, window: Window) -> None:
        with needing("curate", "a Crossref window"):
            import arxiv

        self._client, self._search = arxiv.Client(_CANDIDATES, window.pause), arxiv.Search
        self._base = (window.arxiv_url or self._client.query_url_format.removesuffix(_QUERY)).rstrip("/")
        self._client.query_url_format, self._pause = self._base + _QUERY, window.pause

    def _results(self, **terms: Any) -> list[Any]:
        earlier = socket.getdefaulttimeout()
        socket.setdefaulttimeout(TIMEOUT)  # the client has no timeout of its own
        try:
            return list(self._client.results(self._search(max_results=_CANDIDATES, **terms)))
        except Exception as error:  # the client passes on the errors of several libraries
            raise Outage(f"arXiv did not answer: {error}") from None
        finally:
            socket.setdefaulttimeout(earlier)

    def _named(self, name: str) -> Any:
        for result in self._results(id_list=[name]):
            return result
        raise DataError(f"arXiv has no {name}")

    def _matching(self, source: Source) -> Any:
        """arXiv cannot be searched by DOI, so the title finds candidates and the DOI alone decides."""
        words = sorted(re.findall(r"\b[a-z]{3,}\b", source.title.lower()), key=len, reverse=True)[:_WORDS]
        results = self._results(query=" AND ".join(f"ti:{word}" for word in words)) if words else []
        found = [result for result in results if source.doi in re.split(r"[\s,]+", (result.doi or "").lower())]
        if len(found) != 1:
            count = "several arXiv records have" if found else "no arXiv record was found with"
            raise DataError(f"{count} its DOI. Link it in a table.")
        return found[0]

    def link(self, source: Source, given: str | None) -> dict[str, str]:
        """The version, which is the latest unless `given` has one, and the date of the first."""
        bare = re.sub(r"v\d+$", "", given or "")
        latest = self._named(bare) if given else self._matching(source)
        if re.search(r"(?i)\b(withdrawn|retracted)\b", latest.comment or "") or _WITHDRAWN.search(latest.summary):
            raise DataError("its preprint is withdrawn")
        name = plain_arxiv((self._named(given) if given and given != bare else latest).entry_id)
        if not re.search(r"v\d+$", name):
            raise Outage(f"arXiv gave no version of {name}")
        return {"arxiv": name, "preprint_date": str(latest.published.date())}

    def download(self, name: str) -> bytes:
        """The client has no download, and its link would lead away from a mirror."""
        time.sleep(self._pause)
        try:
            with urlopen(f"{self._base}/src/{name}", timeout=TIMEOUT) as response:
                content, missing = bounded(response), response.length
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code in (404, 410):
                raise DataError(f"arXiv has no source of {name}") from None
            raise Outage(f"arXiv did not send the source of {name}: {error}") from None
        if missing or not content.startswith((GZIP, PDF)):
            raise Outage(f"what arXiv sent is not the whole source of {name}")
        return content
