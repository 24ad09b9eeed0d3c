"""The search for a system of ODEs: each right side is screened as a sparse sum, and judged by integration."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from unsatz_jax.discovery.candidates import Candidate, Forms
from unsatz_jax.discovery.fitter import Fitter, trajectories
from unsatz_jax.discovery.forms import FREE, args_of, free, is_a, number_of, places, slope_at, sum_of, tidy, values_of
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.discovery.rounds import Search, with_form
from unsatz_jax.discovery.smoothing import Path, smoothed_path
from unsatz_jax.discovery.subsets import Subset, best_subsets, without_span
from unsatz_jax.discovery.tangent import Tangent
from unsatz_jax.discovery.terms import Library, library_terms
from unsatz_jax.engine.clock import clock
from unsatz_jax.engine.schedule import Floats, Rows
from unsatz_jax.errors import SimulationError
from unsatz_jax.language.expression import Expression, call

_MOST_TERMS, _SCREENED_CELLS, _PROPOSALS, _MOST_FITTED_STARTS = 6, 400, 10, 48
# Rates at which a deviation is forgotten, per run's length: while the Jacobian is unknown, and once it is known.
_FIRST_DAMPINGS, _DAMPINGS = (8.0, 30.0), (0.0, 3.0, 0.0, 10.0)
_TEMPERING = 6  # errors of a smoothed path are shared by neighbouring rows, which so count for less
_NEAR_THE_DATA = 25.0  # mean squared error, over the noise's variance


class OdeSearch(Search):
    parents, blind_proposals, patience = 1, 4, 12

    def __init__(
        self, rows: Rows, states: Sequence[str], inputs: Sequence[str] = (), *, terms: Sequence[str] = (),
        initial: Mapping[str, Expression] | None = None, seed: int = 0,
    ) -> None:  # fmt: skip
        """Each run starts at t = 0. `initial` gives the states' values there, from inputs, if they are known."""
        self.path = path = smoothed_path(rows, states, inputs)
        starting = {name for name in (initial or {}).values() if isinstance(name, str)}
        samples = {name: values for name, values in path.values.items() if name not in starting}
        interface = Interface(tuple(inputs), tuple(states), samples, dynamic=True, initial=initial or {})
        weighted = replace(rows, weights=(rows.weights > 0) / path.noise**2)
        fits_initial = not initial and path.initial.size <= _MOST_FITTED_STARTS
        super().__init__(Fitter(interface, weighted, path.initial, fits_initial), seed)
        self.library = Library.of(library_terms(samples, terms), samples)
        self.weights, self.rounds = ~np.isnan(path.residuals) / path.noise, 0

    def _cells(self, responses: Floats, states: Any) -> Floats:
        """[..., cell], weighted, and summed over a few neighbouring rows if there are many."""
        weighted = responses[..., states] * self.weights[:, states]
        block = -(-len(self.weights) * len(states) // _SCREENED_CELLS)
        firsts = np.arange(0, len(self.weights), block)
        summed: Floats = np.add.reduceat(weighted, firsts, axis=-2) / np.sqrt(block)
        return summed.reshape(*summed.shape[:-2], -1)

    def _sums(self, path: Path, library: Library, index: int, forms: Forms | None, damping: float) -> list[Expression]:
        """Right sides for one equation, beside the others in `forms`, whose parameters may adjust."""
        names = self.fitter.interface.targets
        count, points = path.slopes.shape
        jacobian = np.zeros((points, count, count)) - damping / path.span * np.eye(count)
        mismatch, known, starts = np.zeros((points, count, 1)), [], []
        mismatch[:, index, 0] = -path.slopes[index]
        for i, form in enumerate(forms or ()):
            for place, node in places(form):
                if node in names:
                    jacobian[:, i, names.index(node)] += slope_at(form, place, node, path.values)
                elif is_a(node, FREE) and i != index:
                    known.append(np.outer(slope_at(form, place, node, path.values), np.eye(count)[i]))
            if i != index:
                mismatch[:, i, 0] = np.nan_to_num(values_of(form, path.values)) - path.slopes[i]
            else:
                own = [_without_coefficient(term) for term in args_of(form, "add")]
                library = library.joined(Library.of(own, path.values))
                starts = [tuple(library.terms.index(term) for term in dict.fromkeys(own) if term in library.terms)]
        states = np.arange(count) if forms else np.array([index])
        tangent = Tangent(path, jacobian)
        forced = tangent.to_forcing(np.concatenate([mismatch, *(k[..., None] for k in known)], axis=-1))
        # Where the path is unresolved, any error is allowed for, so that no term is chosen to mimic it.
        basis = self._cells(
            np.concatenate([forced[1:], tangent.to_starts(), tangent.to_kicks(path.rough, states)]), states
        )
        columns = self._cells(tangent.to_forcing(np.ascontiguousarray(library.columns.T)[:, None], [index]), states)
        residuals = np.nan_to_num(path.residuals)
        target = self._cells(residuals - forced[0], states)
        if not (np.isfinite(target).all() and np.isfinite(basis).all()):
            return []
        lost = ((residuals * self.weights)[:, states] ** 2).sum() - (self._cells(residuals, states) ** 2).sum()
        cells = max(30, int(np.count_nonzero(self.weights[:, states])) // (_TEMPERING if damping else 1))
        subsets = best_subsets(
            library, without_span(columns, basis), without_span(target, basis), cells=cells, most=_MOST_TERMS,
            starts=starts, unexplained=max(float(lost), 0.0),
        )  # fmt: skip
        # Where the path is poorly resolved, screening favours long sums. So the best of each length comes first.
        shortest: dict[int, Subset] = {}
        for subset in subsets:
            if 0 < len(subset.terms) <= min(shortest, default=_MOST_TERMS):
                shortest.setdefault(len(subset.terms), subset)
        leaders = list(shortest.values())
        chosen = leaders + [subset for subset in subsets if not any(subset is leader for leader in leaders)]
        return [
            sum_of([library.terms[i] for i in s.terms], s.coefficients)
            for s in chosen[: max(len(leaders), _PROPOSALS // count)]
        ]

    def _combined(self, options: list[list[Expression]], forms: Forms) -> list[Forms]:
        """The equations' best together, under each limit on their length, and each beside the others as they are."""
        together = [
            tuple(
                next((new for new in own if len(args_of(new, "add")) <= most), form)
                for own, form in zip(options, forms, strict=True)
            )
            for most in range(1, _MOST_TERMS + 1)
        ]
        alone = [
            [with_form(forms, i, form) for form in own[: _PROPOSALS // len(forms) + 1]] for i, own in enumerate(options)
        ]
        return [*together, *filter(None, chain(*zip_longest(*alone)))]

    def first_proposals(self, deadline: float) -> Iterable[Forms]:
        count = len(self.path.slopes)
        still: Forms = (free(0.0),) * count
        groups = [[still]]
        with np.errstate(all="ignore"):
            for damping in _FIRST_DAMPINGS:
                options = [self._sums(self.path, self.library, i, None, damping) for i in range(count)]
                groups.append(self._combined(options, still)[: _MOST_TERMS if count > 1 else None])
                if clock.now() > deadline:
                    break
        return list(filter(None, chain(*zip_longest(*groups))))

    def _path_of(self, parent: Candidate) -> Path:
        """A candidate that comes near the data resolves fast parts better than a spline does."""
        interface, path = self.fitter.interface, self.path
        if parent.sse > _NEAR_THE_DATA * parent.cells:
            return path
        try:
            values = trajectories(interface.program(parent.forms), path.rows, parent.initial)
        except SimulationError:
            return path
        states = dict(zip(interface.targets, values, strict=True))
        return path.along(
            states, np.array([values_of(form, path.values | states) + 0 * values[0] for form in parent.forms])
        )

    def screened(self, parent: Candidate, deadline: float) -> Iterable[Forms]:
        damping, self.rounds = _DAMPINGS[self.rounds % len(_DAMPINGS)], self.rounds + 1
        with np.errstate(all="ignore"):
            path = self._path_of(parent) if not damping else self.path
            samples = {name: path.values[name] for name in self.samples}
            library = self.library if path is self.path else self.library.at(samples)
            options = [
                self._sums(path, library, i, parent.forms, damping) if clock.now() < deadline else []
                for i in range(len(parent.forms))
            ]
        return self._combined(options, parent.forms)


def _without_coefficient(term: Expression) -> Expression:
    return tidy(call("multiply", 1.0, *(factor for factor in args_of(term, "multiply") if number_of(factor) is None)))
