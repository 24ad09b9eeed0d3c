"""Load and simulate an ENSO model. `python -m enso_kit FOLDER` checks the one in a folder."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from unsatz_jax.enso.admission import in_exam_order, value_of
from unsatz_jax.enso.translation import to_python
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.language.parser import parse

STEPS = 10  # in a month


def load_model(folder: str | Path, **params: Any) -> Any:
    """The folder's model.uz if it has one, or else its model.py. `params` replace the values of parameters."""
    folder = Path(folder)
    if (folder / "model.uz").is_file():
        program = in_exam_order(parse((folder / "model.uz").read_text(encoding="utf-8-sig")))
        for name in params.keys() - {parameter.name for parameter in program.params}:
            raise DataError(f"the program has no parameter {name}")
        made: dict[str, Any] = {}
        exec(to_python(program), made)
        return made["ENSOModel"]({p.name: params[p.name] if p.name in params else value_of(p) for p in program.params})
    if not ((folder / "model.py").is_file() and (folder / "params.json").is_file()):
        raise DataError(f"{folder} needs model.uz, or both model.py and params.json")
    spec = importlib.util.spec_from_file_location("model", folder / "model.py")
    assert spec and spec.loader
    sys.path.insert(0, str(folder))
    module = sys.modules["model"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ENSOModel(json.loads((folder / "params.json").read_bytes()) | params)


def first_state(model: Any, start: Any = None, members: int = 1) -> Any:
    """[variable, member], from five values or an array of that shape, by default zeros. Hidden states come last."""
    five = np.zeros(len(NAMES)) if start is None else np.asarray(start, float)
    rows = [*five.reshape(len(NAMES), -1), *(model.hidden_start() if hasattr(model, "hidden_start") else ())]
    return np.array([np.broadcast_to(row, members) for row in rows], float)


def simulate(model: Any, months: int, *, members: int = 1, start: Any = None, month: int = 1, seed: int = 0) -> Any:
    """Monthly values, [month, variable, member], for the months that follow the calendar month `month`."""
    rng, state = np.random.default_rng(seed), first_state(model, start, members)
    sums = np.zeros((months + 1, len(NAMES), members))
    for n in range(months * STEPS + STEPS // 2 - 1):
        t, shape = (month * STEPS + n) / STEPS, state.shape
        state = np.asarray(model.step(state.copy(), 1 / STEPS, t, rng))
        if state.shape != shape or not np.isfinite(state).all():
            raise DataError(f"at t = {t:g}, step did not return finite numbers of the shape {shape}")
        sums[(n + 1 + STEPS // 2) // STEPS] += state[: len(NAMES)]
    return sums[1:] / STEPS


def main(folder: str = "/exam/submission") -> None:
    try:
        model = load_model(folder)
        simulate(model, 1, members=3)
        run = simulate(model, 600)
    except UnsatzError as error:
        sys.exit(f"error: {error}")
    print("The model loads, and stays finite for 50 years. Its standard deviations:")
    print(", ".join(f"{name} {size:.3g}" for name, size in zip(NAMES, run.std(axis=(0, 2)), strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:2])
