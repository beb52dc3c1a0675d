"""Agents' command-line programs: how each is called, and how its output is read."""

import codecs
import json
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from ralph_loop import prompts
from ralph_loop.core import reported
from ralph_loop.core.state import ToolCalls, Usage
from ralph_loop.core.text import fence_after
from ralph_loop.system import files
from ralph_loop.system.sandbox import Confinement

MAX_LINE_BYTES = 4 << 20
REPLY_CHARS = 256 << 10
MAX_DENIALS = 20

# No shell reads a second command, a redirection or a substitution in these.
_ARGUMENTS = re.compile(
    r"""(?: +(?:[\w@%+=:,./*?~\[\]-]|'[^'\n]*'|"[^"\n$`\\]*")+)*(?: +2>&1)? *"""
)

# Reading an event in an unexpected format raises one of these.
FORMAT_ERRORS = (LookupError, TypeError, AttributeError, ValueError, RecursionError)

Json = dict[str, Any]


class Start(Protocol):
    """The project as it was when the loop began. Only this may configure a read-only call."""

    root: str
    folders: list[str]  # These lead from the root, which is "", down to the worker's folder.

    def read(self, path: str) -> str | None:
        """Returns the text that a file had, or None if there was no such file."""

    def require_unchanged(self, commands: Iterable[str]) -> None:
        """Raises if one of these commands names a project file that has changed since."""


class Job(NamedTuple):
    """One call of an agent."""

    prompt: str
    scratch: str  # This folder takes any files that the call needs.
    model: str | None = None
    read_only: bool = False
    yolo: bool = False
    arguments: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()  # It may run these commands without asking.
    conversation: str = ""  # If set, this conversation is resumed.
    counted: Usage = Usage()  # That conversation has spent this much already.
    cost_left: float | None = None
    start: Start | None = None  # A loop sets this for its read-only calls.
    continues: bool = False  # A later call may resume this one's conversation.
    iteration: int = 0
    confinement: Confinement | None = None  # The agent's program runs in it.
    sandbox: Confinement | None = None  # The agent's own sandbox is to enforce this, if it can.
    exact_checks: bool = False  # It may add no argument to a check.
    programs: str = ""  # This folder comes first on its PATH.
    profile: tuple[str, ...] = ()  # These options set up the agent's own sandbox.

    @property
    def confined(self) -> bool:
        return bool(self.confinement and self.confinement.bubblewrap)

    def allows(self, command: str) -> bool:
        """Says whether a command is a check, perhaps with further plain arguments."""
        rests = (command.removeprefix(each) for each in self.checks if command.startswith(each))
        return (
            command in self.checks if self.exact_checks else any(map(_ARGUMENTS.fullmatch, rests))
        )

    def option(self, flag: str, value: object) -> list[str]:
        return [flag, str(value)] if value else []

    def write(self, name: str, content: str) -> str:
        path = os.path.join(self.scratch, name)
        files.replace_text(path, content, durable=False)  # This follows no link that an agent left.
        return path


class Invocation(NamedTuple):
    command: list[str]
    stdin: str
    variables: dict[str, str] | None = None
    folder: str = ""  # If set, the program starts here instead of in the project.
    ahead: bool = False  # It does nothing until its stdin ends, so it may be started a turn early.


def apart(job: Job, command: list[str]) -> Invocation:
    """Starts a read-only call in an empty folder, so that it finds no project to configure it."""
    if not (job.read_only and job.start):
        return Invocation(command, job.prompt)
    folder = os.path.join(job.scratch, "empty")
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder)
    where = prompts.render("elsewhere", root=job.start.root)
    return Invocation(command, f"{where}\n\n{job.prompt}", folder=folder)


class Text:
    """A reply that arrives in pieces. Of a very long one only the end is kept."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self._fence = ""  # Dropped text left this code fence open, so the rest is still code.

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self._length += len(piece)
        if self._length > 2 * REPLY_CHARS:
            text = "".join(self._pieces)
            cut = text.find("\n", len(text) - REPLY_CHARS) + 1 or len(text) - REPLY_CHARS
            if "```" in text or "~~~" in text:
                for line in text[:cut].split("\n"):
                    self._fence = fence_after(line, self._fence)
            self._pieces, self._length = [text[cut:]], len(text) - cut

    def __str__(self) -> str:
        return (f"{self._fence}\n" if self._fence else "") + "".join(self._pieces)


class Reader(ABC):
    """Parses one call's standard output as it arrives, and keeps only the results."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.reply = ""
        self.finished = False  # The final result has arrived.
        self.error: str | None = None
        self.hopeless = False  # The call cannot succeed, so it is ended at once.
        self.conversation = ""
        self.usage: Usage | None = None  # This counts this call alone, so far.
        self.model = ""  # Set it as soon as it is known. It prices a usage that names none.
        self.tools = ToolCalls()
        self.more_to_come = False  # Its last model call asked for a tool.
        self.context_tokens = 0
        self.activity = ""
        self.retrying = ""  # The agent itself is waiting to try again after this error.
        self.denials: list[str] = []  # Its permissions refused these tool calls.

    @abstractmethod
    def feed(self, chunk: bytes) -> None: ...

    @abstractmethod
    def close(self, status: int | None) -> None:
        """Handles the end of the output. `status` is None if we ended the program."""

    def begin(self, folder: str) -> None:
        """Prepares for a program that is about to start in `folder`."""
        return

    def more_input(self) -> bytes | None:
        """Returns what to add to the program's stdin now, or None to close it."""
        return None

    def use(self, tool: str, arguments: object) -> None:
        """Notes a tool call, once. What was said before it is not the final reply."""
        self.activity, self.reply = reported.tool_call(tool, arguments), ""
        self.tools = self.tools.plus(self.activity)

    def deny(self, tool: str, arguments: object = None) -> None:
        if len(self.denials) < MAX_DENIALS:
            self.denials.append(reported.tool_call(tool, arguments))

    @property
    def denied(self) -> str:
        return self.denials[0] if self.denials else ""


class PlainReader(Reader):
    """Takes all of standard output as the reply."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.text = Text()
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")

    def feed(self, chunk: bytes) -> None:
        piece = self._decoder.decode(chunk)
        self.text.add(piece)
        self.activity = piece[-200:].strip().rpartition("\n")[2] or self.activity

    def close(self, status: int | None) -> None:
        self.reply = str(self.text)
        if status:
            self.error = self.reply.replace(self.job.prompt, "")
        if status is not None:
            self.finished = not status


class JsonReader(Reader):
    """Reads standard output as JSON Lines."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.noise = ""  # This is the end of the output that was not JSON.
        self._line = bytearray()

    @abstractmethod
    def take(self, event: Json) -> None:
        """Handles one event. Any odd field may raise, so note a failure before its details."""

    def forget_reply(self) -> None:
        self.reply = ""

    def feed(self, chunk: bytes) -> None:
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            self._line += line
            self._take_line()
        if len(self._line) <= MAX_LINE_BYTES:
            self._line += rest

    def close(self, status: int | None) -> None:
        self._take_line()
        if not self.error and (status or not self.finished):
            self.error = self.noise or (self.reply if self.finished else "")

    def _take_line(self) -> None:
        line, self._line = self._line, bytearray()
        if len(line) > MAX_LINE_BYTES:
            self.forget_reply()  # This line may have held the reply, so an earlier one is stale.
            return
        text = line.decode(errors="replace")
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            self.noise = f"{self.noise}\n{text}"[-4000:].strip()
            return
        with suppress(*FORMAT_ERRORS):  # An event in an unknown format is skipped.
            self.take(event)


class Agent(Protocol):
    name: str
    program: str
    reports_cost: bool

    def invoke(self, job: Job) -> Invocation: ...

    def reader(self, job: Job) -> Reader: ...


def all_agents() -> dict[str, Agent]:
    from ralph_loop.plugins import parts

    return parts("agents")
