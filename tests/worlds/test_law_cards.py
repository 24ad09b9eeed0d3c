"""The Historical and Temporal cards, against formulas that are written here a second time."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy import cos, exp, log, log2, pi, radians, sin, sqrt

from unsatz_jax.language.trees import program_from_tree, program_to_tree
from unsatz_jax.worlds.catalog import load_worlds
from unsatz_jax.worlds.checking import problems
from unsatz_jax.worlds.hidden_test import HiddenTest, readout_names
from unsatz_jax.worlds.mutation import apply_mutation
from unsatz_jax.worlds.trials import law_values


def photoelectric(f, flux):
    surplus = 0.004135667696 * f - 2.28
    return np.maximum(0, surplus), 3 * flux * (surplus > 0)


def transition(strain, b):
    return 67.467 - 59 * strain - 0.01585 * b**2


def repeater(m, eta, p):
    b = 1 - (m - 1) * p / m
    information = log2(m) + b * log2(b) + (1 - b) * log2(p / m)
    return 0.7 * exp(-250 / 44) * information * eta**4 / (27 * (2 - eta) * (4 - 3 * eta))


def ericson(sigma):
    mu = 0.967**2 / 8.947
    x = sigma / mu
    return exp(-x) / mu * (1 + 0.934 / 8.947 * (4 * x - x**2 - 2))


def film(d):
    def log_reflectance(n):
        index = n + 0.12j
        r1, r2, z = (1 - index) / (1 + index), (index - 1.7276) / (index + 1.7276), exp(4j * pi * index * d / 800)
        return log(abs((r1 + r2 * z) / (1 + r1 * r2 * z)) ** 2)

    h = 1e-4
    near, far = (log_reflectance(4.23 + step) - log_reflectance(4.23 - step) for step in (h, 2 * h))
    return -0.00302 * (8 * near - far) / (12 * h)


def spin_sensor(b, n):
    t = 1.78e-6 * n
    return sqrt(60 / (t + 0.004)) * sin(0.34 * 176086268505.04355 * b * t) * exp(-t / 1.04e-4) / 14.109773394162


def metasurface(transmission):
    a = 0.784**2 * 0.47 * transmission
    return 2 * sqrt(0.8 * a) * (0.885 + sqrt(0.0944)) / (0.0944 + (0.885**2 + 0.8) * (1 + a))


def lyapunov(first, second):
    h1, h2 = (x / (1 + sqrt(1 - x**2)) for x in (first, second))
    return np.maximum(0, log(h2 / h1))


def trapped_ion(x, y, q):
    drive = x / 1.3 * (1 + q * y / (1.69 * pi / 0.729)) * exp(-(x**2 + y**2) / 1.69)
    return cos(pi * drive / (2 * 0.43225836318273)) ** 2


# Each takes the numeric controls in the card's order. The order of the rows sets the power in a Historical twin.
HISTORICAL = {
    "pendulum": lambda length, m, angle: 2.0064092925890407 * sqrt(length),
    "young_double_slit": lambda wavelength, screen, d: 0.001 * wavelength * screen / d,
    "galileo_inclined_plane": lambda x, angle, m: 24 * sqrt(x * sin(radians(5)) / sin(radians(angle))),
    "boyle_j_tube": lambda p: (48 * 101.3 / (101.3 + p), 101.3 + p),
    "photoelectric": photoelectric,
    "faraday_induction": lambda n, a, b, t: 0.1 * n * a * b / t,
    "radioactive_decay": lambda t, m: 20 + 800 * m * 2 ** (-t / 60),
    "rutherford_scattering": lambda a, z, n, flux: 120 * (z / 79) ** 2 * n * flux / (2 * sin(radians(a) / 2)) ** 4,
    "hooke_spring": lambda f, k: 100 * f / k,
    "torricelli_efflux": lambda h, orifice: 4.43 * sqrt(h),
    "ohm_circuit": lambda v, r: 1000 * v / r,
    "rc_discharge": lambda v, r, c, t: v * exp(-1000 * t / (r * c)),
    "stefan_boltzmann": lambda hot, ambient, a: 5.670374419e-12 * a * (hot**4 - ambient**4),
    "newton_cooling": lambda start, ambient, t: ambient + (start - ambient) * exp(-0.12 * t),
    "beer_lambert": lambda p, c, path: p * exp(-0.6 * c * path),
    "michaelis_menten": lambda s, e: 80 * e * s / (1 + s),
    "coulomb_force": lambda q1, q2, d: 89.88 * q1 * q2 / d**2,
    "kepler_orbit": lambda x, eccentricity: 365.25 * x**1.5,
    "brownian_diffusion": lambda t, r: 4 * t / r,
    "poiseuille_flow": lambda p, r, length, eta: 1.2271846303 * (p / 10) * (r / 0.5) ** 4 / (length / 20 * eta),
}
TEMPORAL = {
    "defect_entropy": lambda gamma: 12 * (1 + (gamma - 1) / 8),
    "shell_turbulence": lambda p: p / 3 - 0.01 * p * (p - 2) * (2 ** (2 / 3) + 1) / (4 * 2 ** (1 / 3) * log(2)),
    "mnf2_crossover": lambda e, b: transition(e, b) * (-0.56 * 0.67171381472 * b * e / transition(e, b)) ** (2 / 3),
    "confined_ciliate": lambda u, a: sqrt(np.maximum((1 - u) ** 2 - a**2, 0)) - 1,
    "quantum_repeater": repeater,
    "b_meson_asymmetry": lambda t: 0.82 * sin(0.507 * t) + 0.13 * cos(0.507 * t),
    "fermentation_price": lambda y, c: (0.311 + 0.353 / y + 10.9 / c + 0.356 / (y * c)) / 0.983,
    "blade_force": lambda r, v, h: (r / 0.6856) ** 0.968 * (v / 0.5) ** 0.72 * (h / 33) ** 1.244,
    "ericson_cross_section": ericson,
    "sns_film_reflectance": film,
    "two_photon_dicke": lambda q, p: (q**2 + p**2) / 2 - 2 * sqrt(1 + 0.04 * q**2 * (q**2 + p**2)),
    "spin_sensor": spin_sensor,
    "metasurface_visibility": metasurface,
    "davemaoite_boundary": lambda p: 533 + 2.4 * p,
    "coo_magnetoresistance": lambda d: np.full_like(d, 0.32),
    "mnf2_transition": transition,
    "quasiperiodic_localisation": lyapunov,
    "suspension_friction": lambda st: 1 + 14.3 * sqrt(0.065 * (1 + 0.029 * st) / (1 + 0.1 * st)),
    "trapped_ion_survival": trapped_ion,
}
FORMULAS = HISTORICAL | TEMPORAL
# The columns of the controls that are warped.
PLAIN = {
    "shell_turbulence": [0],
    "confined_ciliate": [0, 1],
    "quantum_repeater": [1],
    "b_meson_asymmetry": [0],
    "fermentation_price": [0, 1],
    "sns_film_reflectance": [0],
    "suspension_friction": [0],
    "mnf2_crossover": [1],
}
ZERO_ANCHORED = {
    "two_photon_dicke": [0, 1],
    "metasurface_visibility": [0],
    "davemaoite_boundary": [0],
    "quasiperiodic_localisation": [0],
}


@cache
def family_of(name):
    return load_worlds(name)[0].family


def drawn(family):
    return family.domain.draw(np.random.default_rng(7), 200)


def shares(family, points):
    return (points - family.domain.low) / (family.domain.high - family.domain.low)


def values(family, law, points):
    return law_values(law, readout_names(family), family.domain.trials(points))


def assert_close(found, expected, atol=1e-14):
    np.testing.assert_allclose(found, np.atleast_2d(expected), rtol=1e-11, atol=atol, equal_nan=False)


def assert_twin_is_original_at(family, points, warped):
    assert_close(values(family, family.counterfactual, points), values(family, family.original, warped))


@pytest.mark.parametrize(("collection", "names", "count"), [("historical", HISTORICAL, 20), ("temporal", TEMPORAL, 19)])
def test_a_collection_has_both_twins_of_each_family(collection, names, count):
    worlds = load_worlds(collection)
    assert len(worlds) == 2 * count
    assert Counter(world.card.name for world in worlds) == dict.fromkeys(names, 2)
    for card in (world.card for world in worlds):
        assert card.collection == collection
        assert card.hidden.credit.endswith(". Family from SciGame (arXiv:2610.37919).")
        assert card.hidden.applicability and card.hidden.counterfactual_applicability
        assert all(mutation.rationale for mutation in card.hidden.mutations)


@pytest.mark.parametrize("name", FORMULAS)
def test_the_original_is_the_published_formula(name):
    points = drawn(family := family_of(name))
    atol = 1e-12 if FORMULAS[name] is film else 1e-14  # a numerical derivative
    assert_close(values(family, family.original, points), FORMULAS[name](*points.T), atol)


def test_the_film_has_its_check_values():
    family = family_of("sns_film_reflectance")
    found = values(family, family.original, np.array([[100.0], [200.0]]))
    assert found[0] == pytest.approx([-0.0067112, -0.0090841], abs=5e-8)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_card_is_fit_to_play_and_its_twins_differ_widely(name):
    family = family_of(name)
    assert problems(family) == []
    original, counterfactual = family.worlds
    test = HiddenTest.drawn(counterfactual, np.random.default_rng(7))
    assert (test.errors_of(replace(test, world=original).truth) > 1).any(axis=(0, 1)).mean() > 1 / 3


@pytest.mark.parametrize("name", FORMULAS)
def test_both_twins_can_be_written_as_trees(name):
    points = drawn(family := family_of(name))
    for law in (family.original, family.counterfactual):
        assert_close(values(family, program_from_tree(program_to_tree(law)), points), values(family, law, points))


@pytest.mark.parametrize("name", FORMULAS)
def test_the_stored_conditions_are_distinct_and_as_many_as_the_rules_say(name):
    family = family_of(name)
    diagnostic, hidden = family.domain.frozen
    assert len(np.unique(np.vstack([diagnostic, hidden]), axis=0)) == len(diagnostic) + len(hidden)
    assert 2 <= len(diagnostic) <= 8
    if name in HISTORICAL:
        assert 6 <= len(hidden) <= 8
    elif list(TEMPORAL).index(name) + 1 in (1, 15, 16, 17, 18):
        assert 2 <= len(hidden) <= 4
    else:
        assert len(diagnostic) == 8 and len(hidden) >= 10


@pytest.mark.parametrize(("row", "name"), list(enumerate(HISTORICAL, 1)))
def test_a_historical_twin_is_a_power_and_an_interaction_after_its_first_step(row, name):
    family = family_of(name)
    first, _, _ = family.card.hidden.mutations
    changed, points, diagnostic = apply_mutation(family.original, first), drawn(family), family.domain.frozen[0]

    def ambient(at):
        return at[:, 1] if name == "newton_cooling" else 0

    y0 = next(y for y in values(family, changed, diagnostic)[0] - ambient(diagnostic) if y > 0)
    expected, u = values(family, changed, points), shares(family, points).T
    assert not np.allclose(expected, values(family, family.original, points))
    power = y0 * ((expected[0] - ambient(points)) / y0) ** (1.2 if row % 2 else 0.8)
    expected[0] = ambient(points) + power * (1 + 0.2 * u[0] * (u[1] if len(u) > 1 else 1 - u[0]))
    assert_close(values(family, family.counterfactual, points), expected)


@pytest.mark.parametrize(("name", "columns"), PLAIN.items())
def test_a_plain_warp_moves_the_inside_of_a_range_but_not_its_ends(name, columns):
    points = drawn(family := family_of(name))
    low, high, warped = family.domain.low, family.domain.high, points.copy()
    warped[:, columns] = (low + (high - low) * shares(family, points) ** 2)[:, columns]
    assert_twin_is_original_at(family, points, warped)
    points[:, columns] = np.where(shares(family, points) < 0.5, low, high)[:, columns]
    assert_twin_is_original_at(family, points, points)


@pytest.mark.parametrize(("name", "columns"), ZERO_ANCHORED.items())
def test_a_zero_anchored_warp_squares_its_control(name, columns):
    points = drawn(family := family_of(name))
    warped = points.copy()
    warped[:, columns] = points[:, columns] ** 2 / family.domain.high[columns]
    assert_twin_is_original_at(family, points, warped)


@pytest.mark.parametrize(("name", "scale"), [("spin_sensor", 30), ("trapped_ion_survival", 0.4)])
def test_a_coupled_warp_takes_its_exponent_from_the_second_control(name, scale):
    points = drawn(family := family_of(name))
    low, high, warped = family.domain.low[0], family.domain.high[0], points.copy()
    warped[:, 0] = low + (high - low) * shares(family, points)[:, 0] ** (1 + abs(points[:, 1]) / scale)
    assert_twin_is_original_at(family, points, warped)


def test_a_warped_density_keeps_its_probability():
    family = family_of("ericson_cross_section")
    nodes, weights = np.polynomial.legendre.leggauss(40)
    points = 0.2 + 0.16 * nodes[:, None]
    original, counterfactual = (values(family, world.law, points)[0] @ weights for world in family.worlds)
    assert counterfactual == pytest.approx(original, rel=1e-10)
