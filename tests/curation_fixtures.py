"""A made-up paper, scripted models that read it, and a local stand-in for Crossref and arXiv."""

import io
import json
import re
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from inspect_ai.model import ModelOutput, ModelUsage, get_model

from unsatz_jax.worlds.curation.review import CHECKS

PAPER = r"""\documentclass{article}
% An earlier draft had a rate of 0.77.
\begin{document}
We let a soap foam drain in a column at 295~K, and measure the height of the liquid below it.

The height follows $h = h_0 + A\,[1 - \exp(-k t)]^2$, where $t$ is the age of the foam.
A fit gives $h_0 = −0.42(3)$~mm and $A = 18.5$~mm, % not 19.5
with $k = 1.5\times10^{-2}$~s$^{-1}$.
Ages from 10 to 210~s were covered. Older foam coarsens, and the law fails.
MARK
\end{document}
A note after the end, with 0.88.
"""


def paper(mark="plain"):
    """Scripts tell papers apart by their last line."""
    return PAPER.replace("MARK", f"Case {mark}.")


def fact(description, line, **fields):
    return {"description": description, "anchors": [[line, line]], **fields}


def relation(**changes):
    """A change is a field's new value, or for a list's item `field__index={key: value}`."""
    found = {
        "formula": [{"name": "height_mm", "expression": "h0 + A*(1 - exp(-k*age_s))^2", "anchors": [[4, 4]]}],
        "parameters": [
            fact("Offset", 5, name="h0", unit="mm", value=-0.42),
            fact("Final rise", 5, name="A", unit="mm", value=18.5),
            fact("Rate", 6, name="k", unit="1/s", value=0.015),
        ],
        "controls": [fact("Age of the foam", 7, name="age_s", unit="s", minimum=10, maximum=210)],
        "readouts": [fact("Height of the drained liquid", 3, name="height_mm", unit="mm")],
        "domain": {
            "system": fact("A soap foam drains in a column", 3),
            "conditions": fact("The temperature is 295 K.", 3),
            "validity": fact("It holds until the foam coarsens.", 7),
        },
    }
    for key, value in changes.items():
        field, _, index = key.partition("__")
        if index:
            found[field][int(index) if index.isdigit() else index] |= value
        else:
            found[field] = value
    return {"relation": found}


def review(prompt, verdict="eligible", issues=(), **marks):
    card = json.loads(prompt.rpartition("\nCARD\n")[2])["fingerprint"]
    return {
        "card": card,
        "checks": dict.fromkeys(CHECKS, "pass") | marks,
        "blocking_issues": issues,
        "verdict": verdict,
    }


class Script:
    """Replies by the paper's mark: with a value, or a function of the prompt and the number of the try."""

    def __init__(self, default, **replies):
        self.default, self.replies, self.calls = default, replies, []

    def __call__(self, messages, *_):
        prompt = messages[1].text
        mark = re.search(r"Case (\w+)\.", prompt)[1]
        self.calls.append((mark, messages))
        reply = self.replies.get(mark, self.default)
        reply = reply(prompt, len(messages) // 2) if callable(reply) else reply
        output = ModelOutput.from_content("mockllm", reply if isinstance(reply, str) else f"Here:\n{json.dumps(reply)}")
        output.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
        return output

    def model(self, name):
        return get_model(f"mockllm/{name}", custom_outputs=self, memoize=False)

    def count(self, mark):
        return sum(own == mark for own, _ in self.calls)


def extractor(**replies):
    return Script(relation(), **replies)


def reviewer(**replies):
    return Script(lambda prompt, _: review(prompt), **replies)


def tarball(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content := text.encode())
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def work(name, title=None, day=(2026, 6, 10), **fields):
    title = title or f"Drainage of <i>{name}</i> foams"
    record = {"DOI": f"10.5555/{name.upper()}", "title": [title], "container-title": ["Foam Letters"]}
    return record | {"type": "journal-article", "published": {"date-parts": [list(day)]}} | fields


def preprint(identifier, name, doi=True, first="2026-05-20", comment=""):
    return {"id": identifier, "name": name, "doi": f"10.5555/{name}" * doi, "first": first, "comment": comment}


_ENTRY = (
    "<entry><id>http://localhost/abs/{id}</id><title>Drainage of {name} foams</title><summary>Foam.</summary>"
    "<published>{first}T10:00:00Z</published><updated>2026-07-01T10:00:00Z</updated>"
    "<x:doi>{doi}</x:doi><x:comment>{comment}</x:comment></entry>"
)
_FEED = (
    '<feed xmlns="http://www.w3.org/2005/Atom" xmlns:x="http://arxiv.org/schemas/atom" '
    'xmlns:o="http://a9.com/-/spec/opensearch/1.1/"><o:totalResults>{}</o:totalResults>{}</feed>'
)


class _Services(BaseHTTPRequestHandler):
    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        server.requests.append((address.path, query))
        status, body = server.faults.get(address.path) or (200, self._body(address.path, query))
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if address.path == "/works" else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _body(self, path, query):
        works, preprints = self.server.works, self.server.preprints
        if path == "/works":
            start = int(query["cursor"].replace("*", "0"))
            page = {"items": works[start : start + 5], "next-cursor": str(start + 5)}
            return json.dumps({"message": page | {"total-results": self.server.total or len(works)}}).encode()
        if path == "/api/query":
            if wanted := query.get("id_list"):
                found = [each for each in preprints if each["id"].startswith(wanted)][-1:]
            else:
                found = [each for each in preprints if f"ti:{each['name']}" in query["search_query"].split()]
            return _FEED.format(len(found), "".join(_ENTRY.format(**each) for each in found)).encode()
        (name,) = (each["name"] for each in preprints if path == f"/src/{each['id']}")
        return tarball({"main.tex": paper(name)})

    def log_message(self, *_):
        pass


@contextmanager
def services(works, preprints):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Services) as server:
        vars(server).update(works=works, preprints=preprints, requests=[], faults={}, total=None)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
