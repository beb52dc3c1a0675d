"""Reads agents' own settings, for the few that an oracle keeps: its provider and its deny rules."""

import re
import tomllib
from typing import Any

from ralph_loop.agents import Json, Start
from ralph_loop.system import jsonc

_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*(?:=|:[ \t])[ \t]*(?:(["'`])(.*?)\2|([^#\r\n]*))""",
    re.MULTILINE | re.DOTALL,
)


def parse(name: str, text: str | None) -> Json:
    """Reads JSON or TOML. A file that its agent could not read either counts as empty."""
    try:
        content = (tomllib if name.endswith(".toml") else jsonc).loads(text or "")
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def at_start(start: Start | None, *names: str) -> list[tuple[str, Json]]:
    """Lists the project's settings at the start, each with its folder. A later one outranks."""
    if start is None:
        return []
    paths = ((folder, f"{folder}/{name}".lstrip("/")) for folder in start.folders for name in names)
    return [(folder, parse(path, start.read(path))) for folder, path in paths]


def get(settings: Any, kind: type, *keys: str) -> Any:
    """Returns the nested value, or an empty one if it is missing or of another kind."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, kind) else kind()


def last(layers: list[tuple[str, Json]], *keys: str) -> str:
    return next(filter(None, (get(each, str, *keys) for _, each in reversed(layers))), "")


def env_file(text: str) -> dict[str, str]:
    return {name: quoted or bare.strip() for name, _, quoted, bare in _ASSIGNMENT.findall(text)}
