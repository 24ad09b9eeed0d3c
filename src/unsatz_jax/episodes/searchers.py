"""Built-in players, which need no model. Like any agent, they see the briefing and the replies and nothing else."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unsatz_jax.discovery.candidates import Candidate, Forms
from unsatz_jax.discovery.design import disagreement, next_point, weights_of
from unsatz_jax.discovery.forms import free, values_of
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.discovery.law_search import LawSearch
from unsatz_jax.discovery.ode_search import OdeSearch
from unsatz_jax.engine.schedule import Rows
from unsatz_jax.episodes.answers import read_answer
from unsatz_jax.episodes.fitting import Readings
from unsatz_jax.errors import DataError
from unsatz_jax.language.equivalence import undefined_point
from unsatz_jax.language.expression import Expression
from unsatz_jax.worlds.card import Public
from unsatz_jax.worlds.trials import Floats

_OWN_BUDGET, _POINTS, _PORTFOLIO = 32, 1024, 24
_EXPLORED, _REFITTED_EVERY, _THINKING = 0.4, 4, 0.1  # shares of the budget and of the seconds, and experiments
_LEAST_READINGS = 4


@dataclass
class _Case:
    """One episode as a player sees it."""

    briefing: dict[str, Any]
    observations: list[dict[str, Any]]

    def __post_init__(self) -> None:
        self.public = Public.model_validate({key: self.briefing[key] for key in Public.model_fields if key != "budget"})
        self.controls = [control for control in self.public.controls if control.numeric]
        self.names = tuple(control.name for control in self.controls)
        self.readouts = tuple(readout.name for readout in self.public.readouts)
        # A tenth of the values lie at each end, where laws differ most.
        shares = (1.25 * np.random.default_rng(0).random((_POINTS, len(self.controls))) - 0.125).clip(0, 1)
        self.points = {c.name: _values(c, own) for c, own in zip(self.controls, shares.T, strict=True)}

    @property
    def readings(self) -> Readings:
        return Readings(self.public, self.observations, None)

    def shares(self, values: Mapping[str, Floats]) -> Floats:
        """[point, control]: how far each lies through its range, halfway between by difference and by ratio."""
        columns = []
        for control in self.controls:
            (low, high), own = control.bounds, values[control.name]
            linear = (own - low) / (high - low or 1)
            columns.append((linear + np.log(own / low) / np.log(high / low)) / 2 if 0 < low < high else linear)
        return np.column_stack(columns)


def _values(control: Any, shares: Floats) -> Floats:
    if control.allowed_values:
        return np.take(control.values, np.round(shares * (len(control.values) - 1)).astype(int))
    low, high = control.bounds
    values: Floats = low + (high - low) * shares
    return ((values + low * (high / low) ** shares) / 2 if low > 0 else values).clip(low, high)


def _tolerances(values: Floats, measured: Floats) -> Floats:
    """The errors that a player allows itself, in proportion to those that the rules allow."""
    tolerances: Floats = 0.05 * np.abs(values) + 0.01 * (measured.std() or np.abs(measured).max() or 1.0)
    return tolerances


@dataclass
class Searcher:
    """`seconds` are for the final search. The adaptive player spends a tenth more on each revision of its portfolio."""

    name: str = "adaptive-search"
    seconds: float = 10.0
    _key: str = ""
    _portfolios: dict[str, list[Candidate]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 < self.seconds < np.inf:
            raise DataError("--seconds is positive")

    def __call__(self, briefing: dict[str, Any], history: list[dict[str, Any]]) -> dict[str, Any]:
        replies = [turn["reply"] for turn in history if turn["reply"]["status"] == "VALID"]
        case = _Case(briefing, [] if self.name == "prior-only" else briefing.get("observations", replies))
        budget = _OWN_BUDGET if briefing["budget"] is None else briefing["budget"]
        if not history or self._key != json.dumps(briefing):
            self._key, self._portfolios = json.dumps(briefing), {}
        if self.name != "prior-only" and briefing["protocol"] == "adaptive" and len(history) < budget:
            return self._experiment(case, budget)
        answer = self._answer(case)
        held = [{"hypothesis_id": "best", "statement": answer, "confidence": 1.0}]
        final = {"parameters": answer, "explanation": "The best-scoring form that was found."}
        return {"kind": "final", "portfolio": {"hypotheses": held}, "final": final}

    def _search(self, case: _Case, index: int, seconds: float) -> list[Candidate]:
        readings, name = case.readings, case.readouts[index]
        measured, inputs = readings.table()[index], readings.trials.inputs
        variances = readings.variances[index]
        # Misfit counts in tolerances, until it is down among the errors of the readings.
        weights = 1 / (variances + (0.1 * _tolerances(measured, measured)) ** 2)
        search = LawSearch(inputs, name, measured, weights / weights.mean(), probes=case.points, variances=variances)
        ranked = search.run(seconds, [candidate.forms for candidate in self._portfolios.get(name, ())]).ranked()
        self._portfolios[name] = ranked[:_PORTFOLIO]
        return ranked

    def _experiment(self, case: _Case, budget: int) -> dict[str, Any]:
        count, time = len(case.observations), case.public.time
        interest, first = np.ones(_POINTS), max(_LEAST_READINGS, int(_EXPLORED * budget))
        if self.name == "adaptive-search" and not time and count >= first:
            interest = np.full(_POINTS, 0.05)
            for index, name in enumerate(case.readouts):
                if (count - first) % _REFITTED_EVERY == 0 or name not in self._portfolios:
                    self._search(case, index, _THINKING * self.seconds / len(case.readouts))
                if portfolio := self._portfolios[name]:
                    with np.errstate(all="ignore"):
                        found = np.array([values_of(c.forms[0], case.points) + np.zeros(_POINTS) for c in portfolio])
                    tolerances = _tolerances(found[0], case.readings.table()[index])
                    interest += disagreement(found, weights_of(portfolio), tolerances)
        starts = {name: np.array([_first(seen["controls"][name]) for seen in case.observations]) for name in case.names}
        chosen = next_point(case.shares(case.points), case.shares(starts), interest)
        controls: dict[str, Any] = {c.name: (c.allowed_values or [0])[0] for c in case.public.controls}
        controls |= {name: float(values[chosen]) for name, values in case.points.items()}
        block: dict[str, Any] = {"intent": "Test the laws that fit so far.", "apparatus": case.public.apparatus_name}
        block |= {"controls": controls, "readouts": list(case.readouts)}
        if time:
            block["times"] = np.linspace(0, time.duration, time.max_samples).tolist()
        forecast = dict.fromkeys(case.readouts, [0.0] * time.max_samples if time else 0.0)
        action: dict[str, Any] = {"kind": "experiment", "experiment": block}
        if case.briefing["rules"] == "paper":  # they ask for rival hypotheses, even before there are any
            held = [{"hypothesis_id": i, "statement": "The readouts are zero.", "confidence": 0.5} for i in "ab"]
            action["portfolio"], block["forecasts"] = {"hypotheses": held}, dict.fromkeys("ab", forecast)
        return action

    def _answer(self, case: _Case) -> str:
        branches = [branch["program"] for branch in case.briefing.get("branches", ())]
        if not case.observations:
            return str(branches[0]) if branches else "\n".join(f"{name} = 0" for name in case.readouts)
        readings = case.readings
        measured = readings.table()
        if branches:
            scales = np.array([_tolerances(row, row) for row in measured])
            gaps = (readings.predicted(read_answer(case.public, text)).mean(axis=-1) - measured for text in branches)
            return str(branches[np.argmin([np.nan_to_num(np.sum((g / scales) ** 2), nan=np.inf) for g in gaps])])
        if case.public.time:
            return self._equations(case, readings)
        forms: list[Expression] = [free(row.mean()) for row in measured]
        ranges: Any = {c.name: frozenset(c.values) if c.allowed_values else c.bounds for c in case.controls}
        for index, name in enumerate(case.readouts if len(case.observations) >= _LEAST_READINGS else ()):
            alone, ranked = Interface(case.names, (name,), {}), self._search(case, index, self.seconds / len(forms))
            sound = (c for c in ranked if undefined_point(alone.program(c.forms).settled(), ranges) is None)
            forms[index] = next((candidate.forms[0] for candidate in sound), forms[index])
        return str(Interface(case.names, case.readouts, {}).program(forms).settled())

    def _equations(self, case: _Case, readings: Readings) -> str:
        """An equation for each readout. It starts at the control that its first readings follow, or at their mean."""
        trials, measured = readings.trials, np.full((len(readings.trials.run), len(case.readouts)), np.nan)
        measured[trials.samples] = readings.table().T
        feeds = np.column_stack([trials.inputs[name] for name in case.names])
        firsts = trials.samples[np.diff(trials.run[trials.samples], prepend=-1) > 0]
        initial: dict[str, Expression] = {}
        for name, column in zip(case.readouts, measured[firsts].T, strict=True):
            starts: dict[Expression, Any] = {
                c.name: trials.inputs[c.name][firsts] for c in case.controls if not c.varies
            }
            starts[float(column.mean())] = column.mean()
            initial[name] = min(starts, key=lambda start: np.abs(starts[start] - column).sum())
        rows = Rows(trials.run, trials.inputs["t"], feeds, measured, measured, 1.0 * ~np.isnan(measured))
        search = OdeSearch(rows, case.readouts, case.names, initial=initial)
        ranked = search.run(self.seconds).ranked()
        forms: Forms = ranked[0].forms if ranked else (0.0,) * len(case.readouts)
        return str(search.fitter.interface.program(forms).settled())


def _first(setting: Any) -> float:
    return float(setting[0][1] if isinstance(setting, list) else setting)
