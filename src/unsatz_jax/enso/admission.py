"""Which programs the exam can run. An agent gets a copy of this file, so it imports only the language."""

from dataclasses import replace

from unsatz_jax.enso.variables import NAMES
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Program, Variable, suggestion

SUBSTEPS = "substeps"
MAX_STATES = 40
MAX_SUBSTEPS = 100
MAX_DRAWS = 400  # substeps × increments; the free run holds 2.2 MB of noise for each


def in_exam_order(program: Program) -> Program:
    """The program with the five states first, which also orders its noises. Refuses what the exam cannot run."""
    states = {state.name: state for state in program.states}
    for name in (name for name in NAMES if name not in states):
        near = suggestion(name, states.keys() - NAMES).removeprefix(" Did you mean ").removesuffix("?")
        cure = f" Rename {near} to {name}." if near else ""
        raise DataError(f"an ENSO model has the states {', '.join(NAMES)}, and this one has no {name}.{cure}")
    if program.inputs or program.jumps:
        raise DataError("an ENSO model runs freely, so it has no inputs and no jumps")
    if len(states) > MAX_STATES:
        raise DataError(f"an ENSO model has at most {MAX_STATES} states, and this one has {len(states)}")
    return replace(program, states=(*(states.pop(name) for name in NAMES), *states.values()))


def substeps_of(program: Program) -> int:
    count = next((v.value or 0 for v in program.consts + program.params if v.name == SUBSTEPS), 1)
    if count not in range(1, MAX_SUBSTEPS + 1) or any(d.name == SUBSTEPS for d in program.definitions):
        raise DataError(f"ask for substeps with const {SUBSTEPS} = N, a whole number from 1 to {MAX_SUBSTEPS}")
    if count * len(program.increments) > MAX_DRAWS:
        raise DataError(f"substeps times noises is {count * len(program.increments):g}, past the limit of {MAX_DRAWS}")
    return int(count)


def value_of(parameter: Variable) -> float:
    if parameter.value is None:
        raise DataError(f"the parameter {parameter.name} has no value. Write param {parameter.name} = ...")
    return parameter.value
