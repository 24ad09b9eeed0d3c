"""PySINDy over four libraries and seven thresholds."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pysindy
from odebench import TIMES, r_squared, solved

THRESHOLDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


def _scores(runs, truth, kind):
    """For each distinct model of one library, its R² on two training runs and on the test."""
    (degree, fourier), scores = kind, {}
    for threshold in THRESHOLDS:
        library = pysindy.PolynomialLibrary(degree)
        library = library + pysindy.FourierLibrary(1) if fourier else library
        model = pysindy.SINDy(pysindy.STLSQ(threshold), library, pysindy.SmoothedFiniteDifference())
        with warnings.catch_warnings(action="ignore"):
            model.fit(runs, t=[TIMES] * len(runs))
        # Its own `predict` checks its input at each call, which takes a millisecond.
        names = [name.replace("(1 x", "(x").replace(" ", "*").replace("^", "**") for name in model.get_feature_names()]
        sides = [
            " + ".join(f"{c}*{n}" for c, n in zip(row, names, strict=True) if c) or "0" for row in model.coefficients()
        ]
        if (text := ", ".join(sides)) not in scores:
            law = eval(
                f"lambda {', '.join(f'x{i}' for i in range(len(sides)))}: [{text}]", {"sin": np.sin, "cos": np.cos}
            )
            fits = [r_squared(solved(lambda x, law=law: law(*x), run[0]), run) for run in (*runs[:2], truth)]
            scores[text] = np.mean(fits[:-1]), fits[-1]
    return list(scores.values())


def by_sindy(table, truth, each=map):
    """The test's R² for the model that integrates best on the training runs, and for the best on the test itself."""
    runs = [run.drop(columns=["t", "experiment"]).to_numpy() for _, run in table.groupby("experiment")]
    scores = [pair for own in each(partial(_scores, runs, truth), product((2, 3), (False, True))) for pair in own]
    return max(scores)[1], max(test for _, test in scores)
