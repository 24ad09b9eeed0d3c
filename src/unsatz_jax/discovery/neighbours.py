"""Forms one step from a fitted one: simpler, with a constant snapped, or more general."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from unsatz_jax.discovery.forms import FREE, args_of, free, is_a, number_of, places, put, tidy, values_of
from unsatz_jax.language.expression import Call, Expression, call

_NEAR = 0.04  # a constant is tried at a simple value within this share of it


def simple_values(value: float) -> list[float]:
    """Whole numbers, small fractions, π and round decimals near a value."""
    near = {round(value * d) / d: _NEAR / d**1.5 for d in (4, 3, 2, 1) if abs(value) <= 10}
    near |= {math.copysign(math.pi, value): 0.002}
    for digits, most in ((1, 0.004), (2, 0.002), (3, 1e-5)):
        near.setdefault(float(f"{value:.{digits}g}"), most)
    found = [simple for simple, most in near.items() if simple and abs(simple - value) <= most * abs(value)]
    # The simplest, and the nearest.
    return list({*sorted(found, key=near.__getitem__)[-1:], *sorted(found, key=lambda v: abs(v - value))[:1]})


def snapped(form: Expression) -> Iterator[Expression]:
    for path, node in places(form):
        if is_a(node, FREE):
            yield from (tidy(put(form, path, value)) for value in simple_values(number_of(node) or 0.0))


def simpler(form: Expression, samples: Mapping[str, Any]) -> Iterator[Expression]:
    """Without one term, factor, function or parameter."""
    for path, node in places(form):
        # An inner parameter may be redundant. Dropping a term's own would let chance values choose the structure.
        if is_a(node, FREE) and len(path) > 1 + is_a(form, "add"):
            yield tidy(put(form, path, math.copysign(1.0, number_of(node) or 1.0)))
        elif number_of(node) is None:
            with np.errstate(all="ignore"):
                typical = float(np.median(values_of(node, samples)))
            if path and math.isfinite(typical):
                yield tidy(put(form, path, free(typical)))
        if isinstance(node, Call) and node.operator == "add":
            for i in range(len(node.args)):
                yield tidy(put(form, (*path, i), 0.0))
        elif isinstance(node, Call) and node.operator not in (FREE, "multiply", "divide"):
            yield tidy(put(form, path, call("multiply", free(1), node.args[0])))


def looser(form: Expression, samples: Mapping[str, Any]) -> Iterator[Expression]:
    """With one more parameter: a number set free, an exponent, or a scale or shift within a function."""
    for path, node in places(form):
        if isinstance(node, float) and node:
            yield put(form, path, free(node))
        if number_of(node) is not None:
            continue
        with np.errstate(all="ignore"):
            values = np.asarray(values_of(node, samples))
        if not np.isfinite(values).all():
            continue
        if values.min() >= 0 and not is_a(node, "power", "exp", "multiply"):
            yield tidy(put(form, path, call("power", args_of(node, "sqrt")[0], free(0.5 if is_a(node, "sqrt") else 1))))
        if isinstance(node, Call) and node.operator not in ("add", "multiply"):
            inner = len(node.args) - 1 if node.operator in ("divide", "maximum") else 0
            arg = node.args[inner]
            with np.errstate(all="ignore"):
                reach = 0.02 * np.abs(values_of(arg, samples)).mean()
            changes = [call("add", arg, free(reach))] * (node.operator != "exp")
            changes += [call("multiply", free(1), arg)] * (node.operator in ("sin", "cos", "exp", "tanh"))
            changes += [
                call("add", arg, call("multiply", free(reach / (np.abs(own).mean() or 1)), name))
                for name, own in samples.items()
            ]
            yield from (tidy(put(form, (*path, inner), change)) for change in changes)
