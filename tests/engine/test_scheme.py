from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from random_programs import expression
from scipy.stats import kstest

import unsatz_jax as uz
from unsatz_jax.engine.movers import Interpreted, Unrolled
from unsatz_jax.engine.noise import Normals, Tabulated
from unsatz_jax.engine.scheme import STEP, lower_to_scheme

NAMES = ["x", "y", "z", "a", "t"]


@jax.jit
def interpreted_step(mover, table, y, noise):
    return mover.read(mover.step(mover.load(y), table, jnp.int32(0), lambda row: noise[row]), len(y))


@pytest.mark.parametrize("seed", range(25))
def test_both_movers_take_the_euler_maruyama_step(float64, seed):
    random, rng = Random(seed), np.random.default_rng(seed)
    lines = [
        f"d{name} = ({expression(random, NAMES, 2)})*dt + ({expression(random, NAMES, 1)})*dW_{name} + {name}*dW_all"
        for name in "xyz"
    ]
    program = uz.parse("\n".join(["param a = 0.7; state y in [0.4, 0.8]", *lines]))
    model, y, noise = uz.lower(program), jnp.array(rng.uniform(0.2, 0.9, (3, 32))), rng.standard_normal((4, 32))
    expected = np.array(y + 0.01 * model(0.6, y) + 0.1 * (model.diffusion(0.6, y) * noise[None]).sum(axis=1))
    bounded = [state.name for state in program.states].index("y")
    defined = np.isfinite(expected)
    expected[bounded] = expected[bounded].clip(0.4, 0.8)

    scheme = lower_to_scheme(program)
    table = scheme.coefficients({"a": 0.7, "t": np.array([0.6]), STEP: 0.01})
    unrolled = [Unrolled(scheme.structure, stacked) for stacked in (False, True)]
    interpreted = Interpreted.of(scheme.structure)
    for found in (
        *(each.read(each.step(each.load(y), jnp.array(table), 0, noise.__getitem__), 3) for each in unrolled),
        interpreted_step(interpreted, interpreted.padded(table), y, noise),
    ):
        assert np.array(found)[defined] == pytest.approx(expected[defined], rel=1e-9, abs=1e-11)
        assert not np.isfinite(np.delete(np.where(defined, np.nan, found), bounded, axis=0)).any()


def test_programs_that_differ_in_numbers_and_seasons_share_a_structure():
    texts = ["dx = -0.3*x*dt + 0.2*x^2*dW_x", "dx = -(0.5 + sin(t))*x*dt + 0.7*x^2*dW_x"]
    first, second = (lower_to_scheme(uz.parse(text)).structure for text in texts)
    assert first == second


@pytest.mark.parametrize("keep", [0, 2, 9])
def test_blocks_of_noise_are_numpys_stream_for_every_reader(keep):
    normals, stream = Normals(np.random.default_rng(4), 10, 3, keep), np.random.default_rng(4).standard_normal(80)
    for wanted in ([0, 1, 1, 2, 3, 6], [4, 5]):
        read = normals.reader()
        for index in wanted:
            assert read(index).tolist() == stream[10 * index : 10 * index + 13].tolist()


def test_tabulated_draws_are_independent_standard_normals_that_a_reader_repeats():
    draws = Tabulated(np.random.PCG64(1)).standard_normal(1_000_003)
    assert kstest(draws, "norm").pvalue > 0.01
    assert np.mean(draws**2) == pytest.approx(1, abs=0.005) and np.mean(draws**4) == pytest.approx(3, abs=0.04)
    assert max(abs(np.mean(draws[lag:] * draws[:-lag])) for lag in (1, 2, 3, 4, 2**15)) < 0.004
    np.testing.assert_array_equal(Normals(Tabulated(np.random.PCG64(1)), 10, 3).reader()(0), draws[:13])
