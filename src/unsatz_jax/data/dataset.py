"""A table bound to programs: its runs, their inputs and initial values, and the cells to compare."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from unsatz_jax.data.blocks import first_few
from unsatz_jax.data.columns import Columns
from unsatz_jax.data.dates import read_dates
from unsatz_jax.data.tables import TableLike, labels, load_table, numbers, place
from unsatz_jax.engine.schedule import Flags, Floats, Integers, Rows
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Program

ColumnScaling = Literal["none", "std", "range", "max"]
_SPREADS: dict[str, Callable[[Floats], Any]] = {
    "none": lambda _: 1.0,
    "std": lambda values: np.std(values - values[0]),  # exactly zero for equal values, whose mean may be rounded
    "range": np.ptp,
    "max": lambda values: np.abs(values).max(),
}
_NUMPY_SCALES = {"asinh": "arcsinh"}


@dataclass(frozen=True)
class Target:
    """A column to compare, and the scale to compare it on."""

    column: str
    scale: str | None = None


@dataclass(frozen=True)
class Binding:
    rows: Rows
    positions: Integers  # of those rows in the table
    first_states: dict[str, Floats]  # [run], for each state that has no initial value of its own
    dropped: int  # rows of a law that have an observation but lack an input


class Dataset:
    """A table with the options that say how to read it."""

    def __init__(
        self,
        table: TableLike,
        *,
        time: str | None = None,
        by: str | None = None,
        rename: Mapping[str, str] | None = None,
        weights: str | None = None,
        scale: ColumnScaling = "none",
        constant: Mapping[str, float] | None = None,
        like: Dataset | None = None,
    ) -> None:
        """`constant` adds columns that hold one value. New data is `like` the fitted data in its spreads and clock."""
        self.table = load_table(table)
        for name, value in (constant or {}).items():
            self.table[name] = value
        if not len(self.table):
            raise DataError("the table has no rows")
        if scale not in _SPREADS:
            raise DataError(f"--scale is one of {', '.join(_SPREADS)}, not {scale}")
        self.columns = Columns(self.table.columns.tolist(), time, by, weights, rename or {})
        self.scale = scale
        self._like = like
        #: What divides each target's residuals.
        self.spreads: dict[Target, float] = like.spreads if like else {}
        self.values = lru_cache(maxsize=None)(self._numbers)
        self._rows = lru_cache(maxsize=16)(self._build_rows)
        self.run: Integers = np.zeros(len(self.table), np.intp)
        self.run_names: list[str] = [""]
        if self.columns.by:
            self.run, names = pd.factorize(np.array(labels(self.table, self.columns.by), object))
            self.run_names = names.tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        """The caches cannot be pickled, so a copy is built again from the table."""
        columns = self.columns
        build = partial(
            Dataset, self.table, time=columns.time, by=columns.by, rename=columns.renamed, weights=columns.weights,
            scale=self.scale, like=self._like,
        )  # fmt: skip
        return build, (), {"spreads": self.spreads}

    @cached_property
    def dates(self) -> pd.Series[pd.Timestamp] | None:
        """The time column, if it holds dates."""
        return None if self.columns.time is None else read_dates(self.table, self.columns.time)

    @cached_property
    def origins(self) -> dict[str, pd.Timestamp]:
        """For a table of dates, the moment at which t = 0 in each run."""
        if self.dates is None:
            return {}
        fitted = self._like.origins if self._like else {}
        if self._like and not fitted:
            raise DataError(f"{self.columns.time} holds dates, but the fitted data's time is in numbers")
        if len(fitted) == 1 and not self.columns.by:
            return {"": next(iter(fitted.values()))}
        return dict(zip(self.run_names, self.dates.groupby(self.run).min(), strict=True)) | fitted

    def _numbers(self, column: str) -> Floats:
        if column != self.columns.time or self.dates is None:
            return numbers(self.table, column)
        origins = pd.to_datetime([self.origins[name] for name in self.run_names], utc=True)
        return np.asarray((pd.DatetimeIndex(self.dates) - origins[self.run]) / pd.Timedelta(days=1), float)

    @property
    def date_note(self) -> str:
        """How a table of dates was read."""
        first = self.origins[self.run_names[0]].isoformat(" ").removesuffix("+00:00").removesuffix(" 00:00:00")
        since = first if len(self.run_names) == 1 else f"the first date of each {self.columns.by}"
        return f"Time is in days since {since}."

    def notes(self, programs: Sequence[Program], compared: Collection[str]) -> list[str]:
        """How dates were read, and each column that might have been meant for comparison and is not compared."""
        columns, notes = self.columns, []
        kinds = {(p.predicted, p.inputs, bool(p.states)): p for p in programs}.values()
        found = [(program, columns.match(program)) for program in kinds]
        read = {own.get(variable.name) for program, own in found for variable in program.inputs}
        named = {column for _, own in found for column in own.values()}
        with suppress(DataError):  # the programs that need the time say what is wrong with it
            if (columns.time in read or any(program.states for program in kinds)) and self.origins:
                notes.append(self.date_note)
        used = {*compared, *read, columns.time, columns.by, columns.weights}
        unused = [c for c in columns.headers if c not in used and (c in named or self.varies(c))]
        unused += [
            f"column {i + 1} (no name)"
            for i, header in enumerate(self.table.columns.tolist())
            if i and not header and self.table.iloc[:, i].nunique() > 1
        ]
        if unused:
            notes.append(f"Columns not compared: {first_few(unused, 40)}.")
        return notes

    def fingerprint(self) -> str:
        columns = self.columns
        options = (columns.time, columns.by, columns.weights, sorted(columns.renamed.items()), self.scale)
        return hashlib.sha256(f"{options}{self.table.to_csv(index=False)}".encode(errors="replace")).hexdigest()

    @cached_property
    def times(self) -> Floats:
        if self.columns.time is None:
            raise DataError(
                f"a program with states needs a time column. Name it t, or pass --time NAME. {self.columns.listing()}"
            )
        times: Floats = self.values(self.columns.time)
        for position in np.flatnonzero(np.isnan(times))[:1]:
            raise DataError(f"{place(self.table, position)} has no {self.columns.time}. Give it one, or remove it.")
        return times

    @cached_property
    def time_order(self) -> Integers:
        return np.lexsort((self.times, self.run))

    @cached_property
    def moments(self) -> Integers:
        """For the rows in order of time, a number that rows share if they have one run and one time."""
        order = self.time_order
        return np.cumsum(np.append(0, (np.diff(self.times[order]) != 0) | (np.diff(self.run[order]) != 0)))

    def has_values(self, column: str) -> bool:
        """Unreadable cells count. They are an error only once the column is chosen."""
        try:
            return not np.isnan(self.values(column)).all()
        except DataError:
            return True

    def varies(self, column: str) -> bool:
        cells = self.table[[column]].to_numpy().astype(str)
        return bool((cells != cells[0]).any())

    def has_repeated_times(self) -> bool:
        return int(self.moments[-1]) + 1 < len(self.table)

    def bind(self, program: Program, targets: Sequence[Target], *, starts: bool = True) -> Binding:
        """Without `starts`, states that have no initial value are left to the caller."""
        found = self.columns.match(program)
        for variable in program.inputs:
            if variable.name not in found:
                raise DataError(
                    f"the input {variable.name} has no column. Add one, or pass --map {variable.name}=COLUMN. "
                    + self.columns.listing()
                )
        inputs = tuple(found[variable.name] for variable in program.inputs)
        triggers: tuple[tuple[str, ...], ...] = ()
        held = inputs
        if program.states and inputs:
            reads = [program.uses([jump.amount]) for jump in program.jumps]
            triggers = tuple(tuple(found[v.name] for v in program.inputs if v.name in read) for read in reads)
            continuous = program.uses(
                [*program.outputs, *(o.sd for o in program.observations if o.sd is not None)]
                + [e for s in program.states for e in (s.drift, s.initial, *dict(s.noise).values()) if e is not None]
            )
            held = tuple(found[v.name] for v in program.inputs if v.name in continuous)
        rows, positions, dropped = self._rows(bool(program.states), inputs, held, triggers, tuple(targets))
        if program.t0 is not None and rows.time.min() < program.t0:
            raise DataError(
                f"the initial values are for t = {program.t0:g}, but the data start at {rows.time.min():g}. "
                "Give them at or before that time."
            )
        first_states = {
            state.name: self._first_values(state.name, found.get(state.name), program.t0)
            for state in program.states
            if starts and state.initial is None and (program.kind == "ode" or targets or state.name in found)
        }
        return Binding(rows, positions, first_states, dropped)

    def _run_name(self, run: int | np.integer) -> str:
        return f" of {self.columns.by} {self.run_names[run]}" if self.columns.by else ""

    @cached_property
    def _first_moments(self) -> tuple[Integers, Integers]:
        """The positions of the rows at each run's first time, and the first of them for each run."""
        order = self.time_order
        first = np.flatnonzero(np.diff(self.run[order], prepend=-1))
        return order[np.isin(self.moments, self.moments[first])], order[first]

    def _first_values(self, state: str, column: str | None, t0: float | None) -> Floats:
        at_first_time, first_rows = self._first_moments
        cure = f"Write {state}({self.times.min() if t0 is None else t0:g}) = ..., with a number or a parameter"
        if column is None:
            raise DataError(
                f"the state {state} has no initial value and no column. {cure}, or pass --map {state}=COLUMN."
            )
        given = at_first_time[~np.isnan(self.values(column)[at_first_time])][::-1]
        values = np.full(len(first_rows), np.nan)
        values[self.run[given]] = self.values(column)[given]
        if t0 is not None:
            values[self.times[first_rows] != t0] = np.nan
        for run in np.flatnonzero(np.isnan(values))[:1]:
            when = "in the first row" if t0 is None else f"at t = {t0:g}"
            raise DataError(
                f"the state {state} has no initial value, and no {column} {when}{self._run_name(run)}. {cure}."
            )
        return values

    def _build_rows(
        self, dynamic: bool, inputs: tuple[str, ...], held: tuple[str, ...], triggers: tuple[tuple[str, ...], ...],
        targets: tuple[Target, ...],
    ) -> tuple[Rows, Integers, int]:  # fmt: skip
        in_time = dynamic or (any(np.isnan(self.values(column)).any() for column in inputs) and self._is_series())
        order = self.time_order if in_time else np.argsort(self.run, kind="stable")
        feeds = [
            self._held(column, dynamic and column in held) if in_time else self.values(column)[order]
            for column in inputs
        ]
        feeds += [self._fires(columns) for columns in triggers]
        feed_table = np.array(feeds).reshape(len(feeds), len(order)).T
        measured, observed, weights = (table[order] for table in self.cells(targets))
        dropped = 0
        if dynamic:
            feed_table = np.nan_to_num(feed_table)
        else:
            lacking = np.isnan(feed_table).any(axis=1)
            dropped = int(weights[lacking].any(axis=1).sum())
            weights[lacking] = 0.0
        time = self.times[order] if dynamic else np.zeros(len(order))
        return Rows(self.run[order], time, feed_table, measured, observed, weights), order, dropped

    def _is_series(self) -> bool:
        """Whether the rows of a law have an order in time, along which an input can hold."""
        try:
            return not self.has_repeated_times()
        except DataError:
            return False

    def _held(self, column: str, needed_throughout: bool) -> Floats:
        order = self.time_order
        values = pd.Series(self.values(column)[order])
        by_moment = values.groupby(self.moments)
        for i in np.flatnonzero(by_moment.transform("max") > by_moment.transform("min"))[:1]:
            raise DataError(
                f"the input {column} has different values at {self.columns.time} = {self.times[order[i]]:g}"
                f"{self._run_name(self.run[order[i]])} ({place(self.table, order[i])} is one). If these rows are "
                "separate runs, pass --by NAME with the column that tells them apart."
            )
        filled: Floats = by_moment.transform("max").groupby(self.run[order]).ffill().to_numpy()
        for i in np.flatnonzero(np.isnan(filled) & needed_throughout)[:1]:
            raise DataError(
                f"the input {column} has no value in the first row{self._run_name(self.run[order[i]])} "
                f"({place(self.table, order[i])}). Give it one there; it holds until its next value."
            )
        return filled

    def _fires(self, columns: tuple[str, ...]) -> Floats:
        """Where a jump fires. An input that fills every row, such as a body weight, does not decide it."""
        present = ~np.isnan(np.array([self.values(column)[self.time_order] for column in columns]))
        deciding = present[~present.all(axis=1)]
        for i in np.flatnonzero(deciding.any(axis=0) != deciding.all(axis=0))[: len(deciding) and 1]:
            raise DataError(
                f"a jump reads {' and '.join(columns)}, but {place(self.table, self.time_order[i])} has only some "
                "of them. Give all of them where it fires, or fill those that do not decide it on every row."
            )
        fires: Floats = present.all(axis=0).astype(float)
        return fires

    def cells(self, targets: Sequence[Target]) -> tuple[Floats, Floats, Floats]:
        """As [row, target]: the measurements, the same on their scales, and the weights."""
        measured, observed, weights = np.zeros((3, len(self.table), len(targets)))
        for i, target in enumerate(targets):
            values = measured[:, i] = observed[:, i] = self.values(target.column)
            seen = ~np.isnan(values)
            if target.scale:
                with np.errstate(all="ignore"):
                    observed[:, i] = getattr(np, _NUMPY_SCALES.get(target.scale, target.scale))(values)
                for position in np.flatnonzero(seen & ~np.isfinite(observed[:, i]))[:1]:
                    raise DataError(
                        f"{place(self.table, position)}, column {target.column}: {target.scale}({values[position]:g}) "
                        "is undefined. Empty that cell, or compare on a scale such as log1p or asinh."
                    )
            if seen.any():
                spread = self.spreads.setdefault(target, float(_SPREADS[self.scale](observed[seen, i])))
                if spread == 0:
                    raise DataError(f"--scale {self.scale} would divide the column {target.column} by zero")
                weights[seen, i] = self._row_weights(seen) / spread**2
        return measured, observed, weights

    def _row_weights(self, seen: Flags) -> Floats | float:
        if self.columns.weights is None:
            return 1.0
        weights: Floats = self.values(self.columns.weights)
        for position in np.flatnonzero(seen & ~(weights >= 0))[:1]:
            raise DataError(f"{place(self.table, position)} needs a weight of zero or more in {self.columns.weights}")
        return weights[seen]
