"""Chromium on a local file, driven through its DevTools pipe."""

import json
import subprocess
from contextlib import contextmanager

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --no-sandbox --remote-debugging-pipe"
)
_KEYS = {"Tab": 9, "Enter": 13, "Escape": 27}


class Tab:
    def __init__(self, process):
        self._process, self._sent, self._session, self._unread, self.events = process, 0, {}, b"", []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def _next(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "the browser has stopped"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._next()).get("id") != self._sent:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def value(self, code):
        found = self.call("Runtime.evaluate", expression=code, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def until(self, condition):
        self.value(f"""new Promise((met, failed) => {{
            setInterval(() => ({condition}) && met(), 10);
            setTimeout(() => failed(new Error("never met")), 60000) }})""")

    def open(self, path, width=1280):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._next()

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            text = "\r" * (key == "Enter")
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=_KEYS[key], text=text)

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]


@contextmanager
def chromium(profile):
    # It reads descriptor 3 and writes to 4.
    command = f'exec chromium {_FLAGS} --user-data-dir="$0" 3<&0 4>&1 >/dev/null 2>&1'
    with subprocess.Popen(["sh", "-c", command, profile], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
