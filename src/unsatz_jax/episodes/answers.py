"""A player's answer, from a JSON tree or program text to a program that fits the card."""

import re
from itertools import islice

from unsatz_jax.errors import DataError
from unsatz_jax.language.expression import walk
from unsatz_jax.language.program import Program
from unsatz_jax.language.syntax import Fault, standardise, without_comments
from unsatz_jax.language.trees import MAX_TREE_NODES, program_from_tree
from unsatz_jax.worlds.card import Public
from unsatz_jax.worlds.family import check_interface, parse_for

MAX_STATES, MAX_PARAMETERS = 12, 32
_STATEMENT = re.compile(r"^\s*(param|const|input|output|state|jump|observe)\b|(?<![<>!=])=(?!=)")


def read_answer(public: Public, answer: object) -> Program:
    """Its errors draw on the public card alone, so a player may see them."""
    names = [readout.name for readout in public.readouts]
    if isinstance(answer, str):
        program = parse_for(public, _naming_readouts(standardise(answer), names))
        _check_size(program)
    else:
        program = program_from_tree(answer)
        if set(program.outputs) != set(names):
            raise DataError(f"outputs must be exactly the readouts: {', '.join(names)}")
    check_interface(public, program)
    return program


def _naming_readouts(text: str, names: list[str]) -> str:
    """A lone readout may be left out before the last expression. Any other must be named."""
    try:
        code = without_comments(text).rstrip("; \t\n")
    except Fault:
        return text  # the parser shows where
    last = max(code.rfind(";"), code.rfind("\n")) + 1
    missing = [name for name in names if not re.search(rf"\bd?{name}(?!\w)", code)]
    if len(names) == 1 and missing and code and not _STATEMENT.search(code[last:]):
        return f"{text[:last]}{names[0]} = {text[last:]}"
    for name in missing:
        raise DataError(f"the readout {name} is not predicted. Write {name} = ...")
    return text


def _check_size(program: Program) -> None:
    parts = [definition.expression for definition in program.definitions]
    parts += [part for s in program.states for part in (s.differential or s.drift, s.initial or 0.0)]
    parts += [observation.sd or 0.0 for observation in program.observations]
    if next(islice((node for part in parts for node in walk(part)), MAX_TREE_NODES, None), None) is not None:
        raise DataError(f"an answer has at most {MAX_TREE_NODES:,} nodes")
    if max(len(program.states), len(program.increments)) > MAX_STATES or len(program.params) > MAX_PARAMETERS:
        raise DataError(f"an answer has at most {MAX_STATES} states, as many noises, and {MAX_PARAMETERS} parameters")
