"""The text files of a paper, from a file, a folder or an archive. Nothing is unpacked to disk."""

import gzip
import io
import logging
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

lazy from pypdf import PdfReader

from unsatz_jax.data.files import decoding, reporting
from unsatz_jax.errors import DataError

MAX_BYTES, MAX_FILES, MAX_PAGES = 64 * 2**20, 2000, 200
GZIP, PDF, ZIP = b"\x1f\x8b", b"%PDF", b"PK\x03\x04"
TEX, PROSE, DATA = (".tex", ".ltx"), (".txt", ".md", ".markdown"), (".csv", ".tsv", ".dat")


def bounded(file: IO[bytes] | gzip.GzipFile, room: int = MAX_BYTES) -> bytes:
    if len(content := file.read(room + 1)) > room:
        raise DataError(f"a paper has at most {MAX_BYTES >> 20} MiB, packed or unpacked")
    return content


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _is_text(name: str) -> bool:
    return suffix(name) in TEX + PROSE + DATA and not PurePosixPath(name).name.startswith(".")


def _gathered(members: Iterator[tuple[str, IO[bytes] | None]]) -> dict[str, str]:
    """A stray byte in one member is marked, and does not cost the whole paper."""
    texts, room = {}, MAX_BYTES
    for count, (name, file) in enumerate(members, 1):
        if count > MAX_FILES:
            raise DataError(f"a paper has at most {MAX_FILES:,} files")
        if file and _is_text(name):
            room -= len(content := bounded(file, room))
            texts[name.removeprefix("./")] = content.decode("utf-8-sig", "replace")
    return texts


def _in_folder(folder: Path) -> Iterator[tuple[str, IO[bytes]]]:
    # A link could send any file of this machine to a model's provider.
    for path in (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            with path.open("rb") as file:
                yield path.relative_to(folder).as_posix(), file


def _pdf_text(content: bytes) -> str:
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    if len(pages := PdfReader(io.BytesIO(content)).pages) > MAX_PAGES:
        raise DataError(f"a PDF has at most {MAX_PAGES} pages")
    return "\n".join(page.extract_text() for page in pages)


def texts_of(path: Path) -> dict[str, str]:
    """By file name. Archives are told by their content, since arXiv's often have no suffix."""
    with decoding(path.name, "curate"), reporting("read", path.name):
        if path.is_dir():
            return _gathered(_in_folder(path))
        if not path.is_file():
            raise DataError("it is not a file")
        with path.open("rb") as file:
            content = bounded(file)
        if packed := content.startswith(GZIP):
            content = bounded(gzip.GzipFile(fileobj=io.BytesIO(content)))
        if content.startswith(PDF):
            return {"paper.pdf": _pdf_text(content)}
        if content.startswith(ZIP):
            with zipfile.ZipFile(io.BytesIO(content)) as folder:
                return _gathered((name, folder.open(name)) for name in folder.namelist())
        if content[257:262] == b"ustar":
            with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
                return _gathered((member.name, tar.extractfile(member) if member.isfile() else None) for member in tar)
        if packed:  # arXiv's form for a paper of one file
            return _gathered(iter([(path.stem if _is_text(path.stem) else "paper.tex", io.BytesIO(content))]))
        if suffix(path.name) not in TEX + PROSE:
            raise DataError("it is not TeX, text, Markdown, PDF, or a tar, gzip or zip archive")
        return {path.name: content.decode("utf-8-sig")}
