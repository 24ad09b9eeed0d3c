import numpy as np
import pandas as pd
import pytest

import unsatz_jax as uz

NAN = np.nan


def test_a_grid_starts_at_the_initial_time():
    table = uz.simulate("x(1900) = 2; x' = -x; output y = x*t", until=1900.3, every=0.1)
    assert list(table) == ["t", "x", "y"] and table["t"].tolist() == [1900, 1900.1, 1900.2, 1900.3]
    np.testing.assert_allclose(table["y"], 2 * np.exp(1900 - table["t"]) * table["t"], rtol=1e-8)


def test_rows_keep_their_order_and_runs_start_from_their_own_first_rows():
    at = pd.DataFrame({"experiment": list("babab"), "t": [7, 1, 5, 0, 7], "x": [NAN, NAN, 3, 1, NAN]})
    table = uz.simulate("param k = 1; x' = -k*x", at, params={"k": 0.5})
    assert table["experiment"].tolist() == list("babab")
    np.testing.assert_allclose(table["x"], [3 / np.e, np.exp(-0.5), 3, 1, 3 / np.e], rtol=1e-8)


def test_inputs_hold_and_a_brief_one_is_not_stepped_over():
    at = pd.DataFrame({"t": [0, 10, 500, 500.001, 1000], "u": [0, NAN, 1000, 0, NAN]})
    table = uz.simulate("input u; x(0) = 0; x' = u; output v = u", at)
    np.testing.assert_allclose(table["x"], [0, 0, 0, 1, 1], atol=1e-9)
    assert table["v"].tolist() == [0, 0, 1000, 0, 0]


def test_a_brief_pulse_in_the_equations_is_not_stepped_over():
    text = "param on = 400; x(0) = 0; x' = 100*step(t - on)*where(2*t < 2*on + 0.02, 1, 0)"
    assert uz.simulate(text, until=1000, every=1000)["x"].iloc[-1] == pytest.approx(1.0, rel=1e-8)


def test_a_jump_comes_after_its_rows_observation():
    at = pd.DataFrame({"t": [0, 1, 1, 2], "dose": [4, 2, NAN, NAN], "weight": 0.5})
    table = uz.simulate("input dose, weight; x(0) = 0; x' = -x; jump x += dose*weight", at)
    np.testing.assert_allclose(table["x"], [0, 2 / np.e, 2 / np.e + 1, (2 / np.e + 1) / np.e], rtol=1e-8)


def test_many_rows_and_many_legs():
    times = np.linspace(0, 50, 5001)
    table = uz.simulate("x(0) = 0; x' = cos(t)", pd.DataFrame({"t": times}))
    np.testing.assert_allclose(table["x"], np.sin(times), atol=1e-7)


@pytest.mark.parametrize("scale", [1e-15, 1.0, 1e15])
def test_accuracy_does_not_depend_on_units(scale):
    table = uz.simulate(f"x(0) = {scale}; x' = -x", until=20, every=5)
    np.testing.assert_allclose(table["x"], scale * np.exp(-table["t"]), rtol=1e-6)


def test_a_stiff_equation_needs_no_choice_of_solver():
    table = uz.simulate("x(0) = 5; x' = -1e9*(x - cos(t)) - sin(t)", until=10, every=1)
    np.testing.assert_allclose(table["x"][1:], np.cos(table["t"][1:]), atol=1e-7)


def test_a_blow_up_is_an_error_that_gives_its_time():
    with pytest.raises(uz.SimulationError, match=r"after t = (1|0\.9999\d*)\b"):
        uz.simulate("x(0) = 1; x' = x^2", until=2)


def test_a_law_with_a_value_per_experiment():
    at = pd.DataFrame({"experiment": ["p", "q"], "X": [2.0, 3.0]})
    table = uz.simulate("input x; param a per experiment; output y = a*x", at, params={"a[p]": 1, "a[q]": 10})
    assert table["y"].tolist() == [2, 30]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("x' = -x", {"until": 1}, "no initial value"),
        ("param k; x(0) = 1; x' = -k*x", {"until": 1}, "k has no value"),
        ("param k = 1; x(0) = 1; x' = -k*x", {"until": 1, "params": {"K": 2}}, "Did you mean k"),
        ("input u; x(0) = 1; x' = u", {"until": 1}, "input u needs values"),
        ("x(0) = 1; x' = -x", {}, "either --until"),
        ("x(0) = 1; x' = -x", {"until": 1e9, "every": 1}, "limit"),
        ("x(5) = 1; x' = -x", {"at": pd.DataFrame({"t": [1]})}, "data start at 1"),
        ("x(0) = 1; x' = -x", {"at": pd.DataFrame({"year": [1]})}, "--time NAME"),
        ("input u; x(0) = 1; x' = u", {"at": pd.DataFrame({"t": [0, 0], "u": [1, 2]})}, "--by NAME"),
        ("input u; x(0) = 1; x' = u", {"at": pd.DataFrame({"t": [0, 1], "u": [NAN, 2]})}, "no value in the first row"),
    ],
)
def test_bad_requests_name_their_cause(text, options, cause):
    with pytest.raises(uz.DataError, match=cause):
        uz.simulate(text, **options)


@pytest.mark.parametrize(
    ("text", "until", "expected"),
    [
        ("x(0) = 0; x' = where(t - 24*floor(t/24) < 2, 1, 0)", 2400, 200),
        ("x(0) = 1; x' = max(sin(2*pi*t/24), 0)", 2400, 1 + 2400 / np.pi),
        ("x(0) = 0; x' = exp(-(t - 50)^2)", 100, np.sqrt(np.pi)),
        ("x(0) = 0; x' = where(abs(t - 50) < 0.5, 1, 0)", 100, 1),
        ("x(0) = 0; x' = where(sin(t) < 0, 1, 0)", 8, np.pi),
        ("x(0) = 0; x' = 1 + tanh(5*(t - 4))", 8, 8),
        ("N(0) = 1e12; x(0) = 1e-9; N' = 0; x' = -x", 10, 1e-9 * np.exp(-10)),
        ("N(0) = 1e9; x(0) = 1e-6; z(0) = 0; N' = 0; z' = 1e7*(x - z); x' = -x", 10, 1e-6 * np.exp(-10)),
    ],
)
def test_forcing_and_scales_that_mislead_a_step_size_controller(text, until, expected):
    assert uz.simulate(text, until=until, every=until / 2)["x"].iloc[-1] == pytest.approx(expected, rel=1e-5, abs=0)


def test_the_result_lines_up_with_the_callers_frame():
    at = pd.DataFrame({"x": [1.0, 2.0, 3.0]}, index=[7, 3, 5])
    assert (uz.simulate("input x; output y = 2*x", at)["y"] == 2 * at["x"]).all()


def test_a_constant_that_others_were_computed_from_cannot_be_set():
    text, at = "input x; const a = 1; const b = 2*a; output y = a + b*x", pd.DataFrame({"x": [1.0]})
    with pytest.raises(uz.DataError, match="plain definitions"):
        uz.simulate(text, at, params={"a": 5})
    assert uz.simulate(text.replace("const b", "b"), at, params={"a": 5})["y"][0] == 15
