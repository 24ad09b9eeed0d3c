"""One sitting of an exam: the phases, on Inspect's agent, clock and limits."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import reduce
from operator import add

import anyio
from inspect_ai.agent import AgentState, react
from inspect_ai.model._model import sample_model_usage
from inspect_ai.tool import Tool, ToolDef, ToolError, bash, python
from inspect_ai.util import LimitExceededError, sample_limits

from unsatz_jax.data.llm import Usage, cause_of
from unsatz_jax.episodes.exam.checkpoints import Cause, keep, nudge
from unsatz_jax.episodes.exam.collecting import collect_submission
from unsatz_jax.episodes.exam.dialogue import Dialogue
from unsatz_jax.episodes.exam.folder import Folder
from unsatz_jax.episodes.exam.materials import text
from unsatz_jax.episodes.exam.record import Exam, Phase, PhaseName, Status, Try
from unsatz_jax.episodes.exam.room import Room
from unsatz_jax.episodes.exam.sandbox import Bubblewrap
from unsatz_jax.episodes.exam.setup import DISK_GIGABYTES, GATE_TRIES, REPAIRS, Setup
from unsatz_jax.errors import DataError

_HEARTBEAT = 10.0  # seconds; the most that a killed run's clock falls behind
_CLOSED_IN: dict[PhaseName, Status] = {"A": "failed_data", "B": "failed_diagnostics", "C": "finished"}
_ORDERS: dict[PhaseName, str] = {
    "A": "Phase A. Write /exam/work/indices.csv as /exam/task/data.md says, and call hand_in.",
    "B": "Phase B. The indices are ready. Write scripts as /exam/task/diagnostics.md says, and call hand_in.",
    "C": "Phase C. Your scripts are frozen, and run_diagnostics runs them. Keep your best model in /exam/submission.",
}


class _Closed(Exception):
    """The exam is over, for this reason."""


class Sitting:
    """All that decides the next step is in the record, so a new sitting goes on where the last one stopped.

    A deadline stops commands, but never a request: only its end shows whether its time was the agent's.
    """

    def __init__(
        self, folder: Folder, exam: Exam, setup: Setup, sandbox: Bubblewrap, say: Callable[[str], None]
    ) -> None:
        self.folder, self.exam, self.setup, self.say = folder, exam, setup, say
        self.room, self.dialogue = Room(folder, setup, sandbox), Dialogue(folder.conversation, text("goal.md", setup))
        self._offset, self._used = exam.seconds - sample_limits().working.usage, exam.usage
        self._settled = exam.seconds  # the clock when the provider was last asked
        self._deadline = exam.variant.seconds  # of the try, while the agent works on one
        sandbox.left = self._left
        self._stops, self._handed_in, self._refused = 0, False, list[str]()

    @property
    def _phase(self) -> Phase:
        return self.exam.phases[-1]

    def _left(self) -> float:
        return self._deadline - self._offset - sample_limits().working.usage

    def _now(self) -> float:
        self.exam.seconds = min(self._offset + sample_limits().working.usage, self.exam.variant.seconds)
        return self.exam.seconds

    def _save(self) -> None:
        self.exam.usage = reduce(add, map(Usage.of, sample_model_usage().values()), self._used)
        self.exam.turns += self.dialogue.save(self.exam.seconds, self._phase.name)
        self.exam.save(self.folder.path)

    async def sit(self) -> None:
        exam = self.exam
        exam.status, exam.message = "unfinished", ""
        exam.phases = exam.phases or [Phase(exam.variant.first_phase, 0.0)]
        if self.dialogue.resumed:
            self.dialogue.tell("The exam was interrupted, and now goes on. Your files are as you left them.")
        try:
            async with self._watched():
                reason = await self._phases()
        except _Closed as closed:
            reason = str(closed)
        except LimitExceededError as error:
            reason = f"it reached its {error.type} limit"
        except DataError:  # such as a full disk, which is not the provider's fault
            raise
        except Exception as error:
            # The failed request is the provider's time, although Inspect counts its last attempt.
            exam.status, exam.message = "outage", cause_of(error)
            exam.seconds = max([self._settled, *(checkpoint.seconds for checkpoint in exam.checkpoints[-1:])])
            self.dialogue.close_calls()
            self._save()
            raise
        self.dialogue.close_calls()
        self._phase.ended = self._now()
        self._checkpoint("close")
        exam.status, exam.message = _CLOSED_IN[self._phase.name], reason
        self._save()

    async def _phases(self) -> str:
        """Returns why the exam closed before its time."""
        minutes = self.setup.minutes
        if self._phase.name == "A":
            if not await self._tries([minutes.data] * GATE_TRIES, self.room.check_table):
                return f"it failed the data gate {GATE_TRIES} times"
            self._begin("B")
        if self._phase.name == "B":
            await self._tries([minutes.diagnostics] + [minutes.repair] * REPAIRS, self.room.check_scripts)
            self._begin("C")
        self.room.enter("C")
        await self._work(self.exam.variant.seconds, self._run_diagnostics())
        return "it kept stopping without using a tool"

    def _begin(self, name: PhaseName) -> None:
        self._phase.ended = self._now()
        self.exam.phases.append(Phase(name, self.exam.seconds))
        self._save()

    async def _tries(self, minutes: list[float], check: Callable[[], Awaitable[tuple[bool, str]]]) -> bool:
        phase = self._phase
        self.room.enter(phase.name)
        while len(phase.tries) < len(minutes) and not any(one.passed for one in phase.tries):
            began = phase.tries[-1].seconds if phase.tries else phase.began
            await self._work(began + 60 * minutes[len(phase.tries)], self._hand_in())
            passed, message = await check()
            self._check_time()
            phase.tries.append(Try(self._now(), passed, message))
            verdict = f"Try {len(phase.tries)} of {len(minutes)} {'passed' if passed else 'failed'}."
            self.say(verdict)
            self.dialogue.tell(f"{verdict}\n{message}".strip())
            self._save()
        return phase.tries[-1].passed

    async def _work(self, until: float, tool: Tool) -> None:
        """Until that time, or until the agent hands in or keeps stopping."""
        self._check_time()
        until = min(until, self.exam.variant.seconds)
        if (seconds := until - self._now()) <= 0:
            return
        self._stops, self._handed_in, self._settled = 0, False, self.exam.seconds
        self._deadline = until
        self.say(f"Phase {self._phase.name}, with {seconds / 60:.0f} minutes.")
        self.dialogue.tell(f"{_ORDERS[self._phase.name]} You have {seconds / 60:.0f} minutes.")
        self._save()

        async def on_continue(state: AgentState) -> AgentState | bool:
            return self._turn_ended(bool(state.output.message.tool_calls), until) and state

        tools = [bash(self.room.timeout), python(self.room.timeout), tool]
        agent = react(prompt=None, tools=tools, submit=False, on_continue=on_continue, truncation="auto")
        while self._going(until):
            await agent(self.dialogue.state)
            if self._going(until):  # Inspect gives up after refusals, or when the context cannot be shortened
                self._turn_ended(False, until)
        self._deadline = self.exam.variant.seconds
        self.dialogue.close_calls()
        self._check_time()

    def _check_time(self) -> None:
        if self._now() >= self.exam.variant.seconds:
            raise _Closed("the time was up")

    def _going(self, until: float) -> bool:
        return not self._handed_in and self._stops <= self.setup.patience and self._now() < until

    def _turn_ended(self, acted: bool, until: float) -> bool:
        self._stops, self._settled = 0 if acted else self._stops + 1, self._now()
        refused = self._checkpoint("turn")
        if going := self._going(until):
            notes = [f"Not taken from /exam/submission: {reason}." for reason in refused if reason not in self._refused]
            self._refused = refused
            if self._phase.name == "C":
                notes.append(nudge(self.exam, 60 * self.setup.minutes.nudge))
            if any(notes) or not acted:
                order = "Go on improving your model" if self._phase.name == "C" else "Go on, or call hand_in"
                notes.append(f"{order}. You have {(until - self.exam.seconds) / 60:.0f} minutes left.")
                self.dialogue.tell(" ".join(filter(None, notes)))
        self._save()
        return going

    def _checkpoint(self, cause: Cause) -> list[str]:
        """Returns why any files were not taken."""
        if self._phase.name != "C":
            return []
        copy = collect_submission(self.folder.submission)
        if keep(self.exam, self.folder.path, copy, cause):
            self.say(f"Checkpoint {self.exam.latest}, at {self.exam.seconds / 60:.0f} minutes.")
        return copy.refused

    @asynccontextmanager
    async def _watched(self) -> AsyncIterator[None]:
        """Meanwhile, save the clock, take the timed checkpoints, and look out for a full room or a silent provider."""

        async def watch() -> None:
            every, last = 60 * self.setup.minutes.checkpoint, self.exam.seconds
            while True:
                await anyio.sleep(min(_HEARTBEAT, every / 2))
                if await self.room.gigabytes() > DISK_GIGABYTES:
                    raise _Closed(f"its files passed {DISK_GIGABYTES} GB")
                if self.dialogue.awaits_reply:  # no file changes, and the time may yet be given back
                    if self._left() < -self.room.timeout:
                        raise TimeoutError("the provider had not replied, long after the deadline")
                    continue
                if self._now() - last >= every:
                    last += (self.exam.seconds - last) // every * every
                    self._checkpoint("timer")
                self.exam.save(self.folder.path)

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(watch)
                yield
                group.cancel_scope.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    def _hand_in(self) -> Tool:
        async def hand_in() -> str:
            self._handed_in = True
            return "The examiner will now check it."

        description = "Have this phase's work checked. It uses up one try."
        return ToolDef(hand_in, "hand_in", description, parameters={}).as_tool()

    def _run_diagnostics(self) -> Tool:
        async def run_diagnostics(script: str = "") -> str:
            scripts = self.room.scripts()
            if not scripts or script not in ("", *scripts):
                raise ToolError(f"The frozen scripts are: {', '.join(scripts) or 'none'}.")
            return await self.room.diagnose([script] if script else scripts)

        description = "Run your frozen scripts on the model in /exam/submission."
        parameters = {"script": "The file name of one script. Leave it out to run them all."}
        return ToolDef(run_diagnostics, "run_diagnostics", description, parameters).as_tool()
