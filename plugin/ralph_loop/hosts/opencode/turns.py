"""What happens in a conversation, in terms that hold for both versions of OpenCode."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.agents import failures
from ralph_loop.agents.opencode.output import describe_error
from ralph_loop.core import events
from ralph_loop.core.state import Failure
from ralph_loop.hosts.opencode.client import Client, Sender
from ralph_loop.hosts.opencode.link import CallFailed, Json
from ralph_loop.runtime.notices import Notice

INTERRUPTED = "The turn was interrupted."
REJECTED = "A permission or a question from the agent was rejected."
DELETED = "Its conversation was deleted."
CLOSED = "OpenCode was closed or reloaded."
QUESTION = "a question from the agent"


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


class Dialog(NamedTuple):
    id: str
    subject: str  # It is empty once the dialog has closed.


class Overflowed(NamedTuple):
    pass


class Preview(NamedTuple):
    """A turn's last reply and its bill, ahead of the news that puts them on record."""

    reply: Replied
    bill: events.Spent


class MayHaveEnded(NamedTuple):
    pass


Outcome = Replied | Compacted | Errored | Stopped
News = events.Spent | events.Denied | Dialog | Stopped | Overflowed | Preview | MayHaveEnded


class Turns(ABC):
    client: Client

    def __init__(self) -> None:
        self.idle_signal = threading.Condition()
        # The bridge keeps these conversations busy until we answer the message with this id.
        self.held: dict[str, int] = {}
        # These prompts went out before the loop asked for them. The model waits for that answer.
        self.sent_ahead: dict[str, str] = {}
        self._notes: dict[str, tuple[Sender, str]] = {}

    @property
    def expecting(self) -> bool:
        """Says whether events matter even with no loop running."""
        return bool(self._notes)

    @abstractmethod
    def session_of(self, event: Json) -> str: ...

    @abstractmethod
    def read(self, event: Json) -> Iterator[News]:
        """Takes note of one of OpenCode's events, and says what it means for a loop."""

    @abstractmethod
    def expect(self, session: str) -> None:
        """Notes that a prompt is on its way."""

    @abstractmethod
    def forget(self, session: str) -> None:
        """Forgets how the last turn ended."""

    @abstractmethod
    def outcome(self, session: str, after: str) -> Outcome | None:
        """Says how the turn after the message `after` ended. Returns None while it goes on."""

    @abstractmethod
    def find_turn(self, session: str, after: str) -> bool:
        """Says whether a turn followed the message `after`, when its events were missed."""

    @abstractmethod
    def abort_children(self, session: str) -> None: ...

    @abstractmethod
    def abort(self, session: str) -> None: ...

    @abstractmethod
    def in_progress(self, session: str) -> bool:
        """Says whether the conversation has a turn under way, or about to start."""

    def leave_note(self, session: str, sender: Sender, notice: Notice) -> None:
        """In a busy conversation a note would cost a model call, so there it waits."""
        self._notes[session] = sender, f"{notice.title}. {notice.text}"
        self._deliver_note(session)

    def begin(self, session: str, sender: Sender, text: str) -> None:
        self.expect(session)
        if self.sent_ahead.pop(session, None) != text:
            self.client.prompt(session, sender, text)

    def begin_ahead(self, session: str, sender: Sender, text: str) -> None:
        self.begin(session, sender, text)
        self.sent_ahead[session] = text

    def signal_idle(self) -> None:
        with self.idle_signal:
            self.idle_signal.notify_all()

    def _deliver_note(self, session: str) -> None:
        with suppress(CallFailed):  # The conversation may have been deleted.
            if session in self._notes and not self.in_progress(session):
                self.client.leave_note(session, *self._notes.pop(session))


def errored(message: str, error: Json) -> Errored:
    failure = failures.classify(describe_error(error), time.time())
    return Errored(message, failure._replace(detail=f"OpenCode reported: {failure.detail}"))
