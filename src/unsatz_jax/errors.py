"""The exceptions that bad input raises. Each message names the cause and, where there is one, the cure."""

import sys
lazy from importlib.util import find_spec

_CONTEXT = 60  # characters shown on each side of the caret


def install_command(extra: str) -> str:
    """It reads the extra from the installed copy, wherever that came from. uv's environments have no pip."""
    installer = f'"{sys.executable}" -m pip install' if find_spec("pip") else f'uv pip install -p "{sys.executable}"'
    return f'{installer} "unsatz-jax[{extra}]"'


class UnsatzError(Exception):
    """The base of every error that the user can put right."""


class ProgramError(UnsatzError):
    """A program that cannot be understood, with the place of the fault when it has one."""

    def __init__(self, reason: str, text: str = "", offset: int | None = None) -> None:
        self.reason = reason
        self.line: int | None = None
        self.column: int | None = None
        if offset is None:
            self.summary = reason
            super().__init__(reason)
            return
        start = text.rfind("\n", 0, offset) + 1
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - start + 1
        self.summary = f"line {self.line}, column {self.column}: {reason}"
        shown_from = max(start, offset - _CONTEXT)
        shown = text[shown_from : offset + _CONTEXT].split("\n")[0]
        shown = "".join(character if character.isprintable() else " " for character in shown)
        super().__init__(f"{self.summary}\n    {shown}\n    {' ' * (offset - shown_from)}^")


class DataError(UnsatzError):
    """A table, file or option that does not fit the job."""


class MissingTargetError(DataError):
    """A program that does not predict a column on which it is to be judged."""


class SimulationError(UnsatzError):
    """A program whose solution leaves the finite numbers or cannot be followed."""
