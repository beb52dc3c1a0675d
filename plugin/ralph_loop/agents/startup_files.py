"""Notices a change to the files that an agent may read only once, when its process starts.

One list serves all agents, since they read each other's. A name too many only costs a restart.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ralph_loop.system import files, processes

Stamp = dict[str, tuple[int, ...]]

_FILES = (
    "AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", ".env",
    ".mcp.json", "opencode.json", "opencode.jsonc",
)  # fmt: skip
_FOLDERS = (".agents", ".claude", ".codex", ".copilot", ".gemini", ".github", ".opencode")
_VARIABLES = (
    "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR",
    "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME",
)  # fmt: skip
# Those folders also hold conversations and caches, which change at every turn.
_IN_FOLDER = re.compile(
    r".*\.md|\.env|.*config\.toml|(?:settings|opencode|mcp|hooks|trustedFolders).*\.jsonc?"
    r"|(?:agent|command|extension|hook|instruction|mode|output-style|plugin|rule|skill|tool)s?"
    r"|copilot|policies"
)
_IMPORT = re.compile(r"(?<!\S)@([\w~./-]*\w)")
# Settings name prompts, plugins and servers. Any of their strings may be such a file.
_NAMED = re.compile(r"""(?:["'](?:file://)?|\{file:)([^"'{}\n\0*]{0,500}[./][\w-]+)(?=["'}])""")
_SETTINGS = (".json", ".jsonc", ".toml")
_DEPTH = 3


def stamp(folder: str, others: Iterable[str]) -> Stamp:
    """Describes the files for an agent in `folder`, and the `others` that it was given."""
    environment = processes.environment()
    named = tuple(environment.get(name, "") for name in _VARIABLES)
    main, folders, repositories = map(_existing, _places(folder, os.path.expanduser("~"), *named))
    main += (path for each in folders for path in _list(each) if _is_read(path))
    main += map(_head, repositories)  # Claude Code is slow to see that the branch has changed.
    found: Stamp = {}
    for path in main:
        # Below its top, a folder of plugins holds their caches and data.
        _add(found, path, 1 if os.path.basename(path).startswith("plugin") else _DEPTH)
    for path in others:
        _add(found, os.path.join(folder, path), None)
    importing = [path for path in main if path in found and path.endswith((".md", *_SETTINGS))]
    while importing:
        for path in _named_in(importing.pop(), folder):
            if path not in found and os.path.isfile(path):
                _add(found, path, 0)
                importing += [path] * path.endswith(".md")
    return found


def _named_in(source: str, folder: str) -> Iterator[str]:
    is_settings, beside = source.endswith(_SETTINGS), os.path.dirname(source)
    for name in (_NAMED if is_settings else _IMPORT).findall(files.read_or_empty(source)):
        for base in {beside, folder} if is_settings else [beside]:
            yield os.path.normpath(os.path.join(base, os.path.expanduser(name)))


@lru_cache(maxsize=16)
def _places(
    folder: str, home: str, gemini_home: str, config_home: str, file: str, *folders: str
) -> tuple[list[str], ...]:
    """Returns where there may be files, agents' folders and repositories."""
    bases = {folder, *map(str, Path(folder).parents), home, gemini_home or home}
    files, own, git = (
        [os.path.join(base, name) for base in bases for name in names]
        for names in (_FILES, _FOLDERS, [".git"])
    )
    opencode = os.path.join(config_home or f"{home}/.config", "opencode")
    return [*files, file], [*own, *folders, opencode], git


def _existing(paths: list[str]) -> list[str]:
    return [path for path in paths if os.access(path, os.F_OK)]


def _head(git: str) -> str:
    link = files.read_or_empty(git).removeprefix("gitdir:").strip()
    return os.path.join(os.path.dirname(git), link or git, "HEAD")


def _is_read(path: str) -> bool:
    return bool(_IN_FOLDER.fullmatch(os.path.basename(path)))


def _list(folder: str) -> Iterator[str]:
    with suppress(OSError):  # It is no folder, or may not be read.
        yield from (os.path.join(folder, name) for name in os.listdir(folder))


def _add(found: Stamp, path: str, depth: int | None) -> None:
    """Notes the files down to `depth`. With none, a folder is noted itself."""
    with suppress(OSError, ValueError):  # It is absent, or is no path at all.
        info = os.stat(path)
        if not stat.S_ISDIR(info.st_mode):
            found[path] = info.st_ino, info.st_size, info.st_mtime_ns
        elif depth is None:
            found[path] = (info.st_ino,)
        elif depth:
            for each in _list(path):
                _add(found, each, depth - 1)
