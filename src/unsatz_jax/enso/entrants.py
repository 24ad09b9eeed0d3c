"""What is to be graded, from names, files, folders, programs and tables of parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unsatz_jax.data.files import PathLike, reporting
from unsatz_jax.data.programs import Entry, load_entries, parse_cached, program_files
from unsatz_jax.data.tables import TableLike, labels, load_table, numbers, place
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.builtin import builtin_names, show
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.fleet import Member
from unsatz_jax.errors import DataError, ProgramError, UnsatzError
from unsatz_jax.language.program import Program, suggestion

#: A program, its text, a built-in name, a file, or a submission folder.
ModelLike = Program | PathLike
ModelsLike = ModelLike | Iterable[ModelLike] | Mapping[str, ModelLike]


@dataclass(frozen=True)
class Entrant:
    """A model is one parameter set of a program, or a submission folder, or the reason why it cannot be run."""

    name: str
    model: Member | Path | UnsatzError


def load_entrants(models: ModelsLike, params: TableLike | None = None) -> list[Entrant]:
    named: Iterable[tuple[str | None, ModelLike]]
    if isinstance(models, Program | str) or hasattr(models, "__fspath__"):
        named = [(None, models)]  # type: ignore[list-item]
    else:
        named = models.items() if isinstance(models, Mapping) else [(None, model) for model in models]
    sources: list[tuple[str, Entry | Path]] = []
    for name, model in named:
        found = _sources(model, f"model {len(sources) + 1}")
        sources += found if name is None or len(found) > 1 else [(str(name), found[0][1])]
    if not sources:
        raise DataError("there are no models to grade")
    if params is None:
        _check_ids(sources)
        return [Entrant(name, _prepared(source)) for name, source in sources]
    if len(sources) > 1 or isinstance(source := sources[0][1], Path):
        raise DataError("--params gives parameter sets to one program")
    program = _program(source)
    names, sets = _parameter_sets(program, params)
    _check_ids((name, index) for index, name in enumerate(names))
    family = Family.of(program, sets)
    return [Entrant(name, (family, index)) for index, name in enumerate(names)]


def _check_ids(named: Iterable[tuple[str, object]]) -> None:
    """Tables and differences know a model by its name alone."""
    seen: dict[str, object] = {}
    for name, model in named:
        if seen.setdefault(name, model) != model:
            raise DataError(f"different models have the id {name[:80]!r}. Give each an id of its own.")


def load_one(model: ModelLike) -> tuple[str, Member | Path]:
    """For a job that takes a single model, whose faults are then errors."""
    entrant, *others = load_entrants(model)
    if others:
        raise DataError(f"{model} holds {1 + len(others)} models, and this takes one")
    if isinstance(entrant.model, UnsatzError):
        entrant.model.args = (f"{entrant.name}: {entrant.model}",)
        raise entrant.model
    return entrant.name, entrant.model


def load_program(model: ModelLike) -> Program:
    """For a job that works on one model's equations. Its parameters need no values."""
    (_, source), *others = _sources(model, "the model")
    if others or isinstance(source, Path):
        raise DataError(f"this takes the equations of one model, as a .uz file, and {model} is a folder or a list")
    return _program(source)


def _sources(model: ModelLike, default_name: str) -> list[tuple[str, Entry | Path]]:
    if isinstance(model, Program) or (isinstance(model, str) and "=" in model and not _exists(model)):
        return [(default_name, Entry(default_name, model))]
    path = Path(model)
    with reporting("read", path):
        if (path / "model.py").is_file() or (path.name == "model.py" and path.is_file()):
            folder = path if path.is_dir() else path.parent
            return [(f"./{folder}" if str(folder) in builtin_names() else str(folder), folder)]
        if model in builtin_names() and not path.is_file():
            return [(str(model), Entry(str(model), show(str(model))))]
        if not path.exists():
            names = builtin_names()
            raise DataError(
                f"{model} is no file, folder or built-in model.{suggestion(str(model), names)} "
                f"Built in: {', '.join(names)}."
            )
        if not path.is_dir():
            if path.suffix.lower() in (".jsonl", ".json", ".ndjson"):
                return [(entry.id, entry) for entry in load_entries(path)]
            return [(str(path), load_entries([path])[0])]
        files, _ = program_files(path)
        found: list[tuple[str, Entry | Path]] = [(str(file), load_entries([file])[0]) for file in files]
        found += [(str(file.parent), file.parent) for file in sorted(path.glob("*/model.py"))]
    if not found:
        raise DataError(f"{path} has no model.py, no .uz files and no submission folders")
    return found


def _exists(name: str) -> bool:
    return "\n" not in name and len(name) < 255 and Path(name).exists()


def _program(entry: Entry) -> Program:
    if entry.fault:
        raise ProgramError(entry.fault)
    return entry.source if isinstance(entry.source, Program) else parse_cached(entry.source)


def _prepared(source: Entry | Path) -> Member | Path | UnsatzError:
    try:
        return source if isinstance(source, Path) else (Family.of(_program(source)), 0)
    except UnsatzError as error:
        return error.with_traceback(None)


def _parameter_sets(program: Program, params: TableLike) -> tuple[list[str], dict[str, Floats]]:
    """A name for each row, and the columns. An empty cell keeps the declared value."""
    table, sets = load_table(params), {}
    known = {variable.name: variable for variable in program.params + program.consts}
    label = next((name for name in table.columns if name.lower() == "id" and name not in known), None)
    for name in (name for name in table.columns if name and name != label):
        if name not in known:
            cure = suggestion(name, known) or f" Declare it with param {name} = ..., or remove that column."
            raise DataError(f"--params: the program has no parameter or constant {name}.{cure}")
        values, (low, high) = numbers(table, name), known[name].bounds
        values = sets[name] = np.where(np.isnan(values), np.array(known[name].value, float), values)
        for position in np.flatnonzero(~((low <= values) & (values <= high)))[:1]:
            raise DataError(f"--params, {place(table, position)}: {name} needs a value in [{low:g}, {high:g}]")
    if not (sets and len(table)):
        raise DataError("--params needs a column for each parameter that varies, and a row for each set")
    return labels(table, label) if label else [f"set {i + 1}" for i in range(len(table))], sets
