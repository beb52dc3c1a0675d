"""Asks the `opencode` program for what a call's own output leaves out."""

import json
import os
import re
import shutil
from functools import lru_cache

from ralph_loop.agents import Json
from ralph_loop.core.errors import RalphError
from ralph_loop.system import processes

TITLE = "ralph-loop"  # Each headless conversation has this title.
SECONDS = 60

# With a plugin present, version 1 waits for a download that ours do not need. Offline, its retries
# would take over a minute.
QUICK_START = {"npm_config_fetch_retries": "0"}


def is_version_2(program: str) -> bool:
    """Both versions have the same command, which an upgrade may replace during a loop."""
    path = shutil.which(program)
    return path is not None and _major(path, os.stat(path).st_ctime_ns) >= 2


def export(program: str, session: str) -> Json:
    """Returns the facts of a conversation in version 1, with its tokens and cost."""
    result = processes.run([shutil.which(program) or program, "export", session], os.sep, SECONDS)
    # An export can be long, and its facts come first.
    text = result.stdout.decode(errors="replace")
    return dict(json.JSONDecoder().raw_decode(text, text.index("{", text.index("{") + 1))[0])


@lru_cache(maxsize=4)
def _major(path: str, changed: int) -> int:
    result = processes.run([path, "--version"], os.sep, SECONDS)
    if result.stopped_for:
        raise RalphError(f"`opencode --version` {result.stopped_for}.")
    match = re.search(rb"(\d+)\.\d+\.\d+", result.stdout)
    return int(match[1]) if match else 1
