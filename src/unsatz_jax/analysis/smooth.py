"""Estimate an SDE's states, hidden ones too, from noisy measurements."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from unsatz_jax.analysis.options import check_seed, check_step, check_whole
from unsatz_jax.analysis.rows import result_frame, with_run_values
from unsatz_jax.data.dataset import Dataset, Target
from unsatz_jax.data.programs import ProgramLike, load_program
from unsatz_jax.data.tables import TableLike
from unsatz_jax.engine.smoothing import Smoothing
from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Observation, suggestion

MAX_MEMBERS = 1_000_000


def smooth(
    program: ProgramLike,
    data: TableLike,
    *,
    sd: Mapping[str, float] | None = None,
    spread: Mapping[str, float] | None = None,
    params: Mapping[str, float] | None = None,
    members: int = 1000,
    lag: int | None = None,
    dt: float | None = None,
    seed: int = 0,
    time: str | None = None,
    by: str | None = None,
    rename: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Run an ensemble Kalman smoother through a table, whose columns may measure any states and outputs.

    Args:
        sd: the noise level of measured states and outputs, by name, in place of any in `observe` lines.
        spread: the standard deviation of some states at the start, by name.
        members: the size of the ensemble.
        lag: how many later rows inform each row. Zero gives the filter.

    The other arguments are those of `simulate`.

    Returns:
        For each row, its experiment, time and inputs, and the mean `x` and spread `x_sd` of each state and output.
        `attrs` has the `observed` columns, the `lag`, and `notes` that name the other columns.
    """
    program, sd, spread = load_program(program), dict(sd or {}), dict(spread or {})
    check_seed(seed)
    check_whole(members=members, lag=lag)
    check_step(dt)
    if not program.increments:
        raise DataError("smooth needs an SDE. Give some states a noise, as in dx = f*dt + 0.1*dW_x, or use fit.")
    dataset = Dataset(data, time=time, by=by, rename=rename)
    dataset.columns.check_renamed(program)
    program, run_values = with_run_values(program, dict(params or {}), dataset.run_names)
    observed = {name: c for c, name in dataset.columns.predicted(program).items() if dataset.has_values(c)}
    if not observed:
        raise dataset.columns.nothing_to_compare(program)
    _check_sizes("--sd", sd, list(program.predicted), "state or output", least=math.ulp(0))
    for name in sorted(sd.keys() - observed.keys()):
        raise DataError(f"--sd: no column measures {name}. Pass --map {name}=COLUMN. {dataset.columns.listing()}")
    _check_sizes("--spread", spread, [state.name for state in program.states], "state", least=0.0)
    if not (len(observed) < members <= MAX_MEMBERS and (lag is None or lag >= 0)):
        raise DataError(f"--members is between {len(observed) + 1} and {MAX_MEMBERS:,}, and --lag is zero or more")

    declared, observations = {o.name: o for o in program.observations}, []
    for name in observed:
        observation = declared.get(name, Observation(name))
        observations.append(replace(observation, sd=float(sd[name])) if name in sd else observation)
        if not observations[-1].sd:
            raise DataError(
                f"{name} is measured, but how well? Write observe {name} sd ..., or pass --sd {name}=VALUE. "
                "To estimate it unseen, remove its column."
            )
    binding = dataset.bind(program, [Target(observed[o.name], o.scale) for o in observations], starts=False)
    moments, lag = Smoothing(program, observations, spread, members).run(
        binding.rows, run_values, lag=lag, step=dt, seed=seed
    )

    names = []
    for name in program.predicted:
        names += [name, f"{name}_sd_" if f"{name}_sd" in program.predicted else f"{name}_sd"]
    values = moments[np.argsort(binding.positions)].swapaxes(1, 2).reshape(len(moments), -1)
    frame = result_frame(program, dataset, data, dict(zip(names, values.T, strict=True)))
    frame.attrs |= {"observed": observed, "lag": lag, "notes": dataset.notes([program], observed.values())}
    return frame


def _check_sizes(option: str, sizes: Mapping[str, float], names: list[str], kind: str, least: float) -> None:
    for name, size in sizes.items():
        if name not in names:
            raise DataError(f"{option}: the program has no {kind} {name}.{suggestion(name, names)}")
        if not least <= size < math.inf:
            raise DataError(f"{option}: {name} needs a positive number, not {size:g}")
