"""The commands, keywords and hook events in `manifest.json`."""

import json
from functools import cache
from typing import Any

from ralph_loop import schemas
from ralph_loop.core.errors import RalphError
from ralph_loop.system import files, paths


@cache
def load() -> dict[str, Any]:
    return dict(json.loads(files.read_text(paths.asset("manifest.json"))))


def validate() -> None:
    if problem := schemas.problem("manifest", load()):
        raise RalphError(f"manifest.json is damaged: {problem}. Reinstall the package.")


def descriptions() -> dict[str, str]:
    """Returns each slash command's description for a host's menu: the first line of its file."""
    return {name: _text(name).partition("\n")[0] for name in load()["commands"]}


def instructions(command: str) -> str:
    """Returns a command's file after its first line, for the agent to carry out."""
    return _text(command).partition("\n")[2].strip()


def _text(command: str) -> str:
    return files.read_text(paths.asset("commands", f"{command}.md"))
