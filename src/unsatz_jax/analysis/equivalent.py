"""Whether two programs, given as texts or files, are equivalent."""

import json
from collections.abc import Sequence

from unsatz_jax.data.files import read_text
from unsatz_jax.data.programs import ProgramLike, load_program
from unsatz_jax.errors import DataError, ProgramError
from unsatz_jax.language import equivalence
from unsatz_jax.language.program import Program, suggestion
from unsatz_jax.language.trees import program_from_tree


def equivalent(
    first: ProgramLike,
    second: ProgramLike,
    *,
    ranges: equivalence.Ranges | None = None,
    compared: Sequence[str] | None = None,
    seconds: float = 2.0,
    tolerance: float = 0.05,
) -> equivalence.Equivalence:
    """Compare two programs: each a `Program`, its text, a `.uz` file, or a `.json` file that holds a tree.

    `ranges` overrides the declared ranges, and `compared` names the outputs or states to compare. The answer comes
    within `seconds`. `tolerance` is the relative gap allowed between the constants of programs of the same form.
    """
    programs = _load(first), _load(second)
    known = [name for p in programs for name in (*(v.name for v in p.inputs + p.params), *p.predicted)]
    for name in sorted((ranges or {}).keys() - {"t", *known}):
        raise DataError(f"ranges: neither program has an input, parameter or state {name}.{suggestion(name, known)}")
    compared = [compared] if isinstance(compared, str) else compared
    return equivalence.equivalent(*programs, ranges=ranges, compared=compared, seconds=seconds, tolerance=tolerance)


def _load(source: ProgramLike) -> Program:
    if isinstance(source, Program) or "\n" in str(source) or not str(source).lower().endswith(".json"):
        return load_program(source)
    try:
        tree = json.loads(read_text(source))
    except (ValueError, RecursionError) as error:
        raise DataError(f"cannot read {source}: it is not JSON ({error})") from None
    try:
        return program_from_tree(tree)
    except ProgramError as error:
        error.args = (f"{source}: {error}",)
        raise
