"""The bubblewrap command that shows a process Python and nothing else of this machine."""

import errno
import platform
import shutil
import site
import struct
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from unsatz_jax.errors import DataError

PYTHON = Path(sys.executable).resolve()
_SCRATCH_BYTES = 2**28
PACKAGE = Path(__file__).parents[1]
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/etc/alternatives")

# By machine: its audit number, `clone`, the calls that evade the filter or hold memory outside the limit
# (clone3, memfd_create, shmget, msgget, io_uring_setup, unshare), and where they exist fork and vfork.
_CALLS = {
    "x86_64": (0xC000003E, 56, (435, 319, 29, 68, 425, 272), (57, 58)),
    "aarch64": (0xC00000B7, 220, (435, 279, 194, 186, 425, 97), ()),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_SET, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS
_CLONE_THREAD, _CLONE_NEWUSER, _X32_CALLS = 0x10000, 0x10000000, 0x40000000


def package_folders() -> list[str]:
    folders = [str(Path(np.__file__).parents[1]), *site.getsitepackages()]
    folders += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return list(dict.fromkeys(folders))


def _own_folders() -> list[Path]:
    """Every copy of unsatz among the packages, with the graders, the tuned models and the README in its metadata."""
    places = [*map(Path, package_folders()), Path(sysconfig.get_path("stdlib"), "site-packages")]
    return [PACKAGE, *(folder for place in places for folder in place.glob(f"{PACKAGE.name}*"))]


def call_filter(*, processes: bool = False) -> bytes:
    """A seccomp program. By default it allows only threads, since each process has its own limit on memory."""
    architecture, clone, refused, forks = _CALLS[platform.machine()]
    refuse = (_RETURN, 0, 0, _REFUSE)
    lines = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), refuse]
    lines += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse]
    for number in refused if processes else refused + forks:
        lines += [(_IF_EQUAL, 0, 1, number), refuse]
    lines += [
        (_IF_EQUAL, 0, 3, clone),
        (_LOAD, 0, 0, 16),
        (_IF_SET, 0, 1, _CLONE_NEWUSER) if processes else (_IF_SET, 1, 0, _CLONE_THREAD),
        refuse,
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *line) for line in lines)


class Refusal(DataError):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        super().__init__(
            f"a submission's model.py is someone's code, and cannot be isolated here: {reason}. "
            "If you trust it with your files and network, pass --trust."
        )


def command(
    visible: dict[Path, str], hidden: list[Path], filter_descriptor: int, more: Sequence[str] = (), cwd: str = "/tmp"
) -> list[str]:
    """The words before the process's own. `visible` maps paths here to paths there, and `more` is for bwrap."""
    if sys.platform != "linux" or platform.machine() not in _CALLS:
        raise Refusal("that needs Linux on x86-64 or ARM64")
    if (bwrap := shutil.which("bwrap")) is None:
        raise Refusal("bubblewrap (bwrap, 0.7 or later) is not installed")
    libraries = sysconfig.get_config_var("LIBDIR") or "/usr/lib"
    shown = [*_SYSTEM, libraries, sysconfig.get_path("stdlib"), str(PYTHON), *package_folders()]
    words = [bwrap, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--dev", "/dev"]
    words += ["--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", cwd]
    for here, there in [*((path, path) for path in shown), *visible.items()]:
        words += ["--ro-bind-try", str(here), there]
    folders = {folder.resolve() for folder in (*hidden, *_own_folders()) if folder.is_dir()}
    for folder in sorted(folders, reverse=True):  # an inner one first, while it can still be reached
        for path in (path for path in shown if folder.is_relative_to(Path(path).resolve())):
            inside = str(path / folder.relative_to(Path(path).resolve()))
            words += ["--tmpfs", inside, "--remount-ro", inside]
    # Without /proc, the loader cannot find libraries by where Python itself is.
    words += ["--setenv", "LD_LIBRARY_PATH", libraries, "--setenv", "HOME", "/tmp"]
    return [*words, *more, "--remount-ro", "/dev", "--remount-ro", "/", "--seccomp", str(filter_descriptor)]
