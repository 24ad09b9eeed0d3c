"""Replaying a recorded mutation on a program."""

from dataclasses import replace
from functools import lru_cache

from unsatz_jax.errors import DataError
from unsatz_jax.language.expression import Expression, call, replaced
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Program, State
from unsatz_jax.language.syntax import read_lone_expression
from unsatz_jax.worlds.card import Mutation


@lru_cache(maxsize=16)
def apply_mutation(program: Program, mutation: Mutation) -> Program:
    before, after, found = (
        mutation.before and read_lone_expression(mutation.before),
        read_lone_expression(mutation.after),
        0,
    )
    if not (mutation.before or mutation.target):
        raise DataError("a mutation needs a target, or the part that it replaces (before), or both")

    def changed(site: str | None, expression: Expression) -> Expression:
        nonlocal found
        if mutation.target not in (None, site):
            return expression
        old = expression if before in (None, "") else before
        assert old is not None
        expression, count = replaced(expression, old, replaced(after, "_", old)[0])
        found += count
        return expression

    def changed_state(state: State) -> State:
        drift, noise = changed(state.name, state.drift), [(name, changed(name, size)) for name, size in state.noise]
        terms = [call("multiply", size, name) for name, size in [("dt", drift), *noise]]
        initial = None if state.initial is None else changed(None, state.initial)
        return replace(state, drift=drift, differential=call("add", *terms) if noise else None, initial=initial)

    definitions = tuple(replace(d, expression=changed(d.name, d.expression)) for d in program.definitions)
    program = replace(program, definitions=definitions, states=tuple(map(changed_state, program.states)))
    if found != mutation.occurrences:
        raise DataError(
            f"{mutation.before or 'the target'} occurs {found} time(s) in {mutation.target or 'the law'}, not "
            f"{mutation.occurrences}. It must be a whole term, factor, argument or name."
        )
    return parse(f"{program}{mutation.declares}", units=False).settled()
