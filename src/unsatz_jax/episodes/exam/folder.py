"""An exam's folder: where each thing lies, and how it is made or opened again."""

import hashlib
import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from unsatz_jax.data.files import PathLike, decoding, read_text, replacing, reporting
from unsatz_jax.enso.bubblewrap import Refusal
from unsatz_jax.enso.counterfactual import counterfactual
from unsatz_jax.enso.observations import Observations
from unsatz_jax.enso.sandbox import Isolation
from unsatz_jax.enso.twin import load_observations
from unsatz_jax.episodes.exam.materials import write_materials
from unsatz_jax.episodes.exam.raw_fields import write_fields
from unsatz_jax.episodes.exam.record import Exam, Variant, is_exam, read_exam
from unsatz_jax.episodes.exam.setup import Setup
from unsatz_jax.errors import DataError
from unsatz_jax.locks import folder_lock, holding

_ARRAYS = ("indices", "record", "regression", "events", "counts")
_WORLD = TypeAdapter(tuple[int, tuple[str, ...]])


class Folder:
    """The agent sees only what lies in `room`. `sealed` has the later years, and a counterfactual exam's secret."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self.room, self.sealed, self.logs = (self.path / name for name in ("room", "sealed", "logs"))
        self.task, self.data, self.work = (self.room / name for name in ("task", "data", "work"))
        self.drafts, self.frozen = self.room / "diagnostics", self.room / "frozen"
        self.submission, self.results = self.room / "submission", self.room / "results"
        self.setup, self.conversation = self.sealed / "setup.json", self.sealed / "conversation.json"
        self.truth, self._world = self.sealed / "truth.uz", self.sealed / "world.json"
        self._observations = self.sealed / "observations.npz"

    @contextmanager
    def held(self) -> Iterator[None]:
        with holding(folder_lock(self.path)):
            yield

    def observations(self) -> Observations:
        """The exam's own copy, so that later grades need nothing from outside."""
        with decoding(self._observations, "enso"), np.load(self._observations) as saved:
            indices, record, regression, events, counts = (saved[name] for name in _ARRAYS)
        return Observations(str(self.sealed), indices, record, regression, events, counts=tuple(counts.tolist()))

    def world(self) -> tuple[int, tuple[str, ...]]:
        """A counterfactual exam's seed and mutations."""
        try:
            return _WORLD.validate_json(read_text(self._world))
        except ValidationError:
            raise DataError(f"{self._world} is damaged") from None

    def open(self, player: str, setup: Setup) -> Exam:
        """The exam that is here, if it is this one, or else a new one."""
        try:
            Isolation().checked(str(self.path))
        except Refusal as refusal:
            raise DataError(f"the agent's code cannot be isolated here: {refusal.reason}") from None
        if not is_exam(self.path):
            return self._create(player, setup)
        exam = read_exam(self.path)
        with decoding(self.setup, "enso"):
            before = {"model": exam.player, **json.loads(read_text(self.setup))}
        for name, value in {"model": player, **setup.to_dict()}.items():
            if before.get(name) != value:
                raise DataError(
                    f"the exam in {self.path} has --{name.replace('_', '-')} {before.get(name)}, not {value}. "
                    "Repeat its options to go on with it, or choose another folder."
                )
        return exam

    def _create(self, player: str, setup: Setup) -> Exam:
        with reporting("write", self.path):
            if not self.setup.is_file() and {file.name for file in self.path.iterdir()} - {".lock", self.logs.name}:
                raise DataError(f"{self.path} holds other files. Give an exam a folder of its own.")
            seed = secrets.randbits(52) if setup.world_seed is None else setup.world_seed  # exact in any JSON reader
            world = counterfactual(seed) if setup.counterfactual else None
            observations = world.observations if world else load_observations(setup.obs)
            observations.check_forecasts()
            self.sealed.mkdir(mode=0o700, exist_ok=True)
            self.setup.write_text(json.dumps(setup.to_dict(), indent=1))
            shutil.rmtree(self.room, ignore_errors=True)  # what a failed start left
            for folder in (self.room, self.data, self.work, self.drafts, self.submission, self.results):
                folder.mkdir(mode=0o700)
            if setup.fields is not None:
                write_fields(setup.fields, observations, self.data / "fields", setup.anonymise)
            write_materials(self.task, setup)
            arrays = {name: np.array(getattr(observations, name)) for name in _ARRAYS}
            with replacing(self._observations) as draft:
                np.savez(draft, allow_pickle=False, **arrays)
            if world:
                self.truth.write_text(str(world.program), encoding="utf-8")
                self._world.write_bytes(_WORLD.dump_json((world.seed, world.mutations)))
        digest = hashlib.sha256(b"".join(array.round(6).tobytes() for array in arrays.values())).hexdigest()[:8]
        label = f"{observations.source} {digest}" if world else observations.label
        first = "B" if setup.fields is None else "A"
        exam = Exam(player, Variant(label, bool(world), setup.anonymise, first, 60 * setup.minutes.exam))  # type: ignore[arg-type]
        exam.save(self.path)
        return exam
