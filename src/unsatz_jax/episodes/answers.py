"""A player's answer, from a JSON tree or program text to a program that fits the card."""

from itertools import islice

from unsatz_jax.errors import DataError
from unsatz_jax.language.expression import walk
from unsatz_jax.language.program import Program
from unsatz_jax.language.trees import MAX_TREE_NODES, program_from_tree
from unsatz_jax.worlds.card import Public
from unsatz_jax.worlds.family import check_interface, parse_for

MAX_STATES, MAX_PARAMETERS = 12, 32


def read_answer(public: Public, answer: object) -> Program:
    """Its errors draw on the public card alone, so a player may see them."""
    names = [readout.name for readout in public.readouts]
    if isinstance(answer, str):
        bare = len(names) == 1 and "=" not in answer and answer.strip()
        program = parse_for(public, f"{names[0]} = {answer.strip()}" if bare else answer)
        _check_size(program)
    else:
        program = program_from_tree(answer)
        if set(program.outputs) != set(names):
            raise DataError(f"outputs must be exactly the readouts: {', '.join(names)}")
    check_interface(public, program)
    return program


def _check_size(program: Program) -> None:
    parts = [definition.expression for definition in program.definitions]
    parts += [part for s in program.states for part in (s.differential or s.drift, s.initial or 0.0)]
    parts += [observation.sd or 0.0 for observation in program.observations]
    if next(islice((node for part in parts for node in walk(part)), MAX_TREE_NODES, None), None) is not None:
        raise DataError(f"an answer has at most {MAX_TREE_NODES:,} nodes")
    if max(len(program.states), len(program.increments)) > MAX_STATES or len(program.params) > MAX_PARAMETERS:
        raise DataError(f"an answer has at most {MAX_STATES} states, as many noises, and {MAX_PARAMETERS} parameters")
