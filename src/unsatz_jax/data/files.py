"""Reading and writing files, with errors that name the file and the cause."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from unsatz_jax.errors import DataError, install_command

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


@contextmanager
def needing(extra: str, job: str) -> Iterator[None]:
    """Say how to install an optional library that is missing."""
    try:
        yield
    except ImportError:
        raise DataError(f"{job} needs an extra. Run: {install_command(extra)}") from None


@contextmanager
def decoding(path: PathLike, extra: str) -> Iterator[None]:
    """Turn the failures of an optional library that reads a binary file into a `DataError`."""
    try:
        with needing(extra, f"reading {path}"):
            yield
    except DataError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Start a `DataError`'s message with what it is about."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{subject}: {error}") from None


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


def is_stream(path: PathLike) -> bool:
    """Whether it is a pipe or a device, which can be written to but not replaced."""
    return Path(path).exists() and not Path(path).is_file()


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{os.getpid()}.{target.name}")


def check_writable(path: PathLike) -> None:
    """Raise now what `replacing` would raise after the work. It leaves no trace."""
    with reporting("write", path):
        if Path(path).is_dir():
            raise DataError(f"cannot write {path}: it is a folder")
        if is_stream(path):
            return
        target = Path(os.path.realpath(path))
        trial = next(folder for folder in target.parents if folder.exists()) / _draft_of(target).name
        try:
            trial.write_bytes(b"\n")  # an empty file would fit on a full disk
        finally:
            trial.unlink(missing_ok=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path to write to, which then takes the place of `path`. A failure leaves the old file whole."""
    with reporting("write", path):
        if is_stream(path):
            yield Path(path)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = _draft_of(target)
        try:
            yield draft
            with suppress(OSError):  # the file may be new, or its file system may have no permissions
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
