"""Reads a failure's output for signs that confinement caused it."""

import os
import re
from collections.abc import Mapping

from ralph_loop.core.text import headline
from ralph_loop.system.sandbox import places, sockets

_REFUSALS = [r"Read-only file system", r"\bEROFS\b", r'"no new privileges" flag']
_FAILURE = re.compile(
    r"(?i)no such file|not found|ENOENT|refused|denied|cannot|can't|could not|unable|failed|error"
)
# These tools do not name the file or the socket that they missed.
_UNNAMED = {
    "docker": r"Docker (?:daemon|environment|API)|DockerException|container runtime",
    "podman": r"connect to Podman",
    ".ssh": r"denied \(publickey|Host key verification failed|your authentication agent",
    ".aws": r"Unable to locate credentials|Could not load credentials",
    "gh": r"gh auth login",
}


def find(output: str, environment: Mapping[str, str]) -> str:
    """Returns the first line that names something which exists, but is out of reach."""
    closed = [path for path, is_open in sockets.find(environment).items() if not is_open]
    ours = places.ours()
    unreachable = [*closed, *(path for path in places.hidden(environment) if path not in ours)]
    names = {os.path.basename(path).removesuffix(".sock") for path in unreachable}
    refusal = re.compile("|".join([*_REFUSALS, *(_UNNAMED[n] for n in names & _UNNAMED.keys())]))
    home, written = places.home(environment), environment.get("HOME", "~")
    spellings = {path.replace(home, each) for path in unreachable for each in (home, written, "~")}
    for line in output.split("\n"):
        named = _FAILURE.search(line) and any(path in line for path in spellings)
        if named or refusal.search(line):
            return headline(line, 200)
    return ""
