"""The shipped dynamical cards, against closed forms and right-hand sides that are written out here for SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.special import lambertw

from unsatz_jax.worlds.catalog import load_worlds
from unsatz_jax.worlds.hidden_test import HiddenTest, readout_names
from unsatz_jax.worlds.oracle import Oracle, checked_setup, noise_levels
from unsatz_jax.worlds.trials import Trials


def readings(name, **controls):
    """The sampling times, and [readout, sample] without noise."""
    (world,) = load_worlds(name)
    names, times = readout_names(world.family), np.linspace(0.1, 1, 10) * world.card.public.time.duration
    oracle = Oracle(world, noise_levels(world.family, 0), np.random.default_rng(0))
    measured = oracle.measure(checked_setup(world.card.public, controls, times.tolist()), names)["measurements"]
    return times, np.array([measured[readout] for readout in names])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_the_collection_has_hidden_states_noise_and_interventions():
    families = [world.family for world in load_worlds("dynamical:original")]
    hidden = [{state.name for state in family.original.states} - set(readout_names(family)) for family in families]
    assert len(families) >= 16
    assert sum(family.kind == "sde" for family in families) >= 2
    assert 4 <= sum(map(bool, hidden)) < len(families)
    for family in families:
        assert any(control.varies for control in family.card.public.controls), family.card.name
        assert all(readout.noise > 0 for readout in family.card.public.readouts), family.card.name


def test_a_falling_probe_nears_its_terminal_velocity():
    t, (v,) = readings("vertical_flight:original", v0=0, thrust=0)
    terminal = np.sqrt(0.62 * 9.81 / 0.034)
    assert_close(v, -terminal * np.tanh(9.81 * t / terminal))


def test_a_series_circuit_rings_after_a_step():
    t, (u,) = readings("ringing_circuit:original", u0=0, source=4)
    decay = 217 / (2 * 0.468)  # in SI units, which the card does not use
    omega, t = np.sqrt(1 / (0.468 * 2.23e-6) - decay**2), t / 1000
    assert_close(u, 4 - 4 * np.exp(-decay * t) * (np.cos(omega * t) + decay / omega * np.sin(omega * t)))


def test_consecutive_reactions_follow_batemans_solution():
    t, (reactant, product) = readings("heated_batch:original", reactant0=1.5, temperature=310)
    k1, k2 = np.array([0.118, 0.087]) * np.exp(np.array([43600, 61200]) / 8.314 * (1 / 320 - 1 / 310))
    assert_close(reactant, 1.5 * np.exp(-k1 * t))
    assert_close(product, 1.5 * (1 - (k2 * np.exp(-k1 * t) - k1 * np.exp(-k2 * t)) / (k2 - k1)))


def test_predators_and_prey_keep_to_volterras_orbit():
    _, (x, y) = readings("predator_prey:original", prey0=50, predators0=10, trapping=0.1)

    def invariant(x, y):
        return 0.83 * 0.028 * x - 0.79 * np.log(x) + 0.028 * y - (0.57 - 0.1) * np.log(y)

    assert np.ptp(x) > 20
    assert_close(invariant(x, y), invariant(50, 10))


def test_an_outbreak_reaches_its_final_size():
    _, (ill, recovered) = readings("town_outbreak:original", ill0=400, distancing=0)
    r0 = 0.58 / 0.185
    spared = -lambertw(-0.92 * r0 * np.exp(-r0)).real / r0
    assert ill[-1] + recovered[-1] == pytest.approx(5000 * (1 - spared), rel=2e-3)


def pendulum(_, y, torque):
    return y[1], (torque - 0.92 * np.sin(y[0]) - 0.058 * y[1]) / 0.087


def neuron(_, y, current):
    v, w = y
    return (2.9 / (21 * 96) * v * (v - 21) * (96 - v) - w + current) / 23.5, (7.2 * v - w) / 12.6


def self_repressing_gene(_, y, inducer):
    protein, rna = y
    promoter = (0.062 + 1.35 * inducer**1.9 / (34**1.9 + inducer**1.9)) * 470**2 / (470**2 + protein**2)
    return 2.1 * rna - 0.027 * protein, promoter - 0.115 * rna


def cautious_epidemic(_, y, vaccination):
    s, i = y
    force = 0.43 * 0.19 * i / (0.19 + i)
    return -(force + vaccination) * s, force * s - 0.137 * i


STEPPED = [
    ("swinging_arm:original", pendulum, {"angle0": 1, "spin0": -2}, "torque", [[0, 0.2], [1.3, -0.25], [3.1, 0]]),
    ("excitable_cell:original", neuron, {"v0": 5}, "current", [[0, 0], [3, 300], [21, -50]]),
    ("inducible_gene:counterfactual", self_repressing_gene, {"protein0": 90}, "inducer", [[0, 80], [50, 0], [90, 30]]),
    (
        "vaccination_drive:counterfactual",
        cautious_epidemic,
        {"susceptible0": 0.8, "infectious0": 0.02},
        "vaccination",
        [[0, 0], [14, 0.05]],
    ),
]


@pytest.mark.parametrize(("name", "rates", "start", "control", "changes"), STEPPED, ids=[case[0] for case in STEPPED])
def test_a_run_with_steps_matches_scipy(name, rates, start, control, changes):
    times, found = readings(name, **start, **{control: changes})
    y, expected = [*start.values(), 0][:2], []  # a state that no control sets starts at zero
    for (first, value), (last, _) in pairwise([*changes, [times[-1], None]]):
        leg = solve_ivp(rates, (first, last), y, "DOP853", args=(value,), rtol=1e-11, atol=1e-12, dense_output=True)
        y, expected = leg.y[:, -1], [*expected, *(leg.sol(t) for t in times if first < t <= last)]
    assert_close(found, np.transpose(expected)[: len(found)])


LINEAR = {  # the controls, the start, and dy = (A y + b) dt + diag(sigma) dW
    "trapped_bead": (
        {"x0": 200, "focus": -100},
        [200],
        [[-0.0124 / 0.0094]],
        [-100 * 0.0124 / 0.0094],
        [np.sqrt(2 * 4.07 / 0.0094)],
    ),
    "equatorial_ocean": (
        {"T0": 1.5, "h0": -8, "wind": 1},
        [1.5, -8],
        [[-0.074, 0.0185], [-1.14, -0.021]],
        [0.115, -0.62],
        [0.09, 0.65],
    ),
}


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_sde_has_the_moments_of_an_ornstein_uhlenbeck_process(name):
    (world,), (controls, start, a, b, sigma) = load_worlds(f"{name}:original"), LINEAR[name]
    times = np.array([0.05, 0.2, 0.5, 1]) * world.card.public.time.duration
    rest, settled = -np.linalg.solve(a, b), solve_continuous_lyapunov(a, -np.diag(np.square(sigma)))
    flows = [expm(np.multiply(a, t)) for t in times]
    mean = np.transpose([rest + flow @ (start - rest) for flow in flows])
    sd = np.transpose([np.sqrt(np.diag(settled - flow @ settled @ flow.T)) for flow in flows])

    test = HiddenTest(world, Trials.of([checked_setup(world.card.public, controls, times.tolist())]))
    # Four standard errors, and what the card's Euler steps may add.
    assert (np.abs(test.truth[0] - mean) < (4 / np.sqrt(test.paths) + 0.06) * sd).all()
    np.testing.assert_allclose(test.truth[1], sd, rtol=4 / np.sqrt(2 * test.paths) + 0.01)
