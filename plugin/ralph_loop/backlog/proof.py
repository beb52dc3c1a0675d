"""Proves that the checks pass without the changes that no commit will hold."""

import os
from collections.abc import Callable

from ralph_loop import prompts
from ralph_loop.backlog.errors import NeedsTurn
from ralph_loop.backlog.work import Work
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import listing
from ralph_loop.git.copy import NoReplay
from ralph_loop.system import files
from ralph_loop.verify import checks
from ralph_loop.verify.guard import kinds
from ralph_loop.verify.replays import Replays
from ralph_loop.verify.watch import Watch


def require(work: Work, loop: Loop, set_up: Callable[[str], object] | None) -> None:
    """Raises NeedsTurn if the task needs those changes, and NoReplay if a copy cannot tell."""
    present = [path for path in work.extras if work.exists(path)]
    source = [path for path in present if kinds.is_source(path) and not kinds.is_in_built(path)]
    if not work.paths and (source or work.withheld):
        raise _sent_back(work, work.extras, "nothing is left to commit.")
    if not loop.settings.check:
        if set(source).difference(work.withheld, work.backup.stamps):
            why = "the commit would lack source that was written for this task."
            raise _sent_back(work, work.extras, why)
        return
    undone = [*work.extras, *work.empty_folders()]
    if undone and (failure := _failure(work, loop, undone, set_up)):
        if _failure(work, loop, [], None):
            raise NoReplay("the checks fail in any copy")
        raise _sent_back(work, undone, failure)


def describe(work: Work, paths: list[str]) -> str:
    reasons = {path: f" ({why})" for path, why in work.withheld.items()}
    reasons |= {path: " (git stores no empty folder)" for path in paths if path.endswith("/")}
    first = sorted(paths, key=lambda path: path not in reasons)
    return listing([path + reasons.get(path, "") for path in first])


def _failure(
    work: Work, loop: Loop, undone: list[str], set_up: Callable[[str], object] | None
) -> str:
    """Runs the checks in a private copy, with those paths as the task found them."""
    with Replays(loop, Watch(work.history)) as replays:
        replays.baseline()  # If it is missing, it needs a copy of its own.
    with Replays(loop, replays.watched) as replays:
        copy = replays.copy
        for folder in (f"{copy.root}/{name}" for name in undone if name.endswith("/")):
            files.remove_empty_parents(folder, copy.root)
        undone = [name for name in undone if not name.endswith("/")]
        work.put_back(undone, copy.root)
        for path in filter(os.path.lexists, (os.path.join(copy.root, name) for name in undone)):
            copy.redirect(path)
        failure = checks.run_in_order(loop, work.history, copy)[1]
        if failure and set_up:  # What it generates may depend on the work.
            set_up(copy.root)
            failure = checks.run_in_order(loop, work.history, copy)[1]
    return failure.detail if failure else ""


def _sent_back(work: Work, paths: list[str], failure: str) -> NeedsTurn:
    return NeedsTurn(prompts.render("leftovers", paths=describe(work, paths), failure=failure))
