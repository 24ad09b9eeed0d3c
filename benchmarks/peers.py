"""The peers of batch scoring. Each fits one program from its text, as the reference workload prescribes:
starts drawn log-uniformly within the bounds, log parameters, and 30 iterations a start.

They serve ODE programs whose states are all measured, on one even grid of times, from the first row.
"""

import math
import operator
import time
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import least_squares

from unsatz_jax import parse
from unsatz_jax.language.expression import Call

STARTS = 16
ITERATIONS = 30
HUGE = 1e6  # stands in for the residual of a solve that failed

ARITHMETIC = {
    "add": operator.add,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "power": operator.pow,
}


@dataclass(frozen=True)
class Record:
    times: np.ndarray
    values: np.ndarray  # [experiment, time, state]

    @classmethod
    def of(cls, table: pd.DataFrame):
        values = table.drop(columns=["experiment", "t"]).to_numpy()
        times = table["t"].unique()
        return cls(times, values.reshape(-1, len(times), values.shape[1]))


@dataclass(frozen=True)
class Answer:
    params: np.ndarray
    compile_seconds: float = 0.0


def vector_field(program, library):
    """The program's right sides as a function of (states, parameters), in a library's own operations."""

    def build(node):
        if isinstance(node, str):
            return lambda values: values[node]
        if not isinstance(node, Call):
            return lambda _: node
        function = ARITHMETIC.get(node.operator) or getattr(library, node.operator)
        first, *rest = map(build, node.args)
        if not rest:
            return lambda values: function(first(values))
        return reduce(lambda a, b: lambda values: function(a(values), b(values)), rest, first)

    drifts = [build(state.drift) for state in program.states]
    names = [state.name for state in program.states] + [parameter.name for parameter in program.params]

    def field(states, params):
        values = dict(zip(names, [*states, *params], strict=True))
        return [drift(values) for drift in drifts]

    return field


def log_bounds_and_starts(program, seed=0):
    low, high = np.log([parameter.bounds for parameter in program.params]).T
    return (low, high), np.random.default_rng(seed).uniform(low, high, (STARTS, len(low)))


def tight_sse(text, params, record):
    """The judge of every contender's answer: LSODA at a tight tolerance."""
    field, params = vector_field(parse(text), math), list(map(float, params))
    total = 0.0
    for run in record.values:
        try:
            path, report = odeint(
                lambda y, _: field(y.tolist(), params), run[0], record.times,
                rtol=1e-10, atol=1e-12, mxstep=20_000, full_output=True,
            )  # fmt: skip
        except (ArithmeticError, ValueError, TypeError):
            return math.inf
        total += ((path - run) ** 2).sum() if report["message"] == "Integration successful." else math.inf
    return total if math.isfinite(total) else math.inf


def casadi_scipy(text, record):
    """One RK4 step per row, exact forward sensitivities, and SciPy's trust region. Buffers avoid all copies."""
    import casadi

    program = parse(text)
    (runs, rows, n), k, h = record.values.shape, len(program.params), record.times[1] - record.times[0]
    x, p, tangent = casadi.SX.sym("x", n), casadi.SX.sym("p", k), casadi.SX.sym("s", k, n)
    field = vector_field(program, casadi)

    def slope(y):
        return casadi.vertcat(*field(casadi.vertsplit(y), casadi.vertsplit(p)))

    k1 = slope(x)
    k2 = slope(x + h / 2 * k1)
    k3 = slope(x + h / 2 * k2)
    moved = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + h * k3))
    moved_tangent = tangent @ casadi.jacobian(moved, x).T + casadi.jacobian(moved, p).T

    def buffered(state, next_state):
        function = casadi.Function("step", [state, p], [casadi.densify(next_state)], {"cse": True})
        buffer, call = function.mapaccum(rows - 1).map(runs).buffer()
        first, params = np.zeros((runs, state.numel())), np.zeros((runs * (rows - 1), k))
        first[:, :n], path = record.values[:, 0], np.zeros((runs * (rows - 1), state.numel()))
        buffer.set_arg(0, memoryview(first))
        buffer.set_arg(1, memoryview(params))
        buffer.set_res(0, memoryview(path))

        def solve(q, _alive=(buffer, first)):
            params[:] = np.exp(q)
            call()
            return path

        return solve

    plain = buffered(x, moved)
    sensitive = buffered(casadi.vertcat(x, casadi.vec(tangent)), casadi.vertcat(moved, casadi.vec(moved_tangent)))
    measured = record.values[:, 1:].reshape(-1, n)

    def residuals(q):
        return np.fmax(np.fmin(plain(q) - measured, HUGE), -HUGE).ravel()

    def jacobian(q):
        slopes = sensitive(q)[:, n:].reshape(-1, k) * np.exp(q)
        return np.where(np.abs(slopes) < HUGE**2, slopes, 0.0)

    return _multistart(program, residuals, jacobian)


def odeint_scipy(text, record):
    """LSODA and finite differences."""
    program = parse(text)
    field = vector_field(program, np)
    first = record.values[:, 0].T

    def residuals(q):
        params = np.exp(q).tolist()
        path = odeint(
            lambda y, _: np.concatenate(field(y.reshape(first.shape), params)), first.ravel(), record.times,
            rtol=1e-7, atol=1e-9, mxstep=200,
        )  # fmt: skip
        misfit = path.reshape(-1, *first.shape).transpose(2, 0, 1) - record.values
        return np.fmax(np.fmin(misfit, HUGE), -HUGE).ravel()

    return _multistart(program, residuals, "2-point", diff_step=1e-5)


def _multistart(program, residuals, jacobian, **options):
    bounds, starts = log_bounds_and_starts(program)
    with np.errstate(all="ignore"):
        fits = [least_squares(residuals, q, jacobian, bounds, max_nfev=ITERATIONS, **options) for q in starts]
    return Answer(np.exp(min(fits, key=lambda fit: fit.cost).x))


def diffrax_optimistix(text, record):
    """Tsit5 and Levenberg-Marquardt under `vmap`, compiled for this program. A sigmoid keeps the bounds."""
    import diffrax
    import jax
    import jax.numpy as jnp
    import optimistix

    jax.config.update("jax_enable_x64", True)
    program = parse(text)
    field = vector_field(program, jnp)
    (low, high), starts = log_bounds_and_starts(program)

    def params_of(z):
        return jnp.exp(low + (high - low) * jax.nn.sigmoid(z))

    def residuals(z, _):
        def path(first):
            return diffrax.diffeqsolve(
                diffrax.ODETerm(lambda t, y, params: jnp.stack(field(y, params))), diffrax.Tsit5(),
                record.times[0], record.times[-1], None, first, params_of(z), saveat=diffrax.SaveAt(ts=record.times),
                stepsize_controller=diffrax.PIDController(1e-5, 1e-7), adjoint=diffrax.ForwardMode(),
                max_steps=256, throw=False,
            ).ys  # fmt: skip

        misfit = jax.vmap(path)(record.values[:, 0]) - record.values
        return jnp.where(jnp.abs(misfit) < HUGE, misfit, HUGE)

    def fit(z):
        solver = optimistix.LevenbergMarquardt(1e-6, 1e-6)
        z = optimistix.least_squares(residuals, solver, z, max_steps=ITERATIONS, throw=False).value
        return params_of(z), jnp.nan_to_num(jnp.sum(residuals(z, None) ** 2), nan=jnp.inf)

    share = (starts - low) / (high - low)
    began = time.perf_counter()
    compiled = jax.jit(jax.vmap(fit)).lower(share).compile()
    compile_seconds = time.perf_counter() - began
    params, costs = compiled(np.log(share / (1 - share)))
    return Answer(np.asarray(params[costs.argmin()]), compile_seconds)
