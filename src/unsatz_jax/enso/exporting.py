"""A program as a submission folder in the authors' format, which needs only NumPy to run."""

import json
import keyword
import math
import re
from pathlib import Path

from unsatz_jax.data.files import PathLike, replacing, reporting
from unsatz_jax.enso.entrants import ModelLike, load_one
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.errors import DataError
from unsatz_jax.language.expression import Call, Expression
from unsatz_jax.language.operators import FUNCTIONS, OPERATORS
from unsatz_jax.language.printing import Binding, expression_to_text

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


def _source(family: Family) -> str:
    program = family.program
    own = [v.name for v in program.params + program.consts] + [d.name for d in program.definitions]
    plain = {name for name in own if name.isascii() and name not in _TAKEN and not re.match(r"_|.*_$", name)}
    safe = {name: f"v{i}_" for i, name in enumerate(own) if name not in plain}

    def renamed(node: Expression) -> Expression:
        if isinstance(node, Call):
            return node._replace(args=tuple(map(renamed, node.args)))
        return safe.get(node, node) if isinstance(node, str) else node

    def python(node: Expression, needed: Binding = Binding.SUM) -> str:
        return expression_to_text(renamed(node), needed).replace("^", "**")

    lines = [f"{', '.join(NAMES)} = state"]
    lines += [f"{python(v.name)} = np.float64(self.params[{v.name!r}])" for v in program.params]
    lines += [f"{python(v.name)} = np.float64({v.value!r})" for v in program.consts]
    lines += [f"{python(d.name)} = {python(d.expression)}" for d in program.definitions]
    moves = []
    for state in program.states:
        terms = [(state.drift, "dt"), *((g, f"dW[{program.increments.index(name)}]") for name, g in state.noise)]
        moved = " + ".join([state.name, *(f"{python(size, Binding.PRODUCT)}*{of}" for size, of in terms)])
        low, high = (bound if math.isfinite(bound) else None for bound in state.bounds)
        moves.append(f"    {moved}," if low is high is None else f"    np.clip({moved}, {low}, {high}),")
    used = sorted(set(re.findall(r"(?<![.\w])(\w+)\(", "\n".join(lines + moves))) & FUNCTIONS.keys())
    lines += [f"dW = np.sqrt(dt) * rng.standard_normal(({len(program.increments)}, state.shape[1]))"]
    return _TEMPLATE.format(
        functions="\n".join(f"{name} = {_HELPERS.get(name, f'np.{name}')}" for name in used),
        substeps=family.substeps,
        body="\n        ".join([*lines, "return np.array([", *moves, "])"]),
    )


def export(model: ModelLike, folder: PathLike) -> Path:
    """Write `model.py`, `params.json`, `meta.json` and `model_card.md` into a folder that has none of them."""
    name, found = load_one(model)
    if isinstance(found, Path):
        raise DataError(f"{name} is a submission folder already")
    family, folder = found[0], Path(folder)
    if hidden := [state.name for state in family.program.states[len(NAMES) :]]:
        raise DataError(f"a submission has exactly five states, so it cannot hold {', '.join(hidden)}")
    equations = "".join(f"    {line}\n" for line in str(family.program).splitlines())
    files = {
        "model.py": _source(family),
        "params.json": json.dumps(family.values(0), indent=2) + "\n",
        "meta.json": json.dumps({"calendar_offset": 0}) + "\n",
        "model_card.md": f"# ENSO model\n\nAn Itô SDE, as an unsatz program. t is in months, January 1.\n\n{equations}",
    }
    with reporting("write", folder):
        for file in (folder / name for name in files if (folder / name).exists()):
            raise DataError(f"{file} exists. Export to another folder, or remove it.")
    for file_name, text in files.items():
        with replacing(folder / file_name) as draft:
            draft.write_text(text, encoding="utf-8")
    return folder
