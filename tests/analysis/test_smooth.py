import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm, solve_continuous_lyapunov

import unsatz_jax as uz

OSCILLATOR = """
x(0) = 1; v(0) = 0
dx = v*dt + 0.1*dW_x
dv = (-x - 0.4*v)*dt + 0.5*dW_v + 0.1*dW_x
output mix = x + 2*v
"""
DRIFT, NOISE = np.array([[0, 1], [-1, -0.4]]), np.array([[0.1, 0], [0.1, 0.5]])
READOUTS = {"x": [1, 0], "v": [0, 1], "mix": [1, 2]}
MEMBERS = 20_000


def exact_smoother(table, sd, mean, covariance, lag):
    """Means and spreads of x, v and mix, by conditioning the joint Gaussian of all rows, as Kalman's smoother does."""
    settled, times = solve_continuous_lyapunov(DRIFT, -NOISE @ NOISE.T), table["t"].to_numpy()
    flows = [expm(DRIFT * t) for t in times]
    own = [settled + flow @ (covariance - settled) @ flow.T for flow in flows]

    def block(i, j):
        return expm(DRIFT * (times[i] - times[j])) @ own[j] if i >= j else block(j, i).T

    rows = range(len(times))
    prior, joint = (
        np.concatenate([flow @ mean for flow in flows]),
        np.block([[block(i, j) for j in rows] for i in rows]),
    )
    cells = [(i, name) for i in rows for name in sd if np.isfinite(table[name][i])]
    readouts, results = np.array(list(READOUTS.values())), []
    for i in rows:
        used = [(j, name) for j, name in cells if j <= i + lag]
        H = np.array([np.kron(np.eye(len(times))[j], READOUTS[name]) for j, name in used]).reshape(-1, len(prior))
        gain = joint @ H.T @ np.linalg.inv(H @ joint @ H.T + np.diag([sd[name] ** 2 for _, name in used]))
        here = readouts @ np.eye(len(prior))[2 * i : 2 * i + 2]
        posterior = prior + gain @ (np.array([table[name][j] for j, name in used]) - H @ prior)
        results.append([here @ posterior, np.sqrt(np.diag(here @ (joint - gain @ H @ joint) @ here.T))])
    return np.array(results).swapaxes(0, 1)


def measurements(sd, seed=0):
    """Uneven times, with a third of the cells empty."""
    rng = np.random.default_rng(seed)
    table = uz.simulate(OSCILLATOR, at=pd.DataFrame({"t": np.cumsum(rng.uniform(0.05, 0.8, 20))}), seed=seed + 1)
    for name, size in sd.items():
        table[name] = np.where(rng.random(20) < 1 / 3, np.nan, table[name] + size * rng.standard_normal(20))
    return table[["t", *sd]]


def assert_close(found, means, spreads):
    assert np.abs((found[list(READOUTS)].to_numpy() - means) / spreads).max() < 0.1
    assert found[[f"{name}_sd" for name in READOUTS]].to_numpy() == pytest.approx(spreads, rel=0.03)


@pytest.mark.parametrize(
    ("sd", "lag"), [({"x": 0.2}, 20), ({"x": 0.2}, 0), ({"mix": 0.3}, 2), ({"x": 0.1, "v": 0.4, "mix": 0.3}, 20)]
)
def test_it_matches_the_exact_smoother_on_a_linear_model(sd, lag):
    table = measurements(sd)
    found = uz.smooth(OSCILLATOR, table, sd=sd, spread={"v": 0.5}, members=MEMBERS, lag=lag, dt=0.004)
    assert_close(found, *exact_smoother(table, sd, np.array([1, 0]), np.diag([0, 0.25]), lag))


def test_the_defaults_come_near_the_exact_smoother():
    table = measurements({"x": 0.2}, seed=3)
    found = uz.smooth(OSCILLATOR + "observe x sd 0.2", table)
    means, spreads = exact_smoother(table, {"x": 0.2}, np.array([1, 0]), np.zeros((2, 2)), 20)
    assert np.sqrt(np.mean(((found[list(READOUTS)].to_numpy() - means) / spreads) ** 2)) < 0.15
    assert found.attrs["observed"] == {"x": "x"}


def test_rows_may_be_shuffled_and_runs_are_separate():
    first, second = (measurements({"x": 0.2}, seed) for seed in (1, 2))
    table = pd.concat([first.assign(experiment="a"), second.assign(experiment="b")], ignore_index=True)
    shuffled = table.sample(frac=1, random_state=0)
    found = uz.smooth(OSCILLATOR, shuffled, sd={"x": 0.2}, members=MEMBERS, lag=20, dt=0.004).sort_index()
    for name, own in (("a", first), ("b", second)):
        exact = exact_smoother(own, {"x": 0.2}, np.array([1, 0]), np.zeros((2, 2)), 20)
        assert_close(found[found["experiment"] == name], *exact)


def test_a_first_reading_starts_its_state_and_a_hidden_state_starts_where_it_settles():
    program = "dx = (h - x)*dt + 0.1*dW_x; dh = -2*(h - 3)*dt + 0.8*dW_h"
    table = pd.DataFrame({"t": [5.0, 6.0], "x": [7.0, np.nan]})
    first = uz.smooth(program, table, sd={"x": 0.3}, members=MEMBERS).iloc[0]
    assert first[["x", "x_sd", "h", "h_sd"]].tolist() == pytest.approx([7, 0.3, 3, 0.8 / np.sqrt(4)], rel=0.03)


def test_a_log_scale_makes_geometric_noise_linear():
    program = "z(0) = 0; dz = dW_z; output y = exp(z); observe log(y) sd 0.5"
    found = uz.smooth(program, pd.DataFrame({"t": [1.0], "y": [np.e]}), members=MEMBERS)
    assert found[["z", "z_sd"]].iloc[0].tolist() == pytest.approx([1 / 1.25, np.sqrt(0.25 / 1.25)], rel=0.03)


def test_inputs_hold_and_jumps_follow_their_row():
    program = "input push, dose; x(0) = 0; dx = push*dt + dW_x; jump x += dose"
    table = pd.DataFrame({"t": [0, 1, 2], "push": [2, 5, 0], "dose": [10, np.nan, np.nan], "x": [np.nan, np.nan, 20]})
    found = uz.smooth(program, table, sd={"x": 1}, members=MEMBERS)
    assert found["x"].tolist() == pytest.approx([0, 12 + 1, 17 + 2], abs=0.05)


def test_bounds_hold_after_an_update():
    program = "state x in [0, inf]; x(0) = 1; dx = dW_x"
    found = uz.smooth(program, pd.DataFrame({"t": [1, 2], "x": [-5, -5]}), sd={"x": 0.1})
    assert found["x"].between(0, 0.2).all()


def test_bounds_hold_at_an_uncertain_start():
    program = "state x in [0, inf]; x(0) = 0; dx = sqrt(x)*dW_x"
    table = pd.DataFrame({"t": [0, 1], "x": [np.nan, 1]})
    found = uz.smooth(program, table, sd={"x": 1}, spread={"x": 1}, members=MEMBERS, lag=0)
    assert found["x"][0] == pytest.approx(1 / np.sqrt(2 * np.pi), abs=0.02)


@pytest.mark.parametrize(("scale", "bounds"), [("log", "0"), ("log1p", "-9"), ("sqrt", "-9")])
def test_members_that_leave_the_scale_do_no_harm(scale, bounds):
    program = f"state x in [{bounds}, inf]; x(0) = 2; dx = 1.5*dW_x; observe {scale}(x) sd 0.1"
    found = uz.smooth(program, pd.DataFrame({"t": [1, 2, 3], "x": [1.0, 2, 3]}))
    # A linear update is only rough on a scale that bends this much within the ensemble.
    assert found["x"].tolist() == pytest.approx([1, 2, 3], abs=0.8) and found["x"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("program", "options", "cause"),
    [
        ("x(0) = 1; x' = -x", {"sd": {"x": 1}}, "needs an SDE"),
        ("dy = dW_y", {}, "no column with values is named after y"),
        ("dx = dW_x", {}, "but how well"),
        ("dx = dW_x; dh = dW_h", {"sd": {"x": 1, "h": 1}}, "no column measures h"),
        ("dx = dW_x", {"sd": {"x": 0}}, "positive number"),
        ("dx = dW_x", {"sd": {"xx": 1}}, "no state or output xx"),
        ("dx = dW_x", {"sd": {"x": 1}, "members": 1}, "--members"),
        ("dx = dW_x", {"sd": {"x": 1}, "lag": -1}, "--lag"),
        ("dx = h*dt + dW_x; dh = dW_h", {"sd": {"x": 1}}, "nothing gives a start to h"),
        ("param k; dx = -k*x*dt + dW_x", {"sd": {"x": 1}}, "k has no value"),
        ("h(0) = 1; dx = dW_x; dh = h^2*dt", {"sd": {"x": 1}}, "infinite or undefined"),
    ],
)
def test_errors_name_the_cause(program, options, cause):
    with pytest.raises(uz.UnsatzError, match=cause):
        uz.smooth(program, pd.DataFrame({"t": [0, 1, 2], "x": [0.0, 1, 2]}), **options)
