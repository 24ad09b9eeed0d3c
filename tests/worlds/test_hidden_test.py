from dataclasses import replace
from random import Random

import numpy as np
import pytest
from game_fixtures import DECAY, LINE, NOISY, family
from random_programs import expression

from unsatz_jax import parse, worlds
from unsatz_jax.language.expression import evaluate
from unsatz_jax.worlds.family import parse_for
from unsatz_jax.worlds.hidden_test import HiddenTest, largest_errors


def drawn(text, seed=0):
    return HiddenTest.drawn(family(text).worlds[0], np.random.default_rng(seed))


def errors(test, text):
    return test.errors(parse_for(test.world.card.public, text))


def test_the_error_is_the_gap_over_the_tolerance():
    truth = 2.71875 * np.array([1.6543, 4 * 2.7891])
    expected = 1 / (0.25 + 0.1 * truth)
    test = HiddenTest.frozen(family(LINE).worlds[0])
    assert errors(test, "y = 2.71875*x*n + 1") == pytest.approx((expected.mean(), expected.max()))


def test_the_standard_tolerance_is_at_least_a_hundredth_of_the_spread():
    test = drawn(LINE.replace(", resolution = 0.25", "").replace("relative_tolerance = 0.1", "relative_tolerance = 0"))
    assert test.truth.size == 512 and test.tolerance == pytest.approx(0.01 * test.truth.std())
    assert not np.array_equal(test.truth, drawn(LINE, seed=1).truth)


@pytest.mark.parametrize("term", ["0*log(x - 2)", "1/(1 + exp(999*x))", "atan(1e308*x*x)", "0/(n - 4)", "(-x)^0.5"])
def test_a_node_that_is_not_finite_makes_a_law_invalid(term):
    test = drawn(LINE)
    law = parse_for(test.world.card.public, f"y = x + {term}")
    assert np.isnan(test.errors(law)).all() and np.isnan(test.errors_of_many([test.lower(law)])).all()


def test_the_batch_kernel_agrees_with_numpy_and_with_plain_floats():
    (world,) = worlds.load_worlds("boyle_j_tube:original")
    domain, random, (first, second) = world.family.domain, Random(0), (r.name for r in world.card.public.readouts)
    test = HiddenTest(world, domain.trials(domain.draw(np.random.default_rng(0), 700)))
    texts = [
        f"{first} = {expression(random, ['s', 'pi'], 3)}; {second} = {expression(random, ['s'], 1)}" for _ in range(600)
    ]
    texts += [
        f"{first} = 2; {second} = {domain.names[0]}",
        f"{first} = {'+'.join(f'a{i}' for i in range(90))}; {second} = {first}",
    ]
    texts[-1] += "".join(f"; a{i} = sin({i}*s)" for i in range(90))
    laws = [parse_for(world.card.public, f"s = {domain.names[0]}/250; {text}") for text in texts]
    together, alone = test.errors_of_many(list(map(test.lower, laws))), np.array(list(map(test.errors, laws)))
    assert 100 < np.isnan(alone[:, 0]).sum() < 500
    assert np.isclose(together, alone, rtol=1e-6, equal_nan=True).all(axis=1).mean() > 0.995  # tan(1e15) is chaos
    for law, (mean, _) in zip(laws[:40], alone, strict=False):
        values = np.empty_like(test.truth)
        for i, x in enumerate(test.trials.inputs[domain.names[0]].tolist()):
            known = {domain.names[0]: x, "pi": np.pi}
            for definition in law.definitions:
                known[definition.name] = evaluate(definition.expression, known)
            values[0, :, i] = known[first], known[second]
        assert test.errors_of(values).mean() == pytest.approx(mean, rel=1e-6, nan_ok=True)


def test_extrapolation_lies_outside_the_ranges_and_keeps_the_sign():
    x = HiddenTest.beyond(family(LINE).worlds[0], np.random.default_rng(0)).trials.inputs["x"]
    assert ((x <= 1) | (x >= 3)).all() and (x.min(), x.max()) == pytest.approx((0.5, 3.5), abs=0.02)
    trials = HiddenTest.beyond(family(DECAY).worlds[0], np.random.default_rng(0)).trials
    assert trials.inputs["t"][trials.samples].min() > 4


def test_hidden_runs_hold_interventions_that_a_closed_form_for_steady_inputs_fails():
    test, k = drawn(DECAY), 0.8125
    assert errors(test, f"h(0) = 2*x0; h' = 2*feed - {k}*h; x = h/2")[1] < 1e-5
    steady = parse_for(test.world.card.public, f"x = feed/{k} + (x0 - feed/{k})*exp(-{k}*t)")
    by_run = test.errors_of(test._paths(steady)[None, ..., 0]).reshape(32, 16).max(axis=1)
    assert by_run[::2].max() < 1e-5 and np.median(by_run[1::2]) > 1


@pytest.mark.parametrize("rate", ["1 + x^2", "log(x - 9)", "floor(1e9*t) - 1e9*t", "1e7*sin(1e7*t)"])
def test_equations_that_cannot_be_followed_are_invalid(rate):
    assert np.isnan(errors(drawn(DECAY), f"x(0) = x0; x' = {rate}")).all()


def test_a_stochastic_answer_is_judged_by_its_law_and_not_by_how_it_uses_the_noise():
    test, drift = drawn(NOISY), "x(0) = x0; dx = (feed - 0.8125*x)*dt"
    for noise in ("+ 0.3*dW_x", "- 0.3*dW_other", "+ 0.18*dW_a + 0.24*dW_b"):
        assert errors(test, drift + noise)[1] < 0.1
    for noise in ("", "+ 0.37*dW_x"):
        assert errors(test, drift + noise)[1] > 1
    assert errors(drawn(DECAY), drift + "+ 5*dW_x")[1] < 1e-5


@pytest.mark.parametrize("noise", [" + s*dW_x + 0.1*x*dW_other", ""])
def test_a_batch_of_stochastic_tests_agrees_with_one_at_a_time(noise):
    world, rng = family(NOISY).worlds[0], np.random.default_rng(0)
    tests = HiddenTest.sharing_noise(world, rng.spawn(3))
    inputs = "input x0, feed; param k, s; x(0) = x0"
    program = parse(f"{inputs}; dx = (feed - k*x + (k - 0.5)^2*x^3*step(k - 9))*dt{noise}; output twice = 2*s*x")
    # More than one kernel call takes, and one that runs away.
    theta, chosen = rng.uniform([0.5, 0.1], [1.2, 0.6], (27, 2)), [tests[i] for i in rng.integers(3, size=27)]
    theta[1, 0] = 1000.0
    found = largest_errors(chosen, program, theta)
    for i in (0, 1, 2, 26):
        alone = replace(chosen[i], summary=None).errors(
            program.with_values({"k": theta[i, 0], "s": theta[i, 1]}).settled()
        )
        assert found[i] == pytest.approx(alone[1], rel=1e-9, nan_ok=True)
    assert np.flatnonzero(~(found < 1e3)).tolist() == [1]
    assert np.nanmax(found) > 1
