"""Runs a submission's model.py in a process of its own. It is run as a script, and imports nothing of unsatz.

Requests come as pickles. A reply is a kind, a length, and then text or bare numbers, since the host does not trust it.
"""

import json
import os
import pickle
import struct
import sys
import traceback
from pathlib import Path
from typing import Any
lazy import importlib
lazy import resource

lazy import numpy as np

HEADER = struct.Struct("<cI")
NUMBERS, FAULT = b"n", b"f"
MOST_TEXT = 2000
ISOLATED_FOLDER = "/submission"


class Fault(Exception):
    """A result that the exam does not allow."""


def _stepped(model: Any, state: Any, t: float, rng: Any) -> Any:
    result = np.asarray(model.step(state.copy(), 0.1, t, rng))
    if result.shape != state.shape or result.dtype.kind not in "fiu":
        found = f"the shape {result.shape}" if result.dtype.kind in "fiu" else f"values of the type {result.dtype}"
        raise Fault(f"step returned {found}, and not real numbers of the shape {state.shape}")
    if not np.isfinite(result).all():
        raise Fault(f"step returned a value that is infinite or NaN, at t = {t:g}")
    return result.astype(float)


def _serve(folder: Path, requests: Any, reply: Any) -> None:
    try:
        params = json.loads((folder / "params.json").read_bytes())
    except ValueError as error:
        raise Fault(f"params.json is not JSON: {error}") from None
    model_class = importlib.import_module("model").ENSOModel
    model, rng = model_class(params), np.random.default_rng()
    reply(NUMBERS, b"")
    while True:
        state, times, kept, rng.bit_generator.state = pickle.load(requests)
        if state.ndim == 3:  # a state for each time, which probes the model and is not followed
            path = [_stepped(model, probe, t, rng) for probe, t in zip(state, times, strict=True)]
        else:
            path = [state := _stepped(model, state, t, rng) for t in times]
        after = rng.bit_generator.state
        words = (after["state"]["state"], after["has_uint32"], after["uinteger"])
        reply(NUMBERS, b"".join(word.to_bytes(16, "little") for word in words) + np.array(path[-kept:]).tobytes())


def _described(error: BaseException, folder: Path) -> str:
    if isinstance(error, Fault):
        return str(error)
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).parent == folder]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    limit = " past the limit on memory" if isinstance(error, MemoryError) else ""
    text = f"{type(error).__name__}{limit}{where}: {error}".removesuffix(": ")
    if isinstance(error, FileNotFoundError) and str(folder) == ISOLATED_FOLDER:
        text += ". Isolated, it sees only its folder's *.py, params.json and meta.json."
    return text


def main(folder: Path, memory: int, packages: list[str]) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the model prints or reads must not mix with the conversation.
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)

    def reply(kind: bytes, content: bytes) -> None:
        replies.write(HEADER.pack(kind, len(content)) + content)
        replies.flush()

    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    sys.path = [str(folder), *sys.path, *packages]
    try:
        _serve(folder, requests, reply)
    except BaseException as error:
        reply(FAULT, _described(error, folder).encode(errors="replace")[:MOST_TEXT])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
