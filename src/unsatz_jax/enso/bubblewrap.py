"""The bubblewrap command that shows a process Python and nothing else of this machine."""

import errno
import platform
import shutil
import site
import struct
import sys
import sysconfig
from pathlib import Path

import numpy as np

from unsatz_jax.errors import DataError

PYTHON = Path(sys.executable).resolve()
_SCRATCH_BYTES = 2**28
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/etc/alternatives")

# By machine: its audit number, `clone`, and the calls that start a process or hold memory outside the limit
# (clone3, memfd_create, shmget, msgget, io_uring_setup, unshare, and where they exist fork and vfork).
_CALLS = {
    "x86_64": (0xC000003E, 56, (435, 319, 29, 68, 425, 272, 57, 58)),
    "aarch64": (0xC00000B7, 220, (435, 279, 194, 186, 425, 97)),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_SET, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS
_CLONE_THREAD, _X32_CALLS = 0x10000, 0x40000000


def package_folders() -> list[str]:
    folders = [str(Path(np.__file__).parents[1]), *site.getsitepackages()]
    folders += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return list(dict.fromkeys(folders))


def one_process_filter() -> bytes:
    """A seccomp program that allows threads but no processes, since each would have its own limit on memory."""
    architecture, clone, refused = _CALLS[platform.machine()]
    refuse = (_RETURN, 0, 0, _REFUSE)
    lines = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), refuse]
    lines += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse]
    for number in refused:
        lines += [(_IF_EQUAL, 0, 1, number), refuse]
    lines += [
        (_IF_EQUAL, 0, 3, clone),
        (_LOAD, 0, 0, 16),
        (_IF_SET, 1, 0, _CLONE_THREAD),
        refuse,
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *line) for line in lines)


def refusal(reason: str) -> DataError:
    return DataError(
        f"a submission's model.py is someone's code, and cannot be isolated here: {reason}. "
        "If you trust it with your files and network, pass --trust."
    )


def command(visible: dict[Path, str], hidden: list[Path], filter_descriptor: int) -> list[str]:
    """The words before the process's own. `visible` maps paths here to paths there."""
    if sys.platform != "linux" or platform.machine() not in _CALLS:
        raise refusal("that needs Linux on x86-64 or ARM64")
    if (bwrap := shutil.which("bwrap")) is None:
        raise refusal("bubblewrap (bwrap, 0.7 or later) is not installed")
    libraries = sysconfig.get_config_var("LIBDIR") or "/usr/lib"
    shown = [*_SYSTEM, libraries, sysconfig.get_path("stdlib"), str(PYTHON), *package_folders()]
    words = [bwrap, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--dev", "/dev"]
    words += ["--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for here, there in [*((path, path) for path in shown), *visible.items()]:
        words += ["--ro-bind-try", str(here), there]
    for folder in hidden:
        for path in (path for path in shown if folder.resolve().is_relative_to(Path(path).resolve())):
            inside = str(path / folder.resolve().relative_to(Path(path).resolve()))
            words += ["--tmpfs", inside, "--remount-ro", inside]
    # Without /proc, the loader cannot find libraries by where Python itself is.
    words += ["--setenv", "LD_LIBRARY_PATH", libraries, "--setenv", "HOME", "/tmp"]
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/", "--seccomp", str(filter_descriptor)]
