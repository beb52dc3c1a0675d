"""Finds the programs that we run with the user's full rights."""

import os
from collections.abc import Mapping

from ralph_loop.system import shells


def find(name: str, environment: Mapping[str, str] = os.environ) -> str | None:
    """Searches PATH, but for the folders in which a project's code could plant a program."""
    for folder in filter(os.path.isabs, environment.get("PATH", os.defpath).split(os.pathsep)):
        path = os.path.join(folder, name if shells.IS_POSIX else f"{name}.exe")
        if os.access(path, os.X_OK) and os.path.isfile(path) and not _is_a_projects(folder):
            return path
    return None


def _is_a_projects(folder: str) -> bool:
    """Says whether a work tree around the current folder holds `folder`, or it is for packages."""
    if "node_modules" in folder or os.path.exists(os.path.join(folder, os.pardir, "pyvenv.cfg")):
        return True
    try:
        shared = os.path.commonpath([os.getcwd(), os.path.realpath(folder)])
    except (OSError, ValueError):  # The current folder is gone, or on another drive.
        return False
    outside = (os.path.realpath(os.path.expanduser("~")), os.path.dirname(shared))
    return shared not in outside and os.path.lexists(os.path.join(shared, ".git"))
