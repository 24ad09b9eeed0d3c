"""Scripted language models and files, served on this machine, so that a command reaches them as it would real ones."""

import json
import os
import runpy
import shlex
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from unsatz_jax.episodes.judgement import RUBRIC

ROOT = Path(__file__).resolve().parents[1]
POWER_LAW = ROOT / "examples" / "game" / "power_law.py"
EXPLANATION = "A product of powers."
DIAGNOSTIC = "import sys, enso_kit\nprint(enso_kit.simulate(enso_kit.load_model(sys.argv[1]), 24).mean())\n"

scripts, files = {}, {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self._send(files[self.path.lstrip("/")], "application/octet-stream")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant"} | scripts[request["model"]](request["messages"])
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop", "message": message}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        reply = {"id": "1", "object": "chat.completion", "created": 0, "model": request["model"], "usage": usage}
        self._send(json.dumps(reply | {"choices": [choice]}).encode(), "application/json")

    def _send(self, body, kind):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # with the usual 5, a burst of episodes would wait a second to connect again


@cache
def address():
    server = _Server(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    os.environ |= {"LOCAL_BASE_URL": f"{url}/v1", "LOCAL_API_KEY": "none", "no_proxy": "127.0.0.1"}
    return url


def model(name, script):
    """The name by which unsatz reaches `script`, which takes the messages so far and gives the next one's fields."""
    address()
    scripts[name] = script
    return f"openai-api/local/{name}"


def _saying(value):
    return {"content": json.dumps(value)}


def _turns(messages):
    return [message for message in messages if message["role"] == "assistant"]


@cache
def power_law():
    play = runpy.run_path(str(POWER_LAW))["play"]

    def explained(briefing, history):
        action = play(briefing, history)
        return action | ({"final": action["final"] | {"explanation": EXPLANATION}} if "final" in action else {})

    return explained


def player():
    return model("player", lambda messages: _saying(power_law()(json.loads(messages[1]["content"]), _turns(messages))))


def judge():
    marks = {item: {"score": 0.5, "quotation": EXPLANATION} for item in RUBRIC}
    return model("judge", lambda _: _saying({"before": marks, "after": marks, "failures": []}))


def curators():
    """An extractor and a reviewer, and a function that gives the made-up paper which they can read."""
    made = runpy.run_path(str(ROOT / "tests" / "curation_fixtures.py"))
    extractor = model("extractor", lambda _: _saying(made["relation"]()))
    return extractor, model("reviewer", lambda messages: _saying(made["review"](messages[1]["content"]))), made["paper"]


def candidate(programs):
    """It hands in one diagnostic, submits each program in turn, and then only talks."""

    def put(path, text):
        return "bash", {"command": f"printf %s {shlex.quote(text)} > {path}"}

    steps = [put("/exam/diagnostics/mean.py", DIAGNOSTIC), ("hand_in", {})]
    steps += [put("/exam/submission/model.uz", text) for text in programs]

    def script(messages):
        if (turn := len(_turns(messages))) >= len(steps):
            return {"content": "That is my best model."}
        function = {"name": steps[turn][0], "arguments": json.dumps(steps[turn][1])}
        return {"content": None, "tool_calls": [{"id": f"call{turn}", "type": "function", "function": function}]}

    return model("candidate", script)
