"""A client of the Agent Client Protocol: JSON-RPC on an agent's standard input and output.

It does no I/O itself. A `Connection` is one process, and a `Reader` is one turn on it.
"""

import json

from ralph_loop.agents import Job, Json, JsonReader, Text
from ralph_loop.core import reported
from ralph_loop.core.state import Usage

PROTOCOL_VERSION = 1
_METHOD_NOT_FOUND = -32601
_AUTHENTICATION_REQUIRED = -32000
_WITH_REPLY = ("end_turn", "max_turn_requests")
_KEPT_TOOL_CALLS = 100

INITIALIZE, NEW, LOAD, PROMPT = "initialize", "session/new", "session/load", "session/prompt"


class Connection:
    """Numbers our requests, and queues what is to be written to the agent."""

    def __init__(self) -> None:
        self.capabilities: Json | None = None  # It is None until the agent is initialized.
        self.awaited = ""  # We have one request open at a time. This is its method.
        self._id = 0
        self._unsent = b""

    def request(self, method: str, **params: object) -> None:
        self._id, self.awaited = self._id + 1, method
        self.send(id=self._id, method=method, params=params)

    def send(self, **message: object) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        self._unsent += f"{line}\n".encode(errors="replace")

    def is_answer(self, message: Json) -> bool:
        return "method" not in message and message.get("id") == self._id

    def drain(self) -> bytes:
        unsent, self._unsent = self._unsent, b""
        return unsent


class Reader(JsonReader):
    """Opens a session, sends the prompt, answers the agent's requests and collects its reply."""

    def __init__(self, job: Job, connection: Connection | None = None) -> None:
        super().__init__(job)
        self.connection = connection or Connection()
        self.text = Text()
        self._folder = ""
        self._tool_calls: dict[str, Json] = {}

    def begin(self, folder: str) -> None:
        self._folder = folder
        if self.connection.capabilities is None:
            self.connection.request(
                INITIALIZE, protocolVersion=PROTOCOL_VERSION, clientCapabilities={}
            )
        else:
            self._open_session()

    def more_input(self) -> bytes | None:
        return self.connection.drain() or (None if self.finished else b"")

    def take(self, event: Json) -> None:
        match event:
            case {"method": "session/update", "params": {"update": update}}:
                if self.connection.awaited == PROMPT:  # A loaded session first replays its past.
                    self.take_update(update)
            case {"method": "session/request_permission", "id": id, "params": request}:
                outcome: Json = {"outcome": "cancelled"}
                try:
                    outcome = self._decide(request)
                finally:  # With no answer, it would wait for ever.
                    self.connection.send(id=id, result={"outcome": outcome})
            case {"method": _, "id": id}:
                error = {"code": _METHOD_NOT_FOUND, "message": "Method not found"}
                self.connection.send(id=id, error=error)
            case dict() if self.connection.is_answer(event):
                # This stands unless the answer can be read.
                self.finished, self.error = True, f"{self.connection.awaited} failed."
                if "error" in event:
                    self.error = _describe(event["error"])
                else:
                    self._take_result(event["result"])

    def take_update(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "agent_message_chunk":
                self.text.add(reported.text(update["content"].get("text")))
            case "agent_thought_chunk":
                self.activity = reported.text(update["content"].get("text"))[:200]
            case "tool_call":
                self.forget_reply()
                self._tool_calls[update["toolCallId"]] = update
                if len(self._tool_calls) > _KEPT_TOOL_CALLS:
                    del self._tool_calls[next(iter(self._tool_calls))]
                self.use(reported.text(update.get("kind")), update.get("title"))
            case "usage_update":
                self.context_tokens = reported.count(update["used"])

    def forget_reply(self) -> None:
        self.text = Text()

    def final_reply(self) -> str:
        return str(self.text)

    def _take_result(self, result: Json) -> None:
        method = self.connection.awaited
        if method == PROMPT:
            self._end_turn(result)
            return
        if method == INITIALIZE:
            self.connection.capabilities = dict(result.get("agentCapabilities") or {})
            self._open_session()
        else:
            own = self.job.conversation if method == LOAD else reported.text(result["sessionId"])
            self.conversation = own
            prompt = [{"type": "text", "text": self.job.prompt}]
            self.connection.request(PROMPT, sessionId=own, prompt=prompt)
        self.finished, self.error = False, None

    def _open_session(self) -> None:
        if conversation := self.job.conversation:
            self.connection.request(LOAD, sessionId=conversation, cwd=self._folder, mcpServers=[])
        else:
            self.connection.request(NEW, cwd=self._folder, mcpServers=[])

    def _end_turn(self, result: Json) -> None:
        if (why := result["stopReason"]) in _WITH_REPLY:
            self.reply, self.error = self.final_reply(), None
        else:
            self.error = f"The turn was cut short: {why}"
        if tokens := reported.count(result["usage"]["totalTokens"]):
            self.usage = Usage(tokens)

    def _decide(self, request: Json) -> Json:
        """Allows a worker to run its checks, and with --yolo anything. All else is refused."""
        job, asked = self.job, request["toolCall"]
        call = self._tool_calls.get(asked["toolCallId"], {}) | asked
        command = (call.get("rawInput") or {}).get("command") or call.get("title")
        is_check = call.get("kind") == "execute" and job.allows(reported.text(command))
        allowed = not job.read_only and (job.yolo or is_check)
        if not allowed:
            self.deny(reported.text(call.get("kind")) or "tool", command)
        wanted = "allow_once" if allowed else "reject_once"
        chosen = [each["optionId"] for each in request["options"] if each["kind"] == wanted]
        return {"outcome": "selected", "optionId": chosen[0]}


def _describe(error: Json) -> str:
    code, text = error.get("code"), reported.text(error.get("message"))
    if code == _AUTHENTICATION_REQUIRED:
        return f"Authentication failed: {text}"
    details = f" {json.dumps(error['data'])[:2000]}" if error.get("data") else ""
    return f"{text}{details} (code {code})"
