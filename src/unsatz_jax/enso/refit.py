"""Fitting what is left of a model to a long run of the whole of it."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from unsatz_jax.engine.passage import Passage
from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.engine.sde import solve_sde
from unsatz_jax.enso.expansion import Polynomial, Term
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.protocol import STEPS_IN_A_MONTH
from unsatz_jax.enso.term_groups import Anatomy, Kind
from unsatz_jax.errors import SimulationError
from unsatz_jax.language.expression import Expression, joined
from unsatz_jax.language.program import State

YEARS = 20_000
_CHAINS, _SPIN_UP_YEARS = 64, 50
_STEPS_APART = 11  # prime to the 120 steps of a year, so that every step of the calendar is sampled alike
_SAMPLES_AT_ONCE = 8192
_COLLINEAR, _ROUNDING = 1e-11, 1e-9
_NEGLIGIBLE = 0.01  # of a drift's root mean square
_DIGITS = 5

#: For each Wiener increment of an equation, a number and the factors that it multiplies.
Noise = dict[str, tuple[float, list[Expression]]]


def rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")


def long_run(family: Family, seed: int) -> dict[str, Floats]:
    """Samples of the states and of `t`, from a stream of noise that no grade has."""
    calendar = 12 * STEPS_IN_A_MONTH  # so many samples go once through it, in as many years as they are steps apart
    first, count = (calendar * -(-years // _STEPS_APART) for years in (_SPIN_UP_YEARS, YEARS // _CHAINS))
    times: Floats = np.arange(first + count, dtype=np.float64) * _STEPS_APART / STEPS_IN_A_MONTH
    run = Passage(family.program, times, np.zeros((len(times), 0)), family.values(0), {})
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2,)))
    with engine_settings():
        states = solve_sde([run], _CHAINS, 1 / (STEPS_IN_A_MONTH * family.substeps), rng)
    if not np.isfinite(states).all():
        raise SimulationError(f"a run of {YEARS:,} years became infinite or undefined. Damp it, or bound its states.")
    samples = {state.name: states[first:, i].ravel() for i, state in enumerate(family.program.states)}
    return samples | {"t": np.repeat(times[first:], _CHAINS)}


class Refit:
    """The target is the original's drift itself, which is what its increments give without their sampling error.

    That drift is a sum of the terms, so their one Gram matrix holds both sides of every candidate's normal equations.
    """

    def __init__(self, anatomy: Anatomy, samples: dict[str, Floats]) -> None:
        self._anatomy, self._algebra, self._samples = anatomy, anatomy.algebra, samples
        terms = dict.fromkeys(term for terms in anatomy.terms.values() for term in terms)
        self._column = {term: i for i, term in enumerate(terms)}
        self._gram = self._mean_products([self._algebra.written(term.season + term.shape) for term in terms])
        if not np.isfinite(self._gram).all():
            raise SimulationError("a term of the drift, taken alone, is infinite or undefined somewhere in a long run")
        self._own: dict[str, str] = {}
        for state in (state for state in self._algebra.program.states if state.noise):
            self._own[state.name] = self._own_noise(state)

    def _blocks(self, expressions: Sequence[Expression]) -> Iterator[Floats]:
        """[expression, sample]"""
        graph = self._algebra.graph
        roots = [graph.add(expression) for expression in expressions]
        for first in range(0, len(self._samples["t"]), _SAMPLES_AT_ONCE):
            some = {name: values[first : first + _SAMPLES_AT_ONCE] for name, values in self._samples.items()}
            rows = [np.broadcast_to(x, some["t"].shape) for x in graph.evaluate(roots, some)]
            yield np.array(rows, float).reshape(len(roots), len(some["t"]))  # a model may have no drift at all

    def _mean_products(self, expressions: Sequence[Expression]) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(sum(block @ block.T for block in self._blocks(expressions)) / len(self._samples["t"]))

    def _mean(self, expression: Expression) -> float:
        square, mean = self._mean_products([expression, 1.0])[0]
        return 0.0 if abs(mean) < _ROUNDING * np.sqrt(square) else rounded(mean)

    def drift(self, state: str, terms: Sequence[Term]) -> Polynomial:
        """By least squares. A term that the original lacks is taken on only if it matters."""
        original = self._anatomy.drifts[state]
        least = _NEGLIGIBLE * self._root_mean_square(original)
        fitted = self._least_squares(original, terms)
        needed = [term for term in terms if term in original or self._root_mean_square({term: fitted[term]}) > least]
        return {term: rounded(k) for term, k in self._least_squares(original, needed).items() if k}

    def _products(self, rows: Collection[Term], columns: Collection[Term]) -> Floats:
        block: Floats = self._gram[np.ix_(*([self._column[term] for term in terms] for terms in (rows, columns)))]
        return block

    def _root_mean_square(self, drift: Polynomial) -> float:
        coefficients = np.array(list(drift.values()))
        return float(np.sqrt(abs(coefficients @ self._products(drift, drift) @ coefficients)))

    def _least_squares(self, original: Polynomial, terms: Sequence[Term]) -> Polynomial:
        """Where terms cannot be told apart, the coefficients stay nearest the original's."""
        gone = {term: coefficient for term, coefficient in original.items() if term not in terms}
        gram, lost = self._products(terms, terms), self._products(terms, gone) @ np.array(list(gone.values()))
        sizes = np.sqrt(gram.diagonal()).clip(min=1e-150)
        changes = np.linalg.lstsq(gram / sizes / sizes[:, None], lost / sizes, rcond=_COLLINEAR)[0] / sizes
        return {term: original.get(term, 0.0) + change for term, change in zip(terms, changes, strict=True)}

    def _own_noise(self, state: State) -> str:
        """The largest that is no earlier equation's own, which in a triangular matrix is the diagonal's."""
        increments, sizes = zip(*state.noise, strict=True)
        variance = dict(zip(increments, self._mean_products(sizes).diagonal(), strict=True))
        return str(
            max(increments, key=lambda name: (variance[name] > 0, name not in self._own.values(), variance[name]))
        )

    def noise(self, state: State, removed: Collection[Kind]) -> Noise:
        """Each size by least squares, which keeps its sign. The equation's own noise then makes up the variance."""
        names = [*self._algebra.states * ("noise state" in removed), *"t" * ("noise season" in removed)]
        own, found, missing = self._own.get(state.name), {}, 0.0
        for increment, size in sorted(state.noise, key=lambda entry: entry[0] == own):
            factors = self._algebra.factors(self._algebra.averaged(size, names, self._mean))
            (variance, shared), (_, square) = self._mean_products([size, joined("multiply", factors)])
            if not 0 < square < np.inf:  # the means lie where the size vanishes or is undefined
                factors, shared, square = [], self._mean(size), 1.0
            missing += variance
            if increment == own:
                number = np.copysign(np.sqrt(max(missing, 0.0) / square), shared)
            else:
                number = 0.0 if "further noises" in removed else shared / square
            missing -= number**2 * square
            found[increment] = rounded(number), factors
        return {increment: found[increment] for increment, _ in state.noise if found[increment][0]}
