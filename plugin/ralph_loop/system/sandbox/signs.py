"""Reads a failure's output for signs that confinement caused it."""

import os
import re
from collections.abc import Mapping
from itertools import filterfalse

from ralph_loop.core.text import headline
from ralph_loop.system.sandbox import places, sockets

# A real refusal names its file, except in Rust. One that a test makes up seldom does.
_REFUSALS = [
    r"(?i:/.*read-only file system|read-only file system.*(?:/|os error))",
    r"ReadOnlyFilesystem, message",
    r'"no new privileges" flag',
]
# git cannot replace or remove what is sealed. Tools such as husky go on after that.
_SEALED = re.compile(r"(?:config file|failed to remove|unable to unlink) .*resource busy")
_LAST_LINES, _LINE_CHARS = 3, 1000
# A traceback quotes the test's own code, and an assertion the text that it expects.
_QUOTED = re.compile(
    r"^>  |^\W*\d+ *\||^[E\s]*(?:AssertionError: |self\.)?(?:assert|expect\(|raise |throw )"
)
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
    lines = output.strip().split("\n")
    for line in filterfalse(_QUOTED.search, (line[:_LINE_CHARS] for line in lines)):
        named = _FAILURE.search(line) and any(path in line for path in spellings)
        if named or refusal.search(line):
            return headline(line, 200)
    return headline(next(filter(_SEALED.search, lines[-_LAST_LINES:]), ""), 200)
