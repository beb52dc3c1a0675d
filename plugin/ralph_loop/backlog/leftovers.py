"""Files in a worktree that no commit will hold. A task must not pass its checks by them."""

import os
import shutil

from ralph_loop.git import runner
from ralph_loop.git.checkpoints import Snapshot
from ralph_loop.git.repository import Paths, Repository
from ralph_loop.system import files
from ralph_loop.verify.guard import kinds


def find(worktree: Repository, snapshot: Snapshot, set_up: Paths) -> tuple[list[str], list[str]]:
    """The ignored files that the agent made, and those of --setup's that it changed."""
    made = (path for path in worktree.ignored() if path not in set_up)
    made = (
        path for path in made if not (kinds.is_cache_or_dependency(path) or kinds.is_built(path))
    )
    changed = (path for path in snapshot.changed_files() if path in set_up)
    there = (path for path in changed if os.path.isfile(os.path.join(worktree.root, path)))
    return [path.rstrip("/") for path in made], [
        p for p in there if not kinds.is_cache_or_dependency(p)
    ]


def put_aside(root: str, made: list[str], changed: list[str], snapshot: Snapshot) -> None:
    """Leaves the worktree as a new one would be, with the task's commit."""
    os.makedirs(_aside(root), exist_ok=True)
    for number, path in enumerate([*made, *changed]):
        os.replace(os.path.join(root, path), os.path.join(_aside(root), str(number)))
    snapshot.git.start("checkout-index", "-z", "--stdin").communicate(runner.join(changed))


def put_back(root: str, paths: tuple[str, ...]) -> None:
    """Can be repeated, and follows a `put_aside` that was cut short."""
    for number, path in enumerate(paths):
        kept, place = os.path.join(_aside(root), str(number)), os.path.join(root, path)
        if os.path.lexists(kept):
            if os.path.isdir(place) and not os.path.islink(place):
                shutil.rmtree(place)  # the checks made it anew
            files.remove_if_exists(place)
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.replace(kept, place)
    shutil.rmtree(_aside(root), ignore_errors=True)


def _aside(root: str) -> str:
    return f"{root}.aside"
