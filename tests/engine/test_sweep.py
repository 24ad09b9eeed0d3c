"""The fitting kernel's gradients and solvers, against closed forms."""

import numpy as np
import pandas as pd
import pytest

import unsatz_jax as uz
from unsatz_jax.data.dataset import Dataset, Target
from unsatz_jax.engine.descent import Rules
from unsatz_jax.engine.kernels import Kernels
from unsatz_jax.engine.plans import Solver
from unsatz_jax.engine.population import Population
from unsatz_jax.engine.problem import build_problem
from unsatz_jax.engine.stepper import Fate
from unsatz_jax.engine.workers import lone_worker
from unsatz_jax.language.program import Observation

TIMES = np.array([0.5, 1.0, 2.5, 4.0])


def measured(text, solver, implicit, worker=None, starts=None):
    program = uz.parse(text)
    binding = Dataset(pd.DataFrame({"t": TIMES, "x": 1.0})).bind(program, [Target("x")])
    problem = build_problem(program, binding.rows, [Observation("x")], {}, starts=2, seed=0)
    if starts is not None:
        problem.starts[: len(starts)] = starts
    kernels = Kernels(worker or lone_worker(), problem.shape, problem.schedule.knots, implicit)
    items = [(problem.subject, Population(problem).starts(np.arange(2), False, np.inf))]
    return kernels.descend(items, solver.accuracy(implicit), Rules(0, 0, 0, 0, 0))[0].measure


METHODS = pytest.mark.parametrize(("name", "implicit"), [("Bosh3", False), ("Tsit5", False), ("Tsit5", True)])


@METHODS
def test_on_a_gpu_too(name, implicit, gpu):
    test_cost_gradient_and_curvature_match_the_closed_form(name, implicit, gpu)


@METHODS
def test_cost_gradient_and_curvature_match_the_closed_form(name, implicit, worker=None):
    text = "param k = 0.7, x0 = 3; x(0) = x0; x' = -k*t*x^2"
    measure = measured(text, Solver(name, 1e-9, 1e-3, 50_000), implicit, worker)
    x = 1 / (1 / 3 + 0.7 * TIMES**2 / 2)
    jacobian = np.stack([-(x**2) * TIMES**2 / 2, x**2 / 9], axis=1)
    assert measure.cost[0] == pytest.approx(np.sum((x - 1) ** 2), rel=1e-7)
    np.testing.assert_allclose(measure.gradient[:2, 0], jacobian.T @ (x - 1), rtol=1e-6)
    np.testing.assert_allclose(measure.curvature[:2, :2, 0], jacobian.T @ jacobian, rtol=1e-6)


@pytest.mark.parametrize(("wild", "fate"), [(-5.0, Fate.DIVERGED), (1e7, Fate.OUT_OF_STEPS)])
def test_a_wild_start_does_not_change_its_neighbour(wild, fate):
    text, solver = "param k; x(0) = 2; x' = k*(1 - x^2)", Solver("Tsit5", 1e-6, 1e-3, 2000)
    calm, beside_wild = (measured(text, solver, False, starts=[[0.5, other]]) for other in (0.6, wild))
    assert beside_wild.fate[1] == fate
    assert (calm.cost[0], calm.gradient[0, 0]) == (beside_wild.cost[0], beside_wild.gradient[0, 0])
