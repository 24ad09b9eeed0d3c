import numpy as np
import pandas as pd
import pytest
from scipy.linalg import toeplitz
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import unsatz_jax as uz
from unsatz_jax.language.operators import FUNCTIONS, OPERATORS

RELAXING = "param k, level, sigma; dx = k*(level - x)*dt + sigma*dW_x"


def relaxing(rows, gap, seed=0, k=0.8, level=3.0, sigma=0.5):
    """Exact transitions of an Ornstein-Uhlenbeck process."""
    rng, kept, x = np.random.default_rng(seed), np.exp(-k * gap), [level]
    for kick in sigma * np.sqrt((1 - kept**2) / (2 * k)) * rng.standard_normal(rows - 1):
        x.append(level + kept * (x[-1] - level) + kick)
    return pd.DataFrame({"t": gap * np.arange(rows), "x": x})


def stepped(drift, noise, start, rows, gap, seed=0, pieces=40):
    rng, h, path = np.random.default_rng(seed), gap / pieces, [np.array(start, float)]
    for kicks in rng.standard_normal((rows - 1, pieces, len(start))) * h**0.5:
        x = path[-1]
        for kick in kicks:
            x = x + drift(x) * h + noise(x) * kick
        path.append(x)
    return gap * np.arange(rows), np.array(path).T


def assert_recovers(result, truth):
    assert result.status == "ok" and result.converged
    for name, value in truth.items():
        assert abs(result.params[name] - value) < 3 * result.stderr[name] < 0.6 * abs(value), name


@pytest.mark.parametrize(("gap", "unit"), [(0.1, 1), (1.5, 1), (0.5, 1e6)])
def test_an_exact_series_gives_the_closed_form_of_its_autoregression(gap, unit):
    table = relaxing(1500, gap)
    x = table["x"].to_numpy()
    kept, shift = np.polyfit(x[:-1], x[1:], 1)
    k, variance = -np.log(kept) / gap, np.var(x[1:] - kept * x[:-1])
    result = uz.fit(RELAXING, table * unit)
    expected = [k / unit, unit * shift / (1 - kept), np.sqrt(unit * 2 * k * variance / (1 - kept**2))]
    assert list(result.params.values()) == pytest.approx(expected, rel=0.012)
    assert result.n == 1499 and result.sse == pytest.approx(1499 * variance * unit**2, rel=1e-6)
    assert result.nll == pytest.approx(1499 * (np.log(2 * np.pi * variance * unit**2) + 1) / 2, abs=1e-3)
    assert result.stderr["k"] * unit == pytest.approx(np.sqrt((1 - kept**2) / 1499) / kept / gap, rel=0.05)


def test_noisy_readings_with_gaps_give_the_optimum_of_their_joint_gaussian():
    rng, table = np.random.default_rng(1), relaxing(150, 0.25, level=0.0)
    table["x"] += 0.15 * rng.standard_normal(150)
    table.loc[rng.choice(150, 20, replace=False), "x"] = np.nan
    seen = table["x"].notna().to_numpy()

    def nll(theta):
        k, sigma, s = theta
        decay = np.exp(-k * table["t"].to_numpy())
        covariance = sigma**2 / (2 * k) * (toeplitz(decay) - np.outer(decay, decay)) + s**2 * np.eye(150)
        return -multivariate_normal.logpdf(table["x"][seen], cov=covariance[np.ix_(seen, seen)])

    best = minimize(nll, [1, 0.5, 0.1], bounds=[(0.01, 9)] * 3)
    result = uz.fit("param k, sigma, s; x(0) = 0; dx = -k*x*dt + sigma*dW_x; observe x sd s", table, starts=8)
    assert list(result.params.values()) == pytest.approx(best.x, rel=0.015)
    assert result.nll == pytest.approx(best.fun, abs=1e-3)


@pytest.mark.parametrize("sigma", [0.5, 0.001])
def test_long_runs_give_the_likelihood_and_forecasts_of_one_pass_of_the_filter(sigma):
    """With little noise, the filter remembers its start for longer than a part's lead-in."""
    rng, runs = np.random.default_rng(3), []
    for run, rows in enumerate([1400, 90, 511, 512, 912]):
        x = (0.05 + sigma * rng.standard_normal(rows)).cumsum() + 0.3 * rng.standard_normal(rows)
        x[rng.choice(rows - 1, 30)] = np.nan
        runs.append(pd.DataFrame({"experiment": run, "t": np.arange(1.0, rows + 1), "x": x}))
    text = f"param rate, s in [0.01, 1]; x(0) = 0; dx = rate*dt + {sigma}*dW_x; observe x sd s"
    result = uz.fit(text, pd.concat(runs, ignore_index=True), starts=2, dt=1)

    def surprises(rate, s):
        for run in runs:
            mean = variance = 0.0
            for x in run["x"]:
                mean, variance = mean + rate, variance + sigma**2
                if not np.isnan(x):
                    yield x - mean, (spread := variance + s**2)
                    mean, variance = mean + variance / spread * (x - mean), variance * s**2 / spread

    def nll(theta):
        error, spread = np.array(list(surprises(*theta))).T
        return (error**2 / spread + np.log(2 * np.pi * spread)).sum() / 2

    best = list(result.params.values())
    assert result.nll == pytest.approx(nll(best), abs=1e-4)
    assert result.nll == pytest.approx(minimize(nll, best, method="Nelder-Mead").fun, abs=1e-3)
    np.testing.assert_allclose(np.abs(result.residuals["residual"]), np.abs(list(surprises(*best)))[:, 0], atol=1e-6)


def test_a_double_well_with_noise_that_depends_on_the_state():
    t, (x,) = stepped(lambda x: x - 1.5 * x**3, lambda x: 0.6 * np.sqrt(1 + 0.8 * x**2), [1], 4000, 0.1, pieces=20)
    text = "param a, b, sigma; param c in [0, 9]; dx = (a*x - b*x^3)*dt + sigma*sqrt(1 + c*x^2)*dW_x"
    assert_recovers(uz.fit(text, pd.DataFrame({"t": t, "x": x})), {"a": 1, "b": 1.5, "sigma": 0.6, "c": 0.8})


def test_the_filter_computes_every_function_as_python_does():
    functions = [name for name, operator in OPERATORS.items() if name in FUNCTIONS and operator.arity == 1]
    shifts = {name: 1.0 * (name == "acosh") for name in functions}
    x = np.random.default_rng(0).uniform(0.2, 0.8, 40)
    drift = [sum(OPERATORS[name].real(value + shift) for name, shift in shifts.items()) for value in x[:-1]]
    terms = " + ".join(f"{name}(x + {shift})" for name, shift in shifts.items())
    result = uz.fit(f"param a, s; dx = a*({terms})*dt + s*dW_x", pd.DataFrame({"t": range(40), "x": x}), dt=1, starts=2)
    (slope,), (squares,), *_ = np.linalg.lstsq(np.array(drift)[:, None], np.diff(x))
    assert result.nll == pytest.approx(39 * (np.log(2 * np.pi * squares / 39) + 1) / 2, abs=1e-4)
    assert result.params["a"] == pytest.approx(slope, rel=1e-2)


def test_a_hidden_state_is_inferred():
    spring = np.array([[0, 1], [-4, -0.5]])
    t, (x, _) = stepped(spring.dot, lambda _: np.array([0, 0.7]), [0, 0], 900, 0.2, pieces=50)
    text = "param w, drag, sigma; dx = v*dt; dv = (-w*x - drag*v)*dt + sigma*dW_v"
    result = uz.fit(text, pd.DataFrame({"t": t, "x": x}), starts=16, dt=0.004)
    assert_recovers(result, {"w": 4, "drag": 0.5, "sigma": 0.7})
    assert any("v: not measured" in note for note in result.notes)


def test_doses_inputs_and_values_per_experiment():
    text = """input dose, feed; param k; param sigma per experiment
    jump x += dose; dx = (feed - k*x)*dt + sigma*dW_x"""
    rng, runs = np.random.default_rng(2), []
    for run, sigma in enumerate([0.2, 0.6]):
        dose, feed, x = np.where(rng.random(400) < 0.1, 2.0, np.nan), rng.integers(0, 3, 400), [0.0]
        for d, f in zip(np.nan_to_num(dose[:-1]), feed, strict=False):
            x.append(f + (x[-1] + d - f) * np.exp(-0.2) + sigma * np.sqrt((1 - np.exp(-0.4)) / 2) * rng.normal())
        runs.append(pd.DataFrame({"experiment": run, "t": 0.2 * np.arange(400), "dose": dose, "feed": feed, "x": x}))
    result = uz.fit(text, pd.concat(runs).sample(frac=1, random_state=0), starts=8)
    assert_recovers(result, {"k": 1, "sigma[0]": 0.2, "sigma[1]": 0.6})
    assert result.n == 798


@pytest.mark.parametrize(
    ("table", "cause"),
    [(relaxing(1, 1), "changes over time"), (pd.concat([relaxing(30, 1), relaxing(30, 1, seed=1)]), "observe x sd")],
)
def test_data_without_a_likelihood_name_the_cause(table, cause):
    with pytest.raises(uz.DataError, match=cause):
        uz.fit(RELAXING, table)
