import json
import math
import runpy

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import unsatz_jax as uz
from unsatz_jax.analysis.candidates import Crew
from unsatz_jax.engine.runtime import CPU_KERNELS
from unsatz_jax.engine.workers import core_workers

TIMES = np.linspace(0, 10, 21)
LOGISTIC = "param r, K in [0.01, 100]; x' = r*x*(1 - x/K)"
RIVALS = {
    "logistic": LOGISTIC,
    "larger": "param r, K in [0.01, 100], c in [-1, 1]; x' = r*x*(1 - x/K) + c",
    "gompertz": "param r, K in [0.01, 100]; x' = r*x*log(K/x)",
    "line": "input t; param a, b; output x = a + b*t",
    "fixed": "x' = 4",
}


@pytest.fixture
def exact():
    return pd.DataFrame({"t": TIMES, "x": 40 / (1 + 39 * np.exp(-0.9 * TIMES))})


@pytest.fixture
def noisy(exact):
    return exact.assign(x=exact["x"] * (1 + 0.03 * np.random.default_rng(0).standard_normal(21)))


def by_id(ranking):
    return ranking.set_index("id")


def test_among_exact_fits_the_smallest_program_wins(exact):
    ranking = uz.score(RIVALS, exact)
    assert ranking["id"].tolist()[:3] == ["logistic", "larger", "gompertz"]
    assert ranking["bic"][1] - ranking["bic"][0] == pytest.approx(math.log(21))
    assert ranking["params"][0] == pytest.approx({"r": 0.9, "K": 40}, rel=1e-6)


def test_rows_hold_the_least_squares_answer_and_its_bic(noisy):
    line = by_id(uz.score(RIVALS, noisy)).loc["line"]
    assert line["sse"] == pytest.approx(np.polyfit(TIMES, noisy["x"], 1, full=True)[1][0])
    assert line["bic"] == pytest.approx(21 * math.log(line["sse"] / 21) + 2 * math.log(21))


def test_every_failure_has_a_status_and_changes_nobody_else(noisy):
    failures = {
        "parse_error": "x' = 2x",
        "missing_target": "param a; output z = a",
        "data_error": "input rain; x' = rain",
        "diverged": "param a in [1, 2]; x' = a*x^2",
        "solver_failed": "x' = -1e3*sign(x - 2)",
    }
    noisy["z"] = "a column of text"
    alone, mixed = uz.score(RIVALS, noisy), uz.score(failures | dict(reversed(RIVALS.items())), noisy)
    pd.testing.assert_frame_equal(mixed.head(len(RIVALS)), alone, check_exact=True)
    failed = mixed.tail(len(failures))
    assert (failed["id"] == failed["status"]).all() and failed["message"].all() and failed["rank"].isna().all()
    assert uz.score([LOGISTIC], noisy)["params"][0] == by_id(alone)["params"]["logistic"]


def test_no_program_gains_by_choosing_its_own_terms(noisy):
    table = noisy.assign(z=np.sin(TIMES))
    programs = {
        "both": f"{LOGISTIC}; z' = cos(t)",
        "both on its own scale": f"{LOGISTIC}; z' = cos(t); param s; observe log(x) sd s",
        "both with noise": "param r, K, s in [0.01, 100]; dx = r*x*(1 - x/K)*dt + s*dW_x; z' = cos(t)",
        "only the easy one": "z' = cos(t)",
        "copies": "input x; z' = cos(t); output X = x",
    }
    ranking = by_id(uz.score(programs, table))
    assert ranking["status"].tolist() == ["ok"] * 3 + ["missing_target"] * 2
    assert ranking["bic"][:3].nunique() == 1 and (ranking["n"][:3] == 42).all()
    assert "as an input" in ranking["message"]["copies"]
    assert by_id(uz.score(programs, table, targets=["z"]))["status"]["only the easy one"] == "ok"


def test_one_log_scale_for_all(noisy):
    ours = uz.score([LOGISTIC], noisy, log=["x"])["sse"][0]
    assert ours == pytest.approx(uz.fit(f"{LOGISTIC}; observe log(x)", noisy).sse, rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "param w in [20, 60]; x' = 4 + 30*sin(w*t)",
        "param r in [0.1, 2]; h(0) = 1e-25; h' = r*h*(1 - h/4e-24); output x = 1e25*h",
    ],
)
def test_the_reported_sse_is_that_of_an_accurate_solution(noisy, text):
    row = uz.score([text], noisy).iloc[0]
    (p,) = row["params"].values()
    first = noisy["x"][0]
    true = (
        first + 4 * TIMES + 30 * (1 - np.cos(p * TIMES)) / p
        if "w" in row["params"]
        else 40 / (1 + 39 * np.exp(-p * TIMES))
    )
    assert row["sse"] == pytest.approx(np.sum((true - noisy["x"]) ** 2), rel=1e-6)


def test_a_stiff_program_is_solved_implicitly(exact):
    row = uz.score(["param r, K in [0.01, 100]; h(0) = 1; x(0) = 1; h' = r*x*(1 - x/K); x' = 1e8*(h - x)"], exact).iloc[
        0
    ]
    assert "stiff" in row["message"]
    assert row["params"] == pytest.approx({"r": 0.9, "K": 40}, rel=1e-5)


def test_held_out_data(exact):
    later = pd.DataFrame({"t": [0, 1, 2], "x": [40.0, 41.0, 37.0]})
    ranking = by_id(uz.score(RIVALS, exact, test=later))
    assert ranking["test_sse"]["logistic"] == pytest.approx(10, rel=1e-5)
    assert ranking["test_sse"]["fixed"] == pytest.approx(9 + 121)


def test_a_fault_of_the_table_is_not_blamed_on_the_programs(noisy):
    with pytest.raises(uz.DataError, match="--time NAME"):
        uz.score([LOGISTIC], noisy.rename(columns={"t": "day"}))
    with pytest.raises(uz.DataError, match="nothing to compare"):
        uz.score([LOGISTIC], noisy.rename(columns={"x": "count"}))


def test_new_programs_compile_nothing(noisy):
    uz.score([LOGISTIC], noisy)
    before = len(CPU_KERNELS.ready)
    terms = ["sqrt(x)", "x^2/(b + x^2)", "exp(-x/b)", "tanh(x/b)", "sin(t) + b", "log(1 + b*x)"]
    ranking = uz.score([f"param a, b in [0.1, 5]; x' = a*({term})" for term in terms], noisy)
    assert (ranking["status"] == "ok").all() and len(CPU_KERNELS.ready) == before


def test_a_gpu_gives_the_same_answers(noisy, gpu, monkeypatch):
    programs = RIVALS | {"diverges": "param a in [1, 2]; x' = a*x^2", "rare": "param a, b in [0.1, 9]; x' = a*erf(b/x)"}
    ours, alone = uz.score(programs, noisy), uz.score({"logistic": LOGISTIC}, noisy)
    assert alone["params"][0] == by_id(ours)["params"]["logistic"]
    monkeypatch.undo()
    theirs = uz.score(programs, noisy)
    assert ours[["id", "status"]].equals(theirs[["id", "status"]])
    np.testing.assert_allclose(ours["sse"], theirs["sse"], rtol=1e-5)


def test_processes_give_the_same_ranking_as_threads(noisy, monkeypatch):
    programs = RIVALS | {"unreadable": "x' = (", "again": uz.parse(LOGISTIC), "elsewhere": "param a; y' = a"}
    expected = uz.score(programs, noisy, test=noisy)
    monkeypatch.setattr(Crew, "of", lambda programs: Crew(core_workers()[:2], in_processes=True))
    found = uz.score(programs, noisy, test=noisy)
    assert found.equals(expected) and found.attrs == expected.attrs


def test_an_interrupted_run_resumes_without_loss(noisy, tmp_path):
    programs = [f"param r in [0.01, 100]; x' = r*x*(1 - x/{size})" for size in range(20, 60)]
    out, counts = tmp_path / "ranking.csv", []

    def interrupt(done, _):
        counts.append(done)
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        uz.score(programs, noisy, out=out, progress=interrupt)
    with (tmp_path / "ranking.csv.partial").open("a") as journal:
        journal.write('{"key": "cut sho')
    finished = counts[-1]
    with pytest.raises(KeyboardInterrupt):
        uz.score(programs, noisy.assign(x=noisy["x"] + 1), out=out, progress=interrupt)
    assert counts[-2] == 0, "results for other data must not be reused"
    counts.clear()
    resumed = uz.score(programs, noisy, out=out, progress=lambda done, _: counts.append(done))
    assert 0 < counts[0] == finished < 40
    pd.testing.assert_frame_equal(resumed, uz.score(programs, noisy), check_exact=True)
    assert [path.name for path in tmp_path.iterdir()] == ["ranking.csv"]
    assert json.loads(pd.read_csv(out)["params"][0]) == resumed["params"][0]


def test_a_thousand_programs_against_the_lynx_and_hare_record(shared, examples):
    programs = runpy.run_path(str(examples / "predator_prey.py"))["candidates"]()
    table = pd.read_csv(shared / "kinetics" / "lynx_hare.csv")
    ranking = by_id(uz.score(programs, table, time="year"))
    assert len({uz.parse(text) for text in programs.values()}) == 1000 == (ranking["status"] == "ok").sum()
    assert ranking["bic"].is_monotonic_increasing
    assert ranking["sse"]["exponential-linear-bilinear-linear-closed"] == pytest.approx(753.7164, rel=1e-5)

    row = ranking.loc["logistic-holling2-converted-crowded-immigration"]
    r, a, e, m, i, K, H, C = (row["params"][name] for name in "raemiKHC")

    def field(_, y):
        eaten = a * y[0] * y[1] / (1 + y[0] / H)
        return [r * y[0] * (1 - y[0] / K) - eaten + i, e * eaten - m * y[1] * (1 + y[1] / C)]

    path = solve_ivp(field, (1900, 1920), [30, 4], "DOP853", table["year"], rtol=1e-12, atol=1e-14).y.T
    assert row["sse"] == pytest.approx(((path - table[["hare", "lynx"]]) ** 2).to_numpy().sum(), rel=1e-6)


def test_forcing_that_starts_late_or_comes_in_pulses():
    late = pd.DataFrame({"t": TIMES, "x": 4 * (1 - np.exp(-0.5 * np.maximum(TIMES - 4.3, 0)))})
    switches = ["where(t^2 > 18.49, 1, 0)", "(1 + tanh(200*(t - 4.3)))/2"]
    for params in uz.score([f"param r, k in [0.1, 9]; x' = r*{on} - k*x" for on in switches], late)["params"]:
        assert params == pytest.approx({"r": 2, "k": 0.5}, rel=1e-3)
    daily = pd.DataFrame({"t": 24.0 * np.arange(21), "x": np.arange(21.0)})
    assert uz.score(["param r; x' = where(t - 24*floor(t/24) < 1, r, 0)"], daily)["params"][0]["r"] == pytest.approx(1)


def test_a_large_offset_hides_no_difference():
    table = pd.DataFrame({"t": TIMES, "x": 1e6 + 0.2 * np.exp(-0.3 * TIMES) + 1e-3 * np.sin(7 * TIMES)})
    programs = {"flat": "param c; output x = c", "ode": "param c in [999999, 1000001], k in [0, 2]; x' = k*(c - x)"}
    ranking = uz.score(programs | {"law": "input t; param c, a, k; output x = c + a*exp(-k*t)"}, table)
    assert ranking["id"].iloc[-1] == "flat" and (ranking["sse"][:2] < 2e-5).all()


def test_weights_cannot_be_read(noisy):
    ranking = uz.score([LOGISTIC, "input w; output x = 1/w"], noisy.assign(w=1 / noisy["x"]), weights="w")
    assert ranking["status"].tolist() == ["ok", "data_error"]
