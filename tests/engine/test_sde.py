import diffrax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import unsatz_jax as uz

GROWTH = "x(0) = 1; dx = 1.5*x*dt + 0.5*x*dW_x; dw = dW_x"  # w is the Wiener path itself
STEPS = 2.0 ** -np.arange(4, 9)


def order(errors):
    return np.polyfit(np.log(STEPS), np.log(errors), 1)[0]


def test_strong_order_is_a_half_and_weak_order_is_one():
    def errors(text, drift, noise):
        for step in STEPS:
            end = uz.simulate(text, pd.DataFrame({"t": [1.0]}), paths=4000, dt=step)
            yield end["x"] - np.exp(drift - noise**2 / 2 + noise * end["w"])

    mostly_noise = GROWTH.replace("1.5*x", "0.1*x").replace("0.5*x", "1*x")
    assert order([error.abs().mean() for error in errors(mostly_noise, 0.1, 1.0)]) == pytest.approx(0.5, abs=0.06)
    assert order([abs(error.mean()) for error in errors(GROWTH, 1.5, 0.5)]) == pytest.approx(1.0, abs=0.1)


def test_paths_equal_those_of_diffrax_on_the_same_noise(float64):
    text = "x(0) = 1; y(0) = 0; dx = (sin(t) - x*y)*dt + 0.3*x*dW_a; dy = (x - y)*dt + 0.2*dW_a + cos(x)*dW_b"
    times = np.arange(129) / 64
    increments = np.random.default_rng(7).standard_normal((128, 2)) / 8
    wiener = diffrax.LinearInterpolation(jnp.array(times), jnp.array(np.vstack([[0, 0], increments.cumsum(axis=0)])))

    def drift(t, z, _):
        return jnp.array([jnp.sin(t) - z[0] * z[1], z[0] - z[1]])

    def diffusion(t, z, _):
        return jnp.array([[0.3 * z[0], 0], [0.2, jnp.cos(z[0])]])

    ours, model = uz.simulate(text, until=2, every=0.25, dt=1 / 64, seed=7)[["x", "y"]], uz.lower(text)
    for f, g in ((drift, diffusion), (model, model.diffusion)):
        terms = diffrax.MultiTerm(diffrax.ODETerm(f), diffrax.ControlTerm(g, wiener))
        saved = diffrax.SaveAt(ts=times[::16])
        theirs = diffrax.diffeqsolve(terms, diffrax.Euler(), 0, 2, 1 / 64, jnp.array([1.0, 0.0]), saveat=saved).ys
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_the_default_step_gives_the_stationary_variance_of_a_fast_process():
    end = uz.simulate("x(0) = 0; dx = -200*x*dt + 20*dW_x", pd.DataFrame({"t": [1.0]}), paths=4000)
    assert end["x"].var() == pytest.approx(1.0, rel=0.06)


def test_seeds_bounds_jumps_and_the_zero_start():
    text = "input kick; state x in [-0.5, 0.5]; dx = dW_x; dz = 0*dt; jump z += kick"
    table = pd.DataFrame({"t": [0.0, 1.0, 2.0], "kick": [np.nan, 3.0, np.nan]})
    first, again, other = (uz.simulate(text, table, paths=4000, seed=seed) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)
    assert (first["x"].min(), first["x"].max()) == (-0.5, 0.5)
    assert first[first["path"] == 0]["z"].tolist() == [0, 0, 3]
    assert not first[first["t"] == 0]["x"].any()


def test_paths_that_blow_up_are_an_error():
    with pytest.raises(uz.SimulationError, match="path"):
        uz.simulate("x(0) = 1; dx = x^3*dt + 0.01*dW_x", until=5)
