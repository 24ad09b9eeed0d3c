"""The choices that make one exam differ from another."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from unsatz_jax.analysis.options import check_whole
from unsatz_jax.data.files import PathLike
from unsatz_jax.errors import DataError

GIGABYTES, FILE_GIGABYTES = 8, 1  # for each of the agent's processes, and each file
DISK_GIGABYTES = 20  # for all its files
PROCESSES = 4096  # threads included
GATE_TRIES = 4
REPAIRS = 2
NUDGES = 3
_MOST_MINUTES = 10**6


@dataclass(frozen=True)
class Minutes:
    """Of eligible time. The paper gives no figure for `repair` or `command`."""

    exam: float = 360.0
    data: float = 30.0  # each try at the gate
    diagnostics: float = 90.0
    repair: float = 15.0  # each round
    checkpoint: float = 5.0
    nudge: float = 20.0  # and twice and three times this
    command: float = 20.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not (isinstance(value, int | float) and 0 < value <= _MOST_MINUTES):
                raise DataError(f"--minutes: {name} is a number above 0, up to {_MOST_MINUTES:,}, and not {value!r}")

    @staticmethod
    def of(given: Mapping[str, float]) -> Minutes:
        names = [each.name for each in fields(Minutes)]
        for name in sorted(given.keys() - set(names)):
            raise DataError(f"--minutes: there is no duration {name}. There are {', '.join(names)}.")
        return Minutes(**given)


@dataclass(frozen=True)
class Setup:
    """Without `fields` the exam starts at phase B."""

    obs: PathLike | None = None  # a folder, or "twin"; by default what `fetch` downloaded
    fields: PathLike | None = None  # netCDF files of the raw fields behind `obs`
    anonymise: bool = False
    counterfactual: bool = False
    world_seed: int | None = None  # of a counterfactual exam; by default random
    minutes: Minutes = field(default_factory=Minutes)
    patience: int = 20  # how often in a row an agent that only talks is resumed

    def __post_init__(self) -> None:
        check_whole(world_seed=self.world_seed, patience=self.patience)
        if self.counterfactual and (self.obs is not None or self.fields is not None):
            raise DataError("--counterfactual simulates its own indices, so it takes neither --obs nor --fields")
        if self.world_seed is not None and not (self.counterfactual and self.world_seed >= 0):
            raise DataError("--world-seed is a whole number of zero or more, and needs --counterfactual")
        if self.patience < 0:
            raise DataError(f"--patience is zero or more, not {self.patience}")

    def to_dict(self) -> dict[str, Any]:
        """With whole paths, which mean the same from any working folder."""
        obs, raw = (
            path if path in (None, "twin") else str(Path(path or ".").resolve()) for path in (self.obs, self.fields)
        )
        return asdict(replace(self, obs=obs, fields=raw))
