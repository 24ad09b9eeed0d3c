"""Observations by name: a folder, or a synthetic record that needs no download."""

from functools import cache

import jax
import numpy as np

from unsatz_jax.data.files import PathLike
from unsatz_jax.engine.runtime import engine_settings
from unsatz_jax.enso.builtin import show
from unsatz_jax.enso.events import COUNTED_YEARS, event_counts, peaks
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.fleet import Fleet
from unsatz_jax.enso.observations import EXAM_MONTHS, FIRST_MONTH, FIRST_RECORD_MONTH, RECORD_MONTHS, Observations
from unsatz_jax.enso.sources import read_observations
from unsatz_jax.enso.variables import NAMES
from unsatz_jax.language.parser import parse
from unsatz_jax.language.program import Program

ObservationsLike = Observations | PathLike | None

_MODEL = "top-agent"
_SPIN_UP_MONTHS = 120


def load_observations(obs: ObservationsLike = None) -> Observations:
    """From a folder, or by default from what `fetch` downloaded. `"twin"` gives the synthetic record."""
    if isinstance(obs, Observations):
        return obs
    return twin() if obs == "twin" else read_observations(obs)


@cache
def twin() -> Observations:
    return simulated(parse(show(_MODEL)), 0, f"twin, simulated from {_MODEL}")


def simulated(program: Program, seed: int, source: str) -> Observations:
    """1950 to 2024 as one run of a model, with made-up profiles of SST along the equator."""
    early = FIRST_MONTH - FIRST_RECORD_MONTH
    # No grade's seed gives this stream.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))
    longitude = np.arange(120.5, 280)
    eastern, central = (np.exp(-0.5 * ((longitude - centre) / width) ** 2) for centre, width in ((245, 28), (185, 22)))
    regression = np.column_stack([longitude, 0 * longitude, 1.1 * eastern, 1.1 * central])
    with engine_settings(), jax.default_device("cpu"):
        fleet = Fleet([(Family.of(program), 0)])
        run = fleet.plume(np.zeros(len(NAMES)), 12, _SPIN_UP_MONTHS + early + EXAM_MONTHS, 1, rng)
        monthly = run[_SPIN_UP_MONTHS:, :, 0]
        sst = monthly[:, :2].T
        strength, place, warm = map(np.asarray, jax.jit(peaks)(sst[:, :RECORD_MONTHS], regression))
        counts = np.asarray(jax.jit(event_counts)(sst[:, None, : 12 * COUNTED_YEARS]))[0]
    return Observations(
        source, monthly[early:], monthly[:RECORD_MONTHS, :2], regression,
        np.column_stack([strength, place])[warm], synthetic=True, counts=tuple(counts.tolist()),
    )  # fmt: skip
