"""Tracks the terminal interfaces that are attached to OpenCode 2's shared service.

The service outlives them, and has the environment of whichever one started it.
"""

import os
import re
from typing import NamedTuple

from ralph_loop.config import manifest
from ralph_loop.core.loop import Loop
from ralph_loop.hosts.opencode.link import Json

# These subcommands load no plugin that could report them, and show no toast.
_PLAIN = ("mini", "run")


class Terminal(NamedTuple):
    pid: int
    session: str  # It shows this conversation, or else its home screen.
    environment: dict[str, str]
    subcommand: str = ""

    def as_typed(self, message: Json) -> Json:
        """`run` puts quotes around an argument with spaces, and sends a command as plain text."""
        if self.subcommand != "run" or "command" in message:
            return message
        text = message["text"]
        if quoted := re.fullmatch(r'"((?:\\"|[^"])*+)"\s*', text):
            text = quoted[1].replace('\\"', '"')
        slash = re.fullmatch(r"/([\w-]+)(?:\s(.*))?", text, re.DOTALL)
        if slash and slash[1] in manifest.load()["commands"]:
            return message | {"command": slash[1], "text": slash[2] or ""}
        return message | {"text": text}


class Terminals:
    def __init__(self, folder: str, program: str) -> None:
        """`program` is that of the shared service, and is empty for any other server."""
        self._folder, self._program = folder, program
        self._known: dict[int, Terminal] = {}
        # These terminals have shown the loop with this id.
        self._watchers: dict[str, set[int]] = {}
        self.shows_toasts = True  # This is about the terminal that was last typed in.

    def note(self, report: Json) -> None:
        from socket import gethostname

        # Another machine's process ids and environment mean nothing here.
        if report["machine"] == gethostname():
            self._known[report["pid"]] = Terminal(report["pid"], report["sessionID"], report["env"])

    def typing_in(self, session: str) -> Terminal | None:
        """Guesses which terminal a message came from. It reports its screen up to a second late."""
        self._known = {pid: each for pid, each in self._known.items() if _alive(pid)}
        if self._program and all(each.session != session for each in self._known.values()):
            self._find_plain_ones()
        ranked = sorted(
            self._known.values(), key=lambda t: (t.session == session, t.subcommand, not t.session)
        )
        self.shows_toasts = not (ranked and ranked[-1].subcommand)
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

    def _find_plain_ones(self) -> None:
        from ralph_loop.system import identity

        for pid, words, environment in identity.instances_in(self._folder, self._program):
            subcommand = next((word for word in words[1:] if word in _PLAIN), "")
            if subcommand and not any(w.startswith(("--standalone", "--server")) for w in words):
                self._known.setdefault(pid, Terminal(pid, "", environment, subcommand))


def adopt(environment: dict[str, str]) -> None:
    """Makes it this process's own, for finding the user's settings, records and programs."""
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


def _alive(pid: int) -> bool:
    from ralph_loop.system import identity

    return identity.exists(pid)
