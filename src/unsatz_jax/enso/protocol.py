"""The sizes of the exam's experiments, and what they hand to the scoring."""

from typing import Any, NamedTuple

STEPS_IN_A_MONTH = 10

RUN_MONTHS = 12 * 2300
GATE_MONTHS = 12 * 50
SPIN_UP_MONTHS = 12 * 200

SMOOTHER_MEMBERS = 500
SMOOTHER_LAG = 3
START_SPREAD, OBSERVATION_ERROR = 0.1, 0.05  # in units of each variable's scale
SMOOTHER_TESTS = ((0, 1), (2, 3, 4))  # the variables that each observes
UNSCORED_MONTHS = 24

FORECAST_MEMBERS = 50


def forecast_steps(leads: int) -> int:
    return leads * STEPS_IN_A_MONTH + STEPS_IN_A_MONTH // 2


def forecast_seed(seed: int, start: int) -> int:
    return start + 1000 * seed


class Runs(NamedTuple):
    """What a model did in the experiments, whether it is a program or a submission."""

    monthly: Any  # [(TC, TE), month]: the free run, from a January
    training: Any  # [test, month, (mean, sd), variable]: the smoothers, on the training years alone
    whole: Any  # the same, run on to the end of the record
    forecasts: Any  # [start, lead, (TC, TE)]: member means
