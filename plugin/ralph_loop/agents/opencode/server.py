"""OpenCode as a worker: one private server, behind a relay, takes turn after turn."""

import json
from abc import abstractmethod
from urllib.parse import quote

from ralph_loop.agents import Job, Json
from ralph_loop.agents.client import RpcClient
from ralph_loop.agents.opencode import program
from ralph_loop.agents.opencode.output import Steps, describe_error, usage_of
from ralph_loop.core import reported
from ralph_loop.core.state import ITERATION
from ralph_loop.system import relay

VARIABLES_FILE = "opencode-variables.json"  # Our plugin gives these to each command.
PASSWORDS = ("OPENCODE_SERVER_PASSWORD", "OPENCODE_PASSWORD")

_UNFINISHED_TOOL = r'"state":\{"status":"(pending|running)"'
_REFUSAL = "This run cannot ask the user, so the request was rejected. Go on without it."


class _Client(RpcClient, Steps):
    EVENTS, WANTED = "", ""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._busy: set[str] = set()

    @abstractmethod
    def create(self) -> None: ...

    @abstractmethod
    def prompt(self) -> None: ...

    @abstractmethod
    def take_event(self, event: Json) -> None: ...

    def open(self) -> None:
        # With the password, a command could grant itself permissions.
        variables = {ITERATION: str(self.job.iteration)} | dict.fromkeys(PASSWORDS, "")
        self.job.write(VARIABLES_FILE, json.dumps(variables))
        if self.connection.facts is None:
            wanted = f'"type":"({self.WANTED})"'
            self.request(relay.LISTEN, path=self.EVENTS, wanted=wanted, unwanted=_UNFINISHED_TOOL)
        else:
            self.create()

    def take_result(self, method: str, result: Json) -> None:
        if method == relay.LISTEN:
            self.connection.facts = {}
            self.open()
        elif not self.prompted:
            self.conversation = reported.text(result.get("data", result)["id"])
            self.note_prompt()
            self.prompt()
        else:
            self.go_on()

    def take_notification(self, method: str, params: Json) -> None:
        if self.prompted and not self.finished:
            self.take_event(params)

    def describe(self, error: Json) -> str:
        return reported.text(error["message"])

    def end_turn(self, error: str | None) -> None:
        self.reusable = not self._busy - {self.conversation}
        # A rejected permission can end the turn before its last step.
        whole = self.last_step or self.denied
        self.finished, self.reply = True, str(self.text)
        self.error = error if error or whole else "The turn was cut short."

    def set_busy(self, session: str, busy: bool) -> None:
        self._busy = self._busy | {session} if busy else self._busy - {session}

    def close(self, status: int | None) -> None:
        super().close(0 if self.finished else status)  # We end the server with a signal.


class Client1(_Client):
    EVENTS = "/event"
    WANTED = r"message\.(part\.)?updated|session\.(error|status)|(permission|question)\.asked"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._taken: set[str] = (
            set()
        )  # The last message's parts come both as events and at the end.
        self._failure: str | None = None

    def create(self) -> None:
        if self.job.conversation:
            self.request(f"GET /session/{self.job.conversation}")
            return
        unattended = ("question", "plan_enter", "plan_exit")
        rules = [{"permission": each, "pattern": "*", "action": "deny"} for each in unattended]
        self.request("POST /session", title=program.TITLE, permission=rules)

    def prompt(self) -> None:
        body: Json = {"parts": [{"type": "text", "text": self.job.prompt}]}
        if self.job.model:
            provider, _, name = self.job.model.partition("/")
            body["model"] = {"providerID": provider, "modelID": name}
        self.request(f"POST /session/{self.conversation}/message", **body)

    def take_result(self, method: str, result: Json) -> None:
        if not self.prompted:
            super().take_result(method, result)
        elif error := result["info"].get("error"):
            self.end_turn(describe_error(error))
        else:
            for part in result["parts"]:
                self._take_part(part)
            self.end_turn(self._failure)

    def describe(self, error: Json) -> str:
        return self._failure or super().describe(error)

    def take_event(self, event: Json) -> None:
        facts = event["properties"]
        ours = facts.get("sessionID") == self.conversation
        match event["type"]:
            case "message.part.updated":
                self._take_part(facts["part"])
            case "message.updated" if facts["info"]["sessionID"] == self.conversation:
                self.model = f"{facts['info']['providerID']}/{facts['info']['modelID']}"[:200]
            case "session.status":
                self.set_busy(facts["sessionID"], facts["status"]["type"] != "idle")
                self.activity = reported.text(facts["status"].get("message")) or self.activity
                if ours:
                    due = reported.count(facts["status"].get("next")) // 1000
                    self.retrying = f"resets_at: {due}\n{self.activity}" if due else ""
            case "session.error" if ours:
                self._failure = "It failed."
                self._failure = describe_error(facts["error"])
            case "permission.asked":
                reply = "once" if self.job.yolo else "reject"
                self.notify(f"POST /permission/{facts['id']}/reply", reply=reply)
            case "question.asked":
                self.notify(f"POST /question/{facts['id']}/reject")

    def _take_part(self, part: Json) -> None:
        kind, state = part["type"], part.get("state", {})
        unfinished = kind == "text" and "end" not in part.get("time", {})
        if unfinished or state.get("status") in ("pending", "running") or part["id"] in self._taken:
            return
        self._taken.add(part["id"])
        if part["sessionID"] != self.conversation:
            if kind == "step-finish":
                self.spend(usage_of(part))
        elif kind == "step-start":
            self.start_step()
        elif kind == "text":
            self.say(part["text"])
        elif kind == "tool":
            self.use_tool(part["tool"], state.get("input"), state.get("error", ""))
        elif kind == "step-finish":
            self._failure = None
            self.end_step(part, part["reason"])


class Client2(_Client):
    EVENTS = "/api/event"
    WANTED = (
        r"session\.((execution|compaction|retry)\.\w+|step\.(started|ended|failed)|text\.ended"
        r"|tool\.(input\.started|called|success|failed))|permission\.asked|form\.created"
    )

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._calls: dict[str, Json] = {}

    def create(self) -> None:
        if self.job.conversation:
            self.request(f"GET /api/session/{self.job.conversation}")
        else:
            self.request("POST /api/session", title=program.TITLE, **self._model())

    def take_result(self, method: str, result: Json) -> None:
        if method.startswith("GET") and self.job.model:  # It may have begun with another model.
            self.request(f"POST /api/session/{self.job.conversation}/model", **self._model())
        elif method.endswith("/model"):
            super().take_result(method, {"id": self.job.conversation})
        else:
            super().take_result(method, result)

    def take(self, event: Json) -> None:
        if not self.finished:  # The answer to the prompt may come after a quick turn's end.
            super().take(event)

    def prompt(self) -> None:
        self.request(f"POST /api/session/{self.conversation}/prompt", text=self.job.prompt)

    def take_event(self, event: Json) -> None:
        facts = event["data"].get("form", event["data"])
        session = facts["sessionID"]
        ours, path = session == self.conversation, f"/api/session/{session}"
        match event["type"].split("."):
            case ["session", "execution", ending]:
                self.set_busy(session, ending == "started")
                if ours and ending != "started":
                    self.end_turn(None if ending == "succeeded" else f"The turn {ending}.")
                    self.error = describe_error(facts["error"]) if "error" in facts else self.error
            case ["session", "step", "ended"] if ours:
                self.end_step(facts, facts["finish"])
            case ["session", "step" | "compaction", _] if facts.get("tokens"):
                self.spend(usage_of(facts))
            case ["permission", "asked"]:
                refusal = {"decision": "reject", "message": _REFUSAL}
                reply = {"decision": "once"} if self.job.yolo else refusal
                self.notify(f"POST {path}/permission/{facts['id']}/reply", **reply)
            case ["form", "created"]:
                self.notify(f"DELETE {path}/form/{facts['id']}?message={quote(_REFUSAL)}")
            case ["session", *kind] if ours:
                self._take_progress(".".join(kind), facts)

    def _take_progress(self, kind: str, facts: Json) -> None:
        match kind:
            case "step.started":
                self.start_step()
                self.model = f"{facts['model']['providerID']}/{facts['model']['id']}"[:200]
            case "text.ended":
                self.say(facts["text"])
            case "tool.input.started" | "tool.called":
                self._calls[facts["id"]] = self._calls.get(facts["id"], {}) | facts
            case "tool.success" | "tool.failed":
                call, error = self._calls.pop(facts["id"], {}), facts.get("error", {})
                self.use_tool(call.get("name", "tool"), call.get("input"), error.get("message", ""))

    def _model(self) -> Json:
        provider, _, name = (self.job.model or "").partition("/")
        name, _, variant = name.partition("#")
        model = {"providerID": provider, "id": name} | ({"variant": variant} if variant else {})
        return {"model": model} if self.job.model else {}
