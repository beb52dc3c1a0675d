"""Refuses the commands in a project's files until the user has approved them."""

import json

from ralph_loop.config.options import OPTIONS, Kind
from ralph_loop.core.errors import Refusal
from ralph_loop.core.fallback import is_acp
from ralph_loop.core.settings import NO_CHECK
from ralph_loop.store import approvals
from ralph_loop.store.approvals import Approval

Command = tuple[str, str]  # It is an option, and the text that would run.


class Untrusted(Refusal):
    def __init__(self, project: str, commands: list[Command]) -> None:
        super().__init__(
            f"This project's files name commands that you have not approved:\n{show(commands)}\n"
            f"If they are safe, run `ralph-loop trust` in the same folder and start again."
        )
        self.project = project
        self.commands = commands


def commands_in(values: dict[str, object]) -> list[Command]:
    return [
        (name, "true" if OPTIONS[name].kind is Kind.SWITCH else str(text).strip())
        for name, value in values.items()
        if name in OPTIONS and value
        for text in (value if isinstance(value, list | tuple) else [value])
        if OPTIONS[name].needs_approval or is_acp(str(text))
        if (name, str(text).lower()) != ("check", NO_CHECK)
    ]


def show(commands: list[Command]) -> str:
    # As JSON strings, so that no line break or control character can hide a part.
    return "\n".join(f"  {name} = {json.dumps(text)}" for name, text in commands)


def unapproved(project: str, commands: list[Command]) -> list[Command]:
    return [each for each in commands if not approvals.exists(Approval(project, *each))]


def require(project: str, commands: list[Command]) -> None:
    if missing := unapproved(project, commands):
        raise Untrusted(project, missing)


def approve(project: str, commands: list[Command]) -> None:
    for command in commands:
        approvals.add(Approval(project, *command))
