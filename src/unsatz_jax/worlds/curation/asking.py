"""One model's questions as an Inspect task, with each answer kept as it arrives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy from inspect_ai import Task
lazy from inspect_ai.dataset import Sample
lazy from inspect_ai.model import get_model
lazy from inspect_ai.solver import Generate, Solver, TaskState, solver

from unsatz_jax.data.llm import Access, Usage, ask, cause_of
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import Record
from unsatz_jax.worlds.curation.ledger import Ledger, key_of
from unsatz_jax.worlds.curation.outcomes import Outage

TRIES = 3


@dataclass(frozen=True)
class Question:
    paper: str
    prompt: str
    read: Callable[[str], Record]


@dataclass
class Role:
    """The extractor or the reviewer. Each question is a conversation of its own, with no tools."""

    name: str
    access: Access
    system: str
    ledger: Ledger
    usage: Usage = field(default_factory=Usage)
    _outages: dict[str, str] = field(default_factory=dict)

    def _key(self, question: Question) -> str:
        return key_of(self.access.label, self.system, question.prompt)

    def put(self, questions: list[Question], logs: Path, progress: Callable[[int, int, str], None]) -> None:
        """Ask those that have no answer yet."""
        waiting, done = {q.paper: q for q in questions if self._key(q) not in self.ledger.entries}, list[str]()

        async def entry(question: Question) -> dict[str, Any]:
            try:
                found = await ask(get_model(), self.system, question.prompt, question.read, TRIES)
                return {"value": found.model_dump_json()}
            except DataError as error:
                return {"refusal": f"no usable reply in {TRIES} tries: {error}"}

        @solver(name=f"curation_{self.name}")
        def answering() -> Solver:
            async def solve(state: TaskState, generate: Generate) -> TaskState:
                question = waiting[state.input_text]
                try:
                    self.ledger.add(self._key(question), paper=question.paper, **await entry(question))
                except Exception as error:  # the provider's, or a limit. Inspect logs it, and goes on.
                    self._outages[question.paper] = cause_of(error)
                    raise
                finally:
                    done.append(question.paper)
                    progress(len(done), len(waiting), f"Asking the {self.name}")
                return state

            return solve

        if waiting:
            samples = [Sample(paper, id=number) for number, paper in enumerate(waiting, 1)]
            log = self.access.evaluate(Task(samples, solver=answering(), name=f"curation_{self.name}"), logs)
            self.usage += Usage.in_log(log)

    def answer(self, question: Question) -> str:
        if (key := self._key(question)) not in self.ledger.entries:
            raise Outage(f"the {self.name} gave no answer: {self._outages.get(question.paper, 'see the logs')}")
        return str(self.ledger.value(key))
