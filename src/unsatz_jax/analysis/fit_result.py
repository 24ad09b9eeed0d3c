"""The result of fitting one program."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import pandas as pd

from unsatz_jax.analysis.simulate import simulate_dataset
from unsatz_jax.analysis.statistics import Status
from unsatz_jax.data.blocks import first_few
from unsatz_jax.data.dataset import Dataset
from unsatz_jax.data.files import for_json
from unsatz_jax.data.tables import TableLike, load_table
from unsatz_jax.errors import DataError
from unsatz_jax.language.notebook import card
from unsatz_jax.language.program import Program


@dataclass(frozen=True)
class FitResult:
    """A fit. Unless `status` is "ok", `message` says what went wrong and the figures are NaN.

    Attributes:
        sse: the sum of squared residuals, on the compared scales and with the weights, if any.
        bic: n ln(sse/n) + k ln n, or for an SDE 2 nll + k ln n.
        nll: the Gaussian negative log-likelihood, of an SDE or where `observe … sd` gives noise levels.
        params: by name; `ka[label]` for one experiment's value.
        stderr: from the curvature at the optimum. It is NaN on a bound, and infinite for a parameter that
            can change without changing the fit.
        at_bound: the parameters that lie on a bound.
        undetermined: the parameters that the data cannot determine.
        compared: the column with which each state or output was compared.
        starts_agreed: how many of the `starts` came within 0.01% of the best.
        notes: what else the reader should know.
        program: the program, holding the fitted values of its shared parameters.
        residuals: a row for each compared cell.
    """

    status: Status
    message: str
    compared: dict[str, str]
    n: int
    k: int
    starts: int
    program: Program = field(repr=False)
    dataset: Dataset = field(repr=False, compare=False)
    sse: float = math.nan
    bic: float = math.nan
    nll: float | None = None
    params: dict[str, float] = field(default_factory=dict)
    stderr: dict[str, float] = field(default_factory=dict)
    at_bound: list[str] = field(default_factory=list)
    undetermined: list[str] = field(default_factory=list)
    starts_agreed: int = 0
    converged: bool = False
    notes: list[str] = field(default_factory=list)
    residuals: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False, compare=False)

    def table(self) -> pd.DataFrame:
        """A row for each parameter: its value, its standard error and any remark."""
        remarks = dict.fromkeys(self.undetermined, "not determined") | dict.fromkeys(self.at_bound, "on a bound")
        frame = pd.DataFrame({"value": self.params, "stderr": self.stderr}).rename_axis("parameter")
        return frame.assign(remark=[remarks.get(name, "") for name in self.params])

    def predict(self, at: TableLike | None = None) -> pd.DataFrame:
        """Simulate with the fitted values, at the fitted rows or at those of another table."""
        if self.status != "ok":
            raise DataError(f"the fit has no values to predict with: {self.message}")
        columns = self.dataset.columns
        table = self.dataset.table if at is None else load_table(at)
        program = self.program
        if program.states and len(self.dataset.run_names) == 1 and at is not None:
            program = self._with_fitted_start(table)

        def present(column: str | None) -> str | None:
            return column if column in table else None

        rename = {name: column for name, column in columns.renamed.items() if column in table}
        new = Dataset(table, time=present(columns.time), by=present(columns.by), rename=rename, like=self.dataset)
        # A declared value was only a start, and must not pass for a fitted one.
        own = [p.name for p in program.params if p.per_experiment and p.name not in self.params]
        if own and not set(new.run_names) <= set(self.dataset.run_names):
            raise DataError(
                f"{own[0]} is fitted for each {columns.by}, so the column {columns.by} must give each row one of: "
                f"{first_few(self.dataset.run_names, 10)}."
            )
        runs = ("", *new.run_names)
        params = {key: value for key, value in self.params.items() if key.partition("[")[2][:-1] in runs}
        return simulate_dataset(program, new, table, params)

    def _with_fitted_start(self, table: pd.DataFrame) -> Program:
        """For a table of bare times, the program with the initial values that the fit took from the data."""
        found = self.dataset.columns.match(self.program)
        first_states = self.dataset.bind(self.program, ()).first_states
        if not first_states or any(found[name] in table for name in first_states):
            return self.program
        states = [
            replace(s, initial=float(first_states[s.name][0])) if s.name in first_states else s
            for s in self.program.states
        ]
        return replace(self.program, states=tuple(states), t0=float(self.dataset.times.min()))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for numbers that are not finite."""
        return {f.name: for_json(getattr(self, f.name)) for f in fields(self) if f.repr} | {
            "program": str(self.program)
        }

    def summary(self) -> str:
        """The figures of the fit, in one line."""
        if self.status != "ok":
            return f"{self.status}: {self.message}"
        nll = "" if self.nll is None else f", nll {self.nll:.7g}"
        agreed = f"; {self.starts_agreed} of {self.starts} starts agreed" if self.starts > 1 else ""
        return f"sse {self.sse:.7g}{nll}, bic {self.bic:.6g}; {self.n} cells, {self.k} fitted{agreed}"

    def comparison(self) -> str:
        pairs = (
            name if name == column else f"{name} with the column {column}" for name, column in self.compared.items()
        )
        return f"compared: {', '.join(pairs)}"

    def __str__(self) -> str:
        table = [self.table().to_string(float_format="{:.7g}".format)] if self.params else []
        return "\n".join([self.comparison(), self.summary(), *table, *self.notes])

    def _repr_html_(self) -> str:
        rows = [
            [str(name), f"{value:.7g}", f"{error:.3g}", remark]
            for name, value, error, remark in self.table().itertuples()
        ]
        return card(self.summary(), [["parameter", "value", "stderr", ""], *rows], [self.comparison(), *self.notes])
