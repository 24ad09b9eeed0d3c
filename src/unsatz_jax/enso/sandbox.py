"""A conversation with a submission's code, in a process that is isolated and limited."""

import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsatz_jax.data.files import reporting
from unsatz_jax.enso import bubblewrap, guest
from unsatz_jax.errors import DataError

_SILENT_SECONDS = 45.0
_MOST_BYTES = 2**26
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


class ModelFailure(Exception):
    """A submission that fails the validity gate."""


@dataclass(frozen=True)
class Isolation:
    """The limits on each of a submission's experiments. With `trust`, it can reach all that its user can."""

    trust: bool = False
    seconds: float = 1200.0
    gigabytes: float = 4.0
    hidden: tuple[Path, ...] = ()  # folders to hide even if they lie among Python's own

    def checked(self, observations: str) -> Isolation:
        """These limits, with the folder of observations hidden. Refuses, with the reason, if they cannot be had."""
        if not (0 < self.seconds < math.inf and 0.5 <= self.gigabytes <= 2**20):
            raise DataError("--time-limit is positive, and --memory-limit is at least 0.5")
        if not self.trust:
            with ExitStack() as stack:
                process = _start(stack, self, {}, ["-c", ""], stderr=subprocess.PIPE)
                complaint = process.communicate()[1].decode(errors="replace").strip()
            if process.returncode:
                raise bubblewrap.Refusal(complaint.rstrip(".") or f"bwrap exited with {process.returncode}")
        return replace(self, hidden=(*self.hidden, Path(observations)))


def _start(
    stack: ExitStack, isolation: Isolation, visible: dict[Path, str], arguments: list[str], stderr: int
) -> subprocess.Popen[bytes]:
    if isolation.trust:
        words, descriptors, environment = [sys.executable, "-I", "-B"], [], os.environ | _ONE_THREAD
    else:
        rules = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        words = bubblewrap.command(visible, list(isolation.hidden), rules.fileno())
        words += [str(bubblewrap.PYTHON), "-I", "-S", "-B"]
        rules.write(bubblewrap.call_filter())
        rules.seek(0)
        descriptors, environment = [rules.fileno()], dict(_ONE_THREAD)
    process = subprocess.Popen(
        [*words, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, env=environment,
        pass_fds=descriptors, start_new_session=True,
    )  # fmt: skip
    stack.enter_context(suppress(BrokenPipeError))
    stack.enter_context(process)
    stack.callback(_kill, process)
    return process


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if sys.platform != "win32" else process.kill()


def own_files(folder: Path) -> list[Path]:
    files = [*folder.glob("*.py"), *(folder / name for name in ("params.json", "meta.json"))]
    return [file for file in files if file.is_file()]


def _copy_code(folder: Path, target: Path) -> None:
    """Only the submission's own files: whatever else lies beside them, or is linked to, may be its user's."""
    files = own_files(folder)
    for file in (file for file in files if file.resolve().parent != folder.resolve()):
        raise ModelFailure(f"{file.name} is a link to a file outside the submission")
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        raise ModelFailure(f"its files are past the limit of {_MOST_BYTES // 2**20} MB")
    for file in files:
        content = file.read_bytes()
        with reporting("write", target / file.name):  # a full disk is not the model's failure
            (target / file.name).write_bytes(content)


@dataclass
class Guest:
    process: subprocess.Popen[bytes]
    seconds: float
    stop: threading.Event  # set from outside when the result is no longer wanted
    began: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)
    verdict: str = ""

    def watch(self, done: threading.Event) -> None:
        while not (self.verdict or done.wait(0.05)):
            if self.stop.is_set():
                self.verdict = "stopped"
            elif time.monotonic() - self.began > self.seconds:
                self.verdict = f"it ran past the time limit of {self.seconds:g} s"
            elif time.monotonic() - self.heard > _SILENT_SECONDS:
                self.verdict = f"it hung: no answer within the time limit of {_SILENT_SECONDS:g} s"
        _kill(self.process)

    def receive(self, size: int) -> bytes:
        assert self.process.stdout
        header = self.process.stdout.read(guest.HEADER.size)
        kind, length = guest.HEADER.unpack(header) if len(header) == guest.HEADER.size else (b"", 0)
        if kind == guest.FAULT:
            text = self.process.stdout.read(min(length, guest.MOST_TEXT)).decode(errors="replace")
            raise ModelFailure("".join(character if character.isprintable() else " " for character in text))
        if kind != guest.NUMBERS or length != size or len(content := self.process.stdout.read(size)) != size:
            raise ModelFailure(self.verdict or "its process crashed or exited")
        self.heard = time.monotonic()
        return content

    def steps(
        self, state: NDArray[np.float64], times: Sequence[float], rng: np.random.Generator, kept: int
    ) -> NDArray[np.float64]:
        """The states after the last `kept` of the steps from these times. `rng` moves on by what the model drew."""
        assert self.process.stdin
        position: Any = rng.bit_generator.state
        with suppress(BrokenPipeError):
            pickle.dump((state, times, kept, position), self.process.stdin)
            self.process.stdin.flush()
        content = self.receive(48 + kept * math.prod(state.shape[-2:]) * 8)
        words = [int.from_bytes(content[first : first + 16], "little") for first in (0, 16, 32)]
        position["state"]["state"], position["has_uint32"], position["uinteger"] = (
            words[0],
            words[1] % 2,
            words[2] % 2**32,
        )
        rng.bit_generator.state = position
        return np.frombuffer(content, offset=48).reshape(kept, *state.shape[-2:])


@contextmanager
def running(folder: Path, isolation: Isolation, stop: threading.Event) -> Iterator[Guest]:
    """A fresh process with the model loaded."""
    with ExitStack() as stack:
        script, there, visible = guest.__file__, str(folder.resolve()), {}
        if not isolation.trust:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            try:
                _copy_code(folder, copy)
            except OSError as error:
                raise ModelFailure(f"cannot read {error.filename}: {error.strerror}") from None
            script, there = "/guest.py", guest.ISOLATED_FOLDER
            visible = {Path(guest.__file__): script, copy: there}
        arguments = [script, there, str(int(isolation.gigabytes * 2**30)), *bubblewrap.package_folders()]
        model = Guest(_start(stack, isolation, visible, arguments, subprocess.DEVNULL), isolation.seconds, stop)
        done = threading.Event()
        watcher = threading.Thread(target=model.watch, args=(done,), daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        model.receive(0)
        yield model
