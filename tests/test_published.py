"""Answers that others have published or certified."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import unsatz_jax as uz

NIST = {
    "BoxBOD": "b1*(1 - exp(-b2*x))",
    "Chwirut1": "exp(-b1*x)/(b2 + b3*x)",
    "DanWood": "b1*x^b2",
    "ENSO": "b1 + b2*cos(2*pi*x/12) + b3*sin(2*pi*x/12) + b5*cos(2*pi*x/b4) + b6*sin(2*pi*x/b4)"
    " + b8*cos(2*pi*x/b7) + b9*sin(2*pi*x/b7)",
    "Eckerle4": "b1/b2*exp(-0.5*((x - b3)/b2)^2)",
    "Gauss1": "b1*exp(-b2*x) + b3*exp(-(x - b4)^2/b5^2) + b6*exp(-(x - b7)^2/b8^2)",
    "Gauss2": "b1*exp(-b2*x) + b3*exp(-(x - b4)^2/b5^2) + b6*exp(-(x - b7)^2/b8^2)",
    "Kirby2": "(b1 + b2*x + b3*x^2)/(1 + b4*x + b5*x^2)",
    "Lanczos1": "b1*exp(-b2*x) + b3*exp(-b4*x) + b5*exp(-b6*x)",
    "Lanczos2": "b1*exp(-b2*x) + b3*exp(-b4*x) + b5*exp(-b6*x)",
    "MGH09": "b1*(x^2 + x*b2)/(x^2 + x*b3 + b4)",
    "MGH17": "b1 + b2*exp(-x*b4) + b3*exp(-x*b5)",
    "Misra1a": "b1*(1 - exp(-b2*x))",
    "Misra1b": "b1*(1 - (1 + b2*x/2)^-2)",
    "Misra1c": "b1*(1 - (1 + 2*b2*x)^-0.5)",
    "Nelson": "exp(b1 - b2*x*exp(-b3*x2)); input x2; observe log(y)",
    "Rat42": "b1/(1 + exp(b2 - b3*x))",
    "Rat43": "b1/(1 + exp(b2 - b3*x))^(1/b4)",
}


def nist_problem(shared, name):
    text = (shared / "nist" / f"{name}.dat").read_text()
    values = np.array([row.split() for row in re.findall(r"^\s*b\d =(.*)$", text, re.MULTILINE)], float)
    rows = np.loadtxt(text.splitlines()[60:])
    rss = float(re.search(r"Residual Sum of Squares:(.*)", text)[1])
    return values.T, rss, pd.DataFrame(rows, columns=["y", "x", "x2"][: rows.shape[1]])


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(shared, name, start):
    (*starts, certified, deviations), rss, table = nist_problem(shared, name)
    declared = ", ".join(f"b{i} = {value}" for i, value in enumerate(starts[start], 1))
    result = uz.fit(f"input x; param {declared}; output y = {NIST[name]}", table)
    assert list(result.params.values()) == pytest.approx(certified, rel=5e-7, abs=0)
    assert list(result.stderr.values()) == pytest.approx(deviations, rel=1e-3, abs=0)
    assert result.sse == pytest.approx(rss, rel=1e-8, abs=1e-26)
    assert result.converged and not result.undetermined


@pytest.mark.parametrize("name", NIST)
def test_nist_optimum_without_starts_or_bounds(shared, name):
    (*_, certified, _), rss, table = nist_problem(shared, name)
    declared = ", ".join(f"b{i + 1}" for i in range(len(certified)))
    result = uz.fit(f"input x; param {declared}; output y = {NIST[name]}", table, starts=512)
    assert result.sse == pytest.approx(rss, rel=1e-6, abs=1e-20)


@pytest.mark.parametrize("bounds", ["[0, inf]", "[0, 1]", "[1e-9, 10]"])
def test_alpha_pinene(shared, examples, bounds):
    text = (examples / "alpha_pinene.uz").read_text().replace("[0, inf]", bounds)
    result = uz.fit(text, shared / "kinetics" / "alpha_pinene.csv")
    assert result.sse == pytest.approx(19.87217, rel=1e-6)
    published = [5.92585e-5, 2.96340e-5, 2.04728e-5, 2.74468e-4, 3.99795e-5]
    assert list(result.params.values()) == pytest.approx(published, rel=1e-5)


def test_lynx_and_hare_with_a_fixed_start(shared, examples):
    result = uz.fit(examples / "lotka_volterra.uz", shared / "kinetics" / "lynx_hare.csv", time="year")
    assert result.sse == pytest.approx(753.7164, rel=1e-6)
    assert list(result.params.values()) == pytest.approx([0.547536, 0.0281195, 0.843170, 0.0265575], rel=1e-5)


@pytest.mark.parametrize("bounds", ["in [0.001, 100]", ""])
def test_lynx_and_hare_with_a_fitted_start(shared, bounds):
    text = f"""param a, b, c, d, hare0, lynx0 {bounds}
        hare(1900) = hare0; lynx(1900) = lynx0
        hare' = (a - b*lynx)*hare; lynx' = (d*hare - c)*lynx"""
    result = uz.fit(text, shared / "kinetics" / "lynx_hare.csv", time="year")
    assert result.sse == pytest.approx(594.7446, rel=1e-6)
    published = [0.481199, 0.0248318, 0.926018, 0.0275329, 34.9143, 3.86187]
    assert list(result.params.values()) == pytest.approx(published, rel=1e-5)


THEOPHYLLINE_SSE = [4.286009, 8.948304, 0.4362739, 5.731951, 13.46347, 2.444240, 0.9965572, 3.683351, 2.488854,
                    1.351402, 0.4262162, 2.809197]  # fmt: skip


def test_theophylline_for_each_subject(shared, examples):
    results = uz.fit_each(examples / "oral_dose.uz", shared / "kinetics" / "theophylline.csv", "subject")
    assert [result.sse for result in results.values()] == pytest.approx(THEOPHYLLINE_SSE, rel=1e-6)
    fourth, names = results["4"], ["ke", "ka", "Cl"]
    assert [math.log(fourth.params[n]) for n in names] == pytest.approx([-2.4365, 0.1583, -3.2861], abs=1e-4)
    # R reports the errors of the logarithms.
    assert [fourth.stderr[n] / fourth.params[n] for n in names] == pytest.approx([0.2257, 0.2297, 0.1448], abs=1e-4)


def test_theophylline_with_parameters_per_experiment_and_a_jump(shared):
    table = pd.read_csv(shared / "kinetics" / "theophylline.csv")
    table.loc[table["t"] > 0, "dose"] = np.nan
    text = """input dose; param ka, ke, Cl per experiment in [0.001, 20]
        gut(0) = 0; conc(0) = 0; jump gut += dose
        gut' = -ka*gut; conc' = ka*ke*gut/Cl - ke*conc"""
    result = uz.fit(text, table, by="subject")
    assert result.k == 36
    assert result.sse == pytest.approx(sum(THEOPHYLLINE_SSE), rel=1e-6)
    assert math.log(result.params["Cl[4]"]) == pytest.approx(-3.2861, abs=1e-4)


@pytest.mark.parametrize("index", range(31))
def test_odebench_agrees_with_scipy(shared, index):
    import sympy

    system = json.loads((shared / "odebench.json").read_text())[index]
    states = [f"x_{i}" for i in range(system["dim"])]
    constants = {f"c_{i}": value for i, value in enumerate(system["constants"])}
    lines = [f"const {name} = {value}" for name, value in constants.items()]
    lines += [f"{state}' = {right}" for state, right in zip(states, system["equations"], strict=True)]
    field = sympy.lambdify([states], [sympy.sympify(right).subs(constants) for right in system["equations"]])
    times = np.linspace(0, 2 if system["id"] in (56, 60) else 10, 150)
    for first in system["initial_conditions"]:
        initial = [f"{state}(0) = {value}" for state, value in zip(states, first, strict=True)]
        ours = uz.simulate("\n".join(lines + initial), pd.DataFrame({"t": times}))[states].to_numpy()
        theirs = solve_ivp(lambda _, y: field(y), times[[0, -1]], first, "DOP853", times, rtol=1e-13, atol=1e-14).y.T
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6 * np.abs(theirs).max())


def test_robertson_agrees_with_scipy():
    text = """a(0) = 1; b(0) = 0; c(0) = 0
        a' = -0.04*a + 1e4*b*c; b' = 0.04*a - 1e4*b*c - 3e7*b^2; c' = 3e7*b^2"""

    def field(_, y):
        a, b, c = y
        return [-0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2]

    times = 4 * np.logspace(-5, 10, 16)
    theirs = solve_ivp(field, (0, times[-1]), [1, 0, 0], "Radau", times, rtol=1e-11, atol=1e-20).y.T
    np.testing.assert_allclose(uz.simulate(text, pd.DataFrame({"t": times}))[["a", "b", "c"]], theirs, rtol=1e-5)


def boehm_table(shared, kind, column):
    path = shared / "petab" / "Boehm_JProteomeRes2014" / f"{kind}Data_Boehm_JProteomeRes2014.tsv"
    return pd.read_csv(path, sep="\t").pivot(index="time", columns="observableId", values=column)


def test_boehm_nominal_parameters_give_the_simulated_table(shared, examples):
    expected = boehm_table(shared, "simulated", "simulation")
    ours = uz.simulate(examples / "stat5.uz", expected)[list(expected)]
    np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-9)


def test_boehm_nominal_parameters_give_the_published_likelihood(shared, examples):
    fixed = re.sub(r"param (.*) in .*", r"const \1", (examples / "stat5.uz").read_text())
    result = uz.fit(fixed, boehm_table(shared, "measurement", "measurement"))
    assert (result.k, result.n) == (0, 48)
    assert result.nll == pytest.approx(138.2220, abs=1e-4)


def test_boehm_is_fitted_from_its_bounds_alone(shared, examples):
    text = re.sub(
        r"(?m)^param .*", lambda line: re.sub(r" = [\d.e-]+", "", line[0]), (examples / "stat5.uz").read_text()
    )
    result = uz.fit(text, boehm_table(shared, "measurement", "measurement"))
    assert result.nll == pytest.approx(138.222, abs=2e-3)
