"""A client of the Agent Client Protocol: JSON-RPC on an agent's standard input and output."""

import re
from collections.abc import Iterator
from typing import ClassVar

from ralph_loop.agents import Job, Json, Text, settings
from ralph_loop.agents.client import RpcClient
from ralph_loop.core import reported
from ralph_loop.core.state import Usage

PROTOCOL_VERSION = 1
_AUTHENTICATION_REQUIRED = -32000
_WITH_REPLY = ("end_turn", "max_turn_requests")
_KEPT_TOOL_CALLS = 100
_PATH_ARGUMENT = re.compile(r"path|file_?name|source|destination", re.IGNORECASE)

INITIALIZE, NEW, LOAD, PROMPT = "initialize", "session/new", "session/load", "session/prompt"


class Reader(RpcClient):
    """Opens a session, sends the prompt, answers the agent's requests and collects its reply."""

    CAPABILITIES: ClassVar[Json] = {}

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.text = Text()
        self._tool_calls: dict[str, Json] = {}

    def open(self) -> None:
        place = {"cwd": self.folder, "mcpServers": []}
        if self.connection.facts is None:
            ours = self.CAPABILITIES
            self.request(INITIALIZE, protocolVersion=PROTOCOL_VERSION, clientCapabilities=ours)
        elif self.job.conversation:
            self.request(LOAD, sessionId=self.job.conversation, **place)
        else:
            self.request(NEW, **place)

    def take_notification(self, method: str, params: Json) -> None:
        # A loaded session first replays its past.
        ours = self.prompted and params.get("sessionId", self.conversation) == self.conversation
        if method == "session/update" and ours and not self.finished:
            self.take_update(params["update"])

    def answer(self, method: str, params: Json) -> Json | None:
        if method != "session/request_permission":
            return None
        return {"outcome": self._decide(params["toolCall"], params["options"])}

    def describe(self, error: Json) -> str:
        if error.get("code") == _AUTHENTICATION_REQUIRED:
            return f"Authentication failed: {reported.text(error.get('message'))}"
        return super().describe(error)

    def take_update(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "agent_message_chunk":
                self.text.add(piece := reported.text(update["content"].get("text")))
                self.more_to_come &= not piece
            case "agent_thought_chunk":
                self.activity = reported.text(update["content"].get("text"))[:200]
            case "tool_call" | "tool_call_update":
                self._note_call(update)
            case "usage_update":
                self.context_tokens = reported.count(update["used"])
                if update["cost"]["currency"] == "USD":  # It is the whole session's.
                    whole = Usage(cost=reported.amount(update["cost"]["amount"]))
                    cost = whole.beyond(self.job.counted).cost
                    self.usage = (self.usage or Usage())._replace(cost=cost)

    def forget_reply(self) -> None:
        self.text = Text()

    def final_reply(self) -> str:
        return str(self.text)

    def take_result(self, method: str, result: Json) -> None:
        if method == PROMPT:
            self._end_turn(result)
        elif method == INITIALIZE:
            self.connection.facts = dict(result.get("agentCapabilities") or {})
            self.open()
        else:
            own = self.job.conversation if method == LOAD else reported.text(result["sessionId"])
            self.conversation = own
            self.take_session(result or {})

    def take_session(self, session: Json) -> None:
        option = model_option(session)
        current = option.get("currentValue") or settings.get(
            session, str, "models", "currentModelId"
        )
        self.model = self.job.model or reported.text(current)[:200]
        self.prompt()

    def prompt(self) -> None:
        self.note_prompt()
        blocks = [{"type": "text", "text": self.job.prompt}]
        self.request(PROMPT, sessionId=self.conversation, prompt=blocks)

    def _end_turn(self, result: Json) -> None:
        if (why := result["stopReason"]) in _WITH_REPLY:
            self.reply, self.error = self.final_reply(), None
        else:
            self.error = f"The turn was cut short: {why}"
        if (usage := usage_of(result["usage"])).tokens:
            self.usage = usage._replace(cost=self.usage.cost if self.usage else 0)

    def allows(self, call: Json) -> bool:
        """Allows a worker to run its checks, and with every permission anything."""
        is_check = call.get("kind") == "execute" and self.job.allows(_subject(call))
        return not self.job.read_only and (self.job.yolo or is_check)

    def _decide(self, asked: Json, options: list[Json]) -> Json:
        call = self._tool_calls.get(asked["toolCallId"], {}) | asked
        self._note_call(call)
        allowed = self.allows(call)
        if not allowed:
            self.deny(reported.text(call.get("kind")) or "tool", _subject(call))
        # A lasting choice would be written into the user's settings.
        wanted = "allow_once" if allowed else "reject_once"
        chosen = [each["optionId"] for each in options if each["kind"] == wanted]
        return (
            {"outcome": "selected", "optionId": chosen[0]} if chosen else {"outcome": "cancelled"}
        )

    def _note_call(self, call: Json) -> None:
        """An agent may tell of one call several times, and each time in part."""
        known = self._tool_calls.get(call["toolCallId"])
        self._tool_calls[call["toolCallId"]] = (known or {}) | {k: v for k, v in call.items() if v}
        if len(self._tool_calls) > _KEPT_TOOL_CALLS:
            del self._tool_calls[next(iter(self._tool_calls))]
        if known is None:
            self.forget_reply()
            self.use(reported.text(call.get("kind")) or "tool", _subject(call))
            self.more_to_come = True


def _subject(call: Json) -> str:
    """Returns the command that a call runs, or else its file or its title."""
    file = "" if call.get("kind") == "execute" else next(paths(call), "")
    return (
        settings.get(call, str, "rawInput", "command") or file or reported.text(call.get("title"))
    )


def paths(call: Json) -> Iterator[str]:
    for each in (*settings.get(call, list, "locations"), *settings.get(call, list, "content")):
        yield from filter(None, [settings.get(each, str, "path")])
    for name, value in settings.get(call, dict, "rawInput").items():
        if _PATH_ARGUMENT.search(name) and isinstance(value, str):
            yield value


def model_option(session: Json) -> Json:
    options = settings.get(session, list, "configOptions")
    return next((each for each in options if settings.get(each, str, "category") == "model"), {})


def models(session: Json) -> Iterator[tuple[str, str]]:
    """Lists the id and the name of each model on offer."""
    for each in settings.get(model_option(session), list, "options"):
        for model in each.get("options", [each]):  # They may come in groups.
            yield reported.text(model["value"]), reported.text(model.get("name"))
    for model in settings.get(session, list, "models", "availableModels"):
        yield reported.text(model["modelId"]), reported.text(model.get("name"))


def usage_of(counts: Json) -> Usage:
    """Agents differ on whether input holds the cached tokens, and output the thoughts."""
    total, read = reported.count(counts["totalTokens"]), reported.count(counts.get("inputTokens"))
    output = reported.count(counts.get("outputTokens"))
    if not output:
        return Usage(total)
    with_thoughts = reported.count(output, counts.get("thoughtTokens"))
    output = min(total, with_thoughts if read + with_thoughts <= total else output)
    cached, written = counts.get("cachedReadTokens"), counts.get("cachedWriteTokens")
    return reported.usage(total - output, output, cached, written)
