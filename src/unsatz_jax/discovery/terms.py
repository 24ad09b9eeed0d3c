"""The library of terms from which sums are built.

A template is an expression in the variables x, y and z. It may have a level c and a rate k, both on the scale of x,
and an exponent p. Each gets a grid of values to be screened at, and is then fitted.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement, permutations, product
from typing import Any

import numpy as np

from unsatz_jax.discovery.forms import args_of, canonical, free, parameters, rewritten, size, tidy, values_of
from unsatz_jax.errors import DataError, ProgramError
from unsatz_jax.language.expression import Expression, call, names_in
from unsatz_jax.language.syntax import read_lone_expression

_VARIABLES, _NUMBERS = ("x", "y", "z"), ("c", "k", "p")
TEMPLATES = (
    "1/x", "sqrt(x)", "log(x)", "x^p", "abs(x)", "exp(x)", "exp(-x)", "exp(k*x)", "sin(x)", "cos(x)", "sin(k*x)",
    "cos(k*x)", "1/(c + x)", "x/(c + x)", "log(c + x)", "1/(c^2 + x^2)", "x/(c^2 + x^2)",
    "x^2/(c^2 + x^2)", "1/(1 + (x/c)^p)",
    "tanh(k*x)", "1/(1 + exp(k*(x - c)))", "exp(-(k*(x - c))^2)", "max(0, x - c)", "sin(x - y)", "sin(x)*cos(y)",
    "sin(x)*cos(x)", "x/(x + y)", "sqrt(x^2 + y^2)",
)  # fmt: skip
_MOST_TERMS = 6000


def _columns(terms: Sequence[Expression], samples: Mapping[str, Any]) -> Any:
    factor = cache(lambda form: values_of(form, samples))
    columns = np.ones((len(terms), len(next(iter(samples.values())))))
    for column, term in zip(columns, terms, strict=True):
        for part in args_of(term, "multiply"):
            column *= factor(part)
    return columns


@dataclass(frozen=True, eq=False)
class Library:
    """`columns` has each term's values, [term, sample]."""

    terms: list[Expression]
    columns: Any

    @cached_property
    def kinds(self) -> Any:
        """A number that terms share if they differ only in their parameters."""
        return np.unique(list(map(canonical, self.terms)), return_inverse=True)[1]

    @cached_property
    def sizes(self) -> Any:
        """[term, (leaves and functions, parameters)], with the coefficient that the term would get."""
        pairs = [(size(term) + (term != 1.0), len(parameters(term)) + 1) for term in self.terms]
        return np.array(pairs, int).reshape(-1, 2)  # also with no terms

    def at(self, samples: Mapping[str, Any]) -> Library:
        """The same terms on other samples, with NaN where they are undefined."""
        moved = Library(self.terms, _columns(self.terms, samples))
        vars(moved).update(kinds=self.kinds, sizes=self.sizes)
        return moved

    def joined(self, other: Library) -> Library:
        new = [i for i, term in enumerate(other.terms) if term not in self.terms]
        joined = Library(self.terms + [other.terms[i] for i in new], np.vstack([self.columns, other.columns[new]]))
        # Known already, and slow to find again.
        vars(joined)["kinds"] = np.append(self.kinds, len(self.terms) + other.kinds[new])
        vars(joined)["sizes"] = np.vstack([self.sizes, other.sizes[new]])
        return joined

    @staticmethod
    def of(terms: Sequence[Expression], samples: Mapping[str, Any]) -> Library:
        """Those of the terms that are finite on the samples, less any that repeats an earlier one but for a factor."""
        with np.errstate(all="ignore"):
            columns = _columns(terms, samples)
            norms = np.linalg.norm(columns, axis=1)
            sound = np.flatnonzero((norms > 1e-100) & (norms < 1e100))
            marks = (
                np.abs(columns[sound] @ np.random.default_rng(0).standard_normal((columns.shape[1], 2)))
                / norms[sound, None]
            )
        kept = sound[np.sort(np.unique(marks.round(9), axis=0, return_index=True)[1])]
        return Library([terms[i] for i in kept], columns[kept])


def read_template(text: str) -> Expression:
    try:
        template = read_lone_expression(text)
    except ProgramError as error:
        raise DataError(f"the term {text[:60]!r}: {error.summary}") from None
    for name in (name for name in names_in(template) if name not in (*_VARIABLES, *_NUMBERS, "pi")):
        raise DataError(f"a term has the variables x, y, z, a level c, a rate k and an exponent p, but not {name}")
    return rewritten(template, lambda node: np.pi if node == "pi" else node)


def _grid(name: str, template: Expression, values: Any) -> Sequence[float]:
    text, alone = canonical(template), len(set(names_in(template)) & set(_NUMBERS)) == 1
    reach, width = np.abs(values).max() or 1.0, np.ptp(values) or 1.0
    if name == "p":
        return (-2.5, -1.5, -0.75, -0.5, -0.25, 0.25, 0.75, 1.25, 1.5, 1.75, 2.5, 3.5) if alone else (1.5, 3.0, 5.0)
    if name == "c" and "negate(c)" in text:  # a place within the range
        return list(np.quantile(values, np.linspace(0.1, 0.9, 9 if alone else 5)))
    if name == "c":
        return list(reach * (2.0 ** np.arange(-5, 2) if alone else np.array([0.1, 0.2, 0.35, 0.6])))
    if not alone:
        return [4 / width, 10 / width]
    if "sin(" in text or "cos(" in text:
        return list(np.array([1, 1.5, 2.2, 3, 4, 5, 6.3, 8, 10, 12, 14, 16, 19, 22]) / width)
    rates = np.array([0.7, 1.5, 3, 6, 12]) / width
    return [*rates, *-rates]


def _widest(template: Expression, count: int) -> float:
    """Over a wider range, an exponential with no rate picks out one sample, and a sine is noise."""
    text = canonical(template)
    return 12.0 if "exp(" in text else count / 2 if "sin(" in text or "cos(" in text else np.inf


def instances(template: Expression, samples: Mapping[str, Any]) -> Iterator[Expression]:
    variables, numbers = ([name for name in group if name in names_in(template)] for group in (_VARIABLES, _NUMBERS))
    for chosen in permutations(samples, len(variables)):
        first = samples[chosen[0]] if chosen else np.ones(1)
        if not numbers and any(np.ptp(samples[name]) > _widest(template, len(first)) for name in chosen):
            continue
        for values in product(*(_grid(name, template, first) for name in numbers)):
            known: dict[Expression, Expression] = dict(zip(variables, chosen, strict=True))
            known |= dict(zip(numbers, map(free, values), strict=True))
            yield tidy(rewritten(template, lambda node, known=known: known.get(node, node)))  # type: ignore[misc]


def monomial(powers: Mapping[str, float]) -> Expression:
    return tidy(call("multiply", 1.0, *(call("power", name, float(power)) for name, power in powers.items())))


def monomials(names: Sequence[str], degree: int) -> Iterator[Expression]:
    for total in range(degree + 1):
        for chosen in combinations_with_replacement(names, total):
            yield monomial({name: chosen.count(name) for name in dict.fromkeys(chosen)})


def library_terms(samples: Mapping[str, Any], extra: Sequence[str] = (), *, ratios: bool = False) -> list[Expression]:
    """Monomials, the templates, and each of those times a variable; the plainest first.

    With `ratios`, also products of small powers of either sign, as in physical laws.
    """
    names = [name for name, values in samples.items() if np.ptp(values) > 0]
    varying = {name: samples[name] for name in names}
    terms = list(monomials(names, {1: 5, 2: 4}.get(len(names), 3 if len(names) <= 8 else 2)))
    if ratios and len(names) <= 6:
        powers = (0, 1, -1, 2, -2) if len(names) <= 4 else (0, 1, -1)
        terms += [monomial(dict(zip(names, each, strict=True))) for each in product(powers, repeat=len(names))]
    shaped = [term for text in (*extra, *TEMPLATES) for term in instances(read_template(text), varying)]
    own = sum(1 for text in extra for _ in instances(read_template(text), varying))
    products = [tidy(call("multiply", name, term)) for term in shaped for name in names]
    rest = sorted([*terms, *shaped[own:], *products], key=lambda term: size(term) + len(parameters(term)))
    return [*rest[:_MOST_TERMS], *shaped[: min(own, _MOST_TERMS)]]
