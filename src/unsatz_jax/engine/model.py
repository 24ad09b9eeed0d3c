"""A program as an equinox module, for use under the caller's own `jit`, `vmap` and `grad`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from unsatz_jax.engine.instructions import INSTRUCTIONS
from unsatz_jax.engine.ode import scales
from unsatz_jax.engine.tape import Lowered, Section, lower_to_tape
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Program, suggestion

Inputs = Mapping[str, ArrayLike] | None


@lru_cache(maxsize=64)
def _lowered(program: Program) -> Lowered:
    return lower_to_tape(program, program.outputs, noise=True)


class Model(eqx.Module):
    """Straight-line JAX code for one program. Its only leaves are `params`.

    A state vector `y` has the states on its first axis, in the order of their equations. `inputs` maps
    each input's name to its value, and is what diffrax passes as `args`. Everything broadcasts.
    """

    params: dict[str, Array]
    program: Program = eqx.field(static=True)

    def __call__(self, t: ArrayLike, y: ArrayLike, inputs: Inputs = None) -> Array:
        """The drift, dy/dt."""
        return self._per_state(Section.DRIFT, t, y, inputs)

    def diffusion(self, t: ArrayLike, y: ArrayLike, inputs: Inputs = None) -> Array:
        """The noise coefficients, [state, increment], in the order of `program.increments`."""
        states, increments = len(self.program.states), len(self.program.increments)
        registers = _lowered(self.program).tape.diffusion[:states, :increments].ravel()
        values = _stacked(self._run(Section.NOISE, registers, t, y, inputs), y)
        return values.reshape(states, increments, *values.shape[1:])

    def initial_state(self, inputs: Inputs = None) -> Array:
        """The declared initial values. A state of an SDE that has none starts at zero."""
        for state in self.program.states:
            if state.initial is None and self.program.kind == "ode":
                raise DataError(
                    f"the state {state.name} has no initial value. Write {state.name}(0) = ..., or pass y0."
                )
        return self._per_state(Section.START, self.program.t0 or 0.0, jnp.zeros(len(self.program.states)), inputs)

    def outputs(self, inputs: Inputs = None, t: ArrayLike = 0.0, y: ArrayLike | None = None) -> dict[str, Array]:
        """The outputs by name. A law needs only its inputs."""
        values = self._run(Section.ROW, _lowered(self.program).tape.readouts, t, y, inputs)
        return dict(zip(self.program.outputs, values, strict=True))

    def solve(self, ts: ArrayLike, y0: ArrayLike | None = None, inputs: Inputs = None, **options: Any) -> Array:
        """The states of an ODE with constant inputs, [time, state]. `options` go to `diffrax.diffeqsolve`.

        `y0` is the state at `ts[0]`; without it the run starts from the declared initial values.
        """
        if not self.program.states or self.program.increments or self.program.jumps:
            raise DataError("solve is for ODEs without jumps. Use simulate, or give diffrax the model's terms.")
        ts, timing = jnp.asarray(ts, float), _lowered(self.program).timing
        t0, y0 = (self.program.t0 or 0.0, self.initial_state(inputs)) if y0 is None else (ts[0], jnp.asarray(y0, float))
        longest_step = timing.longest_step(jax.lax.stop_gradient(ts[-1] - t0), jnp)
        controller: Any = diffrax.PIDController(1e-8, 1e-14 * jax.lax.stop_gradient(scales(y0)), dtmax=longest_step)
        if timing.switches:
            controller = diffrax.ClipStepSizeController(controller, jump_ts=jnp.array(timing.switches))
        defaults: dict[str, Any] = {
            "solver": diffrax.Tsit5(),
            "t0": t0,
            "t1": ts[-1],
            "dt0": None,
            "y0": y0,
            "max_steps": 2**14,
        }
        defaults |= {"saveat": diffrax.SaveAt(ts=ts), "stepsize_controller": controller}
        states: Array = diffrax.diffeqsolve(diffrax.ODETerm(self), args=inputs, **(defaults | options)).ys
        return states

    def with_params(self, values: Mapping[str, ArrayLike]) -> Model:
        for name in values.keys() - self.params.keys():
            raise DataError(f"the program has no parameter {name}.{suggestion(name, self.params)}")
        return replace(self, params=self.params | {name: jnp.asarray(value, float) for name, value in values.items()})

    def _per_state(self, section: Section, t: ArrayLike, y: ArrayLike, inputs: Inputs) -> Array:
        registers = _lowered(self.program).tape.results[section, : len(self.program.states)]
        return _stacked(self._run(section, registers, t, y, inputs), y)

    def _run(self, section: Section, wanted: Any, t: ArrayLike, y: ArrayLike | None, inputs: Inputs) -> list[Array]:
        """Trace the instructions that the wanted registers need."""
        _require_float64()
        lowered, states = _lowered(self.program), self.program.states
        shape, tape = lowered.shape, lowered.tape
        if states and (y is None or jnp.shape(jnp.asarray(y))[:1] != (len(states),)):
            raise DataError(
                f"y needs the {len(states)} state(s) on its first axis: {', '.join(s.name for s in states)}"
            )
        lines = [
            line for part in sorted({Section.START, section}) for line in tape.code[part, : tape.lengths[part]].tolist()
        ]
        needed, kept = set(np.asarray(wanted).tolist()), []
        for opcode, destination, *sources in reversed(lines):
            if destination in needed:
                sources = sources[: INSTRUCTIONS[opcode].arity]
                needed = needed - {destination} | set(sources)
                kept.append((INSTRUCTIONS[opcode], destination, sources))

        given: dict[int, Any] = {0: t, **dict(enumerate(jnp.asarray(y) if states else (), 1))}
        given |= {shape.first_param + i: self.params[name] for i, name in enumerate(lowered.params)}
        for register, variable in enumerate(self.program.inputs, shape.first_feed):
            if register in needed:
                if inputs is None or variable.name not in inputs:
                    raise DataError(f'the input {variable.name} needs a value: pass {{"{variable.name}": ...}}')
                given[register] = inputs[variable.name]
        registers = {i: jnp.asarray(given.get(i, tape.numbers[i]), float) for i in needed}
        for instruction, destination, sources in reversed(kept):
            registers[destination] = instruction.differentiable(*jnp.broadcast_arrays(*(registers[i] for i in sources)))
        return [registers[int(register)] for register in wanted]


def _stacked(values: list[Array], y: ArrayLike) -> Array:
    shape = jnp.broadcast_shapes(jnp.asarray(y).shape[1:], *(value.shape for value in values))
    return jnp.stack([jnp.broadcast_to(value, shape) for value in values]) if values else jnp.zeros((0, *shape))


def _require_float64() -> None:
    if not jax.config.jax_enable_x64:
        raise UnsatzError('a lowered model computes in float64. First call jax.config.update("jax_enable_x64", True).')


def lower(program: Program | str, params: Mapping[str, ArrayLike] | None = None) -> Model:
    """The program as a `Model`. `params` gives values to parameters, in place of any that are declared."""
    _require_float64()
    program = parse(program) if isinstance(program, str) else program
    for parameter in program.params:
        if parameter.value is None and parameter.name not in (params or {}):
            raise DataError(f"the parameter {parameter.name} has no value. Declare one, or pass it in params.")
    declared = {p.name: jnp.asarray(p.value or 0.0, float) for p in program.params}
    return Model(declared, program).with_params(params or {})
