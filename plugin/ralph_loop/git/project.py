"""Finds the project's root folder."""

import os

from ralph_loop.core.errors import Refusal
from ralph_loop.git.runner import Git


def find(folder: str) -> str:
    return os.path.realpath(Git(folder).ask("rev-parse", "--show-toplevel") or folder)


def find_for_loop(folder: str) -> str:
    project = find(folder)
    if project in (os.path.realpath(os.path.expanduser("~")), os.path.dirname(project)):
        raise Refusal(
            f"A loop cannot take all of {project} as its project. Start it in a project's own "
            "folder; if that lies in a repository of your home folder, run `git init` there first."
        )
    return project


def subfolder(project: str, folder: str) -> str:
    """Returns where `folder` lies in its project, as git would name it."""
    relative = os.path.relpath(os.path.realpath(folder), project).replace(os.sep, "/")
    return "" if relative.partition("/")[0] in (".", "..") else relative


def is_repository(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, ".git"))
