"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from unsatz_jax.data.files import reporting
from unsatz_jax.errors import DataError

if TYPE_CHECKING:
    from filelock import BaseFileLock


def folder_lock(folder: Path, mode: int = 0o777) -> "BaseFileLock":
    """A folder that is missing is made, with this mode."""
    from filelock import FileLock

    with reporting("write", folder):
        folder.mkdir(mode, parents=True, exist_ok=True)
    return FileLock(folder / ".lock", blocking=False)


@contextmanager
def holding(lock: "BaseFileLock") -> Iterator[None]:
    """One lock may be held several times over."""
    from filelock import Timeout

    folder = Path(lock.lock_file).parent
    with reporting("write", folder):
        try:
            held = lock.acquire()
        except Timeout:
            raise DataError(f"another run is using {folder}") from None
    with held:
        yield
