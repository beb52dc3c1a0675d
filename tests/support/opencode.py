"""The real OpenCode, sealed, talking to the scripted model."""

import http.client
import json
import re
import subprocess
import threading
from contextlib import suppress
from urllib.parse import quote

import psutil

from tests.support.model import Reply
from tests.support.sandbox import wait_for, write


def bash(command):
    return Reply(tool="bash", arguments={"command": command, "description": "scripted"})


def configure(sandbox, model, **settings):
    sandbox.add_host("opencode")
    sandbox.env |= {
        f"OPENCODE_DISABLE_{what}": "1" for what in ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD")
    }
    one = {
        "tool_call": True,
        "limit": {"context": 200_000, "output": 8000},
        "cost": {"input": 3, "output": 15},
        "variants": {"deep": {"reasoningEffort": "high"}},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "fake"},
        "models": {"m1": one, "m2": one},
    }
    base = {"model": "mock/m1", "enabled_providers": ["mock"], "provider": {"mock": provider}}
    sandbox.write(".config/opencode/opencode.json", base | settings)
    skip_npm_install(sandbox.home / ".config" / "opencode")


def skip_npm_install(folder):
    """With any plugin present, OpenCode would wait for a download that we do not need."""
    (folder / "node_modules").mkdir(parents=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    write(folder / "package-lock.json", lock)


class Server:
    def __init__(self, sandbox):
        log = sandbox.folder / "serve.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                ["opencode", "serve", "--hostname", "127.0.0.1", "--port", "0"],
                cwd=sandbox.folder,
                env=sandbox.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.port = int(wait_for(lambda: re.search(r"127.0.0.1:(\d+)\s", log.read_text()))[1])

    def children(self, project):
        """The bridge's Python children for one project."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                words = child.cmdline()
                ours = "ralph_loop.hosts.opencode" in words
                if ours and json.loads(words[-1])["directory"] == str(project.path):
                    found.append(child)
        return found

    def close(self):
        self.process.kill()
        self.process.wait()


class Client:
    """What OpenCode's own interface does, over HTTP, in one project."""

    def __init__(self, server, project):
        self.server = server
        self.project = project
        self.toasts = []
        self.permissions = []
        events = self._open("GET", "/event")
        events.readline()
        threading.Thread(target=self._listen, args=[events], daemon=True).start()

    def call(self, method, path, body=None):
        with self._open(method, path, body) as response:
            return json.loads(response.read() or "null")

    def session(self, **body):
        return self.call("POST", "/session", {"title": "Test", **body})["id"]

    def command(self, session, name, arguments="", **body):
        """Returns once the first turn is over."""
        body |= {"command": name, "arguments": arguments}
        return self.call("POST", f"/session/{session}/command", body)

    def start(self, arguments, name="ralph-loop", session=None, **body):
        session = session or self.session()

        def send():
            with suppress(OSError, http.client.HTTPException):  # the test ended first
                self.command(session, name, arguments, **body)

        threading.Thread(target=send, daemon=True).start()
        return session

    def say(self, session, text, wait=True, **body):
        path = f"/session/{session}/{'message' if wait else 'prompt_async'}"
        return self.call("POST", path, {"parts": [{"type": "text", "text": text}], **body})

    def escape(self, session):
        self.call("POST", f"/session/{session}/abort")

    def messages(self, session):
        return self.call("GET", f"/session/{session}/message")

    def rest(self):
        wait_for(lambda: not self.call("GET", "/session/status"))

    def toast(self, words):
        return wait_for(lambda: next((toast for toast in self.toasts if words in toast), None))

    def close(self):
        self.call("POST", "/instance/dispose")

    def _open(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=900)
        target = f"{path}?directory={quote(str(self.project.path))}"
        content = None if body is None else json.dumps(body)
        connection.request(method, target, content, {"content-type": "application/json"})
        return connection.getresponse()

    def _listen(self, events):
        with suppress(OSError, http.client.HTTPException), events:
            for line in events:
                event = json.loads(line[5:]) if line.startswith(b"data:") else {"type": ""}
                if event["type"] == "tui.toast.show":
                    self.toasts.append("{title}: {message}".format(**event["properties"]))
                elif event["type"] == "permission.asked":
                    self.permissions.append(event["properties"]["id"])
