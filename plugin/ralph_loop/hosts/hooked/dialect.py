"""What one such host must say about itself. All else is shared."""

import json
import os
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from ralph_loop.config import manifest
from ralph_loop.core.settings import Strategy
from ralph_loop.system import files

Json = dict[str, Any]

PROMPT, STOP, ERROR = "prompt", "stop", "error"

# Not a script's path: Python exits 2 for a missing script, and a host reads that as "block".
HOOK_CODE = "from ralph_loop.hook import main; main()"


class HookCall(NamedTuple):
    """One hook call, in the same shape for every host."""

    conversation: str
    folder: str
    transcript: str
    text: str | None  # the prompt, the reply or the error; None if only the transcript has it
    turn: str = ""  # the same from a typed prompt until the host is idle again
    model: str = ""
    by_machine: bool = False
    background: tuple[str, ...] = ()  # tasks whose end will wake the agent
    subagents: bool = False  # some of those are agents, whose work is still to come


class TranscriptUpdate:
    """What a transcript says has happened since we last read it."""

    def __init__(self) -> None:
        self.tokens: dict[str, int] = {}  # by model call
        self.reply = ""
        self.model = ""
        self.used_tool = False
        self.in_tool = False
        self.current = True  # it reaches up to this hook call
        self.planning = False
        self.cancel_queued = False
        self.interruption = ""


class Answer(NamedTuple):
    message: str = ""  # for the user
    prompt: str = ""  # for the model
    fresh: bool = False
    withhold: bool = False  # the typed prompt must not reach the model


class Dialect(ABC):
    name: str
    title: str
    clues: tuple[bytes, ...]  # transcript lines without any of these are not parsed
    sigil = "/"
    strategies: tuple[Strategy, ...] = (Strategy.CONTINUE,)
    prompt_bytes = 9000  # of a prompt in a hook's reply
    continuations = 0  # most in a row; 0 for any number
    tools_reset_continuations = False
    queues_continuations = False  # so that a typed prompt can get in ahead of one
    transcript_lags = False  # and says when it has caught up
    limits_note = ""
    settings_base: ClassVar[Json] = {}

    @property
    def events(self) -> dict[str, str]:
        """Which of PROMPT, STOP and ERROR each of the host's events is."""
        return dict(manifest.load()["hosts"][self.name]["events"])

    @abstractmethod
    def parse(self, payload: Json) -> HookCall | None:
        """None if it is none of our business, such as a subagent's event."""

    @abstractmethod
    def scan(self, entry: Json, update: TranscriptUpdate, payload: Json) -> None:
        """Takes one line of the transcript."""

    def reply(self, event: str, answer: Answer) -> list[Json]:
        if answer.withhold:
            return [{"decision": "block", "reason": answer.message}]
        if answer.prompt and self.events[event] == STOP:
            told = with_context(event, Answer(answer.message))
            return [told | {"decision": "block", "reason": answer.prompt}]
        return [with_context(event, answer)]

    def in_plan_mode(self, payload: Json, call: HookCall) -> bool:
        return payload.get("permission_mode") == "plan"

    def oracle_obstacle(self, host_pid: int) -> str | None:
        """Why this host's program could not be the oracle when started from a hook."""
        return None

    def readable_folder(self, call: HookCall) -> str | None:
        """Where the agent may read a file without asking, if not among the records."""
        return None

    # Installation. `project` is None for the user's own settings.

    @abstractmethod
    def settings_file(self, project: str | None) -> str: ...

    @abstractmethod
    def command_files(
        self, project: str | None, name: str, about: str, body: str
    ) -> dict[str, str]:
        """By path. In `body`, $ARGUMENTS stands for what is typed after the command."""

    def settings_in_force(self, project: str) -> list[str]:
        return [self.settings_file(None), self.settings_file(project)]

    def has_hooks(self, project: str | None) -> bool:
        return HOOK_CODE in files.read_or_empty(self.settings_file(project))

    def hook_entry(self, fields: Json, words: list[str], project: str | None) -> Json:
        return {"hooks": [fields | {"command": shell_line(words)}]}

    def still_to_do(self, project: str | None) -> str:
        return ""

    def clash(self, project: str) -> tuple[str, str] | None:
        """Something else that answers to our commands, and the mend."""
        return None


def with_context(event: str, answer: Answer) -> Json:
    context = {"hookEventName": event, "additionalContext": answer.prompt}
    fields = {"systemMessage": answer.message, "hookSpecificOutput": answer.prompt and context}
    return {key: value for key, value in fields.items() if value}


def home(variable: str, default: str) -> str:
    return os.environ.get(variable) or os.path.expanduser(f"~/{default}")


def shell_line(words: list[str]) -> str:
    import shlex

    return shlex.join(words)


def with_front_matter(body: str, **fields: object) -> str:
    lines = (f"{key.replace('_', '-')}: {json.dumps(value)}\n" for key, value in fields.items())
    return f"---\n{''.join(lines)}---\n{body}\n"
