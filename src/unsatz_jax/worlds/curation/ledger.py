"""What a curation has found so far, kept in its folder so that nothing is fetched or paid for twice."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unsatz_jax.data.journal import Journal
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.curation.outcomes import blameless


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


class Ledger:
    """An entry is a value or a refusal. An outage leaves none."""

    def __init__(self, folder: Path) -> None:
        self._journal = Journal(folder / "ledger")
        self._journal.path = folder / "ledger.jsonl"  # it outlasts the run
        self.entries: dict[str, Any] = self._journal.open()

    def add(self, key: str, **entry: Any) -> None:
        with blameless():
            self._journal.add({key: entry})
        self.entries[key] = entry

    def value(self, key: str) -> Any:
        if "refusal" in (entry := self.entries[key]):
            raise DataError(entry["refusal"])
        return entry["value"]

    def once(self, key: str, find: Callable[[], Any]) -> Any:
        if key not in self.entries:
            try:
                entry = {"value": find()}
            except DataError as error:
                entry = {"refusal": str(error)}
            self.add(key, **entry)
        return self.value(key)
