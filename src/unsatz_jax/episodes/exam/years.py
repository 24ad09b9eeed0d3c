"""The years that an agent may see, under their own names or numbered from 1."""

import numpy as np
import pandas as pd

from unsatz_jax.enso.observations import FIRST_MONTH, TRAINING_MONTHS, Observations
from unsatz_jax.enso.variables import NAMES, month_label

MONTHS = range(FIRST_MONTH, FIRST_MONTH + TRAINING_MONTHS)


def years_hidden(anonymise: bool) -> int:
    """What is subtracted from every year."""
    return FIRST_MONTH // 12 - 1 if anonymise else 0


def training_table(observations: Observations, anonymise: bool) -> pd.DataFrame:
    table = pd.DataFrame(np.array(observations.indices[:TRAINING_MONTHS]), columns=list(NAMES))
    table.insert(0, "time", [month_label(month - 12 * years_hidden(anonymise)) for month in MONTHS])
    return table
