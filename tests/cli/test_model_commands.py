"""The commands, through a real provider's client, against a server on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from game_fixtures import LINE, experiment, final

from unsatz_jax.episodes.judgement import RUBRIC

ANSWER = {"kind": "final", "final": final("param a; y = a*x*n")["final"] | {"explanation": "It is a product."}}
MARKS = {item: {"score": 0.5, "quotation": "a product"} for item in RUBRIC}
VERDICT = {"before": MARKS, "after": MARKS, "failures": [{"label": "F2", "quotation": "a*x*n"}]}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        first = len(request["messages"]) == 2
        said = VERDICT if request["model"] == "judge" else experiment(x=3, n=4) if first else ANSWER
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(said)}}
        usage = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
        reply = {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }
        status = 200 if first else self.server.status
        body = json.dumps(reply if status == 200 else {"error": {"message": "Try tomorrow."}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(unsatz, monkeypatch):
    Path("line.toml").write_text(LINE)
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.requests, server.status = [], 200
        monkeypatch.setenv("LOCAL_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("LOCAL_API_KEY", f"secret-key-{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [401, 503])
def test_play_resumes_after_an_outage_and_is_judged(unsatz, provider, status):
    line = "play line.toml --model openai-api/local/player -G temperature=0.5 --max-retries 0 --out run"
    provider.status = status
    code, out, err = unsatz(f"{line} --json")
    assert (code, "2 episode(s) met an outage" in err) == (1, True)
    for episode in json.loads(out)["episodes"]:
        assert (episode["status"], episode["failure_labels"]) == ("outage", [])
        assert "Try tomorrow." in episode["message"]
    assert [row["f1_percent"] for row in json.loads(out)["summary"]] == [None, None]

    provider.status = 200
    code, out, _ = unsatz(f"{line} --judge openai-api/local/judge")
    assert code == 0
    for shown in ("local/player (temperature=0.5)", "0.50 of 2", "F2 in 1", "model-labelled", "4,000 tokens in"):
        assert shown in out
    assert provider.requests[0]["temperature"] == 0.5
    assert not any(b"secret-key" in path.read_bytes() for path in Path("run").glob("*.json*"))

    Path("prices.yaml").write_text("openai-api/local/x: {input: 1}")
    assert unsatz("judge run --model openai-api/local/other --prices prices.yaml")[0] == 2
    code, out, _ = unsatz("judge run --model openai-api/local/judge --json")
    assert (code, [episode["judgement"]["ses"] for episode in json.loads(out)["episodes"]]) == (0, [0.5, 0.5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model gpt", "should be in the format"),
        ("--model openai-api/keyless/m --base-url http://127.0.0.1:9", "KEYLESS_API_KEY"),
        ("--model openai-api/local/m --player prior-only", "not both"),
        ("--player prior-only --judge openai-api/local/m", "needs --model"),
        ("--model openai-api/local/m --judge nobody/m", "cannot use nobody/m"),
        ("--model openai-api/local/m --cost-limit 1", "cost"),
        ("--model openai-api/local/m -G temprature=1", "temprature"),
    ],
)
def test_bad_options_are_named_before_any_request(unsatz, provider, options, message):
    code, _, err = unsatz(f"play line.toml --out run {options}")
    assert (code, message in err, provider.requests) == (2, True, [])
