"""Splitting the right side of `dX = …` into its drift and its noise coefficients."""

from unsatz_jax.language.expression import Call, Expression, call, joined, names_in, walk
from unsatz_jax.language.limits import MAX_NODES


class NotLinear(Exception):
    """A right side that is not a sum of terms with one differential each."""


def is_differential_name(name: str) -> bool:
    return name == "dt" or (name.startswith("dW_") and len(name) > 3)


def has_differential(expression: Expression) -> bool:
    return any(map(is_differential_name, names_in(expression)))


def coefficients(expression: Expression) -> dict[str, Expression]:
    """The coefficient of `dt` and of each Wiener increment, in order of first use."""
    if not has_differential(expression):
        raise NotLinear("a term has neither dt nor an increment. Multiply each drift term by dt.")
    if not isinstance(expression, Call):
        return {str(expression): 1.0}
    operator, args = expression.operator, expression.args
    if operator == "add":
        terms: dict[str, list[Expression]] = {}
        for arg in args:
            for name, coefficient in coefficients(arg).items():
                terms.setdefault(name, []).append(coefficient)
        return {name: joined("add", parts) for name, parts in terms.items()}
    carriers = [i for i, arg in enumerate(args) if has_differential(arg)]
    if operator == "multiply" and len(carriers) == 1:
        (i,) = carriers
        inside = coefficients(args[i])
        if len(inside) * sum(1 for arg in args[:i] + args[i + 1 :] for _ in walk(arg)) > MAX_NODES:
            raise NotLinear(f"multiplying out the increments passes the limit of {MAX_NODES:,} nodes")
        return {
            name: joined("multiply", [*args[:i], *([] if inner == 1.0 else [inner]), *args[i + 1 :]])
            for name, inner in inside.items()
        }
    if operator in ("negate", "divide") and carriers == [0]:
        return {name: call(operator, inner, *args[1:]) for name, inner in coefficients(args[0]).items()}
    raise NotLinear(
        "it must be linear in dt and the increments, as in dx = f*dt + g*dW_x. "
        "An increment already has the size sqrt(dt)."
    )
