"""Built-in players, which need no model. Like any agent, they see the briefing and the replies and nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from unsatz_jax.discovery.candidates import Candidate
from unsatz_jax.discovery.design import disagreement, next_point, weights_of
from unsatz_jax.discovery.forms import free, values_of
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.discovery.law_search import LawSearch
from unsatz_jax.discovery.ode_search import OdeSearch
from unsatz_jax.engine.schedule import Rows
from unsatz_jax.episodes.answers import read_answer
from unsatz_jax.episodes.case import Case
from unsatz_jax.errors import DataError
from unsatz_jax.language.equivalence import undefined_point
from unsatz_jax.language.expression import Expression
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.trials import Floats, Setup, run_values

_EXPLORED, _LEAST_READINGS = 0.4, 4  # the share of the budget, and the experiments, before there is a portfolio
_LAWS, _REFITTED_EVERY, _THINKING = 24, 4, 0.1  # in a portfolio; experiments; and the share of the seconds
_SYSTEMS, _CARRIED = 8, 3  # in a portfolio, and from one search into the next
#: In a dynamical world, the most revisions of the portfolio, and the share of the seconds for each.
BATCHES, BATCH_THINKING = 2, 0.3
_PATHS = 64  # of a stochastic branch
_CURIOSITY = 0.05  # in tolerances: where the hypotheses agree, the design fills the space


def _tolerances(values: Floats, measured: Floats) -> Floats:
    """The errors that a player allows itself, in proportion to those that the rules allow."""
    tolerances: Floats = 0.05 * np.abs(values) + 0.01 * (measured.std() or np.abs(measured).max() or 1.0)
    return tolerances


def _contested(predictions: Floats, weights: Floats, measured: Floats) -> Floats:
    """[experiment], from [hypothesis, readout, experiment, sample] and the readings, [readout, sample]."""
    each = zip(predictions.swapaxes(0, 1), measured, strict=True)
    interest: Floats = np.sum([disagreement(own, weights, _tolerances(own[0], row)) for own, row in each], axis=0)
    return interest


@dataclass
class Searcher:
    """`seconds` are for the final search. The adaptive player spends more on each revision of its portfolio."""

    name: str = "adaptive-search"
    seconds: float = 10.0
    _play: _Play | None = None

    def __post_init__(self) -> None:
        if not 0 < self.seconds < np.inf:
            raise DataError("--seconds is positive")

    def __call__(self, briefing: dict[str, Any], history: list[dict[str, Any]]) -> dict[str, Any]:
        if not history or self._play is None or self._play.case.briefing != briefing:
            self._play = _Play(Case(briefing), self.seconds)
        play, case = self._play, self._play.case
        if self.name != "prior-only":
            replies = [turn["reply"] for turn in history if turn["reply"]["status"] == "VALID"]
            case.observations = briefing.get("observations", replies)
            if briefing["protocol"] == "adaptive" and len(history) < case.budget:
                return _request(case, play.next_setup(adaptive=self.name == "adaptive-search"))
        answer = play.answer()
        held = [{"hypothesis_id": "best", "statement": answer, "confidence": 1.0}]
        final = {"parameters": answer, "explanation": "The best-scoring form that was found."}
        return {"kind": "final", "portfolio": {"hypotheses": held}, "final": final}


def _request(case: Case, setup: Setup) -> dict[str, Any]:
    block: dict[str, Any] = {"intent": "Test the laws that fit so far.", "apparatus": case.public.apparatus_name}
    block |= {"controls": dict(setup.controls), "readouts": list(case.readouts)}
    if setup.times:
        block["times"] = list(setup.times)
    forecast = dict.fromkeys(case.readouts, [0.0] * len(setup.times) or 0.0)
    action: dict[str, Any] = {"kind": "experiment", "experiment": block}
    if case.briefing["rules"] == "paper":  # they ask for rival hypotheses, even before there are any
        held = [{"hypothesis_id": i, "statement": "The readouts are zero.", "confidence": 0.5} for i in "ab"]
        action["portfolio"], block["forecasts"] = {"hypotheses": held}, dict.fromkeys("ab", forecast)
    return action


@dataclass
class _Play:
    """What a searcher believes in one episode."""

    case: Case
    seconds: float
    _laws: dict[str, list[Candidate]] = field(default_factory=dict)  # for each readout
    _systems: list[Candidate] = field(default_factory=list)
    _asked: list[Setup] = field(default_factory=list)
    _interest: Floats | float = 1.0  # [experiment]: how far the portfolio disagrees, once there is one
    _revised_at: int = 0  # observations

    def next_setup(self, *, adaptive: bool) -> Setup:
        menu = self.case.menu
        if adaptive:
            self._revise()
        # One that was refused counts as taken, or it would be asked for again and again.
        taken = [*(Setup(seen["controls"]) for seen in self.case.observations), *self._asked]
        self._asked.append(menu.setups[next_point(menu.places, menu.shares(taken), self._interest)])
        return self._asked[-1]

    def _revise(self) -> None:
        case, count = self.case, len(self.case.observations)
        first = max(2 if case.public.time else _LEAST_READINGS, int(_EXPLORED * case.budget))
        batch = -(-(case.budget - first) // BATCHES) if case.public.time else _REFITTED_EVERY
        if count >= first and (not self._revised_at or count >= self._revised_at + batch):
            measured, self._revised_at = case.readings.table(), count
            self._interest = _CURIOSITY + sum(
                _contested(np.array(found), weights, measured[rows]) for found, weights, rows in self._portfolios()
            )

    def _portfolios(self) -> Iterator[tuple[Sequence[Floats], Floats, slice]]:
        """Each has its hypotheses' predictions, [readout, experiment, sample], their weights, and which readouts."""
        case, menu = self.case, self.case.menu
        if case.branches:
            both = [menu.predicted(read_answer(case.public, text)) for text in case.branches]
            yield both, np.full(2, 0.5), slice(None)
        elif case.public.time:
            if held := list(islice(self._search_systems(BATCH_THINKING * self.seconds), _SYSTEMS)):
                systems, _, found = zip(*held, strict=True)
                yield found, weights_of(systems), slice(None)
        else:
            for index in range(len(case.readouts)):
                if laws := self._search_laws(index, _THINKING * self.seconds / len(case.readouts))[:_LAWS]:
                    with np.errstate(all="ignore"):
                        values = [values_of(law.forms[0], menu.points) + np.zeros(menu.size) for law in laws]
                    yield [own[None, :, None] for own in values], weights_of(laws), slice(index, index + 1)

    def _search_laws(self, index: int, seconds: float) -> list[Candidate]:
        readings, name, probes = self.case.readings, self.case.readouts[index], self.case.menu.points
        measured, inputs = readings.table()[index], readings.trials.inputs
        variances = readings.variances[index]
        # Misfit counts in tolerances, until it is down among the errors of the readings.
        weights = 1 / (variances + (0.1 * _tolerances(measured, measured)) ** 2)
        search = LawSearch(inputs, name, measured, weights / weights.mean(), probes=probes, variances=variances)
        ranked = search.run(seconds, [candidate.forms for candidate in self._laws.get(name, ())]).ranked()
        self._laws[name] = ranked[:_LAWS]
        return ranked

    def _search_systems(self, seconds: float) -> Iterator[tuple[Candidate, Program, Floats]]:
        """From the best down, those that can be followed on the whole menu, with their predictions there."""
        case, readings = self.case, self.case.readings
        trials, measured = readings.trials, np.full((len(readings.trials.run), len(case.readouts)), np.nan)
        measured[trials.samples] = readings.table().T
        feeds = np.column_stack([trials.inputs[name] for name in case.names])
        rows = Rows(trials.run, trials.inputs["t"], feeds, measured, measured, 1.0 * ~np.isnan(measured))
        try:
            search = OdeSearch(rows, case.readouts, case.names, initial=_initial_values(case))
        except DataError:  # the runs have too few samples to smooth
            return
        ranked = search.run(seconds, [candidate.forms for candidate in self._systems]).ranked()
        self._systems = ranked[:_CARRIED]
        for candidate in ranked:
            program = search.fitter.interface.program(candidate.forms).settled()
            if np.isfinite(found := case.menu.predicted(program)).all():
                yield candidate, program, found

    def answer(self) -> str:
        case, branches = self.case, self.case.branches
        if not case.observations:
            return branches[0] if branches else "\n".join(f"{name} = 0" for name in case.readouts)
        if branches:
            return min(branches, key=lambda text: _misfit(case, text))
        forms: list[Expression] = [free(row.mean()) for row in case.readings.table()]
        if case.public.time:
            for _, program, _ in self._search_systems(self.seconds):
                return str(program)
        elif len(case.observations) >= _LEAST_READINGS:
            ranges = {control.name: control.extent for control in case.controls}
            for index, name in enumerate(case.readouts):
                alone, ranked = Interface(case.names, (name,), {}), self._search_laws(index, self.seconds / len(forms))
                sound = (c for c in ranked if undefined_point(alone.program(c.forms).settled(), ranges) is None)
                forms[index] = next((candidate.forms[0] for candidate in sound), forms[index])
        return str(Interface(case.names, case.readouts, {}).program(forms).settled())


def _misfit(case: Case, branch: str) -> float:
    """A Gaussian deviance, so that branches with the same mean are told apart by their spread."""
    readings, program = case.readings, read_answer(case.public, branch).settled()
    paths, measured = run_values(program, case.readouts, readings.trials, paths=_PATHS), readings.table()
    variances = paths.var(axis=-1) + readings.variances + np.array([_tolerances(row, row) for row in measured]) ** 2
    deviance = np.sum((paths.mean(axis=-1) - measured) ** 2 / variances + np.log(variances))
    return float(np.nan_to_num(deviance, nan=np.inf))


def _initial_values(case: Case) -> dict[str, Expression]:
    """Each readout starts at the control that its readings lead back to, or at zero, or else at their mean."""
    runs, readings = case.observations, case.readings
    plain: dict[Expression, Any] = {0.0: 0.0}
    plain |= {c.name: np.array([run["controls"][c.name] for run in runs]) for c in case.controls if not c.varies}
    initial: dict[str, Expression] = {}
    for name, row, variances in zip(case.readouts, readings.table(), readings.variances, strict=True):
        starts = np.array([_at_zero(run["times"], run["measurements"][name]) for run in runs])
        gaps = {start: np.abs(values - starts).mean() for start, values in plain.items()}
        # The mean is fitted to these very readings, so it must win by more than its own error.
        error = 2 * np.sqrt(variances.mean() / len(runs)) + 0.01 * row.std()
        gaps.setdefault(float(starts.mean()), np.abs(starts - starts.mean()).mean() + error)
        initial[name] = min(gaps, key=gaps.__getitem__)
    return initial


def _at_zero(times: Sequence[float], values: Sequence[float]) -> float:
    """Along the line through the first two samples, since a run need not be read at its start."""
    return values[0] - times[0] * (values[1] - values[0]) / (times[1] - times[0]) if len(times) > 1 else values[0]
