"""Finds the plugins outside a project that its files name. Version 1 imports them regardless."""

import glob
import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from ralph_loop.agents import Start, settings
from ralph_loop.core.errors import RalphError
from ralph_loop.system import files

SETTINGS = (
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
)
_PACKAGE = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@[\w.^~-]+)?")


def to_seal(start: Start) -> Iterator[str]:
    """Yields a part of the path of each. A package that the start named may serve the login."""
    for folder in start.folders:
        inside = glob.escape(os.path.join(start.root, folder, ".opencode"))
        yield from map(os.path.realpath, glob.glob(os.path.join(inside, "plugin*", "*")))
        for name in (f"{folder}/{name}".lstrip("/") for name in SETTINGS):
            path = os.path.join(start.root, name)
            known = list(_named(start.read(name)))
            for plugin in _named(files.read_or_empty(path)):
                if plugin.startswith(("file://", ".", "~")) or os.path.isabs(plugin):
                    file = os.path.expanduser(unquote(plugin.removeprefix("file://")))
                    yield os.path.realpath(os.path.join(os.path.dirname(path), file))
                elif plugin not in known:
                    yield os.path.join("node_modules", _package(plugin, name), "")


def _named(text: str | None) -> Iterator[str]:
    content = settings.parse("", text)
    for entry in (
        each for key in ("plugin", "plugins") for each in settings.get(content, list, key)
    ):
        named = entry.get("package") if isinstance(entry, dict) else entry
        yield str(named[0] if isinstance(named, list) and named else named)


def _package(plugin: str, file: str) -> str:
    if not (package := _PACKAGE.fullmatch(plugin)):
        raise RalphError(
            f"{file} has named the plugin {plugin} since the loop began, and OpenCode's oracle "
            "would load it. Remove it, or name another --oracle."
        )
    return package[1]
