"""The search for one law: sparse sums under a few links, then terms inserted wherever the residuals point."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from unsatz_jax.discovery.candidates import Candidate, Forms, penalty
from unsatz_jax.discovery.fitter import Fitter
from unsatz_jax.discovery.forms import FREE, args_of, free, is_a, places, put, slope_at, sum_of, tidy, values_of
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.discovery.rounds import Search
from unsatz_jax.discovery.subsets import best_subsets, without_span
from unsatz_jax.discovery.terms import Library, library_terms
from unsatz_jax.engine.clock import clock
from unsatz_jax.engine.schedule import Rows
from unsatz_jax.language.expression import Expression, call

_SCREENED_ROWS, _PROBES, _INSERTIONS, _MOST_TERMS = 512, 256, 40, 8
_WILD = 10  # times the data's range; a candidate that strays so far between the data is refused


def _exponential(terms: Sequence[Expression], coefficients: Sequence[float], sign: float) -> Expression:
    """exp of a sum, with its logarithms written as powers."""
    pairs = list(zip(terms, coefficients, strict=True))
    scale = sign * np.exp(sum(c for term, c in pairs if term == 1.0))
    powers = [call("power", args_of(term, "log")[0], free(c)) for term, c in pairs if is_a(term, "log")]
    rest = [(term, c) for term, c in pairs if term != 1.0 and not is_a(term, "log")]
    return call("multiply", free(scale), *powers, call("exp", sum_of([t for t, _ in rest], [c for _, c in rest])))


class LawSearch(Search):
    parents, blind_proposals, patience = 6, 300, 8

    def __init__(
        self, inputs: Mapping[str, Any], target: str, values: Any, weights: Any, *, terms: Sequence[str] = (),
        probes: Mapping[str, Any] | None = None, variances: Any = 0.0, seed: int = 0,
    ) -> None:  # fmt: skip
        """`probes` are points at which a law must be tame. By default they lie between the data's.

        `variances` are those of the values' errors, if they are known.
        """
        count, rng = len(values), np.random.default_rng(seed)
        feeds, column = np.column_stack(list(inputs.values())), values[:, None]
        rows = Rows(np.zeros(count, np.intp), np.zeros(count), feeds, column, column, weights[:, None])
        some = np.sort(rng.permutation(count)[:_SCREENED_ROWS])
        samples = {name: own[some] for name, own in inputs.items()}
        interface, known = Interface(tuple(inputs), (target,), samples), float(np.sum(weights * variances))
        super().__init__(Fitter(interface, rows, known_sse=known), seed)
        self.y, self.root_weights = values[some], np.sqrt(weights[some])
        self.library = Library.of(library_terms(samples, terms, ratios=True), samples)
        (first, second), share = rng.integers(count, size=(2, _PROBES)), rng.random(_PROBES)
        self.probes = probes or {name: own[first] + share * (own[second] - own[first]) for name, own in inputs.items()}

    def is_sound(self, candidate: Candidate) -> bool:
        with np.errstate(all="ignore"):
            gaps = np.abs(values_of(candidate.forms[0], self.probes) - self.y.mean())
        return bool(np.max(gaps) <= _WILD * np.ptp(self.y) + 1e-6 * np.abs(self.y).max())

    def _linked(self, link: Any, slope: Any, starts: Sequence[tuple[int, ...]] = ()) -> Iterator[tuple[Any, Any]]:
        """Sums for a function of the target. Dividing by its slope keeps the errors on the target's own scale."""
        weights = np.nan_to_num(self.root_weights / np.abs(slope), posinf=0.0) * np.isfinite(link)
        library, most = self.library, min(_MOST_TERMS, max(1, len(self.y) // 2))
        target = np.where(weights > 0, link, 0.0) * weights
        for subset in best_subsets(
            library, library.columns * weights, target, cells=len(link), most=most, starts=starts
        ):
            yield [library.terms[i] for i in subset.terms], subset.coefficients

    def first_proposals(self, deadline: float) -> Iterable[Forms]:
        y, sign = self.y, 1.0 if self.y.sum() >= 0 else -1.0
        with np.errstate(all="ignore"):
            groups = [[free(y.mean()), *(sum_of(*found) for found in self._linked(y, 1.0))]]
            if (sign * y).min() >= -0.02 * np.abs(y).max() and (sign * y > 0).sum() >= 3:
                plain = [1.0, *(call("log", name) for name in self.samples)]
                powers = tuple(i for i, term in enumerate(self.library.terms) if term in plain)
                logs = self._linked(np.log(sign * y), 1 / y, [powers])
                groups.append([_exponential(*found, sign) for found in logs])
                if clock.now() < deadline:
                    groups.append([call("divide", 1.0, sum_of(*found)) for found in self._linked(1 / y, 1 / y**2)])
                    squares = self._linked(y**2, np.maximum(np.abs(y), 0.1 * y.std()))
                    groups.append([call("multiply", sign, call("sqrt", sum_of(*found))) for found in squares])
        return [(tidy(form),) for form in chain(*zip_longest(*groups)) if form is not None]

    def screened(self, parent: Candidate, deadline: float) -> Iterable[Forms]:
        """Each term is tried at each node, added to it and scaling it, by its effect to first order."""
        (form,), library, weights = parent.forms, self.library, self.root_weights
        if clock.now() > deadline:
            return []
        found = []
        with np.errstate(all="ignore"):
            slopes = [(path, node, weights * slope_at(form, path, node, self.samples)) for path, node in places(form)]
            known = np.array([slope for _, node, slope in slopes if is_a(node, FREE)]).reshape(-1, len(weights))
            residual = without_span(weights * (self.y - values_of(form, self.samples)), known)
            sse, seen, (sizes, counts) = residual @ residual, set(), library.sizes.T
            for path, node, slope in slopes:
                for scaling, lever in enumerate((slope, slope * values_of(node, self.samples))):
                    # Nodes whose changes act alike, such as the terms of one sum, are tried once.
                    mark = tuple(np.round(np.abs(lever[:8]) / np.linalg.norm(lever), 5))
                    if not np.isfinite(mark).all() or mark in seen:
                        continue
                    seen.add(mark)
                    whole = library.columns * lever
                    effects = without_span(whole, known)
                    squares = np.einsum("ij,ij->i", effects, effects)
                    steps = effects @ residual / squares
                    scores = len(weights) * np.log(np.maximum(sse - steps**2 * squares, 1e-4 * sse))
                    scores += penalty(parent.size + sizes + scaling, parent.count + counts, len(weights))
                    scores[~(squares > 1e-9 * np.einsum("ij,ij->i", whole, whole))] = np.inf
                    best = np.argsort(scores)[:24]
                    for i in best[np.sort(np.unique(library.kinds[best], return_index=True)[1])][:5]:
                        found += [(scores[i], path, node, scaling, i, steps[i])] * bool(np.isfinite(scores[i]))
        proposals = []
        for _, path, node, scaling, i, step in sorted(found, key=lambda each: each[0])[:_INSERTIONS]:
            change = call("multiply", free(step), library.terms[i])
            if not scaling:
                news = [call("add", node, change)]
            elif is_a(library.terms[i], "log"):
                news = [call("multiply", node, call("power", args_of(library.terms[i], "log")[0], free(step)))]
            else:
                news = [call("multiply", node, call("add", 1.0, change)), call("multiply", node, call("exp", change))]
                news.append(call("divide", node, call("add", 1.0, call("negate", change))))
            proposals += [(tidy(put(form, path, new)),) for new in news]
        return proposals
