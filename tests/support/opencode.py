"""The real OpenCode, sealed, talking to the scripted model."""

import base64
import http.client
import json
import re
import subprocess
import threading
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

import psutil

from tests.support.model import Reply
from tests.support.sandbox import TOOLS, wait_for, write

VERSIONS = (1, 2)
PASSWORD = "for-this-test"


def bash(command, **more):
    return _either(
        Reply(tool="bash", arguments={"command": command, "description": "scripted"}, **more),
        Reply(tool="shell", arguments={"command": command}, **more),
    )


def read(path):
    return _either(
        *(Reply(tool="read", arguments={key: str(path)}) for key in ("filePath", "path"))
    )


def write_file(path, text):
    arguments = ({key: str(path), "content": text} for key in ("filePath", "path"))
    return _either(*(Reply(tool="write", arguments=each) for each in arguments))


def subagent(name, prompt, **more):
    call = {"description": "x", "prompt": prompt, **more}
    return _either(
        Reply(tool="task", arguments=call | {"subagent_type": name}),
        Reply(tool="subagent", arguments=call | {"agent": name}),
    )


def _either(first, second):
    """Each version has its own tools. The reply is the one for the version that asks."""

    def reply(request):
        chosen = first if '"filePath"' in json.dumps(request.body["tools"]) else second
        return replace(chosen, text=reply.text)

    reply.text = ""
    return reply


def configure(sandbox, model, version=1, **settings):
    sandbox.add_host("opencode", TOOLS / "opencode-2" if version == 2 else TOOLS)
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
    def __init__(self, sandbox, version=1, *options):
        self.version = version
        log = sandbox.folder / "serve.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                ["opencode", "serve", "--hostname", "127.0.0.1", "--port", "0", *options],
                cwd=sandbox.folder,
                env=sandbox.env | {"OPENCODE_PASSWORD": PASSWORD},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.port = int(wait_for(lambda: re.search(r"127.0.0.1:(\d+)\s", log.read_text()))[1])

    def open(self, project):
        return (Client if self.version == 1 else Client2)(self, project)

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

    EVENTS = "/event"

    def __init__(self, server, project):
        self.server = server
        self.version = server.version
        self.project = project
        self.toasts = []
        self.permissions = []
        events = self._open("GET", self.EVENTS)
        events.readline()
        threading.Thread(target=self._listen, args=[events], daemon=True).start()

    def call(self, method, path, body=None):
        with self._open(method, path, body) as response:
            return json.loads(response.read() or "null")

    def session(self, denied=None, **body):
        if denied:
            body["permission"] = [{"permission": denied, "pattern": "*", "action": "deny"}]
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

    def say_as_host(self, session, text):
        part = {"type": "text", "text": text, "synthetic": True}
        self.call("POST", f"/session/{session}/message", {"parts": [part]})

    def escape(self, session):
        self.call("POST", f"/session/{session}/abort")

    def answer(self, session, reply):
        """Answers the permission dialog, once there is one."""
        request = wait_for(lambda: self.permissions).pop()
        self.call("POST", f"/permission/{request}/reply", {"reply": reply})

    def delete(self, session):
        self.call("DELETE", f"/session/{session}")

    def children(self, session):
        return self.call("GET", f"/session/{session}/children")

    def busy(self):
        return self.call("GET", "/session/status")

    def retrying(self, session):
        return "retry" in str(self.busy())

    def messages(self, session):
        return self.call("GET", f"/session/{session}/message")

    def rest(self):
        wait_for(lambda: not self.busy())

    def toast(self, words):
        return wait_for(lambda: next((toast for toast in self.toasts if words in toast), None))

    def close(self):
        self.call("POST", "/instance/dispose")

    def _open(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=900)
        content = None if body is None else json.dumps(body)
        headers = {
            "content-type": "application/json",
            "authorization": "Basic " + base64.b64encode(f"opencode:{PASSWORD}".encode()).decode(),
            "x-opencode-directory": quote(str(self.project.path)),
        }
        connection.request(method, path, content, headers)
        return connection.getresponse()

    def _listen(self, events):
        with suppress(OSError, http.client.HTTPException), events:
            for line in events:
                if line.startswith(b"data:"):
                    self._hear(json.loads(line[5:]))

    def _hear(self, event):
        if event["type"] == "tui.toast.show":
            self.toasts.append("{title}: {message}".format(**event["properties"]))
        elif event["type"] == "permission.asked":
            self.permissions.append(event["properties"]["id"])


class Client2(Client):
    """The same in version 2."""

    EVENTS = "/api/event"

    def call(self, method, path, body=None):
        answer = super().call(method, f"/api{path}", body)
        return answer.get("data", answer) if isinstance(answer, dict) else answer

    def session(self, denied=None, **body):
        if denied:
            body["permissions"] = [{"action": denied, "resource": "*", "effect": "deny"}]
        return super().session(location={"directory": str(self.project.path)}, **body)

    def command(self, session, name, arguments="", **choices):
        self._send(session, "command", {"name": name, "text": arguments}, **choices)

    def say(self, session, text, wait=True, **choices):
        self._send(session, "prompt", {"text": text}, wait, **choices)

    def say_as_host(self, session, text):
        self._send(session, "synthetic", {"text": text})

    def escape(self, session):
        self.call("POST", f"/session/{session}/interrupt")

    def answer(self, session, reply):
        request = wait_for(lambda: self.permissions).pop()
        self.call("POST", f"/session/{session}/permission/{request}/reply", {"decision": reply})

    def children(self, session):
        return self.call("GET", f"/session?parentID={session}")

    def busy(self):
        return self.call("GET", "/session/active")

    def retrying(self, session):
        return "'retry'" in str(self.messages(session))

    def messages(self, session):
        return super().messages(session) + self.call("GET", f"/session/{session}/inbox")

    def close(self):
        for session in self.busy():
            self.escape(session)
        self.call("DELETE", "/debug/location")

    def _send(self, session, route, body, wait=True, agent=None, model=None, variant=None):
        if agent:
            self.call("POST", f"/session/{session}/agent", {"agent": agent})
        if model:
            chosen = dict(zip(("providerID", "id"), model.split("/"), strict=True), variant=variant)
            self.call("POST", f"/session/{session}/model", {"model": chosen})
        was_busy = session in self.busy()
        self.call("POST", f"/session/{session}/{route}", body)
        if wait and not (was_busy and route == "command"):
            self.call("POST", f"/experimental/session/{session}/wait")

    def _hear(self, event):
        if event.get("location", {}).get("directory") != str(self.project.path):
            return
        if event["type"] == "rpc.ralph-loop.show" and "toast" in event["data"]:
            self.toasts.append("{title}: {message}".format(**event["data"]["toast"]))
        elif event["type"] == "permission.asked":
            self.permissions.append(event["data"]["id"])
