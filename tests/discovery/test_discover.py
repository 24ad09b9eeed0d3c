"""The searches here end when they stop gaining, long before their limit, so a slow machine finds the same."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.special import erf

import unsatz_jax as uz
from unsatz_jax.discovery.baselines import KINDS, canonical_form

RANGES = "input x, z in [0.5, 4]\n"


def measured(law, noise=0.0, count=60):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0.5, 4, (2, count))
    return pd.DataFrame({"x": x, "z": z, "y": law(x, z) * (1 + noise * rng.standard_normal(count))})


def test_exact_data_give_the_law_with_its_constants_snapped():
    found = uz.discover(measured(lambda x, z: 2 * np.sqrt(x) / z**2), inputs=["x", "z"], seconds=300)
    assert not found.program.params
    assert uz.equivalent(found.program, RANGES + "output y = 2*sqrt(x)/z^2").verdict == "equivalent"


def test_noisy_data_give_the_form_and_a_front_whose_figures_are_true():
    table = measured(lambda x, z: 3.7 * x * z / (1.3 + x), noise=0.001)
    table["label"], table["w (m)"], table.loc[3, "y"] = "a", 7 - table["z"], np.nan
    found = uz.discover(table, inputs=["x", "z"], seconds=300)
    assert found.columns == {"x": "x", "z": "z", "y": "y", "w": "w (m)"}
    assert uz.equivalent(found.program, RANGES + "output y = 3.7*x*z/(1.3 + x); output w = 7 - z").same_form
    assert found.choice in found.front and len(found.front) > 3
    for each in found.front:
        predicted = uz.simulate(str(each.program), table[["x", "z"]])[["y", "w"]].to_numpy()
        assert each.sse == pytest.approx(np.nansum((predicted - table[["y", "w (m)"]].to_numpy()) ** 2))
    assert np.diff([each.size for each in found.front]).min() > 0 > np.diff([each.sse for each in found.front]).max()


def test_a_users_term_is_used():
    table = measured(lambda x, z: 1.7 * erf(0.6 * x), noise=1e-6)[["x", "y"]]
    found = uz.discover(table, inputs="x", terms=["erf(k*x)"], seconds=300)
    assert uz.equivalent(found.program, "input x in [0.5, 4]; output y = 1.7*erf(0.6*x)").same_form


def test_a_system_is_found_from_noisy_runs_with_gaps():
    rng, runs = np.random.default_rng(0), []
    for run, start in enumerate(([2.5, 0], [-1, 1])):
        times = np.sort(np.append(0, rng.uniform(0, 8, 99)))
        clean = solve_ivp(
            lambda t, s: [s[1], -2.3 * np.sin(s[0]) - 0.37 * s[1]], (0, 8), start, t_eval=times, rtol=1e-9
        ).y.T
        noisy = np.where(rng.random(clean.shape) < 0.1, np.nan, clean + 0.01 * rng.standard_normal(clean.shape))
        runs.append(pd.DataFrame(noisy, columns=["angle", "speed"]).assign(time=times + 1900, experiment=run))
    found = uz.discover(pd.concat(runs), seconds=300)
    assert uz.equivalent(found.program, "angle' = speed; speed' = -2.3*sin(angle) - 0.37*speed").same_form
    assert found.choice.initial["angle"] == pytest.approx([2.5, -1], abs=0.02)
    assert found.choice.sse == pytest.approx(360 * 0.01**2, rel=0.25)


def test_baselines_are_seeded_distinct_and_can_be_scored():
    table, near = measured(lambda x, z: 3 * x / z), "input x, z; const k = 2; output y = k*x/z"
    found = uz.baselines(table, inputs=["x", "z"], count=60, near=near)
    assert found == uz.baselines(table, inputs=["x", "z"], count=60, near=near)
    assert found != uz.baselines(table, inputs=["x", "z"], count=60, near=near, seed=1)
    assert len({canonical_form(each.program) for each in found}) == 60 and {each.kind for each in found} == set(KINDS)
    ranking = uz.score({each.id: str(each.program) for each in found[:12]}, table)
    assert ranking["params"][0] == pytest.approx({"k": 3}) and set(ranking["status"]) == {"ok"}


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (None, {}, "pass --inputs"),
        (None, {"inputs": ["q"]}, "no column q"),
        (None, {"inputs": ["x", "z", "y"]}, "a column to explain"),
        (None, {"inputs": ["x"], "seconds": 0}, "--seconds"),
        (None, {"inputs": ["x"], "terms": ["a*x"]}, "but not a"),
        (None, {"inputs": ["x"], "terms": ["x +"]}, "the term 'x \\+'"),
        (lambda table: table[:3], {"inputs": ["x"]}, "at least 4 rows"),
        (lambda table: table[:4].assign(t=range(4)), {}, "5 or more times"),
    ],
)
def test_errors_name_the_cause(change, options, cause):
    table = measured(lambda x, z: x)
    with pytest.raises(uz.DataError, match=cause):
        uz.discover(change(table) if change else table, **options)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"y": 1e200}, "y has values of size 1e\\+200"),
        ({"y": 1e-200}, "y has values of size 1e-200"),
        ({"share": "12%"}, "column share: '12%'"),
    ],
)
def test_numbers_that_cannot_be_used_are_refused(columns, cause):
    with pytest.raises(uz.DataError, match=cause):
        uz.baselines(measured(lambda x, z: x).assign(**columns), inputs="x")


def test_times_that_cannot_be_used_are_refused():
    with pytest.raises(uz.DataError, match=r"t has values of size 9e\+200"):
        uz.discover(pd.DataFrame({"t": 1e200 * np.arange(10), "y": np.arange(10)}))


def test_a_repeated_header_is_not_passed_over():
    with pytest.raises(uz.DataError, match="two columns are named y"):
        uz.baselines(measured(lambda x, z: x)[["x", "z", "y", "y"]], inputs="x")


def test_every_column_of_numbers_is_explained_and_the_rest_are_named(caplog):
    table = measured(lambda x, z: x, count=4)
    table = table.assign(w=["−1", "−2", "−3", "−4"], note=["-", "ok"] * 2, day=["2024-01-01", "2024-01-02"] * 2)
    (found,) = uz.baselines(table, inputs=table.columns[:2], kinds="constant", terms="erf(k*x)")
    assert found.program.predicted == ("y", "w") and "no plain numbers: note, day." in caplog.text
    (found,) = uz.baselines(pd.DataFrame(table[["x", "y"]].to_numpy()), inputs=[1], count=1)
    assert found.program.predicted == ("x_0",) and "pass --map x_1=1 --map x_0=0" in caplog.text


def test_no_name_is_another_columns_header():
    table = measured(lambda x, z: x).rename(columns={"x": "y (cm)", "z": "y_"})
    (found,) = uz.baselines(table, inputs=["y (cm)", "y_"], count=1)
    assert [v.name for v in found.program.inputs] == ["x_y", "y_"] and found.program.predicted == ("y",)


def test_states_may_be_measured_in_turns_and_repeated_times_are_noted(caplog):
    table = pd.DataFrame({"t": np.arange(12) // 2, "a": np.arange(12.0), "b": np.arange(12.0) ** 2})
    table.loc[::2, "a"] = table.loc[1::2, "b"] = np.nan
    (found,) = uz.baselines(table, kinds=["polynomial"], count=1)
    assert "da/dt = c1 + c2*a + c3*b" in str(found.program) and "pass --by" in caplog.text


def test_a_textbook_law_keeps_its_names_and_may_ignore_an_input():
    table = measured(lambda x, z: x).rename(columns={"x": "Length (m)", "y": "Period (s)"})
    near = "input length; const k = 2; output period = k*sqrt(length)"
    found = uz.baselines(table, inputs=["length", "z"], near=near, kinds=["neighbour"], count=20)
    programs = [uz.parse(str(each.program)) for each in found]
    assert {program.predicted for program in programs} == {("period",)}
    assert any("z" in program.uses(["period"]) for program in programs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"near": "input x, z; output other = x"}, "no state or output y"),
        ({"near": "input x, z, q; output y = x*q"}, "an input q with no column"),
        ({"near": "input x; const z = 2; output y = x*z"}, "z is one of --inputs"),
        ({"kinds": ["neighbour"]}, "Pass --near"),
    ],
)
def test_a_textbook_law_must_suit_the_table(options, cause):
    with pytest.raises(uz.DataError, match=cause):
        uz.baselines(measured(lambda x, z: x), inputs=["x", "z"], **options)
