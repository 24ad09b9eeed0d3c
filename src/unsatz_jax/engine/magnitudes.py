"""Guessing the size of each parameter from the sizes of the data, so that a fit does not depend on units.

This is dimensional analysis with numbers: the terms of a sum are alike in size, the argument of `exp` is
near 1, and a state changes by about its own size in a typical time. In logarithms these are linear
equations, solved by least squares.
"""

import math
from collections.abc import Mapping

import numpy as np

from unsatz_jax.engine.schedule import Floats
from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.operators import OPERATORS, UnitRule
from unsatz_jax.language.program import Program

_PRIOR_WEIGHT = 1e-3
_NOISE_SHARE = 0.1  # a noise level, as a share of what it blurs


def guess_magnitudes(program: Program, sizes: Mapping[str, float], time_scale: float) -> Floats:
    """A positive size for each parameter. `sizes` holds those of inputs and of measured names."""
    unknowns = [p.name for p in program.params] + [s.name for s in program.states if s.name not in sizes]
    analysis = _Analysis(unknowns)
    for name, size in {"pi": math.pi, **{c.name: c.value or 0.0 for c in program.consts}, **sizes}.items():
        analysis.forms[name] = analysis.form(size)
    time = analysis.form(time_scale or 1.0)
    assert time is not None
    if program.states:
        analysis.forms["t"] = time
    for definition in program.definitions:
        analysis.forms[definition.name] = analysis.alike(definition.expression, sizes.get(definition.name, 0.0))
    for state in program.states:
        rate, own = analysis.form(state.drift), analysis.forms[state.name]
        if rate is not None and own is not None:
            analysis.equations.append(rate + time - own)
        for noise in (analysis.form(coefficient) for _, coefficient in state.noise):
            if noise is not None and own is not None:
                analysis.equations.append(noise + time / 2 - own)
        if state.initial is not None and not isinstance(state.initial, float):
            analysis.alike(state.initial, state.name)
    for jump in program.jumps:
        analysis.alike(jump.amount, jump.state)
    for observation in program.observations:
        if observation.sd is not None:
            blurred = 1.0 if observation.scale else sizes.get(observation.name, 1.0)
            analysis.alike(observation.sd, _NOISE_SHARE * blurred)

    priors = _PRIOR_WEIGHT * np.eye(len(unknowns), len(unknowns) + 1)
    for i, parameter in enumerate(program.params):
        low, high = parameter.bounds
        if 0 < low < high < math.inf:
            priors[i, -1] = -_PRIOR_WEIGHT * (math.log(low) + math.log(high)) / 2
    system = np.nan_to_num(np.vstack([priors, *analysis.equations])).clip(-1e6, 1e6)
    logs = np.linalg.lstsq(system[:, :-1], -system[:, -1])[0]
    magnitudes: Floats = np.exp(logs[: len(program.params)].clip(-200, 200))
    return magnitudes


class _Analysis:
    """A form is the logarithm of a size: a coefficient for each unknown and then a constant. Zero has none."""

    def __init__(self, unknowns: list[str]) -> None:
        basis = np.eye(len(unknowns) + 1)
        self.forms: dict[str, Floats | None] = dict(zip(unknowns, basis, strict=False))
        self.equations: list[Floats] = []
        self._constant: Floats = basis[-1]

    def alike(self, *expressions: Expression) -> Floats | None:
        forms = [form for form in map(self.form, expressions) if form is not None]
        if len(forms) < 2:
            return forms[0] if forms else None
        mean: Floats = sum(forms[1:], forms[0]) / len(forms)
        self.equations += [form - mean for form in forms]
        return mean

    def form(self, node: Expression) -> Floats | None:
        if isinstance(node, str):
            return self.forms.get(node)
        if not isinstance(node, Call):
            return self._constant * math.log(abs(node)) if node else None
        first, last, one = node.args[0], node.args[-1], 0 * self._constant
        match OPERATORS[node.operator].units, node.operator:
            case UnitRule.SAME, _:
                return self.alike(*node.args)
            case UnitRule.RATIO, _:
                self.alike(*node.args)
            case UnitRule.PURE, "log" | "log2" | "log10":
                self.form(first)
            case UnitRule.PURE, _:
                self.alike(first, 1.0)
            case _, "where":
                self.form(first)
                return self.alike(*node.args[1:])
            case _, "multiply" | "divide" as name:
                forms = [form for form in map(self.form, node.args) if form is not None]
                if len(forms) < len(node.args):
                    return None
                return sum(forms, one) if name == "multiply" else forms[0] - forms[1]
            case _, name:
                power = {"sqrt": 1 / 2, "cbrt": 1 / 3}.get(name, last)
                if not isinstance(power, float):
                    self.alike(power, 1.0)
                    power = 1.0
                base = self.form(first)
                return None if base is None else (base * min(max(power, -20), 20)).clip(-1e6, 1e6)
        return one
