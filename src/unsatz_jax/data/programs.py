"""Programs from files: one `.uz` file, a folder of them, or JSON Lines."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from unsatz_jax.data.blocks import first_few
from unsatz_jax.data.files import PathLike, read_text, reporting
from unsatz_jax.errors import DataError, ProgramError
from unsatz_jax.language.limits import MAX_BYTES
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Program

#: A parsed program, its text, or a file.
ProgramLike = Program | PathLike
ProgramsLike = ProgramLike | Mapping[str, Program | str] | Iterable[Program | str | Path | Mapping[str, object]]

_SUFFIX = re.compile(r"\.uz(\.txt)?$", re.IGNORECASE)  # Notepad adds .txt, and Explorer hides it
parse_cached = lru_cache(maxsize=16)(parse)  # for a loop over parameters or data


@dataclass(frozen=True, slots=True)
class Entry:
    """One candidate. If it could not be read, `fault` says why."""

    id: str
    source: Program | str = ""
    fault: str | None = None


def _read_program_text(path: PathLike) -> str:
    # Enough to be refused if it is too long.
    return read_text(path, MAX_BYTES + 1)


def load_program(program: ProgramLike) -> Program:
    """A string is the program's text, unless it is a file name that ends in `.uz`."""
    if isinstance(program, Program):
        return program
    if not isinstance(program, str | os.PathLike):
        raise DataError(f"a program is a Program, its text or a file, not a {type(program).__name__}")
    if isinstance(program, str) and ("\n" in program or not _SUFFIX.search(program)):
        return parse_cached(program)
    try:
        return parse(_read_program_text(program))
    except ProgramError as error:
        error.args = (f"{program}: {error}",)
        raise


def load_entries(programs: ProgramsLike) -> list[Entry]:
    """Every candidate, in order. One that is damaged still gets an entry, so that it gets a row."""
    if isinstance(programs, Mapping):
        entries = [replace(_entry(source, ""), id=str(name)) for name, source in programs.items()]
    elif isinstance(programs, Program):
        entries = [Entry("0", programs)]
    elif isinstance(programs, str | os.PathLike):
        entries = _from_path(Path(programs))
    else:
        records = programs.to_dict("records") if hasattr(programs, "columns") else programs  # type: ignore[attr-defined]
        entries = [_entry(record, str(i)) for i, record in enumerate(records)]
    if not entries:
        raise DataError('there are no programs. Give a folder of .uz files, or JSON Lines of {"id", "program"}.')
    return entries


def program_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The programs in a folder, and what else is there. Hidden files are in neither."""
    with reporting("read", folder):
        files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    return [f for f in files if _SUFFIX.search(f.name)], [f for f in files if not _SUFFIX.search(f.name)]


def passed_over(programs: ProgramsLike) -> list[str]:
    """A note that names what a folder holds beside its programs, since one may be a program under another name."""
    if not (isinstance(programs, str | os.PathLike) and Path(programs).is_dir()):
        return []
    names = [file.name for file in program_files(Path(programs))[1]]
    return [f"Not read as programs, since they are not .uz files: {first_few(names, 10)}."] if names else []


def _id(path: Path) -> str:
    return _SUFFIX.sub("", path.name) if _SUFFIX.search(path.name) else path.stem


def _entry(record: object, default_id: str) -> Entry:
    if isinstance(record, Path):
        return _from_file(record)
    name, source = default_id, record
    if isinstance(record, Mapping):
        name, source = str(record.get("id", default_id)).encode(errors="replace").decode(), record.get("program")
    if isinstance(source, Program | str):
        return Entry(name, source)
    return Entry(name, fault='expected an object whose "program" is text')


def _from_path(path: Path) -> list[Entry]:
    with reporting("read", path):
        if path.is_dir():
            files, _ = program_files(path)
            ids = Counter(map(_id, files))  # a.uz and a.uz.txt keep their whole names
            return [replace(_from_file(f), id=f.name) if ids[_id(f)] > 1 else _from_file(f) for f in files]
    if _SUFFIX.search(path.name):
        return [Entry(_id(path), _read_program_text(path))]
    text = read_text(path)
    if text.lstrip().startswith("[") and isinstance(records := _decoded(text), list):
        return [_entry(record, str(i)) for i, record in enumerate(records)]
    lines = {f"line {number}": _decoded(line) for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    if lines and not any(isinstance(record, dict) for record in lines.values()):
        raise DataError(f'{path} is not JSON Lines: each line must be one object, {{"id": ..., "program": ...}}')
    return [
        Entry(name, fault=f"not JSON: {record}") if isinstance(record, Exception) else _entry(record, name)
        for name, record in lines.items()
    ]


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return error


def _from_file(path: Path) -> Entry:
    try:
        return Entry(_id(path), _read_program_text(path))
    except DataError as error:
        return Entry(_id(path), fault=str(error))
