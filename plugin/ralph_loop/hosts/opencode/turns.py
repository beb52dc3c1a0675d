"""Finds out how a turn ended.

Idle events come twice, early, or not at all, so they only say when to look. What counts is the
state of the conversation.
"""

import threading
import time
from typing import NamedTuple

from ralph_loop.agents import failures
from ralph_loop.agents.opencode import describe_error, usage_of
from ralph_loop.core.state import Failure
from ralph_loop.hosts.opencode.client import Client
from ralph_loop.hosts.opencode.link import Json
from ralph_loop.system.clock import Stopwatch

START_SECONDS = 15
INTERRUPTED = "The turn was interrupted."


class Replied(NamedTuple):
    id: str
    text: str
    context_tokens: int


class Compacted(NamedTuple):
    """A compaction ended the turn before its reply."""

    id: str


class Errored(NamedTuple):
    id: str
    failure: Failure


class Stopped(NamedTuple):
    why: str


Outcome = Replied | Compacted | Errored | Stopped


class Turns:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.idle_signal = threading.Condition()
        self._errors: dict[str, Json] = {}
        self._quiet_since: dict[str, Stopwatch] = {}
        # These sessions are prompted but not yet busy. False means that the turn was aborted.
        self._starting: dict[str, bool] = {}

    @property
    def expecting(self) -> bool:
        return bool(self._starting)

    def begin(self, session: str, sender: dict[str, str], text: str) -> None:
        self.expect(session)
        self.client.prompt(session, sender, text)

    def expect(self, session: str) -> None:
        self.forget(session)
        self._starting[session] = True

    def forget(self, session: str) -> None:
        for known in (self._errors, self._quiet_since, self._starting):
            known.pop(session, None)

    def abort(self, session: str) -> None:
        if session in self._starting:  # There is nothing to abort yet, so `note_busy` does it.
            self._starting[session] = False
        self.client.abort(session)

    def note_busy(self, session: str) -> None:
        if not self._starting.pop(session, True):
            self.client.abort(session)

    def note_error(self, session: str, error: Json) -> None:
        """Keeps an error, which may be the only sign that a turn has ended."""
        self._errors.setdefault(session, error)

    def note_idle(self) -> None:
        with self.idle_signal:
            self.idle_signal.notify_all()

    def is_idle(self, session: str) -> bool:
        return session not in self._starting and session not in self.client.busy()

    def is_busy(self, session: str) -> bool:
        """Says whether it is busy, or a subagent that it left running in the background is."""
        busy = self.client.busy()
        return session in busy or any(session in self.client.lineage(other) for other in busy)

    def outcome(self, session: str, after: str) -> Outcome | None:
        """Says how the turn after the message `after` ended. Returns None while it goes on."""
        if self.is_busy(session):
            self._quiet_since.pop(session, None)
            return None
        outcome = self._read(session, after) or self._unanswered(session)
        if outcome:
            self.forget(session)
        return outcome

    def _read(self, session: str, after: str) -> Outcome | None:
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
            return Stopped("A permission or a question from the agent was rejected.")
        return Stopped(INTERRUPTED)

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
        return Stopped(INTERRUPTED)
    failure = failures.classify(describe_error(error), time.time())
    return Errored(message, failure._replace(detail=f"OpenCode reported: {failure.detail}"))
