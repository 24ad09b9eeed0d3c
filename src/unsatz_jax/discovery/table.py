"""A table as a task: which columns are read, which are explained, and what programs call them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unsatz_jax.data.dataset import Dataset
from unsatz_jax.data.tables import TableLike
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.engine.schedule import Rows
from unsatz_jax.errors import DataError, ProgramError
from unsatz_jax.language.parser import parse

MAX_INPUTS, MAX_TARGETS = 16, 8
_LEAST_ROWS = 4


@dataclass(frozen=True)
class Task:
    """Each run of a dynamic task starts at t = 0."""

    interface: Interface
    rows: Rows
    columns: dict[str, str]


def _name_for(header: str, taken: Sequence[str], dynamic: bool) -> str:
    """The header less any unit, if a program can use that."""
    name = re.sub(r"\W+", "_", re.sub(r"\s*[(\[].*[)\]]$", "", header)).strip("_")
    for attempt in (header, name, f"x_{name}", *(f"x{i}" for i in range(1, len(taken) + 2))):
        try:
            program = parse(f"{attempt}' = {attempt}" if dynamic else f"input {attempt}; output y_ = {attempt}")
        except ProgramError:
            continue
        if attempt not in taken and attempt in (*program.predicted, *(v.name for v in program.inputs)):
            break
    return attempt


def _is_numeric(dataset: Dataset, column: str) -> bool:
    """Whether any cell is a number. A column of labels is left out, but a slip in one of numbers is an error."""
    return dataset.has_values(column) and any(
        re.fullmatch(r"\s*[-+.,\d][-+.,\deE]*\s*", str(c)) for c in dataset.table[column]
    )


def read_task(
    data: TableLike, inputs: Sequence[str] | None, targets: Sequence[str] | None, time: str | None, by: str | None
) -> Task:
    dataset, dynamic = Dataset(data, time=time, by=by), not inputs
    columns = dataset.columns

    def found(names: Sequence[str] | None, option: str) -> list[str]:
        return list(
            dict.fromkeys(columns.find(n, option) for n in ([names] if isinstance(names, str) else names or ()))
        )

    read = found(inputs, "--inputs")
    if dynamic and columns.time is None:
        raise DataError(f"for a law, pass --inputs; for an ODE, name a column t or pass --time. {columns.listing()}")
    others = [c for c in columns.headers if c not in (*read, columns.by, columns.time) and _is_numeric(dataset, c)]
    if not dynamic and not others and columns.time not in (None, *read):
        others = [str(columns.time)]
    explained = found(targets, "--targets") or others
    if not explained or set(explained) & {*read, columns.time if dynamic else None}:
        raise DataError(f"there must be a column to explain that is not an input or the time. {columns.listing()}")
    if len(read) > MAX_INPUTS or len(explained) > MAX_TARGETS:
        raise DataError(f"the limits are {MAX_INPUTS} inputs and {MAX_TARGETS} columns to explain. Pass --targets.")
    named: dict[str, str] = {}
    for header in (*read, *explained):
        named[_name_for(header, list(named), dynamic)] = header
    table = np.column_stack([dataset.values(header) for header in named.values()])
    order = dataset.time_order if dynamic else np.flatnonzero(~np.isnan(table[:, : len(read)]).any(axis=1))
    feeds, measured = np.hsplit(table[order], [len(read)])
    for header, count in zip(explained, (~np.isnan(measured)).sum(axis=0), strict=True):
        if count < _LEAST_ROWS:
            raise DataError(f"{header} needs at least {_LEAST_ROWS} rows with all their values, and has {count}")
    run = dataset.run[order] if dynamic else np.zeros(len(order), np.intp)
    times = dataset.times[order] if dynamic else np.zeros(len(order))
    rows = Rows(run, times - times[np.searchsorted(run, run)], feeds, measured, measured, 1.0 * ~np.isnan(measured))
    names, variables = list(named), measured[~np.isnan(measured).any(axis=1)] if dynamic else feeds
    samples = dict(zip(names[len(read) :] if dynamic else names, variables.T, strict=False))
    return Task(Interface(tuple(names[: len(read)]), tuple(names[len(read) :]), samples, dynamic), rows, named)
