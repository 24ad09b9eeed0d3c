"""A jaxpr as plain lists of steps, with calls written out and unused work dropped."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Literal

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}
_BODIES = {"while": ("cond_jaxpr", "body_jaxpr"), "scan": ("jaxpr",)}


@dataclass(frozen=True, eq=False)
class Name:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    constant: Any = None


class Step(NamedTuple):
    primitive: str
    inputs: list[Name]
    outputs: list[Name]
    params: dict[str, Any]
    bodies: list[Body]


class Body(NamedTuple):
    inputs: list[Name]
    steps: list[Step]
    outputs: list[Name]


def flattened(jaxpr: Any) -> Body:
    inputs = [Name(aval.shape, aval.dtype) for aval in jaxpr.in_avals]
    steps: list[Step] = []
    outputs = _write_out(jaxpr, inputs, steps)
    needed, kept = set(outputs), []
    for step in reversed(steps):
        if needed.intersection(step.outputs):
            needed.update(step.inputs)
            kept.append(step)
    return Body(inputs, kept[::-1], outputs)


def _write_out(closed: Any, inputs: list[Name], steps: list[Step]) -> list[Name]:
    jaxpr = closed.jaxpr
    names = dict(zip(jaxpr.invars, inputs, strict=True))
    names |= {var: _constant(var, value) for var, value in zip(jaxpr.constvars, closed.consts, strict=True)}

    def named(atoms: Any) -> list[Name]:
        return [_constant(atom, atom.val) if isinstance(atom, Literal) else names[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        primitive, params, operands = equation.primitive.name, equation.params, named(equation.invars)
        if primitive == "optimization_barrier" or params.get("name") == "copied":  # hints to the CPU's compiler
            results = operands
        elif primitive in _CALLS:
            results = _write_out(params[_CALLS[primitive]], operands, steps)
        else:
            results = [Name(var.aval.shape, var.aval.dtype) for var in equation.outvars]
            bodies = params.get("branches") or [params[key] for key in _BODIES.get(primitive, ())]
            steps.append(Step(primitive, operands, results, params, [flattened(body) for body in bodies]))
        names.update(zip(equation.outvars, results, strict=True))
    return named(jaxpr.outvars)


def _constant(atom: Any, value: Any) -> Name:
    return Name(atom.aval.shape, atom.aval.dtype, np.asarray(value, atom.aval.dtype))
