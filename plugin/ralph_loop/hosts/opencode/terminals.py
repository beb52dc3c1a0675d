"""Tracks the terminal interfaces that are attached to OpenCode 2's shared service.

The service outlives them, and has the environment of whichever one started it.
"""

import os
from typing import NamedTuple

from ralph_loop.core.loop import Loop
from ralph_loop.hosts.opencode.link import Json


class Terminal(NamedTuple):
    pid: int
    session: str  # It shows this conversation, or else its home screen.
    environment: dict[str, str]


class Terminals:
    def __init__(self) -> None:
        self._known: dict[int, Terminal] = {}
        self._watchers: dict[
            str, set[int]
        ] = {}  # These terminals have shown the loop with this id.

    def note(self, report: Json) -> None:
        from socket import gethostname

        # Another machine's process ids and environment mean nothing here.
        if report["machine"] == gethostname():
            self._known[report["pid"]] = Terminal(report["pid"], report["sessionID"], report["env"])

    def typing_in(self, session: str) -> Terminal | None:
        """Guesses which terminal a message came from. It reports its screen up to a second late."""
        self._known = {pid: each for pid, each in self._known.items() if _alive(pid)}
        ranked = sorted(self._known.values(), key=lambda t: (t.session == session, not t.session))
        return ranked[-1] if ranked else None

    def environment_of(self, loop: Loop) -> dict[str, str] | None:
        terminal = self._known.get(int(loop.owner.details.get("terminal", 0)))
        return terminal.environment if terminal else None

    def all_closed(self, loop: Loop) -> bool:
        """Says whether the loop has had a terminal, and has none left."""
        watchers = self._watchers.setdefault(loop.id, set())
        watchers |= {t.pid for t in self._known.values() if t.session == loop.owner.conversation}
        if typed_in := loop.owner.details.get("terminal"):
            watchers.add(int(typed_in))
        if closed := bool(watchers) and not any(map(_alive, watchers)):
            del self._watchers[loop.id]
        return closed


def adopt(environment: dict[str, str]) -> None:
    """Makes it this process's own, for finding the user's settings, records and programs."""
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


def _alive(pid: int) -> bool:
    from ralph_loop.system import identity

    return identity.exists(pid)
