"""The models that ship with unsatz."""

from importlib.resources import files

from unsatz_jax.errors import DataError
from unsatz_jax.language.program import suggestion

_FOLDER = files(__package__) / "models"


def builtin_names() -> list[str]:
    return sorted(file.name.removesuffix(".uz") for file in _FOLDER.iterdir() if file.name.endswith(".uz"))


def show(name: str, *, card: bool = False) -> str:
    """The text of a built-in model, or its model card."""
    if name not in (names := builtin_names()):
        raise DataError(f"there is no built-in model {name}.{suggestion(name, names)} There are: {', '.join(names)}.")
    if not (file := _FOLDER / f"{name}.{'md' if card else 'uz'}").is_file():
        raise DataError(f"{name} is a published model, and has no card here. Its first line names the paper.")
    return file.read_text(encoding="utf-8")
