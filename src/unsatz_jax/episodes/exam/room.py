"""The agent's files: what it sees in each phase, and the examiner's checks of what it hands in."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import anyio

from unsatz_jax.data.tables import write_csv
from unsatz_jax.enso.gate import check_indices
from unsatz_jax.enso.sources import default_folder
from unsatz_jax.episodes.exam.collecting import collect
from unsatz_jax.episodes.exam.folder import Folder
from unsatz_jax.episodes.exam.record import PhaseName
from unsatz_jax.episodes.exam.sandbox import Bubblewrap, View
from unsatz_jax.episodes.exam.setup import Setup
from unsatz_jax.episodes.exam.years import training_table
from unsatz_jax.errors import DataError

_TABLE = "indices.csv"
_LONGEST_COMPLAINT = 1500


class Room:
    def __init__(self, folder: Folder, setup: Setup, sandbox: Bubblewrap) -> None:
        self._folder, self._sandbox = folder, sandbox
        self._table = training_table(folder.observations(), setup.anonymise)
        self.timeout = math.ceil(60 * setup.minutes.command)
        hidden = (folder.path, default_folder(), *(Path(path) for path in (setup.obs, setup.fields) if path))
        # All under /exam, since /data or /work could cover the place where Python is installed.
        readable = {"/exam/task": folder.task, "/exam/data": folder.data}
        self._bare = View("/exam/results", readable, {"/exam/results": folder.results}, hidden, ("/exam/task/lib",))
        # Frozen scripts run without /exam/work, from which they could load code that is not frozen.
        self._frozen = replace(self._bare, readable=readable | {"/exam/diagnostics": folder.frozen})

    def enter(self, phase: PhaseName) -> None:
        folder, view = self._folder, self._frozen if phase == "C" else self._bare
        if phase != "A":
            write_csv(self._table, folder.data / _TABLE)
        own = {"/exam/work": folder.work, "/exam/submission": folder.submission}
        own |= {} if phase == "C" else {"/exam/diagnostics": folder.drafts}
        self._sandbox.view = replace(view, home="/exam/work", writable={**view.writable, **own})

    async def gigabytes(self) -> float:
        """Of all that the agent has written."""
        folder = self._folder
        own = (folder.work, folder.drafts, folder.submission, folder.results)
        found = await anyio.run_process(["du", "-skc", *own], check=False)
        return int(found.stdout.split()[-2]) / 2**20

    async def check_table(self) -> tuple[bool, str]:
        copy = collect(self._folder.work, _TABLE.__eq__)
        if not copy.files:
            return False, "; ".join(copy.refused) or f"There is no /exam/work/{_TABLE}."
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, _TABLE)).write_bytes(copy.files[_TABLE])
            try:
                gate = check_indices(path, self._table)
            except DataError as error:
                return False, str(error).replace(scratch, "/exam/work")[:_LONGEST_COMPLAINT]
        return gate.passed, "\n".join(f"{name}: {gate.indices[name].message}" for name in gate.failing)

    def scripts(self) -> list[str]:
        return sorted(file.name for file in self._folder.frozen.glob("[!_]*.py"))

    async def check_scripts(self) -> tuple[bool, str]:
        """The copy that is tried here is the one that is frozen."""
        copy = collect(self._folder.drafts, lambda name: name != "__pycache__")
        copy.write(self._folder.frozen)
        faults = copy.refused or ["There is no script in /exam/diagnostics."] * (not self.scripts())
        for name in self.scripts():
            ran, output = await self._run(name, "/exam/task/example", self._frozen)
            faults += [f"{name} fails:\n{output[-_LONGEST_COMPLAINT:]}"] * (not ran)
        return not faults, "\n".join(faults)

    async def diagnose(self, names: Sequence[str]) -> str:
        view = replace(self._frozen, readable={**self._frozen.readable, "/exam/submission": self._folder.submission})
        return "\n".join([f"== {name}\n{(await self._run(name, '/exam/submission', view))[1]}" for name in names])

    async def _run(self, script: str, model: str, view: View) -> tuple[bool, str]:
        try:
            result = await self._sandbox.run(
                view, ["python", f"/exam/diagnostics/{script}", model], timeout=self.timeout
            )
        except TimeoutError:
            return False, f"It ran past the limit of {self.timeout} s, or the time was up."
        output = (result.stdout + result.stderr).decode(errors="replace")
        return result.success, output + f"It exited with {result.returncode}." * (not result.success)
