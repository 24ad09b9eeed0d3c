"""Reading and writing files, with errors that name the file and the cause."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unsatz_jax.errors import DataError

PathLike = str | os.PathLike[str]


@contextmanager
def reporting(verb: str, path: PathLike) -> Iterator[None]:
    """Turn the ways in which a file can fail into a `DataError`."""
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot {verb} {path}: {error.strerror or error}") from None
    except UnicodeError:
        raise DataError(f"cannot {verb} {path}: it is not UTF-8 text. Save it as UTF-8.") from None


def for_json(value: Any) -> Any:
    """The value with None for each number that is not finite, since JSON has no such numbers."""
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_text(path: PathLike, limit: int = -1) -> str:
    """At most `limit` characters of a file."""
    with reporting("read", path), Path(path).open(encoding="utf-8-sig") as file:
        return file.read(limit)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path to write to, which then takes the place of `path`. A failure leaves the old file whole."""
    with reporting("write", path):
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
            yield Path(path)
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{os.getpid()}.{target.name}")
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
