"""Results saved as they finish, so that an interrupted run can go on where it stopped."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unsatz_jax.data.files import PathLike, reporting


class Journal:
    """JSON Lines of `{"key", "result"}` beside the output file. A key covers all that its result depends on."""

    def __init__(self, output: PathLike) -> None:
        self.path = Path(f"{os.fspath(output)}.partial")

    def open(self) -> dict[str, Any]:
        """The results so far. This also shows, before any work is done, that the file can be written."""
        with reporting("write", self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as file:
                file.write(b"\n")  # ends a line that was cut short
                file.seek(0)
                lines = file.readlines()
        results = {}
        for line in lines:
            try:
                record = json.loads(line)
                results[record["key"]] = record["result"]
            except ValueError, KeyError, TypeError:
                continue
        return results

    def add(self, results: Mapping[str, Any]) -> None:
        with reporting("write", self.path), self.path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps({"key": key, "result": result}) + "\n" for key, result in results.items())
            file.flush()
            os.fsync(file.fileno())

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
