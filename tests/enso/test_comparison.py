from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from unsatz_jax import DataError, enso
from unsatz_jax.enso.summary import table


@pytest.fixture(scope="module")
def graded():
    """Makes a grade with given composites for its seeds."""
    grade = enso.grade("reference", "twin")

    def with_composites(name, composites):
        scores = type(grade.by_seed)(*(np.repeat(part, len(composites), axis=0) for part in grade.by_seed))
        scores = scores._replace(composite=np.array(composites))
        return replace(grade, model=name, seeds=tuple(range(len(composites))), by_seed=scores)

    return with_composites


def test_a_difference_is_a_paired_t_test(graded):
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(40):
        first = rng.normal(0.5, 0.02, 6)
        second = first + rng.normal(0.003, 0.003, 6)
        found, test = enso.difference(graded("a", first), graded("b", second)), ttest_rel(first, second)
        assert found.composite / found.stderr["composite"] == pytest.approx(test.statistic)
        assert found.significant == (test.pvalue < 0.05)
        verdicts.add(found.significant)
    assert verdicts == {True, False}


def test_equal_models_are_seldom_ranked_apart(graded):
    rng = np.random.default_rng(0)
    fields = ([graded(str(i), rng.normal(0.5, 0.01, 4)) for i in range(6)] for _ in range(100))
    assert sum(max(standing.rank for standing in enso.standings(field)) > 1 for field in fields) <= 9


def test_ties_are_shown_and_one_seed_gives_no_order(graded):
    rows = [("low", [0.30, 0.31, 0.30, 0.32]), ("high", [0.50, 0.52, 0.49, 0.51]), ("near", [0.51, 0.50, 0.50, 0.50])]
    shown = table(enso.standings([graded(*row) for row in rows]))
    assert [row[:2] for row in shown[1:]] == [["1=", "high"], ["1=", "near"], ["3", "low"]]
    shown = table(enso.standings([graded(name, composites[:1]) for name, composites in rows]))
    assert [row[0] for row in shown] == ["model", "low", "high", "near"]


def test_a_difference_needs_the_same_seeds(graded):
    with pytest.raises(DataError, match="same seeds"):
        enso.difference(graded("a", [0.1, 0.2]), graded("b", [0.1]))


def test_no_grades_make_an_empty_table():
    assert enso.to_frame([]).empty
