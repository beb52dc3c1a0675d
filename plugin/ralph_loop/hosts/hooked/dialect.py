"""Defines a dialect: all that differs between hosts with hooks."""

import json
import os
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from ralph_loop.config import manifest
from ralph_loop.core.settings import Strategy
from ralph_loop.core.state import Usage
from ralph_loop.system import files

Json = dict[str, Any]
Files = dict[str, str]  # This maps paths to their text.

PROMPT, STOP, ERROR, PERMISSION = "prompt", "stop", "error", "permission"

# A script's path would not do: Python exits 2 if it is missing, and a host reads that as "block".
HOOK_CODE = "from ralph_loop.hook import main; main()"


class HookCall(NamedTuple):
    """One hook call, in the same form for every host."""

    conversation: str
    folder: str
    transcript: str
    text: str | None  # This is the prompt, reply or error, or None if only the transcript has it.
    turn: str = ""  # It stays the same from a typed prompt until the host is idle again.
    model: str = ""
    by_machine: bool = False
    background: tuple[str, ...] = ()  # These tasks will wake the agent when they end.
    subagents: bool = False  # Some of those tasks are agents, whose work is still to come.
    successor: str = ""  # The conversation has this id once its context is cleared.


class TranscriptUpdate:
    """Collects what has happened in a transcript since we last read it."""

    def __init__(self) -> None:
        self.usage: dict[str, Usage] = {}  # Each model call has an entry.
        self.reply = ""
        self.model = ""
        self.used_tool = False
        self.in_tool = False
        self.current = True  # The transcript reaches up to this hook call.
        self.planning = False
        self.cancel_queued = False
        self.interruption = ""
        self.tool_calls: dict[str, str] = {}  # Each is described, under its id.
        self.denied: list[str] = []
        self.subagents: list[str] = []  # These are the transcripts of those that it started.


class Answer(NamedTuple):
    message: str = ""  # The user sees this.
    prompt: str = ""  # The model sees this.
    fresh: bool = False
    withhold: bool = False  # The typed prompt must not reach the model.


class Dialect(ABC):
    name: str
    title: str
    home_variable: str  # This environment variable moves the host's user folder.
    markers: tuple[bytes, ...]  # A transcript line without any of these is not parsed.
    answered_marker: bytes  # The transcript gets this once a permission dialog is answered.
    while_verifying: ClassVar[Json] = {}  # These fields of the stop hook are shown as it runs.
    prefix = "/"
    strategies: tuple[Strategy, ...] = (Strategy.CONTINUE,)
    prompt_bytes = 9000  # A longer prompt is passed in a file.
    continuations = 0  # The host allows this many in a row, or any number if it is 0.
    tools_reset_continuations = False
    queues_continuations = False  # A typed prompt can then get in ahead of one.
    transcript_lags = False  # Such a transcript says when it has caught up.
    needs_trusted_folder = False
    settings_have_comments = False
    hides_plan_mode = False  # Then `in_plan_mode` can be wrong, and the model is asked too.
    limits_note = ""
    settings_base: ClassVar[Json] = {}

    @property
    def events(self) -> dict[str, str]:
        """Maps each of the host's events to PROMPT, STOP, ERROR or PERMISSION."""
        return dict(manifest.load()["hosts"][self.name]["events"])

    @abstractmethod
    def parse(self, payload: Json) -> HookCall | None:
        """Returns None for a call that does not concern us, such as a subagent's."""

    @abstractmethod
    def scan(self, entry: Json, update: TranscriptUpdate, payload: Json) -> None:
        """Adds one line of the transcript to `update`."""

    @abstractmethod
    def asked_for(self, payload: Json, update: TranscriptUpdate) -> str:
        """Describes the tool call that a dialog asks about. Empty for any other notification."""

    def progress(self, step: str, loop_id: str) -> list[Json]:
        """Returns what shows a step at once, while the hook goes on. Few hosts have a way."""
        return []

    def reply(self, event: str, answer: Answer) -> list[Json]:
        if answer.withhold:
            return [{"decision": "block", "reason": answer.message}]
        if answer.prompt and self.events[event] == STOP:
            shown = with_context(event, Answer(answer.message))
            return [shown | {"decision": "block", "reason": answer.prompt}]
        return [with_context(event, answer)]

    def in_plan_mode(self, payload: Json, call: HookCall) -> bool:
        return payload.get("permission_mode") == "plan"

    @property
    def plan_mode_note(self) -> str:
        return f"{self.title} is in plan mode, where the agent can change nothing."

    def oracle_problem(self, host_pid: int) -> str | None:
        """Says why this host's program could not be the oracle when started from a hook."""
        return None

    def subagent_folder(self, call: HookCall) -> str:
        """Returns the folder with the transcripts of this conversation's subagents, if one has."""
        return ""

    def subagent_transcripts(self, call: HookCall) -> list[str]:
        found = os.walk(self.subagent_folder(call)) if call.transcript else ()
        paths = (os.path.join(folder, name) for folder, _, names in found for name in names)
        return [path for path in paths if path.endswith(".jsonl")]

    def readable_folder(self, call: HookCall) -> str | None:
        """Returns a folder that the agent may read without asking, if the records are not one."""
        return None

    # The rest is for installation, where `project` is None for the user's own settings.

    def folder(self, project: str | None) -> str:
        """Returns the folder that holds the host's settings."""
        if project:
            return os.path.join(project, f".{self.name}")
        return os.environ.get(self.home_variable) or os.path.expanduser(f"~/.{self.name}")

    @abstractmethod
    def settings_file(self, project: str | None) -> str: ...

    @abstractmethod
    def command_files(self, project: str | None, name: str, about: str, body: str) -> Files:
        """Returns a command's files. In `body`, $ARGUMENTS stands for what is typed after it."""

    def settings_in_force(self, project: str) -> list[str]:
        return [self.settings_file(None), self.settings_file(project)]

    def has_hooks(self, project: str | None) -> bool:
        return HOOK_CODE in files.read_or_empty(self.settings_file(project))

    def hook_entry(self, fields: Json, words: list[str], project: str | None) -> Json:
        return {"hooks": [fields | {"command": shell_line(words)}]}

    def manual_steps(self, project: str | None) -> str:
        if project and self.needs_trusted_folder:
            return f"{self.title} runs a project's hooks only in a folder that you trust."
        return ""

    def conflict(self, project: str) -> tuple[str, str] | None:
        """Describes another plugin that has our commands' names, and the fix."""
        return None


def with_context(event: str, answer: Answer) -> Json:
    context = {"hookEventName": event, "additionalContext": answer.prompt}
    fields = {"systemMessage": answer.message, "hookSpecificOutput": answer.prompt and context}
    return {key: value for key, value in fields.items() if value}


def shell_line(words: list[str]) -> str:
    import shlex

    return shlex.join(words)


def with_front_matter(body: str, **fields: object) -> str:
    lines = (f"{key.replace('_', '-')}: {json.dumps(value)}\n" for key, value in fields.items())
    return f"---\n{''.join(lines)}---\n{body}\n"
