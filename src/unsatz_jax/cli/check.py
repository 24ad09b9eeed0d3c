"""`unsatz check`"""

from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, ProgramFile, print_json
from unsatz_jax.errors import ProgramError
lazy from unsatz_jax.data.programs import load_program


def check(
    program: ProgramFile,
    latex: Annotated[bool, typer.Option("--latex", help="Print the equations as LaTeX.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a program as it is understood, or its error."""
    try:
        parsed = load_program(program)
    except ProgramError as error:
        if as_json:
            print_json({"status": "parse_error", "line": error.line, "column": error.column, "message": error.reason})
        raise
    parts = {
        "states": [state.name for state in parsed.states],
        "params": [parameter.name for parameter in parsed.params],
        "inputs": [variable.name for variable in parsed.inputs],
        "outputs": list(parsed.outputs),
        "increments": list(parsed.increments),
    }
    if as_json:
        extra = {"latex": parsed.to_latex()} if latex else {}
        print_json({"status": "ok", "kind": parsed.kind, **parts, "program": str(parsed), **extra})
    elif latex:
        print(parsed.to_latex())
    else:
        contents = "; ".join(f"{part}: {', '.join(names)}" for part, names in parts.items() if names)
        print(f"# {'law' if parsed.kind == 'law' else parsed.kind.upper()}. {contents}\n{parsed}", end="")
