"""Where a long command keeps its finished work until it ends."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from platformdirs import user_cache_path

from unsatz_jax.data.files import is_stream
from unsatz_jax.data.journal import Journal
from unsatz_jax.errors import DataError
lazy from unsatz_jax.data.resuming import key_for


@contextmanager
def journal_for(out: Path | None, *subject: object) -> Iterator[Journal | None]:
    """Beside the output file, or else in the user's cache under the command's subject. It goes on success."""
    journal = Journal(out) if out and not is_stream(out) else _in_cache(subject)
    try:
        yield journal
        sys.stdout.flush()  # which may yet fail
    except BaseException:
        if journal and journal.path.is_file() and not journal.path.read_bytes().strip():
            journal.discard()
        raise
    if journal:
        journal.discard()


def _in_cache(subject: object) -> Journal | None:
    journal = Journal(user_cache_path("unsatz") / "progress" / key_for(Path.cwd(), subject)[:32])
    try:
        journal.open()
    except DataError as error:  # a command that was asked to write nothing should not fail for want of a cache
        print(f"warning: an interrupted run will start afresh, since unsatz {error}", file=sys.stderr)
        return None
    return journal
