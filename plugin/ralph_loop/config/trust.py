"""Which commands from a project's files the user has approved, by their exact text."""

import hashlib
import json
import os

from ralph_loop.config.options import OPTIONS, Kind
from ralph_loop.core.errors import Refusal
from ralph_loop.store import records
from ralph_loop.system import files, paths

FORMAT = 1

Command = tuple[str, str]  # the option, and the text that would run


class Untrusted(Refusal):
    def __init__(self, project: str, commands: list[Command]) -> None:
        super().__init__(
            f"This project's files name commands that you have not approved:\n{show(commands)}\n"
            f"If they are safe, run `ralph-loop trust` in {project} and start again."
        )
        self.project = project
        self.commands = commands


def commands_in(values: dict[str, object]) -> list[Command]:
    return [
        (name, str(text).strip())
        for name, value in values.items()
        if name in OPTIONS and OPTIONS[name].kind is Kind.COMMAND and value
        for text in (value if isinstance(value, list | tuple) else [value])
    ]


def show(commands: list[Command]) -> str:
    # As JSON strings, so that no line break or control character can hide a part.
    return "\n".join(f"  {name} = {json.dumps(text)}" for name, text in commands)


def unapproved(project: str, commands: list[Command]) -> list[Command]:
    return [command for command in commands if not os.path.exists(_approval(project, command))]


def require(project: str, commands: list[Command]) -> None:
    if missing := unapproved(project, commands):
        raise Untrusted(project, missing)


def approve(project: str, commands: list[Command]) -> None:
    records.private_folder("trust")
    for option, text in commands:
        approval = {"format": FORMAT, "project": project, "option": option, "command": text}
        files.replace_text(_approval(project, (option, text)), json.dumps(approval))


def _approval(project: str, command: Command) -> str:
    name = hashlib.sha256(json.dumps([project, *command]).encode()).hexdigest()
    return os.path.join(paths.records(), "trust", f"{name}.json")
