"""Finds the system's Unix sockets. A read-only mount does not stop a program from using one."""

import glob
import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress

from ralph_loop.system import files

# Any other socket may act with the user's rights, as Docker's and the SSH agent's do.
_OPEN = re.compile(
    r"sql|postgres|maria|mongo|redis|valkey|memcache|database|(?:\b|_)db(?:\b|_)|nscd|/sss/"
    r"|systemd/(?:resolve|userdb|journal)/",
    re.IGNORECASE,
)
# The kernel lists no socket that was mounted into a container.
_MOUNTED = ("/run/*.sock", "/run/*/*.sock", "/run/dbus/*", "/tmp/.s.PGSQL.*")
_NEVER = re.compile(r"SSH_AUTH_SOCK|\w*(?:DOCKER|CONTAINER)\w*|DBUS\w+|TMUX")


def find(environment: Mapping[str, str]) -> dict[str, bool]:
    """Maps each socket that exists to whether a confined program may use it."""
    listed = re.findall(r" (/.*)", files.read_or_empty("/proc/net/unix"))
    found = {path: _is_open(path) for path in listed}
    found |= {path: _is_open(path) for pattern in _MOUNTED for path in glob.glob(pattern)}
    for name, value in environment.items():
        never = _NEVER.fullmatch(name)
        if never or _OPEN.search(name):
            found |= dict.fromkeys(re.findall(r"/[^/,;?&][^,;?&]*", value), not never)
    return {os.path.realpath(path): found[path] for path in found if _is_socket(path)}


def _is_open(path: str) -> bool:
    """Goes by the last two names, since a folder further up says nothing of the server."""
    return bool(_OPEN.search("/".join(path.split("/")[-3 if path[:5] == "/run/" else -2 :])))


def _is_socket(path: str) -> bool:
    with suppress(OSError, ValueError):  # It is gone, or out of this user's reach.
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False
