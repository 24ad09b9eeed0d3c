"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock, Timeout

from unsatz_jax.data.files import reporting
from unsatz_jax.errors import DataError


def folder_lock(folder: Path, mode: int = 0o777) -> BaseFileLock:
    """A folder that is missing is made, with this mode."""
    with reporting("write", folder):
        folder.mkdir(mode, parents=True, exist_ok=True)
    return FileLock(folder / ".lock", blocking=False)


@contextmanager
def holding(lock: BaseFileLock) -> Iterator[None]:
    """One lock may be held several times over."""
    folder = Path(lock.lock_file).parent
    with reporting("write", folder):
        try:
            held = lock.acquire()
        except Timeout:
            raise DataError(f"another run is using {folder}") from None
    with held:
        yield
