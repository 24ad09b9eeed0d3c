"""A program as the source of a model.py. An agent gets a copy of this file, so it imports only the language."""

import keyword
import math
import re

from unsatz_jax.enso.admission import substeps_of
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.operators import FUNCTIONS, OPERATORS
from unsatz_jax.language.printing import Binding, expression_to_text
from unsatz_jax.language.program import Program

# The language's functions that NumPy lacks, or spells otherwise in some of its versions.
_HELPERS = {
    "erf": "np.vectorize(math.erf)",
    "erfc": "np.vectorize(math.erfc)",
    "cot": "lambda x: 1 / np.tan(x)",
    "step": "lambda x: np.heaviside(x, 0.0)",
    "min": "lambda *values: reduce(np.minimum, values)",
    "max": "lambda *values: reduce(np.maximum, values)",
    "hypot": "lambda *values: reduce(np.hypot, values)",
} | {name: f"np.arc{name[1:]}" for name in OPERATORS if f"arc{name[1:]}" in FUNCTIONS}
_TAKEN = {"np", "math", "reduce", "self", "state", "rng", "dW", "range", *FUNCTIONS, *keyword.kwlist}

_TEMPLATE = '''"""An ENSO model, exported by unsatz. Its equations are in model_card.md."""

import math
from functools import reduce

import numpy as np

pi = math.pi
{functions}


class ENSOModel:
    def __init__(self, params):
        self.params = params

    def step(self, state, dt, t, rng):
        """The (5, members) state after dt months, by {substeps} Euler-Maruyama step(s)."""
        for i in range({substeps}):
            state = self._move(state, dt / {substeps}, np.float64(t + i * dt / {substeps}), rng)
        return state

    def _move(self, state, dt, t, rng):
        {body}
'''


def to_python(program: Program) -> str:
    """Of a program in the exam's order. Hidden states are further rows, whose start `hidden_start` gives."""
    hidden = program.states[len(NAMES) :]
    own = [v.name for v in program.params + program.consts + hidden] + [d.name for d in program.definitions]
    plain = {name for name in own if name.isascii() and name not in _TAKEN and not re.match(r"_|.*_$", name)}
    safe = {name: f"v{i}_" for i, name in enumerate(own) if name not in plain}

    def renamed(node: Expression) -> Expression:
        if isinstance(node, Call):
            return node._replace(args=tuple(map(renamed, node.args)))
        return safe.get(node, node) if isinstance(node, str) else node

    def python(node: Expression, needed: Binding = Binding.SUM) -> str:
        return expression_to_text(renamed(node), needed).replace("^", "**")

    lines = [f"{', '.join(python(state.name) for state in program.states)} = state"]
    lines += [f"{python(v.name)} = np.float64(self.params[{v.name!r}])" for v in program.params]
    lines += [f"{python(v.name)} = np.float64({v.value!r})" for v in program.consts]
    lines += [f"{python(d.name)} = {python(d.expression)}" for d in program.definitions]
    moves = []
    for state in program.states:
        terms = [(state.drift, "dt"), *((g, f"dW[{program.increments.index(name)}]") for name, g in state.noise)]
        moved = " + ".join([python(state.name), *(f"{python(size, Binding.PRODUCT)}*{of}" for size, of in terms)])
        low, high = (bound if math.isfinite(bound) else None for bound in state.bounds)
        moves.append(f"    {moved}," if low is high is None else f"    np.clip({moved}, {low}, {high}),")
    starts = [f"return [{', '.join(python(state.initial) if state.initial else '0.0' for state in hidden)}]"]
    start = ["def hidden_start(self):", f"state, t = np.zeros({len(program.states)}), np.float64(0)", *lines, *starts]
    used = sorted(set(re.findall(r"(?<![.\w])(\w+)\(", "\n".join(lines + moves + starts))) & FUNCTIONS.keys())
    lines += [f"dW = np.sqrt(dt) * rng.standard_normal(({len(program.increments)}, state.shape[1]))"]
    source = _TEMPLATE.format(
        functions="\n".join(f"{name} = {_HELPERS.get(name, f'np.{name}')}" for name in used),
        substeps=substeps_of(program),
        body="\n        ".join([*lines, "return np.array([", *moves, "])"]),
    )
    return source + "\n    " + "\n        ".join(start) + "\n" if hidden else source
