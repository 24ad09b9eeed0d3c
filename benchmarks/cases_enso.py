"""The `unsatz enso` commands, on the synthetic record."""

import hashlib
import sys
from functools import partial
from pathlib import Path

import calls
import enso_numba
import enso_numpy
import harness
import numpy as np
import pandas as pd
import peers_enso
import provider
import xarray as xr
from case import Case, Peer, flags, written
from enso import PARTS, different_models, parameter_sets, top_with_parameters
from sharing import in_threads

from unsatz_jax import enso
from unsatz_jax.enso.sources import PAPER_FILES
from unsatz_jax.episodes import exam

RECHARGE = provider.ROOT / "examples" / "enso" / "recharge.uz"
SPARSE = """dTC = (-0.12*TC + 0.5*u + 0.058*tau)*dt + 0.13*dW_C
dTE = (-0.12*TE + 0.69*u + 0.08*tau)*dt + 0.19*dW_E
dhW = (-0.15*hW - 3*TE)*dt + 2.5*dW_h
du = (-0.37*u + 0.0031*hW)*dt + 0.1*dW_u
dtau = (-0.48*tau + 0.65*TC)*dt + 1.6*max(1 + 0.2*TC, 0.2)*dW_tau"""
TWIN = "--obs", "twin"


def by_numba(sets, gap):
    """Like a warm grade, it finds its noise already drawn."""
    grader = enso_numba.Exam(enso.load_observations("twin"))
    return Peer("Numba", partial(in_threads, grader.grade, sets), gap, 1e-3)


def score_gap(grades, theirs):
    return np.abs(enso.to_frame(grades)[PARTS].to_numpy() - theirs).max()


def grade_one():
    peer = by_numba([enso_numpy.TOP], lambda ours, theirs: score_gap([ours], theirs))
    return Case(["enso", "grade", "top-agent", *TWIN], partial(enso.grade, "top-agent", "twin"), peer)


def grade_sets(count):
    text, sets = top_with_parameters(), parameter_sets(count)
    return Case(
        ["enso", "grade", written("model.uz", text), "--params", written("sets.csv", sets), *TWIN],
        partial(enso.grade_many, text, "twin", params=sets),
        by_numba(sets.to_numpy(), score_gap),
    )


def forecast(members):
    def gap(plume, theirs):
        """Between the means, in standard errors, since the peer's threads draw other noise."""
        error = np.sqrt((plume.values.var(axis=2) + theirs.var(axis=2)) / members)
        return np.abs((plume.values.mean(axis=2) - theirs.mean(axis=2)) / error).max()

    observations = enso.load_observations("twin")
    month = int(observations.complete[-1])
    peer = partial(peers_enso.forecast, observations.indices[month], month % 12 + 1, 12, members)
    return Case(
        ["enso", "forecast", "top-agent", *TWIN, "--members", members],
        partial(enso.forecast, "top-agent", "twin", members=members),
        Peer("Numba", peer, gap, 4),
    )


def tune(steps):
    command = ["enso", "tune", RECHARGE, *TWIN, "--steps", steps, "--out", "out.uz"]
    return Case(command, partial(enso.tune, RECHARGE, "twin", steps=steps, out="out.uz"))


def simplify(seeds):
    command = ["enso", "simplify", written("model.uz", SPARSE), *TWIN, "--seeds", seeds]
    return Case(command, partial(enso.simplify, SPARSE, "twin", seeds=seeds))


def fetch():
    provider.files |= {name: calls.stand_in(name) for name in PAPER_FILES}
    url, hashes = provider.address(), {name: hashlib.sha256(body).hexdigest() for name, body in provider.files.items()}
    return Case(
        ["enso", "fetch", "--out", "obs", "--url", url],
        partial(calls.fetch, "obs", url),
        Peer("pooch", partial(peers_enso.fetch, url, hashes), lambda ours, theirs: int(ours != theirs), 0),
        run=partial(harness.run_command, launcher=(sys.executable, calls.__file__)),
    )


def indices(degrees):
    axes = {"time": pd.date_range("1980-01", "2019-12", freq="MS")}
    axes |= {"lat": np.arange(-30, 30.1, degrees), "lon": np.arange(0, 360, degrees)}
    values = 27 + np.random.default_rng(0).standard_normal(tuple(map(len, axes.values())), np.float32)
    path = Path("..", "sst.nc").resolve()  # beside the inputs, since it is too large to copy for each run
    xr.DataArray(values, axes, name="sst", attrs={"units": "degC"}).to_netcdf(path)

    def gap(built, theirs):
        return np.abs(built.table[["TC", "TE"]].to_numpy() - theirs).max()

    peer = Peer("xarray", partial(peers_enso.sst_indices, path), gap, 1e-4)
    return Case(["enso", "indices", path, "--out", "out.csv"], partial(enso.build_indices, path), peer)


def sit(checkpoints):
    model = provider.candidate(different_models(checkpoints))
    command = ["enso", "exam", *TWIN, *flags({"model": model, "out": "exam", "patience": 0})]
    return Case(command, partial(exam.sit_exam, model, "exam", exam.Setup("twin", patience=0)))


def regrade(checkpoints):
    if len(sit(checkpoints).call().checkpoints) != checkpoints:
        raise RuntimeError("the scripted candidate did not leave its checkpoints")
    return Case(["enso", "regrade", "exam", "--again"], partial(exam.grade_exam, "exam", again=True))


CASES = {
    "`enso grade`, 1 model": grade_one,
    "`enso grade`, 100 parameter sets": partial(grade_sets, 100),
    "`enso show`": partial(Case, ["enso", "show", "top-agent"], partial(enso.show, "top-agent")),
    "`enso export`": partial(
        Case, ["enso", "export", "top-agent", "--out", "out"], partial(enso.export, "top-agent", "out")
    ),
    "`enso forecast`, 100 members": partial(forecast, 100),
    "`enso forecast`, 10,000 members": partial(forecast, 10_000),
    "`enso tune` the recharge example, 2 steps": partial(tune, 2),
    "`enso tune` the recharge example, 6,000 steps": partial(tune, 6000),
    "`enso simplify` a model of 12 drift terms, 2 seeds": partial(simplify, 2),
    "`enso simplify` a model of 12 drift terms, 80 seeds": partial(simplify, 80),
    "`enso fetch`, 5 stand-ins of 100 kB from this machine": fetch,
    "`enso indices`, 40 years of SST at 5°": partial(indices, 5.0),
    "`enso indices`, 40 years of SST at 0.5°": partial(indices, 0.5),
    "`enso exam` by a scripted model, 1 checkpoint": partial(sit, 1),
    "`enso exam` by a scripted model, 100 checkpoints": partial(sit, 100),
    "`enso regrade`, 1 checkpoint": partial(regrade, 1),
    "`enso regrade`, 100 checkpoints": partial(regrade, 100),
}
