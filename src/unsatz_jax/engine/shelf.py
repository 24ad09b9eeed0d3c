"""Compiled kernels, kept under their arguments' shapes in the folder of JAX's compilation cache.

JAX's own entries are found by a kernel's lowered text, so each new process would spend seconds tracing to find them.
"""

import hashlib
import io
import os
import pickle
import platform
import secrets
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from unsatz_jax.engine.clock import clock


@cache
def _build() -> bytes:
    """All that decides a kernel's code, besides its arguments and JAX's settings."""
    machine = platform.machine(), np.show_config(mode="dicts").get("SIMD Extensions"), os.environ.get("XLA_FLAGS")
    digest = hashlib.sha256(repr((machine, *map(version, ("jax", "jaxlib", "diffrax", "numpy")))).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


def cache_folder() -> str | None:
    config: Any = jax.config
    return config.jax_compilation_cache_dir if config.jax_enable_compilation_cache else None


def _folder() -> Path | None:
    folder = cache_folder()
    return Path(folder, "unsatz") if folder and "://" not in str(folder) else None


def shelved[Result](key: object, make: Callable[[], Result]) -> Result:
    """What `make` gives, or what it gave for an equal key in an earlier process."""
    if not (folder := _folder()):
        return make()
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.fast = True  # by value alone, whichever objects are shared
    pickler.dump(key)
    path = folder / hashlib.sha256(_build() + stream.getvalue()).hexdigest()
    with suppress(OSError, zlib.error):
        found: Result = pickle.loads(zlib.decompress(path.read_bytes()))
        return found
    found, draft = make(), path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
    with suppress(OSError):  # a full or read-only disk only costs time
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(zlib.compress(pickle.dumps(found), 1))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return found


def _kind(leaf: Any) -> Any:
    """What `jax.typeof` tells, which is slow to call."""
    return (leaf.shape, leaf.dtype, getattr(leaf, "weak_type", False)) if hasattr(leaf, "dtype") else type(leaf)


class Compilations(dict[Any, Any]):
    """What this process has compiled. Threads that need one thing wait for the first, while the clock stands still."""

    def __init__(self) -> None:
        self._locks: defaultdict[Any, threading.Lock] = defaultdict(threading.Lock)

    def once[Result](self, key: Any, make: Callable[[], Result]) -> Result:
        if key not in self:
            with clock.stopped(), self._locks[key]:
                if key not in self:
                    self[key] = make()
        found: Result = self[key]
        return found


class Kernel[Result]:
    """A jitted function whose first `statics` arguments are static.

    The function is a module's own and no closure, since its name is all that the shelf knows of it.
    """

    def __init__(self, function: Callable[..., Result], statics: int, options: dict[str, Any] | None = None) -> None:
        self._function, self._statics, self._options = function, statics, options
        self.ready = Compilations()

    def __call__(self, *args: Any) -> Result:
        static, dynamic = args[: self._statics], args[self._statics :]
        leaves, tree = jax.tree.flatten(dynamic)
        chosen, wide = jax.config.jax_default_device, jax.config.jax_enable_x64
        device = chosen if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)[0]
        signature = (device, wide, static, tree, *map(_kind, leaves))
        ready = self.ready.once(
            signature, lambda: self._compiled(device, (wide, static, tree, str(signature[4:])), args)
        )
        return ready(*dynamic)

    def _compiled(self, device: Any, key: tuple[Any, ...], args: tuple[Any, ...]) -> Callable[..., Result]:
        def function(*args: Any) -> Result:
            return self._function(*args)

        @cache
        def fresh() -> Any:
            jitted = jax.jit(function, static_argnums=range(self._statics), compiler_options=self._options)
            return jitted.lower(*args).compile()

        if device.platform == "cpu" and _folder():
            # A kernel that came from JAX's cache loses its code when saved again. Under a new name, it cannot.
            function.__name__ = f"kernel_{secrets.token_hex(8)}"
            name = self._function.__module__, self._function.__qualname__
            code, takes, gives = shelved((name, device.id, key), lambda: serialize(fresh()))
            if not fresh.cache_info().currsize:
                loaded: Callable[..., Result] = deserialize_and_load(code, takes, gives, device.client, [device])
                return loaded
        return fresh()  # type: ignore[no-any-return]
