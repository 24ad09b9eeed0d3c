"""A stochastic world's outcomes at each budget. Its readings are not independent, so fits are by likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unsatz_jax.discovery.forms import rewritten
from unsatz_jax.engine.graph import Graph
from unsatz_jax.engine.kalman import Filter
from unsatz_jax.engine.likelihood import Likelihood, Maxima
from unsatz_jax.engine.schedule import Flags, Floats, Integers
from unsatz_jax.engine.series import Series
from unsatz_jax.engine.workers import Worker
from unsatz_jax.language.expression import Expression, call
from unsatz_jax.language.program import Observation, Program, Variable
from unsatz_jax.worlds.card import Settings
from unsatz_jax.worlds.contenders import astray, cast_of, independent, structure
from unsatz_jax.worlds.curves import Outcomes, equations
from unsatz_jax.worlds.family import World
from unsatz_jax.worlds.hidden_test import HiddenTest, euler_step, largest_errors, readout_names
from unsatz_jax.worlds.oracle import noise_levels
from unsatz_jax.worlds.replicas import Replicas
from unsatz_jax.worlds.screening import Screen

_PILOT_RUNS, _ITERATIONS, _SMALL_BUDGET = 64, 30, 16
_SETTLED, _FAR_BEHIND = 0.01, 10.0  # in log-likelihood
_OUT_OF_TOLERANCE = 3.0

#: For each state, its increments with their coefficients, which read no definition.
_Noise = tuple[tuple[tuple[str, Expression], ...], ...]


def _noise_of(law: Program) -> tuple[_Noise, tuple[Variable, ...]]:
    """The law's noise, with parameters of its own."""
    definitions, values = {d.name: d.expression for d in law.definitions}, {c.name: c.value for c in law.consts}
    params: dict[object, Variable] = {}

    def loosened(node: Expression) -> Expression:
        if node in definitions:
            return rewritten(definitions[str(node)], loosened)
        if node in values or (isinstance(node, float) and not (2 * node).is_integer()):
            value = node if isinstance(node, float) else values[str(node)]
            return params.setdefault(node, Variable(f"noise {len(params)}", value)).name
        return node

    def scaled(size: Expression) -> Expression:
        params[object()] = factor = Variable(f"noise {len(params)}", 1.0)
        return call("multiply", factor.name, rewritten(size, loosened))

    noise = tuple(tuple((name, scaled(size)) for name, size in state.noise) for state in law.states)
    return noise, tuple(params.values())


def _with_noise(drift: Program, source: Program) -> Program:
    """A drift with the form of another program's noise. States that it does not share get none."""
    noise, params = _noise_of(source)
    named = {state.name: own for state, own in zip(source.states, noise, strict=True)}
    states = tuple(replace(s, noise=named.get(s.name, ()), differential=0.0) for s in drift.states)
    read = drift.uses([*drift.outputs, *(e for s in drift.states for e in (s.drift, s.initial or 0.0))])
    consts = drift.consts + tuple(p for p in drift.params if p.name not in read)
    return replace(drift, params=(*(p for p in drift.params if p.name in read), *params), consts=consts, states=states)


def _other_noises(world: World, samples: dict[str, Floats]) -> Iterator[tuple[str, Program]]:
    """Laws whose noise is no multiple of the true one: the textbook's, a constant, and a share of the state."""

    def sizes(law: Program) -> Floats:
        graph = Graph(law, {})
        variances = [call("add", 0.0, 0.0, *(call("power", size, 2.0) for _, size in s.noise)) for s in law.states]
        found = graph.evaluate(list(map(graph.add, variances)), dict.fromkeys(["t", *law.predicted], 1.0) | samples)
        return np.array([np.broadcast_to(value, len(next(iter(samples.values())))) for value in found])

    def fixed(share_of_state: bool) -> Program:
        states = []
        for state, variance in zip(law.states, sizes(law).mean(axis=1), strict=True):
            unit = np.mean(samples.get(state.name, 1.0) ** 2) if share_of_state else 1.0
            size = call("multiply", float(np.sqrt(variance / unit)), state.name if share_of_state else 1.0)
            states.append(replace(state, noise=((f"dW_{state.name}", size),) * bool(state.noise)))
        return replace(law, states=tuple(states))

    law, textbook = world.law, world.family.original
    seen = [sizes(law)]
    for name, other in (("textbook", textbook), ("constant", fixed(False)), ("proportional", fixed(True))):
        if len(other.states) == len(law.states) and other.increments:
            own = sizes(other)
            if not any(np.allclose(own * s.mean(1)[:, None], s * own.mean(1)[:, None], atol=0) for s in seen):
                seen.append(own)
                yield f"{name} noise", other


@dataclass(frozen=True)
class _Fitted:
    """A program at its optimum on the pilot runs. Equal bounds hold the parameters that others can stand in for."""

    program: Program
    likelihood: Likelihood
    theta: Floats
    bounds: Floats

    @property
    def parameters(self) -> int:
        return int((self.bounds[:, 0] < self.bounds[:, 1]).sum())

    def at(self, theta: Floats) -> Program:
        return self.program.with_values(dict(zip([p.name for p in self.program.params], theta, strict=True))).settled()


@dataclass(frozen=True)
class _Replicated:
    """Arrays have an entry for each budget and replicate. A replicate's smaller designs begin its largest."""

    replicas: Replicas
    settings: Settings
    rngs: Sequence[np.random.Generator]  # one for each replicate, and one for the pilot
    worker: Worker

    @cached_property
    def _longest(self) -> int:
        return max(*self.settings.ladder, _PILOT_RUNS)

    @cached_property
    def _tables(self) -> list[Floats]:
        times, feeds, observed, weights = self.replicas.readings(self.rngs, self._longest)
        return [
            table.reshape(-1, *table.shape[2:]) for table in (times, feeds, np.where(weights > 0, observed, np.nan))
        ]

    @cached_property
    def _tests(self) -> list[HiddenTest]:
        return HiddenTest.sharing_noise(self.replicas.world, self.rngs)

    @cached_property
    def sizes(self) -> Integers:
        return np.repeat(self.settings.ladder, self.settings.replicates)

    def _runs(self, fit: int) -> Integers:
        return fit % self.settings.replicates * self._longest + np.arange(self.sizes[fit])

    def piloted(self, program: Program) -> _Fitted:
        family, (times, feeds, observed) = self.replicas.world.family, self._tables
        noise = [
            Observation(name, sd=float(sd))
            for name, sd in zip(readout_names(family), self.replicas.errors, strict=True)
        ]
        feeds = feeds[..., [family.domain.names.index(variable.name) for variable in program.inputs]]
        starts = np.full((len(times), len(program.states)), np.nan)
        series = Series(times, feeds, observed, starts, np.zeros((*starts.shape, len(noise))))
        likelihood = Likelihood(Filter.of(program, noise), series, euler_step(family), device=self.worker.device)
        start, pilot = np.array([[p.value for p in program.params]], float), [len(times) - 1 - np.arange(_PILOT_RUNS)]
        bounds = np.tile([-np.inf, np.inf], (start.size, 1))
        held = np.setdiff1d(range(start.size), independent(likelihood.at(start, pilot)[2][0]))
        bounds[held] = start.T[held]
        found = likelihood.maximise(start, pilot, bounds, _ITERATIONS, settled=_SETTLED)
        return _Fitted(program, likelihood, found.theta[0], bounds)

    def _fit(self, fitted: _Fitted, fits: Integers, starts: Floats, goals: Floats | None = None) -> Maxima:
        starts = np.broadcast_to(starts, (len(fits), len(fitted.theta))).clip(*fitted.bounds.T)
        runs = list(map(self._runs, fits))
        return fitted.likelihood.maximise(starts, runs, fitted.bounds, _ITERATIONS, goals, _SETTLED)

    def passing(self, program: Program, theta: Floats, fits: Integers) -> Flags:
        """Of some fits, each with a row of `theta`."""
        return largest_errors([self._tests[fit % self.settings.replicates] for fit in fits], program, theta) <= 1

    def hopeful(self, program: Program) -> bool:
        return self._tests[-1].errors(program)[1] < _OUT_OF_TOLERANCE

    def of_truth(self, truth: _Fitted, rng: np.random.Generator) -> tuple[Flags, Floats]:
        """Whether it passes, and its nll. The start that counts is well off the true values, as in other worlds."""
        every = np.arange(len(self.sizes))
        far = self._fit(truth, every, astray(truth.theta[:, None], len(every), rng).T)
        near = self._fit(truth, every, truth.theta, goals=far.nll - 10 * _SETTLED)
        stuck = np.flatnonzero(near.nll < far.nll - 10 * _SETTLED)
        if stuck.size:
            again = self._fit(truth, stuck, near.theta[stuck])
            far.theta[stuck], far.nll[stuck] = again.theta, again.nll
        return self.passing(truth.program, far.theta, every).reshape(-1, self.settings.replicates), far.nll

    def of_baseline(self, baseline: _Fitted, to_beat: Integers) -> Flags:
        """A budget is spared if another baseline passes there every time."""
        flags = np.zeros((len(to_beat), self.settings.replicates), bool)
        if (fits := np.flatnonzero(np.repeat(to_beat < flags.shape[1], flags.shape[1]))).size:
            flags.flat[fits] = self.passing(baseline.program, self._fit(baseline, fits, baseline.theta).theta, fits)
        return flags

    def of_rival(self, rival: _Fitted, parameters: int, nll: Floats, open_: Flags) -> Flags:
        """Whether its BIC is as low as the truth's, in the fits that no other rival has won.

        One that is far behind in every replicate of a small budget is spared the large ones.
        """
        ties = nll + (parameters - rival.parameters) * np.log(self.sizes * self.replicas.cells) / 2
        behind = np.full(len(nll), np.nan)

        def meet(chosen: Flags) -> None:
            if (fits := np.flatnonzero(chosen & open_.ravel())).size:
                behind[fits] = self._fit(rival, fits, rival.theta, ties[fits]).nll - ties[fits]

        meet(small := self.sizes <= _SMALL_BUDGET)
        gaps = behind.reshape(open_.shape)
        lost = ((gaps > _FAR_BEHIND).mean(axis=1) > 0.5) & ~(gaps <= _FAR_BEHIND).any(axis=1)
        if not (lost.any() and rival.parameters >= parameters):
            meet(~small)
        return (behind <= 0).reshape(open_.shape)


def measure_outcomes(world: World, settings: Settings, worker: Worker) -> Outcomes:
    """Drifts are screened as in a world without noise. A rival has the true form of the noise, or of the drift."""
    family, ladder, law = world.family, settings.ladder, world.law
    replicas, cast = (
        Replicas(world, noise_levels(family, settings.noise)),
        cast_of(family, settings.rivals, settings.seed),
    )
    screen = Screen.of(replicas, cast.samples, worker, settings.seed)
    drifts, containing = screen.best_rivals(cast.rivals, settings.kept, ladder)
    *rngs, rng = np.random.default_rng([1, settings.seed]).spawn(settings.replicates + 2)
    replicated, shape = _Replicated(replicas, settings, rngs, worker), (len(ladder), settings.replicates)

    truth = replicated.piloted(_with_noise(true_drift := structure(law.without_noise()), law))
    passes, nll = replicated.of_truth(truth, rng)
    rivals = {f"{drift.id}, {equations(drift.program)}": _with_noise(drift.program, law) for drift in drifts}
    rivals |= {name: _with_noise(true_drift, other) for name, other in _other_noises(world, cast.samples)}
    first, beaten_by = (nll < np.inf).reshape(shape), {}
    for name, rival in rivals.items():
        beaten_by[name] = replicated.of_rival(replicated.piloted(rival), truth.parameters, nll, first)
        first = first & ~beaten_by[name]

    original, baselines, most = family.original, dict[str, Flags](), np.zeros(len(ladder), np.intp)
    textbook = cast.textbook[1:] * (world.twin != "original")
    if textbook and replicated.hopeful(original):
        as_it_is = replicated.passing(original, np.empty((shape[1], 0)), np.arange(shape[1]))
        baselines["textbook"] = np.tile(as_it_is, (len(ladder), 1))
    for drift in screen.fitted(textbook + cast.generic):
        baseline = replicated.piloted(_with_noise(drift.program, original if original.increments else law))
        if replicated.hopeful(baseline.at(baseline.theta)):
            baselines[drift.id] = replicated.of_baseline(baseline, most)
            most = np.maximum(most, baselines[drift.id].sum(axis=1))
    return Outcomes(passes, first, beaten_by, baselines, truth.parameters, containing)
