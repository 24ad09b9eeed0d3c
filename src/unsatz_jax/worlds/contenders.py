"""The programs that a world's budget is measured with: its true structure, generic fits, and rival baselines."""

from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from unsatz_jax.discovery.baselines import Baseline, freed, generate_baselines
from unsatz_jax.discovery.forms import rewritten, sides
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.language.expression import Expression
from unsatz_jax.language.program import Program, Variable
from unsatz_jax.worlds.family import Family
from unsatz_jax.worlds.hidden_test import HiddenTest, readout_names
from unsatz_jax.worlds.trials import Floats, run_values

_GENERIC = ("constant", "polynomial", "power_law")
_ALL_GENERIC = 10_000
_INDEPENDENT = 1e-11  # the share of a parameter's squared effect that the others must leave unexplained


class Cast(NamedTuple):
    """What both twins of a family face."""

    textbook: list[Baseline]  # as it is, and refitted
    generic: list[Baseline]
    rivals: list[Baseline]
    samples: dict[str, Floats]  # typical values of the controls and the states


def _names(law: Program) -> list[str]:
    return [item.name for items in (law.params, law.consts, law.inputs, law.states, law.definitions) for item in items]


def structure(law: Program) -> Program:
    """The law with all that a player must fit as parameters: its constants, and numbers that are no multiple of 1/2."""
    taken, added = set(_names(law)), []
    names = (name for i in count(1) if (name := f"n{i}") not in taken)

    def loosened(node: Expression) -> Expression:
        if not isinstance(node, float) or (2 * node).is_integer():
            return node
        added.append(Variable(next(names), node))
        return added[-1].name

    definitions = tuple(replace(d, expression=rewritten(d.expression, loosened)) for d in law.definitions)
    states = tuple(replace(s, drift=rewritten(s.drift, loosened)) for s in law.states)
    program = freed(replace(law, definitions=definitions, states=states))
    return replace(program, params=(*program.params, *added))


def astray(theta: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Starts well off the values, [parameter, 1]. From those, a parameter that the data leave open would stay right."""
    starts: Floats = theta * rng.uniform(1.3, 1.6, (len(theta), count)) ** rng.choice([-1, 1], (len(theta), count))
    return starts


def independent(curvature: Floats) -> list[int]:
    """The parameters to keep, without those that others can stand in for. They would distort a BIC."""
    sizes = np.sqrt(np.diag(curvature))
    kept = set(np.flatnonzero(sizes == 0).tolist())  # the place of a step has no slope, and yet is a parameter
    rest = curvature / (sizes := np.where(sizes > 0, sizes, 1.0)) / sizes[:, None]
    while len(kept) < len(rest) and rest.diagonal().max() > _INDEPENDENT:
        kept.add(i := int(rest.diagonal().round(14).argmax()))
        rest = rest - np.outer(rest[i], rest[i]) / rest[i, i]
    return sorted(kept)


def identified(program: Program, theta: Floats, curvature: Floats) -> Program:
    """The program at `theta`, where only the independent parameters are not constants."""
    kept = independent(curvature)
    fitted = [Variable(parameter.name, float(value)) for parameter, value in zip(program.params, theta, strict=True)]
    params = tuple(parameter for i, parameter in enumerate(fitted) if i in kept)
    return replace(program, params=params, consts=(*program.consts, *(p for p in fitted if p not in params)))


@lru_cache(maxsize=4)
def cast_of(family: Family, rivals: int, seed: int) -> Cast:
    """Nothing here reads the Counterfactual. A system's baselines get the textbook's states and initial values."""
    law, trials = family.original.without_noise(), HiddenTest.drawn(family.worlds[0], np.random.default_rng(0)).trials
    samples = {name: trials.inputs[name][trials.samples] for name in family.domain.names}
    states = [state.name for state in law.states]
    if states:
        samples |= dict(zip(states, run_values(law, states, trials)[..., 0], strict=True))
        starting = law.uses(s.initial or 0.0 for s in law.states) - law.uses(s.drift for s in law.states)
        read = {name: values for name, values in samples.items() if name not in starting}
        # Its inputs are only the names that a new parameter must not take.
        interface = Interface(tuple(_names(law)), tuple(states), read, dynamic=True)
    else:
        interface = Interface(tuple(family.domain.names), tuple(readout_names(family)), samples)

    def completed(baseline: Baseline) -> Baseline:
        own = baseline.program
        if not states or baseline.kind in ("textbook", "neighbour"):
            return baseline
        drifts = tuple(replace(ours, drift=theirs.drift) for ours, theirs in zip(law.states, own.states, strict=True))
        return baseline._replace(program=replace(law, params=own.params, states=drifts))

    def variables(program: Program) -> set[str]:
        return program.uses(side for _, side in sides(program)) & samples.keys()

    generic = []
    for kind in _GENERIC:
        found = generate_baselines(interface, _ALL_GENERIC, kinds=[kind])
        # One that leaves a variable out would know which of them matter.
        most = max((len(variables(baseline.program)) for baseline in found), default=0)
        generic += [completed(baseline) for baseline in found if len(variables(baseline.program)) == most]
    textbook = [Baseline("textbook", "textbook", law), Baseline("refitted textbook", "textbook", structure(law))]
    generic = [b._replace(id=f"{b.kind.replace('_', ' ')}, {len(b.program.params)} parameter(s)") for b in generic]
    others = generate_baselines(interface, rivals, given=law, seed=seed) if rivals else []
    return Cast(textbook, generic, list(map(completed, others)), samples)
