"""The calls that the loop makes to OpenCode. Each version has its own subclass."""

import threading
from abc import ABC, abstractmethod
from functools import lru_cache

from ralph_loop.agents.opencode.oracle import Rule
from ralph_loop.hosts.opencode.link import Json, Link
from ralph_loop.runtime.notices import Notice

# This tells the bridge that a message is the loop's own, and not a prompt of the user's.
OURS = {"ralph_loop": "loop"}

# This holds the agent, the model and the variant that a conversation's turns use.
Sender = dict[str, str]


class Client(ABC):
    may_hide_toasts = False

    def __init__(self, link: Link) -> None:
        self.link = link
        self._latest: Notice | None = None
        self.parent = lru_cache(maxsize=1000)(lambda id: self.session(id).get("parentID"))

    @abstractmethod
    def session(self, session: str) -> Json: ...

    @abstractmethod
    def create(self, title: str, sender: Sender, rules: list[Rule], parent: str = "") -> str: ...

    @abstractmethod
    def sender_of(self, message: Json) -> Sender: ...

    @abstractmethod
    def newest_id(self, session: str) -> str: ...

    @abstractmethod
    def session_rules(self, session: str) -> list[Rule]: ...

    @abstractmethod
    def agent_rules(self, agent: str) -> list[Rule]: ...

    @abstractmethod
    def prices(self) -> dict[str, float]:
        """Maps each model to its price for output, or to 0 where none is known."""

    @abstractmethod
    def prompt(self, session: str, sender: Sender, text: str) -> None: ...

    @abstractmethod
    def leave_note(self, session: str, sender: Sender, text: str) -> None:
        """Shows `text` in an idle conversation for good. The model never sees it."""

    @abstractmethod
    def abort(self, session: str) -> None: ...

    @abstractmethod
    def bring_to_front(self, session: str, instead_of: str) -> None: ...

    @abstractmethod
    def show_toast(self, body: Json) -> None: ...

    @abstractmethod
    def keep_showing(self, step: Notice) -> None:
        """Keeps a step on the screen while the conversation itself shows no work."""

    def lineage(self, session: str) -> list[str]:
        """Lists the session, and each one that it is a subagent of."""
        parent = self.parent(session)
        return [session, *self.lineage(parent)] if parent else [session]

    def toast(self, notice: Notice) -> None:
        self._latest = notice
        milliseconds = min(20_000, 3000 + 50 * len(notice.text))
        body = {"title": notice.title, "message": notice.text, "variant": notice.tone}
        self.show_toast(body | {"duration": milliseconds})

    def repeat_toast(self) -> None:
        """Repeats the latest toast, which OpenCode covers with its own about a failed message."""
        notice = self._latest

        def again() -> None:
            if notice and notice is self._latest:
                self.toast(notice)

        for seconds in (0.4, 1.5, 4):
            timer = threading.Timer(seconds, again)
            timer.daemon = True
            timer.start()
