import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm
from scipy.optimize import curve_fit, minimize

import unsatz_jax as uz

LINE = "input x; param a, b; output y = a + b*x"


@pytest.fixture
def points():
    random, x = np.random.default_rng(0), np.linspace(1, 5, 30)
    return pd.DataFrame({"x": x, "y": 2 + 3 * x + random.normal(0, 0.3, 30), "w": random.uniform(0.5, 4, 30)})


def test_weights_agree_with_scipy(points):
    result = uz.fit(LINE, points, weights="w")
    values, covariance = curve_fit(lambda x, a, b: a + b * x, points["x"], points["y"], sigma=points["w"] ** -0.5)
    assert list(result.params.values()) == pytest.approx(values, rel=1e-6)
    assert list(result.stderr.values()) == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-5)
    assert result.bic == pytest.approx(30 * math.log(result.sse / 30) + 2 * math.log(30))


def test_scaling_divides_each_column_by_its_spread(points):
    table = points.assign(z=1000 * points["w"])
    result = uz.fit("param a; output y = a; output z = a", table, scale="std")
    weights = 1 / table[["y", "z"]].var(ddof=0)
    assert result.params["a"] == pytest.approx(np.average(table[["y", "z"]].mean(), weights=weights))


def test_a_fitted_noise_level_has_its_closed_form(points):
    result = uz.fit(f"{LINE}; param s; observe y sd s", points)
    variance = np.polyfit(points["x"], points["y"], 1, full=True)[1][0] / 30
    assert result.params["s"] == pytest.approx(math.sqrt(variance))
    assert result.stderr["s"] == pytest.approx(math.sqrt(variance / 60))
    assert result.nll == pytest.approx(15 * (1 + math.log(2 * math.pi * variance)))
    assert result.sse == pytest.approx(30 * variance)


def test_noise_that_grows_with_the_prediction_agrees_with_scipy(points):
    def nll(p):
        mean = p[0] + p[1] * points["x"]
        return np.sum((points["y"] - mean) ** 2 / (p[2] * mean) ** 2 + np.log(2 * np.pi * (p[2] * mean) ** 2)) / 2

    theirs = minimize(nll, [2, 3, 0.05], method="Nelder-Mead", tol=1e-12)
    assert uz.fit(f"{LINE}; param c in [0, 1]; observe y sd c*y", points).nll == pytest.approx(theirs.fun, abs=1e-8)


@pytest.mark.parametrize(("bounds", "bound"), [("[0, 2.5]", 2.5), ("[4, inf]", 4), ("[-inf, 0]", 0), ("[-1, 1]", 1)])
def test_a_bound_is_reached_exactly_and_reported(points, bounds, bound):
    result = uz.fit(f"input x; param a; param b in {bounds}; output y = a + b*x", points)
    assert (result.params["b"], result.at_bound) == (bound, ["b"])
    assert result.params["a"] == pytest.approx((points["y"] - bound * points["x"]).mean())


def test_parameters_that_the_data_cannot_determine(points):
    result = uz.fit("input x; param a, b, c, idle; output y = a + b*c*x", points)
    assert result.undetermined == ["b", "c", "idle"]
    assert result.stderr["a"] == pytest.approx(uz.fit(LINE, points).stderr["a"], rel=0.05)
    assert result.to_dict()["stderr"]["b"] is None


@pytest.mark.parametrize(("time_unit", "unit"), [(1, 1), (1e6, 1e-12), (1e-6, 1e9)])
def test_a_fit_without_bounds_or_starts_does_not_depend_on_units(time_unit, unit):
    t = np.linspace(0, 10, 21)
    table = pd.DataFrame({"t": t * time_unit, "x": unit * 40 / (1 + 39 * np.exp(-0.9 * t))})
    result = uz.fit("param r, K; x' = r*x*(1 - x/K)", table)
    assert list(result.params.values()) == pytest.approx([0.9 / time_unit, 40 * unit], rel=1e-6, abs=0)
    assert "first row" in result.notes[0]


def test_ragged_experiments_with_doses_gaps_and_a_hidden_state():
    random, rows = np.random.default_rng(1), []
    for name, volume, count in (("a", 2.0, 9), ("b", 5.0, 23), ("c", 3.0, 4)):
        doses = {0.0: 10.0, 3.0: 4.0}
        rows += [(name, t, dose, np.nan) for t, dose in doses.items()]
        for t in random.uniform(0, 12, count):
            amount = sum(
                d * 1.5 / 1.2 * (np.exp(-0.3 * (t - s)) - np.exp(-1.5 * (t - s))) for s, d in doses.items() if s < t
            )
            rows.append((name, t, np.nan, amount / volume))
    table = pd.DataFrame(rows, columns=["patient", "Time", "dose", "level"]).sample(frac=1, random_state=0)
    text = """input dose; param ka in [0.5, 10], ke in [0, 0.5], V per experiment
        gut(0) = 0; body(0) = 0; gut' = -ka*gut; body' = ka*gut - ke*body; jump gut += dose; output c = body/V"""
    result = uz.fit(text, table, by="patient", rename={"c": "level"})
    assert result.params == pytest.approx({"ka": 1.5, "ke": 0.3, "V[a]": 2, "V[b]": 5, "V[c]": 3}, rel=1e-6)
    assert (result.n, result.compared) == (36, {"c": "level"})
    seen = table["level"].notna().to_numpy()
    np.testing.assert_allclose(result.predict()["c"][seen], table["level"][seen], rtol=1e-6)
    curve = uz.plot_fit(result).axes[0].lines[1]
    assert len(curve.get_xdata()) > 250 and np.isfinite(curve.get_ydata()).all()


def test_a_long_table_is_fitted_on_all_its_rows():
    x = np.linspace(0, 1, 20_000)
    y = 1 - 2 * x + np.random.default_rng(2).normal(0, 1, len(x))
    result = uz.fit(LINE, pd.DataFrame({"x": x, "y": y}))
    assert [result.params["b"], result.params["a"]] == pytest.approx(np.polyfit(x, y, 1), rel=1e-8)


def test_a_network_of_40_states_and_100_parameters():
    random = np.random.default_rng(3)
    edges = [(i, (i + step) % 40) for step in (1, 2, 7) for i in range(40)][:100]
    rates, matrix = random.uniform(0.2, 1, 100), np.zeros((40, 40))
    lines = [f"param k{e} = 0.5 in [0, 10]" for e in range(100)]
    for rate, (source, sink) in zip(rates, edges, strict=True):
        matrix[[source, sink], source] += [-rate, rate]
    for i in range(40):
        terms = [f"{'-' if i == s else '+'} k{e}*x{s}" for e, (s, sink) in enumerate(edges) if i in (s, sink)]
        lines.append(f"x{i}' = {' '.join(terms)}")
    times, first = np.linspace(0, 2, 9), random.uniform(0, 3, 40) ** 2
    table = pd.DataFrame([expm(matrix * t) @ first for t in times], columns=[f"x{i}" for i in range(40)]).assign(
        t=times
    )
    result = uz.fit("\n".join(lines), table, starts=1)
    assert list(result.params.values()) == pytest.approx(rates, rel=1e-4)


def test_a_law_leaves_out_rows_without_an_input_and_says_so(points):
    points.loc[3, "x"] = np.nan
    result = uz.fit(LINE, points)
    assert result.sse == pytest.approx(uz.fit(LINE, points.dropna()).sse)
    assert "1 row(s) lack an input and were left out." in result.notes


def test_a_fit_that_cannot_succeed_has_a_status(points):
    result = uz.fit("input x; param a, b; output y = a*log(-x) + b", points)
    assert result.status == "diverged" and result.to_dict()["sse"] is None


def test_one_empty_group_does_not_stop_the_others(points):
    points["group"] = np.arange(30) // 15
    points.loc[15:, "y"] = np.nan
    assert [result.status for result in uz.fit_each(LINE, points, "group").values()] == ["ok", "data_error"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("param a; output z = a", {}, "nothing to compare"),
        ("input u; output y = u", {}, "input u has no column"),
        (LINE, {"rename": {"yy": "w"}}, "Did you mean y"),
        (LINE, {"by": "subject"}, "no column subject"),
        (LINE, {"starts": 0}, "--starts"),
        ("param a; output y = a; output w = a; observe y sd 1", {}, "observe w sd"),
        ("param a; dy = a*dt + dW_y", {"scale": "std"}, "neither --weights nor --scale"),
    ],
)
def test_bad_requests_name_their_cause(points, text, options, cause):
    with pytest.raises(uz.DataError, match=cause):
        uz.fit(text, points, **options)


def test_the_callers_jax_settings_neither_matter_nor_change():
    code = """
import jax, pandas
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_debug_nans", True)
before = dict(jax.config.values)
import unsatz_jax as uz
table = pandas.DataFrame({"x": [1.0, 2.0], "y": [1 + 1e-12, 2 + 2e-12]})
law = "input x; param a; output y = a*x"
assert abs(uz.fit(law, table).params["a"] - 1 - 1e-12) < 1e-15
assert abs(uz.score([law], table)["params"][0]["a"] - 1 - 1e-12) < 1e-15
assert uz.simulate(law, table, params={"a": 1 + 1e-12})["y"][0] == 1 + 1e-12
assert all(jax.config.values[name] == value for name, value in before.items())
assert jax.numpy.ones(1).dtype == "float32"
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_start_is_never_taken_for_an_experiments_fitted_value():
    table = pd.DataFrame({"experiment": list("aabb"), "x": [1, 2, 1, 2], "y": [3, 6, 5, 10]})
    result = uz.fit("input x; param k = 1 per experiment; output y = k*x", table)
    later = pd.DataFrame({"x": [4]})
    assert result.predict(later.assign(experiment="b"))["y"].tolist() == pytest.approx([20])
    for unknown in (later, later.assign(experiment="c")):
        with pytest.raises(uz.DataError, match=r"k is fitted for each experiment.*: a, b"):
            result.predict(unknown)
