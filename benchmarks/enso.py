"""The ENSO grader beside a NumPy step loop and a Numba version: one model, parameter sets, and different models."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the peers give each core a model of its own

import argparse
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import enso_numba
import enso_numpy
import jax
import numpy as np
import pandas as pd
from harness import cores, describe_machine, finish, run_command, target, timed

from unsatz_jax import enso

OBSERVATIONS = Path(__file__).resolve().parents[2] / "shared" / "data" / "enso"
PARTS = ["composite", "statistics", "dynamics", "prediction"]


def top_with_parameters():
    """The top agent model, with its drift coefficients as the parameters p0, p1, …"""
    head, drift, tail = re.split(r"(?s)(f_C = .*?)(?=g_C = )", enso.show("top-agent"))
    values = []

    def named(number):
        values.append(float(number[0]))
        return f"p{len(values) - 1}"

    drift = re.sub(r"\d+\.\d+", named, drift)
    assert values == enso_numpy.TOP.tolist()
    return f"param {', '.join(f'p{i} = {value}' for i, value in enumerate(values))}\n{head}{drift}{tail}"


def parameter_sets(count):
    sets = enso_numpy.TOP * (1 + 0.05 * np.random.default_rng(0).standard_normal((count, len(enso_numpy.TOP))))
    return pd.DataFrame(sets).add_prefix("p")


def different_models(count):
    """The top agent model, each time with three other terms added."""
    rng, models = np.random.default_rng(0), {}
    shapes = ["{a}*{b}", "tanh(3*{a})*abs({b})", "max({a}, 0)*{b}*s1", "{a}/(1 + 9*{b}^2)", "{a}*exp(-9*{b}^2)*c2"]
    while len(models) < count:
        picks = sorted((rng.choice(list("CEHUW")), rng.choice(shapes), *rng.choice(list("CEHUW"), 2)) for _ in range(3))
        text = enso.show("top-agent")
        for equation, shape, a, b in picks:
            text = text.replace(
                f"(f_{equation}", f"(({rng.normal(0, 0.02):.5f}*{shape.format(a=a, b=b)} + f_{equation})", 1
            )
        models[tuple(picks)] = text
    return list(models.values())


def by_numpy(params, obs):
    return enso_numpy.grade(enso_numpy.top_step(params), obs)


def median_time(function, repeats=7):
    return np.median([timed(function, i)[0] for i in range(repeats)])


def agree(name, grades, theirs):
    gap = np.abs(enso.to_frame(grades)[PARTS].to_numpy()[: len(theirs)] - theirs).max()
    target(f"largest gap to {name}'s scores", gap, at_most=1e-3)


def one_model(folder, obs):
    numpy, theirs = timed(by_numpy, enso_numpy.TOP, obs)
    first, ours = timed(enso.grade, "top-agent", folder)
    warm = median_time(lambda _: enso.grade("top-agent", obs))
    reading = median_time(lambda _: enso.load_observations(folder))
    unseen = different_models(7)
    edited = median_time(lambda i: enso.grade(unseen[i], obs))
    fresh = median_time(lambda i: enso.grade("top-agent", obs, seed=1 + i))
    compiling, _ = timed(lambda: enso_numba.Exam(obs).grade(enso_numpy.TOP))
    exam = enso_numba.Exam(obs)
    numba = median_time(lambda _: exam.grade(enso_numpy.TOP))
    numba_fresh = median_time(lambda i: enso_numba.Exam(obs, 1 + i).grade(enso_numpy.TOP))
    print(f"\none model: NumPy {numpy:.1f} s")
    print(f"  Numba: {numba * 1e3:.0f} ms, {numba_fresh * 1e3:.0f} ms on a new seed; {compiling:.1f} s to compile")
    print(f"  unsatz: {warm * 1e3:.0f} ms, {fresh * 1e3:.0f} ms on a new seed; {first - warm:.1f} s once to compile")
    print(
        f"  unsatz on a model that it has not seen: {edited * 1e3:.0f} ms; reading the folder: {reading * 1e3:.0f} ms"
    )
    agree("NumPy", [ours], [theirs])
    target("one warm grade, times NumPy", numpy / warm, at_least=50)
    target("one warm grade on a new seed, times NumPy", numpy / fresh, at_least=50)
    target("one warm grade, times Numba", numba / warm, at_least=2)
    with tempfile.TemporaryDirectory() as cache:
        runs = [run_command("enso", "grade", "top-agent", "--obs", folder, "--json", cache=cache) for _ in range(6)]
    command = np.median([seconds for seconds, _ in runs[1:]])
    print(f"  the command: {command:.2f} s; {runs[0][0]:.1f} s with an empty cache")
    target("the whole command, times NumPy", numpy / command, at_least=5)


def batches(obs):
    sets, program, count = parameter_sets(256), top_with_parameters(), cores()
    with ProcessPoolExecutor(count, mp_context=get_context("spawn")) as pool:
        list(pool.map(len, [obs.indices] * count))
        numpy, by_loop = timed(lambda: list(pool.map(by_numpy, sets.to_numpy()[:count], [obs] * count)))
    numpy /= count

    def by_numba():
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(enso_numba.Exam(obs).grade, sets.to_numpy()))

    first, grades = timed(enso.grade_many, program, obs, params=sets)
    turns = [(timed(by_numba), timed(enso.grade_many, program, obs, params=sets)) for _ in range(3)]
    numba, warm = np.median([[seconds for seconds, _ in turn] for turn in turns], axis=0) / len(sets)
    print(f"\n256 parameter sets, per model on all cores: NumPy {numpy:.1f} s (on {count}), Numba {numba * 1e3:.1f} ms")
    print(f"  unsatz: {warm * 1e3:.1f} ms; {first - warm * len(sets):.1f} s once to compile")
    agree("NumPy", grades, by_loop)
    agree("Numba", grades, turns[0][0][1])
    target("parameter sets, times NumPy", numpy / warm, at_least=200)
    target("parameter sets, times Numba", numba / warm, at_least=2)

    models = different_models(200)
    jax.clear_caches()
    cold, grades = timed(enso.grade_many, models, obs)
    warm, _ = timed(enso.grade_many, models, obs)
    scored = sum(grade.status == "ok" for grade in grades)
    print(f"\n200 different models ({scored} scored): {cold / 200 * 1e3:.1f} ms each, {warm / 200 * 1e3:.1f} ms warm")
    target("different models with compiling, times NumPy", numpy / (cold / 200), at_least=20)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--obs", type=Path, default=OBSERVATIONS)
    folder = parser.parse_args().obs
    describe_machine("numpy", "numba")
    obs = enso.load_observations(folder)
    one_model(folder, obs)
    batches(obs)
    finish()


if __name__ == "__main__":
    main()
