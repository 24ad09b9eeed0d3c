"""What an exam's folder records, finished or not. It is read without JAX or Inspect."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from unsatz_jax.data.blocks import Block, Lines, Table
from unsatz_jax.data.files import PathLike, read_text, replacing
from unsatz_jax.data.llm import Usage
from unsatz_jax.episodes.display import Shown, figure
from unsatz_jax.errors import DataError

FORMAT = 1
FILE = "exam.json"
PARTS = ("composite", "statistics", "dynamics", "prediction")

PhaseName = Literal["A", "B", "C"]
#: The first two can be resumed, and say nothing about the agent. The last two are its failures.
Status = Literal["unfinished", "outage", "finished", "failed_data", "failed_diagnostics"]


@dataclass(frozen=True)
class Variant:
    """Exams can be compared only if their variants are equal."""

    observations: str  # a label for people
    counterfactual: bool = False
    anonymised: bool = False
    first_phase: PhaseName = "A"
    seconds: float = 21600.0  # of eligible time


@dataclass(frozen=True)
class Score:
    """Means over the seeds. The numbers are None unless `status` is `ok`, and then `message` says why."""

    status: str
    message: str = ""
    composite: float | None = None
    statistics: float | None = None
    dynamics: float | None = None
    prediction: float | None = None
    stderr: float | None = None  # of the composite, given several seeds
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Try:
    """At the data gate in phase A, or at freezing the diagnostics in phase B."""

    seconds: float
    passed: bool
    message: str


@dataclass
class Phase:
    """Like all times here, these are eligible seconds since the exam began."""

    name: PhaseName
    began: float
    ended: float | None = None
    tries: list[Try] = field(default_factory=list)


@dataclass
class Checkpoint:
    number: int  # from 1
    seconds: float
    cause: Literal["timer", "turn", "close"]
    digest: str
    path: str  # of the model, within the exam's folder
    score: Score | None = None  # None until it is graded

    @property
    def composite(self) -> float | None:
        return self.score.composite if self.score else None


@dataclass(frozen=True)
class Turn:
    """One message, as plain text that must not be trusted. A long one is cut; Inspect's log has all of it."""

    seconds: float
    phase: PhaseName
    role: Literal["examiner", "agent", "tool"]
    text: str


@dataclass
class Exam(Shown):
    """`message` gives the cause of an outage or a failure, or what closed the exam."""

    player: str
    variant: Variant
    format: int = FORMAT
    status: Status = "unfinished"
    message: str = ""
    seconds: float = 0.0
    usage: Usage = field(default_factory=Usage)
    phases: list[Phase] = field(default_factory=list)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    latest: int | None = None  # the number of the checkpoint that equals the submission as last seen
    nudges: list[float] = field(default_factory=list)
    seeds: tuple[int, ...] = ()  # of the grades
    ceiling: Score | None = None  # of the model that made a counterfactual exam's observations
    unmutated: Score | None = None  # of the published model that it was mutated from
    references: dict[str, Score] = field(default_factory=dict)  # of built-in models, on the same observations
    mutations: tuple[str, ...] = ()  # in words, once a counterfactual exam is over
    turns: list[Turn] = field(default_factory=list, repr=False)
    world_seed: int | None = None  # of the mutations, and shown with them

    @property
    def over(self) -> bool:
        return self.status not in ("unfinished", "outage")

    @property
    def outage(self) -> str:
        return self.message if self.status == "outage" else ""

    @property
    def final(self) -> Checkpoint | None:
        """The one that ranks. An exam that is not over has none."""
        return self.checkpoints[self.latest - 1] if self.over and self.latest else None

    @property
    def best(self) -> Checkpoint | None:
        scored = [checkpoint for checkpoint in self.checkpoints if checkpoint.composite is not None]
        return max(scored, key=lambda checkpoint: checkpoint.composite or 0.0, default=None)

    def blocks(self) -> list[Block]:
        status = ": ".join(filter(None, [self.status, self.message]))
        lines = [f"{self.player} on {self.variant.observations}", status + ". Run it again to go on." * (not self.over)]
        lines.append(f"{self.seconds / 60:.1f} minutes, {len(self.checkpoints)} checkpoint(s), {self.usage}")
        lines += ["It submitted no model, so it has no score."] * (self.over and not self.final)
        chosen = {"final": self.final, "best": self.best}
        scores = {f"{name}: checkpoint {one.number}": one.score for name, one in chosen.items() if one}
        scores["ceiling: the true model"] = self.ceiling
        scores |= {name + " (unmutated)" * (one == self.unmutated): one for name, one in self.references.items()}
        graded = {name: one for name, one in scores.items() if one}
        rows = [[name, *(figure(getattr(one, part), missing="-") for part in PARTS)] for name, one in graded.items()]
        notes = [f"{name}: {note}" for name, one in graded.items() for note in (one.message, *one.flags) if note]
        if self.mutations:
            notes.append(f"The mutations, which --world-seed {self.world_seed} repeats:")
            notes += [f"  {mutation}" for mutation in self.mutations]
        return [Lines(lines), Table([["model", *PARTS], *rows] if rows else []), Lines(notes)]

    def to_dict(self) -> dict[str, Any]:
        """Without the turns, and with the final and best checkpoints."""
        found: dict[str, Any] = _EXAM.dump_python(self, mode="json", exclude={"turns"})
        chosen = {"final": self.final, "best": self.best}
        return found | {name: one and found["checkpoints"][one.number - 1] for name, one in chosen.items()}

    def save(self, folder: PathLike) -> None:
        with replacing(Path(folder, FILE)) as draft:
            draft.write_bytes(_EXAM.dump_json(self, indent=1))


_EXAM = TypeAdapter(Exam)


def is_exam(folder: PathLike) -> bool:
    return Path(folder, FILE).is_file()


def read_exam(folder: PathLike) -> Exam:
    path = Path(folder, FILE)
    try:
        exam = _EXAM.validate_json(read_text(path))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise DataError(f"{path} is not an exam's record: {where}{': ' * bool(where)}{problem['msg']}") from None
    if exam.format != FORMAT:
        raise DataError(f"{path} has the format {exam.format}, and this version of unsatz reads {FORMAT}")
    numbers = [checkpoint.number for checkpoint in exam.checkpoints]
    if numbers != list(range(1, len(numbers) + 1)) or exam.latest not in (None, *numbers):
        raise DataError(f"{path} is not an exam's record: its checkpoints are misnumbered")
    return exam
