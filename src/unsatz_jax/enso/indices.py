"""The five monthly indices, from any number of files of raw fields."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.data.files import PathLike, reporting
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.fields import FIELDS, find_fields
from unsatz_jax.enso.grids import NotCovered, find_axes
from unsatz_jax.enso.monthly import month_ranges, months_of_years
from unsatz_jax.enso.netcdf import SUFFIXES, open_netcdf, read_times
from unsatz_jax.enso.recipe import BOXES, box_means
from unsatz_jax.enso.variables import NAMES, UNITS, month_label
from unsatz_jax.errors import DataError

PAPER_BASE = (1981, 2010)

#: For each file, [step, the fields of `Times` and then an index's box mean].
Steps = dict[Path, Floats]


@dataclass(frozen=True, eq=False)
class BuiltIndices:
    table: pd.DataFrame  # `time`, then each index that was built; NaN for a missing month
    base: tuple[int, int] | None  # None for absolute values
    files: dict[str, list[str]]  # by index
    missing: dict[str, str]  # the indices that were not built, and why
    notes: list[str]

    def spans(self) -> dict[str, str]:
        return {name: " to ".join(self.table["time"][self.table[name].notna()].iloc[[0, -1]]) for name in self.files}

    def to_dict(self) -> dict[str, Any]:
        facts = {"base": self.base, "spans": self.spans(), "files": self.files, "missing": self.missing}
        return facts | {"notes": self.notes, "rows": self.table.to_dict("records")}

    def __str__(self) -> str:
        lines = [
            "Anomalies from each calendar month's {}-{} mean".format(*self.base) if self.base else "Absolute values"
        ]
        if self.base != PAPER_BASE:
            lines[0] += ", which is not the paper's recipe"
        for name, span in self.spans().items():
            first, *more = self.files[name]
            rest = f" and {len(more)} more" if more else ""
            lines.append(f"{name:<4}{UNITS[NAMES.index(name)]:<4}{span}, from {first}{rest}")
        lines += [f"{name:<4}not built: {reason}" for name, reason in self.missing.items()]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])


def build_indices(
    paths: PathLike | Iterable[PathLike],
    *,
    base: tuple[int, int] | None = PAPER_BASE,
    variables: Mapping[str, str] | None = None,
) -> BuiltIndices:
    """Whichever indices the netCDF files and folders allow, as anomalies, or with `base=None` as absolute values.

    `variables` names the variable of a field that is not recognised, as in `{"sst": "temp"}`.
    """
    variables = variables or {}
    for name in sorted(variables.keys() - FIELDS.keys()):
        raise DataError(f"--var: there is no field {name}. The fields are {', '.join(FIELDS)}.")
    base_months = months_of_years(base, "--base") if base else None
    steps, uncovered, notes = _read_steps(netcdf_files(paths), variables)
    built, missing = {}, {}
    for name, box in BOXES.items():
        try:
            if not steps[name]:
                absent = f"no file has {variables.get(box.field, box.field)}"
                raise NotCovered(next(iter(uncovered[name]), absent))
            series, remarks = _monthly(steps[name])
            if base_months:
                series = _anomalies(series, base_months, remarks)
        except NotCovered as error:
            missing[name] = str(error)
        else:
            built[name] = series
            notes += [f"{name}: {remark}" for remark in [*uncovered[name], *remarks]]
    if not built:
        reasons = [f"{name}: {reason}" for name, reason in missing.items()]
        raise DataError("\n  ".join(["no index can be built.", *reasons, *notes[:5]]))
    table = pd.DataFrame(built)
    table = table.reindex(range(table.index.min(), table.index.max() + 1))
    table.insert(0, "time", table.index.map(month_label))
    files = {name: list(map(str, steps[name])) for name in built}
    return BuiltIndices(table.reset_index(drop=True), base, files, missing, notes)


def netcdf_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files named, and the netCDF files in and below the folders named, each once."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]):
        with reporting("read", path):
            path.stat()
            below = (file for file in path.rglob("[!.]*") if file.suffix.lower() in SUFFIXES)
            found = sorted(below) if path.is_dir() else [path]
        if not found:
            raise DataError(f"there are no netCDF files (*.nc) in {path}")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def _read_steps(
    files: list[Path], variables: Mapping[str, str]
) -> tuple[dict[str, Steps], dict[str, list[str]], list[str]]:
    """By index, its steps and the files that have its field but cannot serve it; and notes."""
    steps: dict[str, Steps] = defaultdict(dict)
    uncovered, notes = defaultdict(list), []
    for path in files:
        with open_netcdf(path) as dataset:
            fields = find_fields(dataset, variables)
            if not fields:
                known = ", ".join(map(str, list(dataset)[:10]))
                notes.append(f"{path} is skipped. If one of its variables ({known}) is a field, use --var FIELD=NAME.")
            for field, array in fields.items():
                axes = find_axes(array)
                times = read_times(dataset, axes.time)
                for name in (name for name, box in BOXES.items() if box.field == field):
                    try:
                        values, remarks = box_means(BOXES[name], array, axes)
                    except NotCovered as error:
                        uncovered[name].append(f"{path} is not used, since {error}")
                        continue
                    steps[name][path] = np.column_stack([*times, values])
                    notes += [f"{name}: {remark}" for remark in remarks]
    return steps, uncovered, list(dict.fromkeys(notes))


def _monthly(steps: Steps) -> tuple[pd.Series[float], list[str]]:
    """The mean of each month that has all its steps, whether those are months, days or hours; and notes."""
    steps = {path: rows[np.lexsort((rows[:, 1], rows[:, 0]))] for path, rows in steps.items()}
    spans = {path: rows[[0, -1], :2].tolist() for path, rows in steps.items()}
    in_order = sorted(spans, key=spans.__getitem__)
    for earlier, later in pairwise(in_order):
        if spans[later][0] <= spans[earlier][1]:
            raise DataError(
                f"{earlier} and {later} overlap from {month_label(int(spans[later][0][0]))}. Leave one out."
            )
    month, day, length, value = np.concatenate([steps[path] for path in in_order]).T
    months, firsts = np.unique(month.astype(int), return_index=True)
    within = np.diff(month) == 0
    spacing, needed = np.diff(day)[within], 1
    if len(spacing):
        if np.median(spacing) > 1.01 or not spacing.all():
            odd = int(month[1:][within][spacing.argmin()])
            files = " and ".join(str(path) for path, own in steps.items() if odd in own[:, 0])
            raise DataError(
                f"{files}: the time steps of {month_label(odd)} are repeated, or are neither monthly nor daily"
            )
        needed = length[firsts] * round(1 / np.median(spacing))
    counts, sums = np.add.reduceat([~np.isnan(value), np.nan_to_num(value)], firsts, axis=1)
    partial, whole = months[(counts > 0) & (counts < needed)], counts >= needed
    series = pd.Series(sums[whole] / counts[whole], months[whole])
    notes = [f"days are missing in {month_ranges(partial)}, so it has no value there"] if len(partial) else []
    if series.empty:
        raise NotCovered(next(iter(notes), "its box holds no values"))
    if len(month) == 1:
        notes.append("the only time step is taken for a monthly mean")
    if absent := set(range(months[0], months[-1] + 1)) - set(months[counts > 0].tolist()):
        notes.append(f"there is no value in {month_ranges(absent)}")
    return series, notes


def _anomalies(series: pd.Series[float], base: range, notes: list[str]) -> pd.Series[float]:
    """As for WMO climate normals, each calendar month's mean needs 80% of the base years."""
    by_year = series.reindex(base).to_numpy().reshape(-1, 12)
    absent = np.array(base)[np.isnan(by_year).ravel()]
    if np.isfinite(by_year).sum(axis=0).min() < max(1, len(by_year) * 4 // 5):
        raise NotCovered(
            f"the base period {month_ranges(base)} lacks {month_ranges(absent)}. "
            "Choose other years with --base, or use --absolute."
        )
    if len(absent):
        notes.append(f"the base period lacks {month_ranges(absent)}, so those calendar months average fewer years")
    return series.sub(np.nanmean(by_year, axis=0)[series.index.to_numpy() % 12])
