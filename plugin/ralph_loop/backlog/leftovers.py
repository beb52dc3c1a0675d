"""Finds the files in a worktree that no commit will hold, so that checks can run without them."""

import os
import shutil

from ralph_loop.git import restore
from ralph_loop.git.repository import PathSet, Repository
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import files
from ralph_loop.verify.guard import kinds


def find(worktree: Repository, history: FileHistory, setup: PathSet) -> tuple[list[str], list[str]]:
    """Lists the ignored files that the agent made, and the files from --setup that it changed."""
    ignored = (path for path in worktree.ignored() if path not in setup)
    made = [p for p in ignored if not (kinds.is_cache_or_dependency(p) or kinds.is_built(p))]
    changed = (path for path in history.changed_files() if path in setup)
    present = (path for path in changed if os.path.isfile(os.path.join(worktree.root, path)))
    edited = [path for path in present if not kinds.is_cache_or_dependency(path)]
    return [path.rstrip("/") for path in made], edited


def put_aside(made: list[str], changed: list[str], history: FileHistory) -> None:
    """Leaves the worktree as a new one would be, with the task's commit."""
    os.makedirs(aside := _aside(history.root), exist_ok=True)
    for number, path in enumerate([*made, *changed]):
        os.replace(os.path.join(history.root, path), os.path.join(aside, str(number)))
    restore.write_files(history.checkpoints, history.start, changed, history.root)


def put_back(root: str, paths: tuple[str, ...]) -> None:
    """Undoes `put_aside`, even one that was cut short. It can be repeated."""
    for number, path in enumerate(paths):
        kept, place = os.path.join(_aside(root), str(number)), os.path.join(root, path)
        if os.path.lexists(kept):
            if os.path.isdir(place) and not os.path.islink(place):
                shutil.rmtree(place)  # The checks made it anew.
            files.remove_if_exists(place)
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.replace(kept, place)
    shutil.rmtree(_aside(root), ignore_errors=True)


def _aside(root: str) -> str:
    return f"{root}.aside"
