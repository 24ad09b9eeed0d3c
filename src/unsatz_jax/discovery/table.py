"""A table as a task: which columns are read, which are explained, and what programs call them."""

import logging
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from unsatz_jax.data.dataset import Dataset
from unsatz_jax.data.tables import TableLike
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.engine.schedule import Floats, Rows
from unsatz_jax.errors import DataError, ProgramError
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Program

MAX_INPUTS, MAX_TARGETS = 16, 8
_LEAST_ROWS = 4
_EXTREME = 1e100  # beyond this size or its inverse, sums of squares overflow or vanish
_NUMERAL = re.compile(r"[-+−]?[.,]?\d[\d.,'\s]*([eE][-+−]?\d+)?\s*%?")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """Each run of a dynamic task starts at t = 0."""

    interface: Interface
    rows: Rows
    columns: dict[str, str]


def as_list(items: Iterable[object] | None) -> list[str]:
    """From one string or any collection, such as a DataFrame's columns."""
    return [] if items is None else [items] if isinstance(items, str) else list(map(str, items))


def _name_for(header: str, taken: Collection[str], dynamic: bool) -> str:
    """The header less any unit, if a program can use that."""
    plain = " ".join(unicodedata.normalize("NFKC", header).split())
    name = re.sub(r"\W+", "_", re.sub(r"\s*[(\[].*[)\]]$", "", plain)).strip("_")
    for attempt in (header, name, f"x_{name}", *(f"x{i}" for i in range(1, len(taken) + 2))):
        try:
            program = parse(f"{attempt}' = {attempt}" if dynamic else f"input {attempt}; output {attempt}_ = {attempt}")
        except ProgramError:
            continue
        if attempt not in taken and attempt in (*program.predicted, *(v.name for v in program.inputs)):
            break
    return attempt


def _named(dataset: Dataset, headers: Sequence[str], dynamic: bool, near: Program | None) -> dict[str, str]:
    """The header for each name. No name is another column's header, which `fit` would read in its place."""
    given = {header: name for name, header in dataset.columns.match(near).items()} if near else {}
    named: dict[str, str] = {}
    for header in headers:
        taken = {*named, *given.values(), *(other for other in dataset.columns.headers if other != header)}
        named[given.get(header) or _name_for(header, taken, dynamic)] = header
    for name in (v.name for v in (near.inputs if near else ()) if v.name not in (*named, *given.values())):
        raise DataError(f"the program for --near has an input {name} with no column. {dataset.columns.listing()}")
    return named


def _note_renaming(dataset: Dataset, interface: Interface, named: dict[str, str]) -> None:
    """Warn of names from which `fit` and `score` would not find their columns."""
    matched = dataset.columns.match(interface.program([0.0] * len(interface.targets)))
    if lost := [shlex.quote(f"{name}={header}") for name, header in named.items() if matched.get(name) != header]:
        _log.warning("To fit or score a program on this table, pass --map %s", " --map ".join(lost))


def _is_numeric(dataset: Dataset, column: str) -> bool:
    """Whether any cell is a number. A column of labels is left out, but a slip in one of numbers is an error."""
    cells = dataset.table[[column]].to_numpy().ravel()
    return any(_NUMERAL.fullmatch(str(cell).strip()) for cell in cells)


def _others(dataset: Dataset, read: Sequence[str]) -> list[str]:
    """The columns to explain by default."""
    columns = dataset.columns
    rest = [header for header in columns.headers if header not in (*read, columns.by, columns.time)]
    others = [header for header in rest if _is_numeric(dataset, header)]
    if unused := [header for header in rest if header not in others and dataset.varies(header)]:
        _log.warning("Columns not used, since they hold no plain numbers: %s.", ", ".join(unused[:20]))
    return [columns.time] if read and not others and columns.time and columns.time not in read else others


def _moderate(header: str | None, values: Floats) -> Floats:
    if (size := np.abs(np.nan_to_num(values)).max()) and not 1 / _EXTREME < size < _EXTREME:
        raise DataError(f"{header} has values of size {size:.1g}. Give it in a unit that brings them nearer to 1.")
    return values


def _typical_states(measured: Floats) -> Floats:
    """The rows that have every state. If states are measured in turns there are too few, so the gaps are bridged."""
    seen, rows = ~np.isnan(measured), np.arange(len(measured))
    if seen.all(axis=1).sum() >= _LEAST_ROWS:
        complete: Floats = measured[seen.all(axis=1)]
        return complete
    return np.column_stack([np.interp(rows, rows[own], v[own]) for v, own in zip(measured.T, seen.T, strict=True)])


def read_task(
    data: TableLike, inputs: Sequence[str] | None, targets: Sequence[str] | None, time: str | None, by: str | None,
    *, near: Program | None = None,
) -> Task:  # fmt: skip
    """Columns that the program `near` reads or predicts get its names for them."""
    dataset = Dataset(data, time=time, by=by)
    columns = dataset.columns

    def found(names: Sequence[str] | None, option: str) -> list[str]:
        return list(dict.fromkeys(columns.find(name, option) for name in as_list(names)))

    read = found(inputs, "--inputs")
    dynamic = not read
    if dynamic and columns.time is None:
        raise DataError(f"for a law, pass --inputs; for an ODE, name a column t or pass --time. {columns.listing()}")
    explained = found(targets, "--targets") or _others(dataset, read)
    if not explained or set(explained) & {*read, columns.time if dynamic else None}:
        raise DataError(
            f"there must be a column to explain that holds numbers and is not an input or the time. {columns.listing()}"
        )
    if len(read) > MAX_INPUTS or len(explained) > MAX_TARGETS:
        raise DataError(f"the limits are {MAX_INPUTS} inputs and {MAX_TARGETS} columns to explain. Pass --targets.")
    named = _named(dataset, [*read, *explained], dynamic, near)
    table = np.column_stack([_moderate(header, dataset.values(header)) for header in named.values()])
    order = dataset.time_order if dynamic else np.flatnonzero(~np.isnan(table[:, : len(read)]).any(axis=1))
    feeds, measured = np.hsplit(table[order], [len(read)])
    for header, count in zip(explained, (~np.isnan(measured)).sum(axis=0), strict=True):
        if count < _LEAST_ROWS:
            raise DataError(f"{header} needs at least {_LEAST_ROWS} rows with all their values, and has {count}")
    if (dynamic or columns.time in named.values()) and dataset.origins:
        _log.warning(dataset.date_note)
    if dynamic and dataset.has_repeated_times():
        _log.warning("Rows with the same time are taken as replicates. If they are separate runs, pass --by NAME.")
    run = dataset.run[order] if dynamic else np.zeros(len(order), np.intp)
    times = _moderate(columns.time, dataset.times[order]) if dynamic else np.zeros(len(order))
    rows = Rows(run, times - times[np.searchsorted(run, run)], feeds, measured, measured, 1.0 * ~np.isnan(measured))
    names, variables = list(named), _typical_states(measured) if dynamic else feeds
    samples = dict(zip(names, variables.T, strict=False))
    interface = Interface(tuple(names[: len(read)]), tuple(names[len(read) :]), samples, dynamic)
    _note_renaming(dataset, interface, named)
    return Task(interface, rows, named)
