"""Random mutations of a law. Units survive, since a part changes only by plain factors and scales of its own unit."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from unsatz_jax.discovery.forms import sides
from unsatz_jax.engine.graph import Graph
from unsatz_jax.language.expression import Call, Expression, joined, names_in, replaced, walk
from unsatz_jax.language.operators import COMPARISONS
from unsatz_jax.language.printing import expression_to_text
from unsatz_jax.language.program import Program
from unsatz_jax.language.units import unit_reader
from unsatz_jax.worlds.card import Card, Mutation, MutationKind
from unsatz_jax.worlds.checking import with_units
from unsatz_jax.worlds.trials import Floats

# In the templates, {u} is a variable on a scale of about one, {k} a strength, {c} a centre and {s} the part's size.
_SHAPES = (
    "{u}", "{u}", "{u}^2", "{u}^3", "{u}*(1 - {u})", "1/(1 + {k}*{u}^2)", "exp(-{k}*{u})", "sin({k}*{u})",
    "cos({k}*{u})", "tanh({k}*({u} - {c}))", "log(1 + {k}*{u}^2)", "exp(-{k}*({u} - {c})^2)",
)  # fmt: skip
_TRANSFORMS = (
    "{s}*tanh(_/{s})", "{s}*asinh(_/{s})", "{s}*atan(_/{s})", "{s}*erf(_/{s})", "_/(1 + abs(_)/{s})",
    "_/sqrt(1 + (_/{s})^2)", "{s}*expm1(_/(3*{s}))*3", "{s}*sinh(_/(2*{s}))*2", "_*exp(-(_/(3*{s}))^2)",
)  # fmt: skip
_POSITIVE_TRANSFORMS = ("{s}*log1p(_/{s})", "-{s}*expm1(-_/{s})", "_^2/({s} + _)", "sqrt(_^2 + {s}^2)")
_INTERACTIONS = ("_*(1 + {0})", "_/(1 + {0})", "_*exp({0})", "_*sqrt(1 + {0})")
_WARPS = (
    "{u}^{p}", "{u} - {c}*sin(2*pi*{u})/(2*pi)", "expm1({k}*{u})/expm1({k})", "{u}*(1 + {k})/(1 + {k}*{u})",
    "tanh({k}*{u})/tanh({k})", "{u} + {c}*{u}*(1 - {u})",
)  # fmt: skip


class Unsuitable(Exception):
    """The law has no part that this kind of mutation can change."""


class _Part(NamedTuple):
    target: str | None
    expression: Expression
    whole: bool = False


class Mutator:
    """Makes one mutation. `samples` has typical values of the variables; new names start with `prefix`."""

    def __init__(
        self, card: Card, program: Program, samples: Mapping[str, Floats], rng: np.random.Generator, prefix: str
    ) -> None:
        self.program, self.samples, self.rng, self.prefix = program, samples, rng, prefix
        self.graph, self.unit_of = Graph(program, {}), unit_reader(with_units(card, program))
        self.sites = sides(program, noise=True)  # what a mutation can target
        self.constants: list[str] = []
        # An initial condition is no force, so it stays out of a system's equations.
        self.controls = [c for c in card.public.controls if c.numeric and (c.varies or not card.public.time)]
        names = [control.name for control in self.controls] + [state.name for state in program.states]
        self.variables = [name for name in names if np.ptp(samples[name]) > 0]

    def mutation(self, kind: MutationKind) -> Mutation:
        part, after, rationale = getattr(self, f"_{kind}")()
        chosen = [expression for name, expression in self.sites if part.target in (None, name)]
        chosen += [s.initial for s in self.program.states if s.initial is not None and part.target is None]
        count = len(chosen) if part.whole else sum(replaced(each, part.expression, "_")[1] for each in chosen)
        return Mutation(
            kind=kind, target=part.target, before=None if part.whole else expression_to_text(part.expression),
            after=after, occurrences=count, declares="\n".join(self.constants), rationale=rationale,
        )  # fmt: skip

    def _pick[Item](self, items: Sequence[Item]) -> Item:
        if not items:
            raise Unsuitable
        return items[int(self.rng.integers(len(items)))]

    def _between(self, low: float, high: float) -> float:
        return float(f"{self.rng.uniform(low, high):.4g}")

    def _factor(self, least: float, most: float) -> float:
        """Above or below one, alike."""
        return float(f"{self.rng.uniform(least, most) ** self._pick((1, -1)):.4g}")

    def _declared(self, stem: str, value: float, like: Expression) -> str:
        if (unit := self.unit_of(like)) is None or not np.isfinite(value):
            raise Unsuitable
        name = f"{self.prefix}{stem}{len(self.constants) or ''}"
        self.constants.append(f"const {name} = {float(value)!r} [{unit}]")
        return name

    def _values(self, expression: Expression) -> Any:
        return np.asarray(self.graph.evaluate([self.graph.add(expression)], self.samples)[0])

    def _size(self, expression: Expression, share: float) -> str:
        if not (size := float(f"{share * np.quantile(np.abs(self._values(expression)), 0.8):.4g}")):
            raise Unsuitable
        return self._declared("scale", size, expression)

    def _parts(self) -> list[_Part]:
        return [
            _Part(target, node, node is root)
            for target, root in self.sites
            for node in walk(root)
            if not (isinstance(node, Call) and node.operator in COMPARISONS.values())
            and (node is root or not self.program.uses([node]).isdisjoint(self.variables))
        ]

    def _share(self, name: str, low: float, high: float) -> tuple[str, str, str]:
        """How far a variable is through its range; and that range's start and width."""
        start, width = self._declared("low", low, name), self._declared("span", float(f"{high - low:.15g}"), name)
        return f"(({name} - {start})/{width})", start, width

    def _shape(self, name: str) -> str:
        values = self.samples[name]
        if values.min() > values.max() / 3 or self.rng.random() < 0.25:
            u = self._share(name, *(float(f"{end:.4g}") for end in (values.min(), values.max())))[0]
        else:
            u = f"({name}/{self._size(name, 1.2)})"
        return self._pick(_SHAPES).format(u=u, k=self._between(1, 5), c=self._between(0.2, 0.8))

    def _shapes(self, most: int) -> tuple[str, str]:
        """A product of functions of some variables, and their names."""
        self._pick(self.variables)
        names = self.rng.permutation(self.variables)[:most].tolist()
        return "*".join(map(self._shape, names)), " and ".join(names)

    def _constant(self) -> tuple[_Part, str, str]:
        used = {name for _, expression in self.sites for name in names_in(expression)}
        name = self._pick([constant.name for constant in self.program.consts if constant.name in used])
        return _Part(None, name), f"{self._factor(1.15, 1.8)}*_", f"The constant {name} has another value."

    def _exponent(self) -> tuple[_Part, str, str]:
        parts = self._parts()
        part = self._pick([p for p in parts if isinstance(p.expression, str) or self.rng.random() < 0.3] or parts)
        size = self._size(part.expression, 0.7)
        if self._values(part.expression).min() >= 0 and not self.program.states:
            after = f"{size}*(_/{size})^{self._factor(1.15, 1.9)}"
        else:
            after = f"_*(abs(_)/{size})^{self._between(0.2, 0.9)}"
        return part, after, f"A part of {part.target} enters with another power."

    def _transform(self) -> tuple[_Part, str, str]:
        part = self._pick(self._parts())
        positive = bool(self._values(part.expression).min() >= 0) and not self.program.states
        template = self._pick(_TRANSFORMS + _POSITIVE_TRANSFORMS * positive)
        after = template.format(s=self._size(part.expression, self._between(0.6, 1.8)))
        return part, after, f"A part of {part.target} passes through a nonlinear function."

    def _interaction(self) -> tuple[_Part, str, str]:
        part, (shape, names) = self._pick(self._parts()), self._shapes(2)
        strength = self._between(0.25, 0.9) * self._pick((1, 1, -1))
        after = self._pick(_INTERACTIONS).format(f"{strength}*{shape}")
        return part, after, f"A part of {part.target} is modulated by {names}."

    def _warp(self) -> tuple[_Part, str, str]:
        used = {name for _, expression in self.sites for name in names_in(expression)}
        control = self._pick([c for c in self.controls if c.name in used and len(c.values) > 1])
        u, start, width = self._share(control.name, *control.bounds)
        curve = self._pick(_WARPS).format(u=u, p=self._factor(1.3, 2.5), k=self._between(1, 3), c=self._between(0.5, 1))
        rationale = f"{control.name} acts through a curve that keeps the ends of its range."
        return _Part(None, control.name), f"{start} + {width}*({curve})", rationale

    def _added_term(self) -> tuple[_Part, str, str]:
        sums = (p for p in self._parts() if p.whole or getattr(p.expression, "operator", None) == "add")
        part, (shape, names) = self._pick(list(sums)), self._shapes(self._pick((1, 1, 2)))
        size = self._size(part.expression, self._between(0.15, 0.6))
        return part, f"_ {self._pick('++-')} {size}*{shape}", f"{part.target} gains a term in {names}."

    def _removed_term(self) -> tuple[_Part, str, str]:
        part = self._pick([p for p in self._parts() if getattr(p.expression, "operator", None) == "add"])
        assert isinstance(part.expression, Call)
        terms = list(part.expression.args)
        del terms[self.rng.integers(len(terms))]
        after = expression_to_text(joined("add", terms))
        return part._replace(whole=False), after, f"{part.target} loses a term."
