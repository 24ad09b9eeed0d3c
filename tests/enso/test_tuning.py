import runpy
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import unsatz_jax as uz
from unsatz_jax import enso
from unsatz_jax.enso.objective import Objective
from unsatz_jax.enso.observations import TRAINING_MONTHS
from unsatz_jax.enso.regression import regress
from unsatz_jax.enso.rehearsal import Rehearsal
from unsatz_jax.enso.scoring import Truth
from unsatz_jax.enso.tracks import material_for
from unsatz_jax.enso.tuning import _is_stable, _why_unstable

MODEL = """
param growth = -0.07, season = 0.14, bursts = 0.12, noise = 0.19
dtrend = -trend/24*dt + 0.05*dW_C
dTC = (-0.14*TC + 0.06*TE + 0.003*hW + 0.4*u + 0.06*tau)*dt + 0.13*dW_C
dTE = ((growth - season*sin(2*pi*(t - 0.5)/12))*TE - 0.07*TC + 0.002*hW + 0.6*u + 0.09*tau)*dt + noise*dW_E
dhW = (-0.1*hW + TC - 2*TE - 9*u - tau)*dt + 2.5*dW_h
du = (-0.43*u + 0.0046*hW - 0.04*TC + 0.03*TE + 0.017*tau)*dt + 0.1*dW_u
dtau = (-0.5*tau + TC - 0.37*TE + trend)*dt + 1.6*(1 + bursts*tanh(TC))*dW_tau
"""
THETA = np.array([-0.07, 0.14, 0.12, 0.19])
TWIN = enso.load_observations("twin")


def program(text=MODEL):
    return enso.grade(text, TWIN).program


def settled(objective, turns):
    carried, readings = objective.at_rest(THETA), []
    for turn in range(turns):
        readings.append(objective.read(THETA, carried, turn))
        carried = readings[-1].carried
    return readings


def test_gradients_agree_with_finite_differences():
    objective = Objective(Rehearsal.of(program(), 2, 16), material_for(TWIN, "open"), dtype=np.float64)
    carried = settled(objective, 1)[0].carried
    gradients = objective.read(THETA, carried, 1).gradients
    for i, nudge in enumerate(1e-4 * np.eye(len(THETA))):
        up, down = (objective.read(THETA + sign * nudge, carried, 1).parts for sign in (1, -1))
        slopes = (up - down) / 2e-4
        assert gradients[1:, i] == pytest.approx(slopes[1:], rel=1e-4, abs=1e-6)
        assert gradients[0, i] == pytest.approx(slopes[0], rel=0.03, abs=0.005)  # its densities are single precision


def test_a_rehearsal_estimates_the_graders_scores():
    whole = replace(material_for(TWIN, "open"), record=Truth.of(TWIN).record, events=TWIN.events)
    readings = settled(Objective(Rehearsal.of(program()), whole), 5)[1:]
    groups, variables, skill = (np.mean(each, axis=0) for each in zip(*(r.details for r in readings), strict=True))
    graded = enso.grade(MODEL, TWIN, seeds=4).means
    assert groups[:3] == pytest.approx(graded.groups[:3], abs=0.05)  # each has a standard error near 0.015
    misses = (graded.counts / TWIN.counts - 1) / 0.2
    assert groups[3:] == pytest.approx([np.mean((1 + misses**2 / 4) ** -2), graded.groups[4]], abs=0.06)
    assert variables == pytest.approx(graded.variables - 0.02, abs=0.03)  # a tenth of the members recovers less

    # The grader forecasts later years, so it is given training years in their place.
    moved = replace(TWIN, indices=np.concatenate([TWIN.indices[:TRAINING_MONTHS], TWIN.indices[:120]]))
    early = material_for(TWIN, "open", np.arange(1980, 1990))
    skill = settled(Objective(Rehearsal.of(program()), replace(whole, indices=early.indices)), 1)[0].details[2]
    assert skill == pytest.approx(enso.grade(MODEL, moved, seeds=4).means.skill, abs=0.015)


@pytest.mark.parametrize("track", ["exam", "open"])
def test_a_track_is_handed_only_what_it_may_see(track):
    def changed(**slices):
        arrays = {name: np.array(getattr(TWIN, name)) for name in slices}
        for name, part in slices.items():
            arrays[name][part] += 1
        return material_for(replace(TWIN, **arrays), track).fingerprint() != material_for(TWIN, track).fingerprint()

    assert not changed(indices=slice(TRAINING_MONTHS, None), record=slice(780, None), events=slice(None))
    assert changed(indices=slice(TRAINING_MONTHS - 1, TRAINING_MONTHS))
    for name, part in {"record": slice(0, 1), "counts": slice(None), "regression": slice(None)}.items():
        assert changed(**{name: part}) == (track == "open")


def test_dated_events_end_before_the_winter_of_2014(shared):
    observations = enso.load_observations(shared / "enso")
    winters = np.loadtxt(shared / "enso" / "el_nino_events.csv", delimiter=",", skiprows=1)
    assert material_for(observations, "open").events == pytest.approx(winters[winters[:, 0] < 2014, 1:])


def test_a_column_of_winters_that_is_blank_dates_no_event(shared, tmp_path):
    for file in (shared / "enso").glob("*.csv"):
        shutil.copyfile(file, tmp_path / file.name)
    events, found = pd.read_csv(path := tmp_path / "el_nino_events.csv"), []
    for table in (events.assign(winter=np.nan), events.drop(columns="winter")):
        table.to_csv(path, index=False)
        found.append(material_for(enso.load_observations(tmp_path), "open").events.tolist())
    assert found[0] == found[1] != []


def test_the_regression_recovers_the_model_that_made_the_record():
    run = uz.simulate(MODEL, until=3000, every=1, dt=0.1, seed=1)
    bare = MODEL.replace(
        " = -0.07, season = 0.14, bursts = 0.12, noise = 0.19", ", season, bursts; param noise in [0, 9]"
    )
    theta, axes, _ = regress(replace(program(), params=uz.parse(bare).params), run.loc[1:, "TC":"tau"].to_numpy(), 0)
    errors = np.linalg.norm(axes, axis=1)
    assert (np.abs(theta - THETA) < 3 * errors + 0.03 * np.abs(THETA)).all() and (errors < 0.25 * np.abs(THETA)).all()


def test_tuning_raises_the_grade_and_goes_on_after_an_interruption(tmp_path):
    def interrupt(step, _):
        if step == 14:
            raise KeyboardInterrupt

    options, out, steps = {"track": "open", "steps": 30}, tmp_path / "tuned.uz", []
    with pytest.raises(KeyboardInterrupt):
        enso.tune(MODEL, TWIN, out=out, progress=interrupt, **options)
    resumed = enso.tune(MODEL, TWIN, out=out, progress=lambda step, _: steps.append(step), **options)
    assert steps == [0, *range(11, 31)] and list(tmp_path.iterdir()) == [out]
    assert uz.parse(out.read_text()) == resumed.program == enso.tune(MODEL, TWIN, **options).program
    assert "open track" in out.read_text()
    start = enso.tune(MODEL, TWIN, track="open", steps=0).program
    gain = enso.difference(*enso.grade_many([resumed.program, start], TWIN, seeds=4))
    assert gain.significant and gain.composite > 0


def test_a_model_that_runs_away_is_not_stable():
    tame, wild = program(), program().with_values({"growth": 0.2})
    assert _is_stable(tame) and not _is_stable(wild)
    assert "declared values" in _why_unstable(tame, 10) and "cubic damping" in _why_unstable(wild, 10)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (MODEL.replace("param", "const"), {}, "Declare them by param"),
        (MODEL.replace("/12))", "/(12 + season)))"), {}, "annual cycle"),
        (MODEL.replace("-trend/24", "(t/1e4 - trend/24)"), {}, "annual cycle"),
        (MODEL.replace("hW", "h"), {}, "no hW"),
        (MODEL, {"track": "all"}, "--track"),
        (MODEL, {"hold_out": [2015]}, "1980 to 2014"),
        (MODEL, {"hold_out": range(1981, 2015)}, "under 24 months"),
        (MODEL, {"steps": -1}, "--steps"),
    ],
)
def test_what_cannot_be_tuned_names_its_cause(text, options, cause):
    with pytest.raises(uz.DataError, match=cause):
        enso.tune(text, TWIN, **options)


@pytest.mark.parametrize("track", ["exam", "open"])
def test_a_shipped_model_has_its_cards_structure_and_only_annual_time(track, examples):
    structure = uz.parse(str(runpy.run_path(examples / "enso" / "structures.py")["STRUCTURES"]["seasonal"]))
    grade = enso.grade(f"tuned-{track}", TWIN)
    assert structure.with_values(grade.params) == grade.program and grade.status == "ok" and not grade.flags
    assert f"--track {track}" in enso.show(f"tuned-{track}", card=True)


def test_the_tuned_models_beat_the_published_ones(shared):
    models = ["tuned-open", "tuned-exam", "top-agent-simplified"]
    opened, exam, published = enso.grade_many(models, shared / "enso", seed=100, seeds=8)
    assert opened.composite > 0.60 and exam.composite > 0.56 and enso.difference(exam, published).significant
