"""The instruction set: each operator as a JAX function, with its partial derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from unsatz_jax.language.operators import COMPARISONS, OPERATORS, Operator


@dataclass(frozen=True)
class Instruction:
    name: str
    arity: int
    function: Callable[..., Array]
    domain: Callable[..., Any] | None = None

    def value(self, *args: Array) -> Array:
        result = self.function(*args)
        return result if self.domain is None else jnp.where(self.domain(*args), result, jnp.nan)

    def partials(self, *args: Array) -> list[Array]:
        """The partial derivatives, with zero in place of any that is not finite.

        That keeps NaN out of the derivative of a `where` whose other branch is undefined, and out of
        that of sqrt(x) where x is zero whatever the parameters are.
        """

        def partial(i: int) -> Array:
            def along(x: Array) -> Array:
                return self.function(*args[:i], x, *args[i + 1 :])

            slope: Array = jax.jvp(along, (args[i],), (jnp.ones_like(args[i]),))[1]
            return jnp.where(jnp.isfinite(slope), slope, 0.0)

        return [partial(i) for i in range(self.arity)]

    @cached_property
    def differentiable(self) -> Callable[..., Array]:
        """`value`, on which JAX's own transformations use `partials`."""
        function = jax.custom_jvp(lambda *args: self.value(*args))

        @function.defjvp
        def _(args: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Any]:
            return function(*args), sum(p * t for p, t in zip(self.partials(*args), tangents, strict=True))

        return function


def _from_operator(operator: Operator) -> Instruction:
    assert operator.jax is not None
    function = attrgetter(operator.jax)(jax)
    if operator.name in COMPARISONS.values():
        return Instruction(
            operator.name, 2, lambda a, b: function(a, b).astype(a.dtype), lambda a, b: (a == a) & (b == b)
        )
    return Instruction(operator.name, operator.arity or 2, function, operator.domain)


_FUSED = (
    Instruction("multiply_add", 3, lambda a, b, c: c + a * b),
    Instruction("multiply_subtract", 3, lambda a, b, c: c - a * b),
)
_CHEAP = ("add", "subtract", "multiply", "negate")
_COMMON = (*_CHEAP, "divide", "power", "sqrt", "exp", "log", "sin", "cos", "tanh")

#: An opcode is a position in this list. The common ones come first, so a kernel can leave out the rest.
INSTRUCTIONS = (
    *_FUSED,
    *(_from_operator(OPERATORS[name]) for name in _COMMON),
    *(_from_operator(op) for op in OPERATORS.values() if op.jax and op.name not in _COMMON),
)
CHEAP_INSTRUCTIONS = len(_FUSED) + len(_CHEAP)
COMMON_INSTRUCTIONS = len(_FUSED) + len(_COMMON)
OPCODES = {instruction.name: opcode for opcode, instruction in enumerate(INSTRUCTIONS)}


def apply_differentiably(name: str, *args: Any) -> Array:
    return INSTRUCTIONS[OPCODES[name]].differentiable(*jnp.broadcast_arrays(*(jnp.asarray(x, float) for x in args)))
