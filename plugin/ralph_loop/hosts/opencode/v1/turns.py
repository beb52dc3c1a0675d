"""Finds out how a turn ended in OpenCode 1.

Idle events come twice, early, or not at all, so they only say when to look. What counts is the
state of the conversation.
"""

from collections.abc import Iterator

from ralph_loop.agents.opencode.output import is_denial, usage_of
from ralph_loop.core import events, reported
from ralph_loop.core.state import ToolCalls
from ralph_loop.hosts.opencode import turns
from ralph_loop.hosts.opencode.link import Json, Link
from ralph_loop.hosts.opencode.turns import Compacted, Dialog, News, Outcome, Replied, Stopped
from ralph_loop.hosts.opencode.v1.client import Client1
from ralph_loop.system.clock import Stopwatch

START_SECONDS = 15


class Turns1(turns.Turns):
    client: Client1

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.client = Client1(link)
        self._errors: dict[str, Json] = {}  # An error may be the only sign that a turn has ended.
        self._quiet_since: dict[str, Stopwatch] = {}
        # These sessions are prompted but not yet busy. False means that the turn was aborted.
        self._starting: dict[str, bool] = {}

    @property
    def expecting(self) -> bool:
        return bool(self._starting) or super().expecting

    def session_of(self, event: Json) -> str:
        facts = event["properties"]
        info = facts.get("info", {})
        return str(facts.get("sessionID") or info.get("sessionID") or info.get("id", ""))

    def read(self, event: Json) -> Iterator[News]:
        session, facts = self.session_of(event), event["properties"]
        match event["type"]:
            case "message.updated":
                yield from self._read_step(facts["info"])
            case "permission.asked":
                yield Dialog(facts["id"], " ".join([facts["permission"], *facts["patterns"]]))
            case "question.asked":
                yield Dialog(facts["id"], turns.QUESTION)
            case "permission.replied" | "question.replied" | "question.rejected":
                yield Dialog(facts["requestID"], "")
            case "session.deleted":
                yield Stopped(turns.DELETED)
            case "session.status" if facts["status"]["type"] != "idle":
                if not self._starting.pop(session, True):
                    self.client.abort(session)
            case "session.error" if facts.get("error", {}).get("name") == "ContextOverflowError":
                yield turns.Overflowed()
            case "session.error" | "session.status":
                if error := facts.get("error"):
                    self._errors.setdefault(session, error)
                elif event["type"] == "session.status":
                    self._deliver_note(session)
                self.signal_idle()
                yield turns.MayHaveEnded()

    def expect(self, session: str) -> None:
        self.forget(session)
        self._starting[session] = True
        self._notes.pop(session, None)

    def forget(self, session: str) -> None:
        for known in (self._errors, self._quiet_since, self._starting):
            known.pop(session, None)

    def abort(self, session: str) -> None:
        if session in self._starting:  # There is nothing to abort until it is busy.
            self._starting[session] = False
        self.client.abort(session)

    def in_progress(self, session: str) -> bool:
        return session in self._starting or session in self.client.busy()

    def find_turn(self, session: str, after: str) -> bool:
        return self._is_busy(session) or self.client.newest_id(session) not in ("", after)

    def abort_children(self, session: str) -> None:
        for busy in self.client.busy():
            if self.client.parent(busy) == session:
                self.client.abort(busy)

    def outcome(self, session: str, after: str) -> Outcome | None:
        if self._is_busy(session):
            self._quiet_since.pop(session, None)
            return None
        outcome = self._read_reply(session, after) or self._unanswered(session)
        if outcome:
            self.forget(session)
        return outcome

    def _is_busy(self, session: str) -> bool:
        """Says whether it is busy, or a subagent that it left running in the background is."""
        busy = self.client.busy()
        return session in busy or any(session in self.client.lineage(other) for other in busy)

    def _read_step(self, info: Json) -> Iterator[News]:
        if not (info.get("finish") and "completed" in info["time"]):
            return
        used_tools = info["finish"] == "tool-calls"
        parts = self.client.message(info["sessionID"], info["id"])["parts"] if used_tools else ()
        tools = ToolCalls()
        for part in (part for part in parts if part["type"] == "tool"):
            call = reported.tool_call(part["tool"], part["state"].get("input"))
            tools = tools.plus(call)
            if is_denial(part["state"].get("error", "")):
                yield events.Denied((call,))
        usage = usage_of(info)._replace(model=f"{info['providerID']}/{info['modelID']}")
        yield events.Spent(info["id"], usage, used_tools, tools=tools)

    def _read_reply(self, session: str, after: str) -> Outcome | None:
        messages = self.client.latest_messages(session, 1)
        if not messages:
            return None
        info = messages[0]["info"]
        if info["id"] == after or "completed" not in info["time"]:
            return None
        if "error" in info:
            return _stopped_by(info["id"], info["error"])
        if info.get("summary"):
            # The last three messages are the turn so far, a request for a summary and its reply.
            *earlier, _, _ = self.client.latest_messages(session, 3)
            if earlier and earlier[0]["info"]["id"] != after and _is_final_reply(earlier[0]):
                return Replied(info["id"], _text(earlier[0]), context_tokens=0)
            return Compacted(info["id"])
        if _is_final_reply(messages[0]):
            return Replied(info["id"], _text(messages[0]), usage_of(info).tokens)
        if info.get("finish"):
            return Stopped(turns.REJECTED)
        return Stopped(turns.INTERRUPTED)

    def _unanswered(self, session: str) -> Outcome | None:
        if session in self._errors:
            return _stopped_by(self.client.newest_id(session), self._errors[session])
        if self._quiet_since.setdefault(session, Stopwatch()).read() > START_SECONDS:
            return Stopped("OpenCode left the last message unanswered.")
        return None


def _is_final_reply(message: Json) -> bool:
    info = message["info"]
    # Some providers say "stop" even when they call a tool.
    calls_tool = any(
        part["type"] == "tool" and not part.get("metadata", {}).get("providerExecuted")
        for part in message["parts"]
    )
    finished = info.get("finish") not in (None, "tool-calls", "unknown")
    return finished and not calls_tool and "error" not in info and not info.get("summary")


def _text(message: Json) -> str:
    parts = (part for part in message["parts"] if part["type"] == "text")
    return "\n".join(part["text"] for part in parts if not part.get("synthetic"))


def _stopped_by(message: str, error: Json) -> Outcome:
    if error["name"] == "MessageAbortedError":
        return Stopped(turns.INTERRUPTED)
    return turns.errored(message, error)
