from functools import partial

import numpy as np
import pandas as pd
import pytest

import unsatz_jax as uz
from unsatz_jax import enso, episodes, worlds
from unsatz_jax.episodes import exam

TABLE = pd.DataFrame({"t": np.arange(20.0), "x": np.cos(np.arange(20.0))})
DECAY, NOISY = "param k = 1; x' = -k*x", "dx = -x*dt + dW_x; observe x sd 0.1"
JOBS = [
    (partial(uz.fit, DECAY, TABLE), "starts seed"),
    (partial(uz.score, {"decay": DECAY}, TABLE), "starts seed"),
    (partial(uz.simulate, NOISY, until=1), "paths seed"),
    (partial(uz.smooth, NOISY, TABLE), "members lag seed"),
    (partial(uz.baselines, TABLE), "count seed"),
    (partial(enso.forecast, "reference", "twin"), "leads members seed"),
    (partial(enso.tune, "reference", "twin"), "steps seed"),
    (partial(enso.simplify, "reference", "twin"), "seeds seed"),
    (partial(worlds.generate, count=1, bases="torricelli_efflux"), "count processes seed"),
    (partial(episodes.play, "torricelli_efflux", print, "never made"), "repeats seed"),
    (partial(exam.Setup, counterfactual=True), "patience world_seed"),
]


@pytest.mark.parametrize("value", [2.5, 3.0, "3"])
@pytest.mark.parametrize(("job", "name"), [(job, name) for job, names in JOBS for name in names.split()])
def test_an_argument_that_is_no_integer_is_named(job, name, value):
    with pytest.raises(uz.DataError, match=f"^{name} is a whole number.*{value!r}"):
        job(**{name: value})


def test_numpy_integers_serve():
    assert uz.simulate(NOISY, until=1, paths=np.int64(2), seed=np.int32(1))["path"].max() == 1
