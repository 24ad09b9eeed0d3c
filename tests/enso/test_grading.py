import json
from dataclasses import replace

import enso_numpy
import numpy as np
import pandas as pd
import pytest

from unsatz_jax import DataError, ProgramError, enso, report_grades

PARTS = ["composite", "statistics", "dynamics", "prediction"]
LINEAR = """
param damping = 0.15
dTC = (-damping*TC + 0.05*TE + 0.003*hW + 0.4*u + 0.04*tau)*dt + 0.15*dW_C
dTE = ((-0.08 - 0.12*sin(2*pi*t/12))*TE + 0.003*hW + 0.6*u + 0.08*tau)*dt + 0.2*dW_E
dhW = (-0.1*hW - 2*TE - tau)*dt + 2.5*dW_h
du = (-0.4*u + 0.004*hW)*dt + 0.1*dW_u
dtau = (-0.5*tau + 0.5*TC)*dt + 1.5*max(1 + 0.1*TC, 0.2)*dW_tau
"""
# The hidden state comes first in the text, and one noise is shared, to try the order of the draws.
INTRICATE = """
const substeps = 2
z(0) = 0; dz = -z/MEMORY*dt + 0.2*dW_z
dtau = (-0.5*tau + 0.5*TC + z)*dt + dW_tau + 0.3*dW_C
dTC = (-0.15*TC + 0.05*TE + 0.04*tau + 0.05*sin(t/PERIOD))*dt + 0.15*dW_C
dTE = (-0.1*TE - 0.01*TE^3 + 0.003*hW + 0.6*u + 0.08*tau)*dt + 0.2*dW_E
dhW = (-0.1*hW - 2*TE - tau)*dt + 2.5*dW_h
du = (-0.4*u + 0.004*hW)*dt
"""


def intricate_step(memory, period):
    def step(state, time, rng):
        TC, TE, hW, u, tau, z = state[:, 0].tolist() if state.shape[1] == 1 else state
        for t in (time, time + 0.05):
            draws = np.sqrt(0.05) * rng.standard_normal((5, state.shape[1]))
            C, E, h, wind, slow = draws[:, 0].tolist() if state.shape[1] == 1 else draws
            TC, TE, hW, u, tau, z = (
                TC + 0.05 * (-0.15 * TC + 0.05 * TE + 0.04 * tau + 0.05 * np.sin(t / period)) + 0.15 * C,
                TE + 0.05 * (-0.1 * TE - 0.01 * TE * TE * TE + 0.003 * hW + 0.6 * u + 0.08 * tau) + 0.2 * E,
                hW + 0.05 * (-0.1 * hW - 2 * TE - tau) + 2.5 * h,
                u + 0.05 * (-0.4 * u + 0.004 * hW),
                tau + 0.05 * (-0.5 * tau + 0.5 * TC + z) + wind + 0.3 * C,
                z - 0.05 * z / memory + 0.2 * slow,
            )
        return np.array([TC, TE, hW, u, tau, z]).reshape(state.shape)

    return step


@pytest.fixture(scope="module")
def obs(shared):
    return enso.load_observations(shared / "enso")


def scores(grades):
    return enso.to_frame(grades)[PARTS].to_numpy()


def test_seed_0_gives_the_check_values(obs):
    grades = enso.grade_many(["top-agent", "top-agent-simplified", "reference"], obs)
    expected = [[0.510, 0.714, 0.627, 0.269], [0.538, 0.810, 0.593, 0.294], [0.370, 0.713, 0.379, 0.105]]
    assert scores(grades) == pytest.approx(np.array(expected), abs=0.001)
    details = grades[0].details
    assert list(details["groups"].values()) == pytest.approx([0.915, 0.756, 0.892, 0.624, 0.833], abs=0.001)
    counts = {"EN": 25.86, "EP": 17.38, "CP": 8.48, "EX": 4.59, "MYEN": 6.97, "LN": 29.17, "MYLN": 9.24}
    assert details["event_counts"] == pytest.approx(counts, abs=0.01)
    used = grades[0].to_dict()["observations"]
    assert (used["paper"], used["forecasts"], used["dynamics"]) == (False, 36, "1980-01 to 2014-12")
    assert not any(grade.flags for grade in grades)


def test_six_seeds_give_the_check_values(obs):
    grades = enso.grade_many(["top-agent", "top-agent-simplified", "reference"], obs, seeds=6)
    assert [grade.composite for grade in grades] == pytest.approx([0.504, 0.524, 0.367], abs=0.001)
    spreads = [grade.stderr["composite"] * np.sqrt(6) for grade in grades]
    assert spreads == pytest.approx([0.015, 0.010, 0.003], abs=0.0015)
    assert enso.grade("reference", obs, seed=4).composite == grades[2].by_seed.composite[4]


def test_hidden_states_substeps_a_long_memory_and_other_periods_agree_with_a_plain_loop():
    twin, step, seed = enso.load_observations("twin"), intricate_step(300, 7), 2
    grade = enso.grade(INTRICATE.replace("MEMORY", "300").replace("PERIOD", "7"), twin, seed=seed)
    monthly = enso_numpy.monthly_run(step, np.zeros((6, 1)), 0, 276_000, np.random.default_rng(seed))[:, :2, 0]
    groups = enso_numpy.statistics(monthly, twin)
    assert grade.means.groups == pytest.approx(groups, abs=1e-5)
    tests = [
        enso_numpy.reconstruct(step, twin.indices[:420], rows, np.random.default_rng(seed), hidden=1)
        for rows in ([0, 1], [2, 3, 4])
    ]
    assert grade.means.variables == pytest.approx(enso_numpy.dynamics(*tests, twin.indices), abs=1e-9)
    forecasts = enso_numpy.forecast(step, twin.indices, seed, hidden=1)
    assert grade.prediction == pytest.approx(enso_numpy.prediction(forecasts, twin.indices), abs=1e-9)
    assert min(grade.dynamics, grade.prediction) > 0.01 and "does not repeat" in grade.flags[0]


@pytest.mark.parametrize(
    ("term", "flagged"),
    [("cos(pi*t/3)", False), ("(t - 12*floor(t/12))", False), ("where(t > 300, 1, 0)", True), ("sin(pi*t/12)", True)],
)
def test_only_a_dependence_on_time_that_is_not_annual_is_flagged(term, flagged):
    assert bool(enso.grade(LINEAR.replace("0.004*hW", f"0.004*hW + 0.001*{term}"), "twin").flags) == flagged


def test_parameter_sets_on_a_gpu(gpu):
    test_parameter_sets_get_their_own_grades_and_an_unstable_one_harms_no_other(count=3)
    assert getattr(gpu.gpu, "launches", 1)


def test_parameter_sets_get_their_own_grades_and_an_unstable_one_harms_no_other(count=66):
    sets = pd.DataFrame({"damping": np.linspace(0.1, 0.3, count), "id": [f"run{i}" for i in range(count)]})
    sets.loc[1, "damping"] = -1.0
    grades = enso.grade_many(LINEAR, "twin", params=sets)
    assert [grade.status for grade in grades] == ["ok", "failed_gate"] + ["ok"] * (count - 2)
    assert "infinite" in grades[1].message and grades[1].to_dict()["composite"] is None and grades[2].model == "run2"
    alone = [enso.grade(LINEAR.replace("= 0.15", f"= {damping}"), "twin") for damping in (0.1, 0.3)]
    assert scores([grades[0], grades[-1]]) == pytest.approx(scores(alone), abs=1e-6)


def test_different_programs_share_a_call_whatever_is_wrong_with_some():
    good = [
        LINEAR.replace("0.004*hW", f"0.004*hW + 0.01*{shape}(TE/{i})")
        for i in range(1, 19)
        for shape in ("tanh", "abs")
    ]
    late = LINEAR + "dz = where(t > 20000, 9*z + 1, -z)*dt"
    grades = enso.grade_many([*good, "dTC = (", "dTC = dW_a", late], "twin")
    assert [grade.status for grade in grades] == ["ok"] * 36 + ["parse_error", "invalid", "failed_gate"]
    assert "by its year 1702" in grades[-1].message
    alone = [enso.grade(good[i], "twin") for i in (0, 9, 35)]
    assert scores([grades[i] for i in (0, 9, 35)]) == pytest.approx(scores(alone), abs=1e-9)


def test_one_id_cannot_stand_for_two_models(tmp_path):
    lines = [json.dumps({"id": name, "program": f"dTC = {i}"}) for i, name in enumerate("aba")]
    (path := tmp_path / "models.jsonl").write_text("\n".join(lines))
    with pytest.raises(DataError, match="different models have the id 'a'"):
        enso.grade_many(path, "twin")
    with pytest.raises(DataError, match="different models have the id 'b'"):
        enso.grade_many(LINEAR, "twin", params=pd.DataFrame({"id": [*"abb"], "damping": [0.1, 0.2, 0.3]}))
    path.write_text(lines[0])
    assert [grade.model for grade in enso.grade_many([path, path], "twin")] == ["a", "a"]


def test_a_folder_gives_its_programs_however_an_editor_named_them(tmp_path):
    for name in ("a.uz", "b.uz.txt", "C.UZ", "notes.txt"):
        (tmp_path / name).write_text("not a program")
    graded = {grade.model for grade in enso.grade_many(tmp_path, "twin")}
    assert graded == {str(tmp_path / name) for name in ("a.uz", "b.uz.txt", "C.UZ")}


def test_the_smoother_keeps_each_models_hidden_state_within_its_bounds():
    decadal = "state I in [0, {0}]; I(0) = 0.5; dI = (0.5 - I)/60*dt + 0.1*sqrt(I*({0} - I))*dW_I"
    models = [LINEAR.replace("-0.5*tau", "I - 0.5*tau") + decadal.format(high) for high in (2, 1)]
    grades = enso.grade_many(models * 16, "twin")
    assert {grade.status for grade in grades} == {"ok"}
    assert scores(grades[:2]) == pytest.approx(scores([enso.grade(model, "twin") for model in models]), abs=1e-9)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_run_that_explodes_but_stays_finite_is_scored_and_flagged():
    grade = enso.grade(LINEAR.replace("-0.08 -", "0.075 -"), "twin", seeds=2)
    assert grade.status == "ok" and grade.stderr and "unstable" in grade.flags[0]
    assert "It is unstable" in report_grades(grade)


def test_a_set_cannot_change_a_constant_that_others_were_computed_from():
    with pytest.raises(DataError, match="plain definitions"):
        enso.grade_many(LINEAR + "const a = 1, b = 2*a", "twin", params=pd.DataFrame({"a": [1, 2]}))


def test_a_model_without_noise_has_flat_curves():
    grade = enso.grade("\n".join(f"{name}' = -{name}" for name in ("TC", "TE", "hW", "u", "tau")), "twin")
    assert grade.status == "ok" and grade.statistics == pytest.approx(0, abs=1e-5)


def test_gaps_are_skipped_and_counted():
    twin = enso.load_observations("twin")
    indices = twin.indices.copy()
    indices[100:103, 2], indices[500, 0] = np.nan, np.nan
    whole, gappy = enso.grade("top-agent", twin), enso.grade("top-agent", replace(twin, indices=indices))
    used = gappy.to_dict()["observations"]
    assert (used["missing_values"], used["forecasts"]) == (4, 108 - 13)
    assert gappy.dynamics == pytest.approx(whole.dynamics, abs=0.01) and gappy.dynamics != whole.dynamics


def test_the_twin_is_synthetic_and_its_own_model_does_best():
    top, reference = enso.grade_many(["top-agent", "reference"], "twin")
    assert top.composite > reference.composite and min(top.observations.counts) > 0
    assert "synthetic" in repr(top) and top.to_dict()["observations"]["synthetic"]
    assert "in the synthetic record" in top.weakest()


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("top-agnet", {}, "Did you mean top-agent"),
        (LINEAR.replace("hW", "hw"), {}, "Rename hw to hW"),
        (LINEAR + "const substeps = 2.5", {}, "whole number"),
        (LINEAR + "input q", {}, "no inputs"),
        (LINEAR.replace(" = 0.15\n", "\n"), {}, "damping has no value"),
        (LINEAR + "dz = (", {}, "line 8"),
        ("reference", {"seeds": 0}, "--seeds"),
    ],
)
def test_errors_name_the_cause(model, options, cause):
    with pytest.raises((DataError, ProgramError), match=cause):
        enso.grade(model, "twin", **options)


def test_a_forecast_of_a_linear_model_has_the_closed_form_mean_and_spread():
    model = "\n".join(f"d{name} = -0.2*{name}*dt + 0.3*dW_{name}" for name in ("TC", "TE", "hW", "u", "tau"))
    twin = enso.load_observations("twin")
    plume = enso.forecast(model, twin, start="2020-03", leads=6, members=10_000)
    own, steps = plume.table.query("variable == 'TE'"), np.arange(55, 65)
    assert own["month"].tolist() == [f"2020-{month:02d}" for month in range(4, 10)]
    assert own["observed"].tolist() == twin.indices[483:489, 1].tolist()
    assert own["mean"].iloc[-1] == pytest.approx(twin.indices[482, 1] * np.mean(0.98**steps), abs=0.015)
    shared = 0.009 * (1 - 0.98 ** (2 * np.minimum.outer(steps, steps))) / (1 - 0.98**2)
    variance = np.mean(shared * 0.98 ** np.abs(steps[:, None] - steps))
    assert own["sd"].iloc[-1] == pytest.approx(np.sqrt(variance), rel=0.03)
    assert enso.forecast(model, twin).start_month == "2024-12"
