"""Programs from files: one `.uz` file, a folder of them, or JSON Lines."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from unsatz_jax.data.files import PathLike, read_text, reporting
from unsatz_jax.errors import DataError, ProgramError
from unsatz_jax.language.limits import MAX_BYTES
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Program

#: A parsed program, its text, or a file.
ProgramLike = Program | PathLike
ProgramsLike = PathLike | Mapping[str, Program | str] | Iterable[Program | str | Path | Mapping[str, object]]

_parsed = lru_cache(maxsize=16)(parse)  # for a loop over parameters or data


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
    if isinstance(program, str) and ("\n" in program or not program.endswith(".uz")):
        return _parsed(program)
    try:
        return parse(_read_program_text(program))
    except ProgramError as error:
        error.args = (f"{program}: {error}",)
        raise


def load_entries(programs: ProgramsLike) -> list[Entry]:
    """Every candidate, in order. One that is damaged still gets an entry, so that it gets a row."""
    if isinstance(programs, Mapping):
        entries = [replace(_entry(source, ""), id=str(name)) for name, source in programs.items()]
    elif isinstance(programs, str) or hasattr(programs, "__fspath__"):
        entries = _from_path(Path(programs))  # type: ignore[arg-type]
    else:
        records = programs.to_dict("records") if hasattr(programs, "columns") else programs  # type: ignore[attr-defined]
        entries = [_entry(record, str(i)) for i, record in enumerate(records)]
    if not entries:
        raise DataError('there are no programs. Give a folder of .uz files, or JSON Lines of {"id", "program"}.')
    return entries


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
            files = sorted(f for f in path.iterdir() if f.suffix.lower() == ".uz" and not f.name.startswith("."))
            return [_from_file(file) for file in files]
    if path.suffix.lower() == ".uz":
        return [Entry(path.stem, _read_program_text(path))]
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
        return Entry(path.stem, _read_program_text(path))
    except DataError as error:
        return Entry(path.stem, fault=str(error))
