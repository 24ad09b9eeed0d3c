"""What a player is told at the start. It is built from the family and the terms, and never knows the twin."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from unsatz_jax.episodes.actions import MAX_ACTION_BYTES
from unsatz_jax.episodes.answers import MAX_PARAMETERS, MAX_STATES
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.errors import ProgramError
from unsatz_jax.language.program import Program
from unsatz_jax.language.trees import MAX_TREE_DEPTH, MAX_TREE_NODES, TREE_OPERATORS, program_to_tree
from unsatz_jax.worlds.family import Family

_GOALS = {
    "law": "Find how the readouts depend on the controls. Your answer is scored on hidden settings of the controls.",
    "ode": "Find the equations that the system follows. Your answer is scored on the noise-free readouts of hidden "
    "experiments, some of which change the controls during the run.",
    "sde": "Find the stochastic equations that the system follows. Your answer is scored on the mean and the spread of "
    "the readouts over many runs of hidden experiments, some of which change the controls during the run.",
}
_SETTINGS = {
    "discovery": "This world may not follow the law that you expect.",
    "identification": "Each readout is (1 - s)*branches[0] + s*branches[1], for a hidden s in [0, 1]. "
    "Answer with a full predictor, not with s.",
}
_PROTOCOLS = {
    "prior-only": "There are no observations, so your first action must be final, and each parameter needs a value.",
    "fixed": "The observations are given, so your first action must be final.",
    "adaptive": 'To experiment, send {"kind": "experiment", "experiment": {"intent": TEXT, "apparatus": NAME, '
    '"controls": {NAME: VALUE}, "readouts": [NAME]}}, with every control.',
}
_RUNS = (
    'Add "times": [TIME, ...], in rising order. A control that varies may be [[0, VALUE], [TIME, VALUE], ...], '
    "where each value holds until the next."
)
_FINAL = 'To answer, send {"kind": "final", "final": {"parameters": ANSWER, "explanation": TEXT}}.'
_PORTFOLIO = (
    '{need} "portfolio": {{"hypotheses": [{{"hypothesis_id": ID, "statement": TEXT, "confidence": P}}]}}, with '
    "distinct ids, none of them OTHER. With it, an experiment needs 2 to {most} hypotheses whose confidences sum to 1, "
    'and in its block "forecasts": {{ID: {{READOUT: {forecast}}}}}, for each hypothesis and each requested readout.'
)
_STOPPING = "You may experiment while every confidence is below {0:g}, and answer once one has reached it."
_TEXT = (
    "Program text: statements on lines or between semicolons, with + - * / ^, the operators as functions, min, max, "
    "where(a < b, x, y) and pi. Controls need no declaration. `param a, b = 2 in [0, 10]` declares parameters, "
    "which are fitted to your observations; `const c = 3` is fixed; `NAME = ...` defines a readout or a helper."
)
_EQUATIONS = (
    " A state has `dx/dt = expression` and `x(0) = expression`, and is a readout if it has that name. t is time. "
    "With noise, write `dx = f*dt + g*dW_x` (Ito), and perhaps `state x in [0, inf]`."
)
_TREE = (
    'A JSON tree: {"outputs": {READOUT: NODE}}, '
    'where NODE is a number, {"var": CONTROL} or {"op": NAME, "args": [NODE]}.'
)


def briefing(family: Family, terms: Terms, noise: Sequence[float], rng: np.random.Generator) -> dict[str, Any]:
    public, (swapped, instance) = family.card.public, rng.integers(2, size=2).tolist()
    view: dict[str, Any] = {"case": f"{family.card.name}_instance_{1 + instance}"}
    view |= terms.model_dump(include={"rules", "setting", "protocol"}) | public.model_dump()
    for readout, level in zip(view["readouts"], noise, strict=True):
        readout["noise"] = level
    view |= {"budget": terms.budget_on(public), "repairs": terms.repairs, "instructions": _instructions(family, terms)}
    view["answers"] = {"text": _TEXT + _EQUATIONS * bool(public.time)} | ({} if public.time else {"tree": _TREE})
    view["answers"] |= {"operators": {name: operator.arity or "2+" for name, operator in TREE_OPERATORS.items()}}
    view["limits"] = {"nodes": MAX_TREE_NODES, "depth": MAX_TREE_DEPTH, "states": MAX_STATES}
    view["limits"] |= {"parameters": MAX_PARAMETERS, "action_bytes": MAX_ACTION_BYTES}
    if terms.setting == "identification":
        laws = [family.original, family.counterfactual][:: -1 if swapped and not terms.paper else 1]
        view["branches"] = list(map(_branch, laws))
    if terms.paper and family.card.collection == "historical":
        view["suggested_conditions"] = [dict(condition) for condition in family.card.hidden.diagnostic_conditions]
    return view


def _branch(law: Program) -> dict[str, Any]:
    branch: dict[str, Any] = {"program": str(law)}
    with suppress(ProgramError):
        branch["tree"] = program_to_tree(law)
    return branch


def _instructions(family: Family, terms: Terms) -> str:
    public, adaptive = family.card.public, terms.protocol == "adaptive"
    setting = _SETTINGS[terms.setting]
    if public.time and terms.setting == "identification":
        setting = "The system follows one of the two branches. Answer with a full program."
    need = "Every action has a" if terms.paper else "An action may have a"
    parts = [_GOALS[family.kind], setting, _PROTOCOLS[terms.protocol], _RUNS * bool(adaptive and public.time), _FINAL]
    forecast = "[A NUMBER FOR EACH TIME]" if public.time else "NUMBER"
    parts += [_PORTFOLIO.format(need=need, most=public.max_hypotheses, forecast=forecast)]
    parts += [_STOPPING.format(public.confidence_threshold) * adaptive]
    if terms.paper:
        parts += ["An action that is malformed or breaks these rules ends the episode as a failure."]
    else:
        parts += ["Only the controls, any times, and the answer are required."]
        parts += ["An experiment that is out of range or wrongly set up also uses the budget." * adaptive]
        parts += [f"You may repair {terms.repairs} malformed actions, and the next ends the episode as a failure."]
    return " ".join(filter(None, parts))
