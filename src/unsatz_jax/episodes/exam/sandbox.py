"""Bubblewrap as a sandbox of Inspect's. Each command has fresh namespaces, so only files outlast it."""

import math
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxUserUnsupportedError,
    sandboxenv,
    subprocess,
)

from unsatz_jax.enso import bubblewrap
from unsatz_jax.episodes.exam.setup import FILE_GIGABYTES, GIGABYTES, PROCESSES

NAME = "bubblewrap"
_MOST_OUTPUT = 2**20
_SHARED_BYTES = 2**28  # multiprocessing needs /dev/shm
_FILTER = 9  # the descriptor on which bwrap reads its filter
_TOOLS = {Path(path): path for path in ("/bin", "/usr/bin", "/etc/fonts", "/usr/share/fonts")}
_LIMITED = (
    f"ulimit -u {PROCESSES} 2>/dev/null; "  # it fails only if the user's own limit is lower
    f'ulimit -c 0 -d {GIGABYTES * 2**20} -f {FILE_GIGABYTES * 2**20} && exec "$@"'
)


@dataclass(frozen=True)
class View:
    """What a command sees besides Python and the system's tools. Paths there map to folders here."""

    home: str = "/tmp"
    readable: Mapping[str, Path] = field(default_factory=dict)
    writable: Mapping[str, Path] = field(default_factory=dict)
    hidden: tuple[Path, ...] = ()
    libraries: tuple[str, ...] = ()  # ahead of the installed packages


@sandboxenv(name=NAME)
class Bubblewrap(SandboxEnvironment):
    """It shows nothing of the user's until its `view` is set. No command runs for longer than is `left`."""

    def __init__(self) -> None:
        super().__init__()
        self.view = View()
        self.left: Callable[[], float] | None = None  # seconds

    @classmethod
    async def sample_init(cls, task_name: str, config: Any, metadata: dict[str, str]) -> dict[str, SandboxEnvironment]:
        return {"default": cls()}

    @classmethod
    async def sample_cleanup(cls, task_name: str, config: Any, environments: Any, interrupted: bool) -> None:
        """Nothing outlasts a command."""

    def _words(self, view: View, cwd: str | None, env: Mapping[str, str]) -> list[str]:
        more = ["--hostname", "exam", "--size", str(_SHARED_BYTES), "--tmpfs", "/dev/shm"]
        for there, here in view.writable.items():
            here.chmod(0o700)  # in case the last command locked itself out
            more += ["--bind", str(here), there]
        for name in ("python", "python3"):
            more += ["--symlink", str(bubblewrap.PYTHON), f"/exam/bin/{name}"]
        settings = {"PATH": "/exam/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "MPLBACKEND": "agg", "JAX_PLATFORMS": "cpu"}
        settings |= {"PYTHONPATH": ":".join([*view.libraries, *bubblewrap.package_folders()])}
        for name, value in {**settings, "USER": "agent", "PYTHONDONTWRITEBYTECODE": "1", **env}.items():
            more += ["--setenv", name, value]
        visible = _TOOLS | {here: there for there, here in view.readable.items()}
        return bubblewrap.command(visible, list(view.hidden), _FILTER, more, str(Path(view.home, cwd or ".")))

    async def run(
        self, view: View, cmd: list[str], *, input: str | bytes | None = None, cwd: str | None = None,
        env: Mapping[str, str] | None = None, timeout: int | None = None, most: int = _MOST_OUTPUT,
    ) -> ExecResult[bytes]:  # fmt: skip
        if self.left:
            if (left := math.ceil(self.left())) <= 0:
                raise TimeoutError
            timeout = min(timeout or left, left)
        with tempfile.NamedTemporaryFile() as rules:
            words = [*self._words(view, cwd, env or {}), "bash", "-c", _LIMITED, "bash", *cmd]
            rules.write(bubblewrap.call_filter(processes=True))
            rules.flush()
            # Inspect passes on its environment, with the provider's key, and passes no descriptors.
            clean = [shutil.which("env") or "env", "-i", "/bin/sh", "-c", f'unset PWD; exec "$@" {_FILTER}<"$0"']
            try:
                return await subprocess(
                    [*clean, rules.name, *words], False, input, output_limit=most, timeout=timeout, concurrency=False
                )
            except TimeoutError:
                raise
            except (OSError, ValueError) as error:  # too long, or with characters that no command can hold
                return ExecResult(False, 126, b"", f"The command cannot be started: {error}".encode(errors="replace"))

    async def exec(
        self, cmd: list[str], input: str | bytes | None = None, cwd: str | None = None,
        env: dict[str, str] | None = None, user: str | None = None, timeout: int | None = None,
        timeout_retry: bool = True, concurrency: bool = True,
    ) -> ExecResult[str]:  # fmt: skip
        _no_user(user)
        result = await self.run(self.view, cmd, input=input, cwd=cwd, env=env, timeout=timeout)
        outputs = (output.decode(errors="replace") for output in (result.stdout, result.stderr))
        return ExecResult(result.success, result.returncode, *outputs)

    # Files are read and written from inside, where a link can lead only to what the agent sees anyway.
    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _no_user(user)
        script = 'mkdir -p -- "$(dirname -- "$0")" && cat > "$0"'
        _check(await self.run(self.view, ["sh", "-c", script, file], input=contents, timeout=60), file)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _no_user(user)
        most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        result = await self.run(self.view, ["head", "-c", str(most + 1), "--", file], timeout=60, most=most + 1)
        _check(result, file)
        if len(result.stdout) > most:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return result.stdout.decode() if text else result.stdout


def _no_user(user: str | None) -> None:
    if user is not None:
        raise SandboxUserUnsupportedError("bubblewrap has only one user")


def _check(result: ExecResult[bytes], file: str) -> None:
    if not result.success:
        kinds = {b"No such file": FileNotFoundError, b"Is a directory": IsADirectoryError}
        kind = next((kind for words, kind in kinds.items() if words in result.stderr), PermissionError)
        raise kind(None, result.stderr.decode(errors="replace").strip(), file)
