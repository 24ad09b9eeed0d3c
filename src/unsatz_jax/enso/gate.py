"""The exam's data gate: whether a table of indices matches a reference, value by value."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unsatz_jax.data.files import reporting
from unsatz_jax.data.tables import TableLike
from unsatz_jax.enso.monthly import month_ranges, months_of_years, read_monthly, table_name
from unsatz_jax.enso.netcdf import SUFFIXES
from unsatz_jax.enso.observations import FIRST_MONTH, TRAINING_MONTHS
from unsatz_jax.enso.sources import read_netcdf_indices, read_observations
from unsatz_jax.enso.variables import NAMES, UNITS, month_label
from unsatz_jax.errors import DataError

TOLERANCES = dict(zip(NAMES, (0.02, 0.02, 0.40, 0.006, 0.05), strict=True))


@dataclass(frozen=True)
class IndexCheck:
    passed: bool
    tolerance: float
    months: int  # those in which the reference has a value
    beyond: int  # those of them that differ by more than the tolerance
    missing: int  # those of them in which the table has no value
    worst_month: str  # of the largest difference or, where only gaps fail, the first gap
    difference: float  # table minus reference in that month
    message: str


@dataclass(frozen=True)
class GateResult:
    reference: str
    paper: bool  # whether the reference is the paper's
    span: str
    indices: dict[str, IndexCheck]  # those that the reference has

    @property
    def failing(self) -> list[str]:
        return [name for name, check in self.indices.items() if not check.passed]

    @property
    def passed(self) -> bool:
        return not self.failing

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, "failing": self.failing, **asdict(self)}

    def __str__(self) -> str:
        lines = [f"Reference: {self.reference} ({'' if self.paper else 'not '}the paper's data), {self.span}"]
        for name in NAMES:
            check = self.indices.get(name)
            verdict = f"{'ok' if check.passed else 'FAIL':<6}{check.message}" if check else "not in the reference"
            lines.append(f"{name:<5}{verdict}")
        lines.append("The data gate is passed." if self.passed else f"The data gate fails: {', '.join(self.failing)}.")
        return "\n".join(lines)


def check_indices(
    table: TableLike, reference: TableLike | None = None, *, years: tuple[int, int] | None = None
) -> GateResult:
    """Compare a table with another, or with a folder of observations, by default the fetched one.

    Every value that a reference table has must be matched. A folder asks for 1980 to 2014, as the exam does, and
    for later months only as far as the table goes. `years` gives the first and last year instead.
    """
    ours = _read(table)
    if reference is None or (not isinstance(reference, pd.DataFrame) and _is_folder(Path(reference))):
        observations = read_observations(reference)
        source, paper = observations.source, observations.paper
        theirs = pd.DataFrame(observations.indices, FIRST_MONTH + np.arange(len(observations.indices)), list(NAMES))
        months = range(FIRST_MONTH, max(FIRST_MONTH + TRAINING_MONTHS, ours.index[-1] + 1))
    else:
        theirs, source, paper = _read(reference), table_name(reference), False
        months = range(theirs.index[0], theirs.index[-1] + 1)
    months = months_of_years(years, "--years") if years else months
    theirs = theirs.reindex(months).dropna(how="all").dropna(how="all", axis="columns")
    if theirs.empty:
        raise DataError(f"the reference, {source}, has no value of {', '.join(NAMES)} in {month_ranges(months)}")
    ours = ours.reindex(index=theirs.index, columns=list(NAMES))
    checks = {name: _check(name, (ours[name] - theirs[name])[theirs[name].notna()]) for name in NAMES if name in theirs}
    return GateResult(source, paper, month_ranges(theirs.index), checks)


def _is_folder(path: Path) -> bool:
    with reporting("read", path):
        return path.is_dir()


def _read(table: TableLike) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame) and Path(table).suffix.lower() in SUFFIXES:
        return read_netcdf_indices(table, partial=True)
    return read_monthly(table, NAMES, partial=True)


def _check(name: str, differences: pd.Series[float]) -> IndexCheck:
    tolerance, sizes = TOLERANCES[name], differences.abs()
    gaps = differences.index[differences.isna()]
    beyond = int((sizes.round(12) > tolerance).sum())  # 0.47 - 0.45 is within 0.02
    worst = int(gaps[0] if len(gaps) and not beyond else sizes.index[int(np.nanargmax(sizes))])
    difference, words = float(differences[worst]), []
    if beyond:
        words.append(f"{beyond} of {len(sizes)} months are beyond the tolerance")
    if not np.isnan(difference):
        unit = UNITS[NAMES.index(name)]
        words.append(f"worst in {month_label(worst)}, off by {difference:+.3g} {unit} ({tolerance:g} allowed)")
    if len(gaps):
        words.append(f"no value in {month_ranges(gaps)}")
    passed = not beyond and not len(gaps)
    return IndexCheck(
        passed, tolerance, len(sizes), beyond, len(gaps), month_label(worst), difference, "; ".join(words)
    )
