"""Single ODEs and laws by SciPy, and algebra by sympy."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import least_squares
from sharing import in_processes

STARTS = 64


def brusselator(z, _, a, b, c, d):
    x, y = z.tolist()
    net = d * x * x * y - b * x
    return a - c * x + net, -net


def epidemic(z, _, a, b, c, d):
    s, i, r = z.tolist()
    caught = a * s * i / (1 + d * i)
    return c * r - caught, caught - b * i, b * i - c * r


def ring(x, t, rates):
    flow = rates * x / (1 + x)
    return np.concatenate([flow[-1:], flow[:-1]]) - flow + 0.1 * (1 + np.sin(t) - x)


def solved(field, first, times, rates, rtol):
    return odeint(field, first, times, tuple(rates), rtol=rtol, atol=rtol, mxstep=5000)


def simulate(field, first, times, rates):
    """At a tolerance that gives LSODA about the error that unsatz has at its own."""
    return pd.DataFrame(solved(field, first, times, rates, 1e-10))


def _ode_descent(field, first, times, measured, bounds, start):
    def residuals(q):
        return np.fmin(np.abs(solved(field, first, times, np.exp(q).tolist(), 1e-8) - measured), 1e6).ravel()

    return 2 * least_squares(residuals, start, bounds=np.log(bounds), diff_step=1e-6, max_nfev=50).cost


def _starts(bounds, count):
    return np.random.default_rng(0).uniform(*np.log(bounds), (STARTS, count))


def fit_ode(field, first, times, measured, bounds):
    """The least sse over the starts, for four log parameters."""
    return min(in_processes(partial(_ode_descent, field, first, times, measured, bounds), _starts(bounds, 4)))


def inhibition(x, a, b, c):
    """A law's values, and their slopes in the log of each parameter."""
    excess = x * x / c
    share = 1 / (b + x + excess)
    y = a * x * share
    return y, lambda: [y, -b * y * share, excess * y * share]


def hill(x, a, b, c):
    share = 1 / (1 + (b / x) ** c)
    slope = a * c * share * (1 - share)
    return a * share, lambda: [a * share, -slope, slope * np.log(x / b)]


def _law_descents(law, x, y, starts):
    def descent(start):
        return least_squares(
            lambda q: law(x, *np.exp(q))[0] - y, start, lambda q: np.transpose(law(x, *np.exp(q))[1]()), method="lm"
        )

    with np.errstate(all="ignore"):
        return np.nanmin([2 * descent(start).cost for start in starts])


def fit_law(law, x, y, bounds):
    """MINPACK with exact slopes. It knows no bounds, which is faster, and harmless where the optimum is inside them."""
    return min(in_processes(partial(_law_descents, law, x, y), np.split(_starts(bounds, 3), 8)))


def parse(sides):
    import sympy

    return [sympy.parse_expr(side.replace("^", "**"), evaluate=False) for side in sides]


def equivalent(first, second):
    import sympy

    return sympy.simplify(sympy.parse_expr(f"({first}) - ({second})".replace("^", "**"))) == 0
