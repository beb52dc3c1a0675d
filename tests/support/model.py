"""A loopback server that plays the model. It is the only part of a host that tests replace."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import wire

DONE = "<promise>DONE</promise>"
BLOCKED = "<promise>BLOCKED</promise>"
VERIFIED = "<promise>VERIFIED</promise>"
REJECTED = "<promise>REJECTED</promise>"


@dataclass
class Reply:
    text: str = ""
    tool: str = ""
    arguments: dict = field(default_factory=dict)
    status: int = 200  # otherwise `text` is the error's message
    headers: dict = field(default_factory=dict)
    input_tokens: int = 1000
    cached_tokens: int = 0  # of those
    model: str = "scripted"


class Hold:
    """A reply that is kept back until the test lets it go."""

    def __init__(self, reply):
        self.reply = reply
        self.reached = threading.Event()
        self.release = threading.Event()

    def __call__(self, request):
        self.reached.set()
        self.release.wait(90)
        return self.reply

    def wait(self):
        assert self.reached.wait(60), "the model was never asked"


class Request:
    def __init__(self, raw, session):
        self.received = time.monotonic()
        self.answered = None
        self.size = len(raw)
        self.body = json.loads(raw or "{}")
        self.session = session
        self.tools = wire.tool_names(self.body)
        self.user_texts = wire.user_texts(self.body)
        self.prompt = self.user_texts[-1] if self.user_texts else ""
        self.text = "\n".join(wire.strings(self.body))
        self.for_oracle = "Another agent claims to have finished" in self.text


class Model:
    """Plays each list of replies in order, and repeats its last. A reply may be a function."""

    def __init__(self):
        self.play("ok")
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.model = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def play(self, *worker, oracle=(VERIFIED,), aside="A title or a summary"):
        self.scripts = {"worker": worker, "oracle": oracle, "aside": [aside]}
        self.worker, self.oracle, self.aside = [], [], []

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, request):
        aside = not request.tools or "<template>" in request.prompt  # a title or a summary
        role = "aside" if aside else "oracle" if request.for_oracle else "worker"
        requests, script = getattr(self, role), self.scripts[role]
        requests.append(request)
        reply = script[min(len(requests), len(script)) - 1]
        while callable(reply):
            reply = reply(request)
        return Reply(reply) if isinstance(reply, str) else reply


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        render = wire.renderer(self.path)
        if render is None:
            return self.send_error(404)
        request = Request(raw, self.headers.get("x-session-id", ""))
        reply = self.server.model.answer(request)
        ok = reply.status == 200
        content = (render(reply) if ok else wire.error(reply)).encode()
        kind = "text/event-stream" if ok else "application/json"
        headers = {"content-type": kind, "content-length": len(content), **reply.headers}
        request.answered = time.monotonic()
        with suppress(ConnectionError):  # the host gave up on this request
            self.send_response(reply.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)
        return None

    def log_message(self, *arguments):
        pass
