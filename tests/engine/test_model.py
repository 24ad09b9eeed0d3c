import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import unsatz_jax as uz

DECAY = "param k = 0.5, x0 = 2; input u; x(0) = x0; x' = u - k*x; output twice = 2*x"


def test_a_model_works_under_jit_vmap_and_grad_in_the_users_diffrax(float64):
    def final(model):
        term, inputs = diffrax.ODETerm(model), {"u": 0.0}
        return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 3, 0.05, model.initial_state(), inputs).ys[0, 0]

    model, rates = uz.lower(DECAY), jnp.array([0.2, 0.5, 1.0])
    values, slopes = jax.jit(jax.vmap(lambda k: jax.value_and_grad(final)(model.with_params({"k": k}))))(rates)
    np.testing.assert_allclose(values, 2 * np.exp(-3 * rates), rtol=1e-8)
    np.testing.assert_allclose(slopes.params["k"], -6 * np.exp(-3 * rates), rtol=1e-7)
    np.testing.assert_allclose(slopes.params["x0"], np.exp(-3 * rates), rtol=1e-8)


def test_solve_and_outputs(float64):
    model, ts = uz.lower(DECAY), np.array([1.0, 2.0])
    path = model.solve(ts, inputs={"u": 2.0})
    np.testing.assert_allclose(model.outputs(y=path.T)["twice"], 2 * (4 - 2 * np.exp(-ts / 2)), rtol=1e-7)


def test_optax_trains_a_model(float64):
    model, x = uz.lower("input x; param a = 0, b = 1; output y = a + b*x"), jnp.linspace(-1, 1, 9)
    optimiser = optax.sgd(0.4)
    gradient = jax.jit(jax.grad(lambda model: jnp.mean((model.outputs({"x": x})["y"] - (3 - 2 * x)) ** 2)))
    state = optimiser.init(model)
    for _ in range(60):
        updates, state = optimiser.update(gradient(model), state)
        model = optax.apply_updates(model, updates)
    assert [float(model.params[name]) for name in "ab"] == pytest.approx([3, -2])


def test_second_derivatives(float64):
    model = uz.lower("input x; output y = x^3*sin(x)")
    curvature = jax.hessian(lambda x: model.outputs({"x": x})["y"])(1.0)
    assert curvature == pytest.approx(5 * np.sin(1) + 6 * np.cos(1))


def test_a_model_asks_for_float64():
    with jax.enable_x64(False), pytest.raises(uz.UnsatzError, match="jax_enable_x64"):
        uz.lower(DECAY)


def test_mistakes_are_named(float64):
    model = uz.lower(DECAY)
    with pytest.raises(uz.DataError, match="input u needs a value"):
        model(0.0, jnp.ones(1))
    with pytest.raises(uz.DataError, match="1 state"):
        model(0.0, jnp.ones(2), {"u": 0.0})
    with pytest.raises(uz.DataError, match="Did you mean x0"):
        model.with_params({"X0": 1.0})


@pytest.mark.parametrize(
    ("text", "time", "expected"),
    [
        ("x(0) = 1e-12; x' = -x", 10, 1e-12 * np.exp(-10)),
        ("x(0) = 0; x' = where(t > 50, where(t < 51, 1, 0), 0)", 100, 1),
        ("x(0) = 0; x' = exp(-(t - 50)^2)", 100, np.sqrt(np.pi)),
    ],
)
def test_solve_is_right_at_small_scales_and_through_pulses(float64, text, time, expected):
    assert uz.lower(text).solve([time])[0, 0] == pytest.approx(expected, rel=1e-6, abs=0)
