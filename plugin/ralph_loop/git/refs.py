"""Finds a repository's git folders, and reads HEAD or a branch without the cost of a process."""

import os
import re
import zlib
from contextlib import suppress

from ralph_loop.system import files

BRANCHES = "refs/heads/"
_LOG_TAIL = 1 << 14


def git_folder(root: str) -> str:
    if os.path.isfile(link := os.path.join(root, ".git")):
        return os.path.join(root, files.read_or_empty(link).removeprefix("gitdir:").strip())
    return link


def common_folder(root: str) -> str:
    """Returns the git folder that all of a project's worktrees share, if it has one."""
    folder = _shared_folder(root)
    return os.path.realpath(folder) if os.path.isfile(f"{folder}/HEAD") else ""


def loose(root: str, name: str = "HEAD") -> tuple[str, str] | None:
    """Returns the commit of HEAD or of a branch, and the full name that holds it.

    None means that it has no plain file of its own, as when it is packed. Only git can say then.
    """
    folder = git_folder(root) if name == "HEAD" else _shared_folder(root)
    if os.path.islink(path := os.path.join(folder, name)):
        return None
    text = files.read_or_empty(path).removesuffix("\n")
    if name == "HEAD" and text.startswith(f"ref: {BRANCHES}"):
        return loose(root, text.removeprefix("ref: "))
    return (text, name) if len(text) in (40, 64) and not text.strip("0123456789abcdef") else None


def loose_tree(root: str) -> bytes | None:
    """Returns the tree of HEAD, unless only git can say, as when the commit is packed."""
    if found := loose(root):
        path = os.path.join(_shared_folder(root), "objects", found[0][:2], found[0][2:])
        with suppress(OSError, zlib.error), open(path, "rb") as file:  # git is asked instead.
            return zlib.decompress(file.read()).partition(b"\0tree ")[2].partition(b"\n")[0]
    return None


def visited(root: str, since: int = 0) -> list[str]:
    """Lists the commits that commands in this very checkout last went to, as far as git logs them.

    The newest is last. A move of its branch from another worktree is not in that log.
    `since` is an earlier `log_size`.
    """
    with suppress(OSError), open(_log(root), "rb") as file:  # It has none.
        file.seek(max(since, log_size(root) - _LOG_TAIL))
        return re.findall(r"(?m)^\w{40,64} (?!0+ )(\w{40,64}) ", os.fsdecode(file.read()))
    return []


def log_size(root: str) -> int:
    return os.path.getsize(_log(root)) if os.path.exists(_log(root)) else 0


def _log(root: str) -> str:
    return os.path.join(git_folder(root), "logs", "HEAD")


def _shared_folder(root: str) -> str:
    folder = git_folder(root)
    if os.path.isfile(os.path.join(root, ".git")):
        return os.path.join(folder, files.read_or_empty(f"{folder}/commondir").strip())
    return folder
