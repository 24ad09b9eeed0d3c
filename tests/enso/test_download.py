import hashlib
import json
import socket
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib import import_module
from threading import Thread

import pytest

from unsatz_jax.cli import enso_data
from unsatz_jax.enso.download import fetch
from unsatz_jax.enso.sources import PAPER_FILES
from unsatz_jax.errors import DataError

FIRST, SECOND, *_ = PAPER_FILES


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder of stand-ins for the five files, on a loopback server that takes the place of the authors'."""
    folder = tmp_path / "served"
    folder.mkdir()
    for name in PAPER_FILES:
        (folder / name).write_text(name)
        monkeypatch.setitem(PAPER_FILES, name, hashlib.sha256(name.encode()).hexdigest())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        module = import_module(fetch.__module__)
        monkeypatch.setattr(module, "PAPER_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(module, "default_folder", lambda: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_files_arrive_with_their_credit(served, tmp_path, capsys):
    enso_data.fetch()
    assert contents(tmp_path / "cache") == contents(served) and "CC BY 4.0" in capsys.readouterr().out
    enso_data.fetch(tmp_path / "a/b", as_json=True)
    assert json.loads(capsys.readouterr().out)["files"] == dict.fromkeys(PAPER_FILES, "downloaded")


def test_only_damaged_files_are_downloaded_again(served, tmp_path):
    fetch()
    (tmp_path / "cache" / SECOND).write_text("damaged")
    (served / FIRST).unlink()
    assert fetch().files == dict.fromkeys(PAPER_FILES, "present") | {SECOND: "replaced"}
    assert (tmp_path / "cache" / SECOND).read_text() == SECOND


def test_a_wrong_hash_loses_nothing(served, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / SECOND).write_text("mine")
    (served / SECOND).write_text("other")
    with pytest.raises(DataError, match=f"{SECOND}: .*SHA-256"):
        fetch()
    assert contents(tmp_path / "cache") == {FIRST: FIRST, SECOND: "mine"}


def test_failures_name_their_cause(served):
    (served / SECOND).unlink()
    with pytest.raises(DataError, match=f"{SECOND}: the server answered 404"):
        fetch()
    with socket.socket() as deaf, pytest.raises(DataError, match=r"cannot be reached.*--url"):
        deaf.bind(("127.0.0.1", 0))
        fetch(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(DataError, match="http or https"):
        fetch(url="mirror")
    with pytest.raises(DataError, match="cannot write"):
        fetch(served / FIRST)
