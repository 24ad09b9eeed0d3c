"""Scores as a ranked table: in memory, in a notebook and in a file."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from unsatz_jax.analysis.scorer import Score
from unsatz_jax.data.files import PathLike
from unsatz_jax.data.programs import Entry
from unsatz_jax.data.tables import write_csv
from unsatz_jax.language.notebook import card
from unsatz_jax.language.program import Program

_SHOWN = 30


class Ranking(pd.DataFrame):
    """A DataFrame that a notebook shows with its targets, whole parameters and notes, until it is reshaped."""

    @property
    def _constructor(self) -> type[Ranking]:
        return Ranking

    def _repr_html_(self) -> str | None:
        if self.columns[:2].tolist() != ["rank", "id"] or not pd.api.types.is_integer_dtype(self.index):
            return pd.DataFrame(self)._repr_html_()  # type: ignore[no-any-return,operator]
        rows = [[cell_text(cell) for cell in row] for row in self.head(_SHOWN).itertuples(index=False)]
        more = [f"The first {_SHOWN} of {len(self):,} rows."] * (len(self) > _SHOWN)
        return card(comparison(self), [list(map(str, self.columns)), *rows], [*more, *self.attrs.get("notes", ())])


def comparison(ranking: pd.DataFrame) -> str:
    return f"compared: {', '.join(ranking.attrs.get('targets', ())) or 'nothing'}"


def cell_text(cell: Any) -> str:
    if isinstance(cell, dict):
        return " ".join(f"{name}={value:.3g}" for name, value in cell.items())
    if pd.isna(cell) is True:
        return ""
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell)


def rank(entries: list[Entry], scores: Mapping[Program | str, Score], with_test: bool) -> Ranking:
    rows: list[dict[str, Any]] = [
        {"id": entry.id, **vars(Score("parse_error", message=entry.fault) if entry.fault else scores[entry.source])}
        for entry in entries
    ]
    table = pd.DataFrame(rows).astype({"n": "Int64", "k": "Int64"}).sort_values(["bic", "id"], kind="stable")
    ranking = Ranking((table if with_test else table.drop(columns="test_sse")).reset_index(drop=True))
    ranking.attrs["best_position"] = int(table.index[0])
    ranking.insert(0, "rank", pd.Series(range(1, len(rows) + 1), dtype="Int64").where(ranking["status"] == "ok"))
    return ranking


def write_ranking(ranking: pd.DataFrame, path: PathLike) -> None:
    """Parameters are written as JSON objects."""
    write_csv(ranking.assign(params=[json.dumps(params, ensure_ascii=False) for params in ranking["params"]]), path)
