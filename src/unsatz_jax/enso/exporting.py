"""A program as a submission folder in the authors' format, which needs only NumPy to run."""

import json
from pathlib import Path

from unsatz_jax.data.files import PathLike, reporting, write_text
from unsatz_jax.enso.entrants import ModelLike, load_one
from unsatz_jax.enso.translation import to_python
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.errors import DataError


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
        "model.py": to_python(family.program),
        "params.json": json.dumps(family.values(0), indent=2) + "\n",
        "meta.json": json.dumps({"calendar_offset": 0}) + "\n",
        "model_card.md": f"# ENSO model\n\nAn Itô SDE, as an unsatz program. t is in months, January 1.\n\n{equations}",
    }
    with reporting("write", folder):
        for file in (folder / name for name in files if (folder / name).exists()):
            raise DataError(f"{file} exists. Export to another folder, or remove it.")
    for file_name, text in files.items():
        write_text(folder / file_name, text)
    return folder
