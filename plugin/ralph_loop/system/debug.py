"""Turns an error into one line for the user, and keeps the details of a bug in a log."""

import os
import sys
import time

from ralph_loop.core.errors import RalphError
from ralph_loop.core.text import headline
from ralph_loop.system import files, paths

KEPT_LOGS = 20


def explain(error: Exception) -> str:
    if isinstance(error, RalphError | OSError):
        return str(error)
    # The `repr` of some errors holds a whole file.
    return f"Unexpected {type(error).__name__}: {headline(str(error), 300)} ({log(error)})"


def log(error: BaseException) -> str:
    """Writes the traceback and the versions to a new file. Returns a phrase that says where."""
    import platform
    import traceback
    from importlib import metadata

    versions = sorted({f"{each.name} {each.version}" for each in metadata.distributions()})
    lines = [
        f"Command: {' '.join(sys.argv[1:2])}",  # The other arguments may hold private text.
        f"Python {platform.python_version()} on {platform.platform()}",
        f"Packages: {', '.join(versions)}",
        "",
        "".join(traceback.format_exception(error)),
    ]
    try:
        folder = files.private_folder("logs")
        path = os.path.join(folder, f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.log")
        files.replace_text(path, "\n".join(lines).encode(errors="replace").decode(), durable=False)
        logs = sorted(name for name in os.listdir(folder) if name.endswith(".log"))
        for name in logs[:-KEPT_LOGS]:
            files.remove_if_exists(os.path.join(folder, name))
    except (OSError, RalphError):
        return f"no log could be written in {paths.records()}"
    return f"details in {path}"
