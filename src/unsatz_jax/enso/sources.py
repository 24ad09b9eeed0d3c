"""Reading observations from a folder: the authors' five files, or four CSV tables."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from unsatz_jax.data.files import PathLike, decoding, naming, reporting
from unsatz_jax.data.tables import load_table, numbers
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.monthly import find_column, read_monthly
from unsatz_jax.enso.netcdf import is_time, open_netcdf, read_times
from unsatz_jax.enso.observations import FIRST_MONTH, FIRST_RECORD_MONTH, RECORD_MONTHS, TRAINING_MONTHS, Observations
from unsatz_jax.enso.plausible import checked_events, checked_indices, checked_record, checked_regression
from unsatz_jax.enso.variables import NAMES, month_label
from unsatz_jax.errors import DataError

#: The authors' files, with their SHA-256.
PAPER_FILES = {
    "indices_truth.nc": "0133f329ad45bd16dfaa0a477d7d02b8b0b93812f05a3857461462d2d7676ba0",
    "stat_obs_sst_70yr.npz": "174053fe4b45a88717a7a6e167fdacce040793ad06119b2630afc202acbfd6ea",
    "obs_bivariate_events.npz": "7e7d8a0438985989a53d18084c9ad2a201410de1b5435286025139b19f9860bb",
    "reg_te_tc_hw_ssta.mat": "f6ed2c1b00cd7c4eb7d4cc196956627203a0d0ad2e8af49d44e68b1ba1199ea0",
    "lon_sst.mat": "3aa0ba0e1ce4f4cdf492a24273e7c41fe7e6a4b4518c6d53e0f939989e175aa5",
}
CSV_FILES = ("indices_monthly.csv", "nino_1950_2019.csv", "el_nino_events.csv", "sst_regression.csv")

_HOW_TO_GET = (
    "Run `unsatz enso fetch` to download the paper's, give a folder of your own with --obs DIR, "
    "or use --obs twin for a synthetic record."
)


def default_folder() -> Path:
    return user_cache_path("unsatz") / "enso"


def is_authentic(path: Path) -> bool:
    """Whether this is the authors' file of that name, byte for byte."""
    with reporting("read", path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == PAPER_FILES[path.name]


def read_observations(folder: PathLike | None = None) -> Observations:
    """The observations in a folder, by default the one that `fetch` fills."""
    folder = default_folder() if folder is None else Path(folder)
    with reporting("read", folder):
        if folder.is_file():
            raise DataError(f"{folder} is a file. Give the folder that holds the observations.")
        absent = [[name for name in layout if not (folder / name).is_file()] for layout in (PAPER_FILES, CSV_FILES)]
    if not absent[0]:
        return _read_paper_layout(folder)
    if not absent[1]:
        return _read_csv_layout(folder)
    if len(absent[1]) < len(CSV_FILES):
        raise DataError(f"the observations in {folder} lack {', '.join(absent[1])}")
    if len(absent[0]) < len(PAPER_FILES):
        raise DataError(f"the observations in {folder} lack {', '.join(absent[0])}. {_HOW_TO_GET}")
    raise DataError(f"there are no observations in {folder}. {_HOW_TO_GET}")


def _read_csv_layout(folder: Path) -> Observations:
    indices, record, events, regression = (folder / name for name in CSV_FILES)
    longitude = ("lon", "longitude", "location")
    observations = _checked(
        folder,
        (indices, read_monthly(indices, NAMES)),
        (record, read_monthly(record, NAMES[:2])),
        (regression, _read_columns(regression, longitude, ["intercept"], ["TE"], ["TC"])),
        (events, _read_columns(events, ["strength"], longitude)),
    )
    if not find_column(load_table(events), ["winter"], required=False):
        return observations
    dated = _read_columns(events, ["strength"], longitude, ["winter"])
    early = checked_events(dated[:, :2])[dated[:, 2] < (FIRST_MONTH + TRAINING_MONTHS) // 12 - 1]
    return replace(observations, training_events=early if len(early) else None)


def _read_columns(path: Path, *spellings: Sequence[str]) -> Floats:
    rows = load_table(path)
    with naming(path):
        return np.column_stack([numbers(rows, find_column(rows, names)) for names in spellings])


def _read_paper_layout(folder: Path) -> Observations:
    indices, record, events, regression, longitudes = paths = [folder / name for name in PAPER_FILES]
    series = _read_arrays(record, NAMES[:2])
    if len(series) != RECORD_MONTHS:
        raise DataError(f"{record} has {len(series)} months, not the {RECORD_MONTHS} from 1950 to 2019")
    degrees, coefficients = _read_matrix(longitudes).ravel(), _read_matrix(regression)
    if coefficients.ndim != 2 or len(coefficients) != len(degrees) or coefficients.shape[1] < 3:
        raise DataError(f"{regression} needs three columns, and a row for each of the {len(degrees)} longitudes")
    return _checked(
        folder,
        (indices, read_netcdf_indices(indices)),
        (record, pd.DataFrame(series, FIRST_RECORD_MONTH + np.arange(RECORD_MONTHS), list(NAMES[:2]))),
        (regression, np.column_stack([degrees, coefficients[:, :3]])),
        (events, _read_arrays(events, ("strength", "location"))),
        paper=all(map(is_authentic, paths)),
    )


def read_netcdf_indices(path: PathLike, *, partial: bool = False) -> pd.DataFrame:
    """As `read_monthly`, for a netCDF file that has the indices on one time axis."""
    with open_netcdf(path) as dataset:
        series = {name: dataset[name].squeeze() for name in NAMES if name in dataset}
        axes = {values.dims for values in series.values()}
        if len(axes) != 1 or len(dimensions := axes.pop()) != 1:
            raise DataError(f"it needs the variables {', '.join(NAMES)} on one time axis")
        axis = dataset[dimensions[0]]
        times = [*map(month_label, read_times(dataset, str(axis.name)).month)] if is_time(axis) else axis.astype(str)
        rows = pd.DataFrame({name: np.asarray(values) for name, values in {"time": times, **series}.items()})
    return read_monthly(rows, NAMES, partial=partial, source=str(path))


def _read_arrays(path: Path, names: Sequence[str]) -> Floats:
    with decoding(path, "enso"), path.open("rb") as file:
        archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
        return np.column_stack([archive[name].astype(float).ravel() for name in names])


def _read_matrix(path: Path) -> Floats:
    with decoding(path, "enso"):
        from scipy.io import loadmat

        content = loadmat(path)
        if path.stem not in content:
            raise DataError(f"{path} has no matrix named {path.stem}")
        return np.asarray(content[path.stem], dtype=float)


def _checked(
    folder: Path,
    indices: tuple[Path, pd.DataFrame],
    record: tuple[Path, pd.DataFrame],
    regression: tuple[Path, Floats],
    events: tuple[Path, Floats],
    paper: bool = False,
) -> Observations:
    """Each part comes with its file, for the messages."""
    with naming(indices[0]):
        monthly = checked_indices(indices[1])
    with naming(record[0]):
        sst = checked_record(record[1])
    with naming(regression[0]):
        profile = checked_regression(regression[1])
    with naming(events[0]):
        peaks = checked_events(events[1])
    return Observations(str(folder), monthly, sst, profile, peaks, paper)
