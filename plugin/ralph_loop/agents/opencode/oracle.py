"""Sets up OpenCode as an oracle: it can only read, and no file of the worker's configures it."""

import json
import os
import re
import string
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import unquote

from ralph_loop import prompts
from ralph_loop.agents import Json, Start, settings
from ralph_loop.agents.opencode.plugins import SETTINGS
from ralph_loop.system import files, processes

AGENT = "ralph-oracle"
TOOLS = ("read", "grep", "glob")

_PATH_VARIABLES = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR")
_NO_ENV_FILES = {"*.env": "deny", "*.env.*": "deny"}

# Of a project's settings at the start, these choose the provider or limit what may be read.
_KEPT = (
    "model", "small_model", "provider", "providers", "enabled_providers", "disabled_providers",
    "permission", "permissions", "tools",
)  # fmt: skip


class Rule(NamedTuple):
    """One of OpenCode's permission rules. The last that matches a call decides."""

    tool: str
    pattern: str
    action: str


def definition() -> Json:
    reading = {"*": "allow", **_NO_ENV_FILES}
    return {
        "description": "Judges a loop's claim to be done",
        "mode": "primary",  # A subagent, even a hidden one, would be offered to the worker.
        "hidden": True,
        "prompt": prompts.render("oracle_role"),
        "permission": {"*": "deny"} | dict.fromkeys(TOOLS, "allow") | {"read": reading},
    }


def read_only(worker_rules: list[Rule]) -> list[Rule]:
    """Allows reading and searching alone, and only where the worker may do so without asking."""
    return [Rule("*", "*", "deny")] + [
        Rule(tool, rule.pattern, "allow" if rule.action == "allow" else "deny")
        for tool in TOOLS
        for rule in worker_rules
        if fnmatchcase(tool, rule.tool)
    ]


def has_project_settings(root: str, folder: str) -> bool:
    """Says whether an OpenCode that runs in `folder` takes settings or code from the project."""
    if any(_inside(root, name) for name in _PATH_VARIABLES):
        return True
    folder, names = os.path.realpath(folder), ("opencode.json", "opencode.jsonc", ".opencode")
    if any(os.path.lexists(os.path.join(folder, name)) for name in names):
        return True
    return len(folder) > len(root) and has_project_settings(root, os.path.dirname(folder))


def configure(start: Start | None, users: Json, rules: list[Rule]) -> tuple[Json, dict[str, str]]:
    """Returns the settings and the variables for an oracle in a process of its own."""
    variables = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_CONFIG_PROJECT_DISABLE": "1"}
    config: Json = {}
    if start:
        named = {name: _inside(start.root, name) for name in _PATH_VARIABLES}
        variables |= {name: "" for name, path in named.items() if path}
        paths = [f"{folder}/{name}".lstrip("/") for folder in start.folders for name in SETTINGS]
        if folder := named["OPENCODE_CONFIG_DIR"]:
            paths += [f"{folder}/{name}".removeprefix("./") for name in SETTINGS[:2]]
        for path in filter(None, [named["OPENCODE_CONFIG"], *paths]):
            config = _merged(config, _at_start(start, path))
    agent = definition() | {"permission": _permission(rules)}
    # A language server or a formatter may be a program from the project.
    ours = {"agent": {AGENT: agent}, "lsp": False, "formatter": False, "snapshot": False}
    return _merged(_merged(config, users), ours), variables


def _inside(root: str, variable: str) -> str:
    """Returns the path that the variable names, from the project's root, if it lies there."""
    value = processes.environment().get(variable)
    path = os.path.normpath(os.path.join(root, value)) if value else ""
    inside = (path + os.sep).startswith(os.path.join(root, ""))
    return os.path.relpath(path, root).replace(os.sep, "/") if inside else ""


def _at_start(start: Start, path: str) -> Json:
    content = settings.parse(path, start.read(path))
    folder = os.path.dirname(os.path.join(start.root, path))

    def anchored(match: re.Match[str]) -> str:
        file = os.path.normpath(os.path.join(folder, os.path.expanduser(match[1])))
        start.require_unchanged([f'"{file}"'])
        return f"{{file:{json.dumps(file, ensure_ascii=False)[1:-1]}}}"

    text = json.dumps({key: content[key] for key in _KEPT if key in content}, ensure_ascii=False)
    start.require_unchanged(f'"{unquote(code)}"' for code in re.findall(r'"file://([^"]+)"', text))
    return dict(json.loads(re.sub(r"\{file:([^}]+)\}", anchored, text)))


def _merged(below: Any, above: Any) -> Any:
    if isinstance(below, list) and isinstance(above, list) and above and isinstance(above[0], dict):
        return below + above  # These are version 2's permission rules.
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _merged(below.get(key), value) for key, value in above.items()}


def _permission(worker_rules: list[Rule]) -> Json:
    if not worker_rules:
        return _deny_all_but(TOOLS) | {"read": _NO_ENV_FILES}
    permission: Json = {}
    for tool, pattern, action in read_only(worker_rules):
        permission.setdefault(tool, {}).pop(pattern, None)
        permission[tool][pattern] = action
    return permission


def _deny_all_but(tools: tuple[str, ...]) -> Json:
    """Builds rules that deny each name which differs from those in `tools` at some letter.

    The last matching rule wins, so allowing `tools` would undo the user's limits on them.
    """
    letters = string.ascii_lowercase if files.IGNORES_CASE else string.ascii_letters
    starts = {tool[:length] for tool in tools for length in range(len(tool))}
    steps = {start + letter for start in starts for letter in f"{letters}{string.digits}_-"}
    departures = [f"{step}*" for step in steps - starts - set(tools)]
    return dict.fromkeys(sorted([*departures, *starts - {""}, *(f"{t}?*" for t in tools)]), "deny")
