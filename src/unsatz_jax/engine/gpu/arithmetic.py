"""JAX's elementwise primitives on single numbers, as LLVM instructions."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

FLAG, BYTE, INDEX, LONG, DOUBLE = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
_TYPES = {"bool": FLAG, "int32": INDEX, "int64": LONG, "float64": DOUBLE}

#: Those that NVIDIA's libdevice has under the same name.
_LIBRARY = {
    *("exp", "expm1", "log", "log1p", "log2", "pow", "cbrt", "erf", "erfc", "atan2"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# The builder's methods, for floats and for the rest.
_BINARY = {
    "add": ("fadd", "add"), "add_any": ("fadd", "add"), "sub": ("fsub", "sub"), "mul": ("fmul", "mul"),
    "div": ("fdiv", "sdiv"), "rem": ("", "srem"), "and": ("", "and_"), "or": ("", "or_"), "xor": ("", "xor"),
}  # fmt: skip


def type_of(dtype: Any) -> Any:
    return _TYPES[np.dtype(dtype).name]


def cost_of(primitive: str) -> int:
    """Roughly, in instructions."""
    return 30 if primitive in _LIBRARY else 10 if primitive in ("div", "rem", "sqrt", "rsqrt") else 1


def call(b: Any, name: str, result: Any, *args: Any) -> Any:
    """Call a function that is defined elsewhere."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return b.call(b.module.globals.get(name) or ir.Function(b.module, signature, name), args)


def apply(b: Any, primitive: str, *args: Any, **params: Any) -> Any:
    is_float = args[0].type == DOUBLE
    if primitive in _LIBRARY or (primitive == "rem" and is_float):
        return call(b, f"__nv_{primitive.replace('rem', 'fmod')}", DOUBLE, *(converted(b, x, DOUBLE) for x in args))
    if primitive in _BINARY:
        return getattr(b, _BINARY[primitive][not is_float])(*args, flags=["contract"] * is_float)
    if primitive in _COMPARISONS:
        floats = b.fcmp_unordered if primitive == "ne" else b.fcmp_ordered
        compare = floats if is_float else b.icmp_unsigned if args[0].type == FLAG else b.icmp_signed
        return compare(_COMPARISONS[primitive], *args)
    return _COMPOSED[primitive](b, *args, **params)


def converted(b: Any, x: Any, to: Any) -> Any:
    if x.type == to:
        return x
    if to == FLAG:
        return apply(b, "ne", x, x.type(0))
    if x.type == DOUBLE:
        return call(b, f"llvm.fptosi.sat.{to}.f64", to, x)
    if to == DOUBLE:
        return (b.uitofp if x.type == FLAG else b.sitofp)(x, to)
    return (b.zext if x.type == FLAG else b.sext if x.type.width < to.width else b.trunc)(x, to)


def _extreme(comparison: str) -> Callable[..., Any]:
    def extreme(b: Any, x: Any, y: Any) -> Any:
        wins = apply(b, comparison, x, y)
        return b.select(b.or_(wins, apply(b, "ne", x, x)) if x.type == DOUBLE else wins, x, y)

    return extreme


def _intrinsic(name: str) -> Callable[..., Any]:
    return lambda b, x, **_: call(b, f"llvm.{name}.f64", DOUBLE, x)


def _select(b: Any, which: Any, first: Any, *others: Any) -> Any:
    for i, other in enumerate(others, 1):
        first = b.select(apply(b, "eq", which, which.type(i)), other, first)
    return first


def _integer_power(b: Any, x: Any, y: int) -> Any:
    product = reduce(lambda p, q: apply(b, "mul", p, q), [x] * abs(y)) if y else x.type(1)
    return apply(b, "div", x.type(1), product) if y < 0 else product


def _polynomial(b: Any, x: Any, *coefficients: Any, **_: Any) -> Any:
    return reduce(lambda higher, own: apply(b, "add", apply(b, "mul", higher, x), own), reversed(coefficients))


def _sign(b: Any, x: Any) -> Any:
    return b.select(apply(b, "gt", x, x.type(0)), x.type(1), b.select(apply(b, "lt", x, x.type(0)), x.type(-1), x))


_COMPOSED: dict[str, Callable[..., Any]] = {
    "max": _extreme("gt"),
    "min": _extreme("lt"),
    "clamp": lambda b, low, x, high: apply(b, "min", apply(b, "max", x, low), high),
    "neg": lambda b, x: b.fneg(x) if x.type == DOUBLE else b.neg(x),
    "not": lambda b, x: b.not_(x),
    "abs": lambda b, x: _intrinsic("fabs")(b, x) if x.type == DOUBLE else apply(b, "max", x, b.neg(x)),
    "sign": _sign,
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "round": lambda b, x, rounding_method: _intrinsic("roundeven" if rounding_method else "round")(b, x),
    "sqrt": _intrinsic("sqrt"),
    "rsqrt": lambda b, x, **_: apply(b, "div", DOUBLE(1), apply(b, "sqrt", x)),
    "square": lambda b, x: apply(b, "mul", x, x),
    "one_minus_square": lambda b, x, **_: b.fmul(b.fadd(DOUBLE(1), x), b.fsub(DOUBLE(1), x)),
    "integer_pow": _integer_power,
    "is_finite": lambda b, x: apply(b, "lt", apply(b, "abs", x), DOUBLE(np.inf)),
    "polynomial": _polynomial,
    "bitcast_convert_type": lambda b, x, new_dtype: b.bitcast(x, type_of(new_dtype)),
    "select_n": _select,
    "convert_element_type": lambda b, x, new_dtype, **_: converted(b, x, type_of(new_dtype)),
}
ELEMENTWISE = {*_LIBRARY, *_COMPARISONS, *_BINARY, *_COMPOSED}
