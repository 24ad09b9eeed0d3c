"""What the agent is told and given. A counterfactual exam has the same materials as any other."""

import shutil
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from string import Template

from unsatz_jax.enso.bubblewrap import PACKAGE
from unsatz_jax.enso.gate import TOLERANCES
from unsatz_jax.enso.indices import PAPER_BASE
from unsatz_jax.enso.recipe import BOXES
from unsatz_jax.enso.variables import MEANINGS, NAMES, SCALES, UNITS
from unsatz_jax.episodes.exam.collecting import MOST_BYTES, MOST_FILES
from unsatz_jax.episodes.exam.setup import DISK_GIGABYTES, FILE_GIGABYTES, GATE_TRIES, GIGABYTES, REPAIRS, Setup
from unsatz_jax.episodes.exam.years import MONTHS, years_hidden

_HERE = files(__package__)
_PAGES = ("goal.md", "data.md", "interface.md", "background.md", "diagnostics.md")
# All of unsatz that the agent gets: enough to read a program and step it.
_LIBRARY = (
    "errors.py",
    "language/*.py",
    "language/*.lark",
    "enso/variables.py",
    "enso/admission.py",
    "enso/translation.py",
)


def text(name: str, setup: Setup) -> str:
    hidden = years_hidden(setup.anonymise)
    first, last, base_first, base_last = (
        f"{year - hidden:04d}" for year in (MONTHS[0] // 12, MONTHS[-1] // 12, *PAPER_BASE)
    )
    rows = [
        f"| {name} | {meaning} | {unit} | {scale:g} | {BOXES[name].west}–{BOXES[name].east}°E | {TOLERANCES[name]:g} |"
        for name, meaning, unit, scale in zip(NAMES, MEANINGS, UNITS, SCALES, strict=True)
    ]
    return Template((_HERE / "texts" / name).read_text(encoding="utf-8")).substitute(
        {f"{name}_minutes": f"{value:g}" for name, value in asdict(setup.minutes).items()},
        first=first, last=last, base_first=base_first, base_last=base_last, indices="\n".join(rows),
        tries=GATE_TRIES, repairs=REPAIRS, files=MOST_FILES, megabytes=MOST_BYTES // 2**20,
        gigabytes=GIGABYTES, file_gigabytes=FILE_GIGABYTES, disk_gigabytes=DISK_GIGABYTES,
    )  # fmt: skip


def write_materials(folder: Path, setup: Setup) -> None:
    library = folder / "lib" / PACKAGE.name
    for part in (folder / "example", library / "language", library / "enso"):
        part.mkdir(parents=True)
    for name in _PAGES:
        (folder / name).write_text(text(name, setup), encoding="utf-8")
    (folder / "example" / "model.uz").write_text(text("example.uz", setup), encoding="utf-8")
    (folder / "lib" / "enso_kit.py").write_bytes((_HERE / "kit.py").read_bytes())
    # Without /proc, which would show this machine's paths, psutil breaks xarray and others that can do without it.
    (folder / "lib" / "psutil.py").write_text('raise ImportError("there is no /proc here")\n')
    for file in (file for pattern in _LIBRARY for file in PACKAGE.glob(pattern)):
        shutil.copyfile(file, library / file.relative_to(PACKAGE))
    for part in (library, library / "enso"):
        (part / "__init__.py").touch()
