"""The peers of batch scoring. Each fits one program from its text, as the reference workload prescribes:
starts drawn log-uniformly within the bounds, log parameters, and 30 iterations a start.

They serve ODE programs that start from each experiment's first row, or for a hidden state from a declared number.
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
    """Experiments that share their times. The measured states come first."""

    times: np.ndarray
    values: np.ndarray  # [experiment, time, measured state]

    def first(self, program):
        hidden = [state.initial for state in program.states[self.values.shape[2] :]]
        return np.hstack([self.values[:, 0], np.tile(hidden, (len(self.values), 1))])


def records_of(table: pd.DataFrame):
    alike = {}
    for _, run in table.groupby("experiment"):
        alike.setdefault(tuple(run["t"]), []).append(run.drop(columns=["experiment", "t"]).to_numpy())
    return [Record(np.array(times), np.array(runs)) for times, runs in alike.items()]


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


def tight_sse(text, params, records):
    """The judge of every contender's answer: LSODA at a tight tolerance."""
    program, total = parse(text), 0.0
    field, params = vector_field(program, math), list(map(float, params))
    for record in records:
        for first, run in zip(record.first(program), record.values, strict=True):
            try:
                path, report = odeint(
                    lambda y, _: field(y.tolist(), params), first, record.times,
                    rtol=1e-10, atol=1e-12, mxstep=20_000, full_output=True,
                )  # fmt: skip
            except ArithmeticError, ValueError, TypeError:
                return math.inf
            solved = report["message"] == "Integration successful."
            total += ((path[:, : run.shape[1]] - run) ** 2).sum() if solved else math.inf
    return total if math.isfinite(total) else math.inf


def _bounded(misfits):
    return np.fmax(np.fmin(misfits[0] if len(misfits) == 1 else np.concatenate(misfits), HUGE), -HUGE).ravel()


def casadi_scipy(text, records):
    """One RK4 step per row, exact forward sensitivities, and SciPy's trust region. Buffers avoid all copies."""
    import casadi

    program, seen = parse(text), records[0].values.shape[2]
    n, k, field = len(program.states), len(program.params), vector_field(program, casadi)
    x, p, tangent, h = (casadi.SX.sym(*form) for form in (("x", n), ("p", k), ("s", k, n), ("h",)))

    def slope(y):
        return casadi.vertcat(*field(casadi.vertsplit(y), casadi.vertsplit(p)))

    k1 = slope(x)
    k2 = slope(x + h / 2 * k1)
    k3 = slope(x + h / 2 * k2)
    moved = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + h * k3))
    moved_tangent = tangent @ casadi.jacobian(moved, x).T + casadi.jacobian(moved, p).T

    def stepping(state, next_state):
        step = casadi.Function("step", [state, casadi.vertcat(p, h)], [casadi.densify(next_state)], {"cse": True})
        return [buffered(step, state.numel(), record) for record in records]

    def buffered(step, width, record):
        runs, rows, _ = record.values.shape
        buffer, call = step.mapaccum(rows - 1).map(runs).buffer()
        first, given, path = np.zeros((runs, width)), *(np.zeros((runs * (rows - 1), size)) for size in (k + 1, width))
        first[:, :n], given[:, k] = record.first(program), np.tile(np.diff(record.times), runs)
        buffer.set_arg(0, memoryview(first))
        buffer.set_arg(1, memoryview(given))
        buffer.set_res(0, memoryview(path))

        def solve(q, _alive=(buffer, first)):
            given[:, :k] = np.exp(q)
            call()
            return path

        return solve

    plain = stepping(x, moved)
    sensitive = stepping(casadi.vertcat(x, casadi.vec(tangent)), casadi.vertcat(moved, casadi.vec(moved_tangent)))
    measured = [record.values[:, 1:].reshape(-1, seen) for record in records]

    def residuals(q):
        return _bounded([solve(q)[:, :seen] - own for solve, own in zip(plain, measured, strict=True)])

    def jacobian(q):
        slopes = np.concatenate([solve(q)[:, n : n + seen * k] for solve in sensitive]).reshape(-1, k) * np.exp(q)
        return np.where(np.abs(slopes) < HUGE**2, slopes, 0.0)

    return _multistart(program, residuals, jacobian)


def cvodes_scipy(text, records):
    """For stiff programs and long tables: CasADi's CVODES, with its own step sizes and forward sensitivities."""
    import casadi

    program, seen = parse(text), records[0].values.shape[2]
    x, p = casadi.SX.sym("x", len(program.states)), casadi.SX.sym("p", len(program.params))
    system = {"x": x, "p": p, "ode": casadi.vertcat(*vector_field(program, casadi)(*map(casadi.vertsplit, (x, p))))}
    options = {"reltol": 1e-5, "abstol": 1e-8, "disable_internal_warnings": True, "show_eval_warnings": False}
    q, misfits = casadi.MX.sym("q", p.numel()), []
    for record in records:
        solve = casadi.integrator("solve", "cvodes", system, record.times[0], record.times[1:], options)
        for first, run in zip(record.first(program), record.values, strict=True):
            misfits.append(casadi.vec(solve(x0=first, p=casadi.exp(q))["xf"][:seen, :] - run[1:].T))
    misfit = casadi.vertcat(*misfits)

    def guarded(expression, failed):
        buffer, call = casadi.Function("f", [q], [casadi.densify(expression.T)]).buffer()
        point, result = np.zeros(p.numel()), np.zeros(expression.shape)
        buffer.set_arg(0, memoryview(point))
        buffer.set_res(0, memoryview(result))

        def evaluate(at):
            point[:] = at
            try:
                call()
            except RuntimeError:
                return np.full_like(result, failed).squeeze()
            return (np.full_like(result, failed) if buffer.ret() else result.clip(-HUGE, HUGE)).squeeze()

        return evaluate

    slopes = casadi.jtimes(misfit, q, casadi.MX.eye(p.numel()))
    return _multistart(program, guarded(misfit, HUGE), guarded(slopes, 0.0))


def odeint_scipy(text, records):
    """LSODA and finite differences."""
    program = parse(text)
    field, firsts = vector_field(program, np), [record.first(program).T for record in records]

    def misfit(params, record, first):
        path = odeint(
            lambda y, _: np.concatenate(field(y.reshape(first.shape), params)), first.ravel(), record.times,
            rtol=1e-7, atol=1e-9, mxstep=200,
        )  # fmt: skip
        measured = path.reshape(-1, *first.shape).transpose(2, 0, 1)[..., : record.values.shape[2]]
        return (measured - record.values).ravel()

    def residuals(q):
        return _bounded([misfit(np.exp(q).tolist(), *pair) for pair in zip(records, firsts, strict=True)])

    return _multistart(program, residuals, "2-point", diff_step=1e-5)


def _multistart(program, residuals, jacobian, **options):
    bounds, starts = log_bounds_and_starts(program)
    with np.errstate(all="ignore"):
        fits = [least_squares(residuals, q, jacobian, bounds, max_nfev=ITERATIONS, **options) for q in starts]
    return Answer(np.exp(min(fits, key=lambda fit: fit.cost).x))


def diffrax_optimistix(text, records):
    """Tsit5 and Levenberg-Marquardt under `vmap`, compiled for this program. A sigmoid keeps the bounds."""
    import diffrax
    import jax
    import jax.numpy as jnp
    import optimistix

    jax.config.update("jax_enable_x64", True)
    program, (record,) = parse(text), records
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
