import numpy as np
import pandas as pd
import pytest

import unsatz_jax as uz
from unsatz_jax.engine.schedule import Rows
from unsatz_jax.engine.scouting import thinned

TIME = np.linspace(0, 10, 101)


def rows_of(values, feed=0.0, weights=1.0):
    columns = (np.broadcast_to(column, TIME.shape)[:, None] for column in (feed, values, values, weights))
    return Rows(np.zeros(len(TIME), np.intp), TIME, *columns)


def test_a_smooth_run_keeps_every_fifth_row_and_each_change_of_an_input():
    found = thinned(rows_of(np.exp(-TIME / 3), feed=1.0 * (np.arange(101) >= 13)), 0)
    assert found.time.tolist() == TIME[sorted([*range(0, 101, 5), 13])].tolist()
    assert found.weights.ravel().tolist() == [5, 5, 5, 0, *[5] * 18]


@pytest.mark.parametrize(
    "rows",
    [
        rows_of(np.sin(4 * np.pi * TIME)),  # which every fifth row would see as flat
        rows_of(TIME + 30 * (np.arange(101) == 37)),
        rows_of(TIME, weights=1.0 * (np.arange(101) % 20 == 1)),
    ],
    ids=["oscillation", "spike", "sparse"],
)
def test_what_few_rows_would_miss_keeps_them_all(rows):
    assert len(thinned(rows, 0).time) == 101


def test_a_thinned_search_ends_at_the_optimum_of_all_rows():
    level = 2 + 0.3 * TIME + np.random.default_rng(0).normal(0, 0.05, 101)
    ranking = uz.score(["param a, b in [0.01, 10]; x(0) = a; x' = b"], pd.DataFrame({"t": TIME, "x": level}))
    assert ranking["sse"][0] == pytest.approx(np.polyfit(TIME, level, 1, full=True)[1][0], rel=1e-6)
