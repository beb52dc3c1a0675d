"""Watches the user's branch and checkout while tasks run in worktrees."""

import time

from ralph_loop.backlog.control import Control
from ralph_loop.backlog.errors import StopRun
from ralph_loop.core.state import Status
from ralph_loop.git import moves, refs
from ralph_loop.git.repository import Repository
from ralph_loop.runtime import headless, notices
from ralph_loop.system import clock

BRIEF_SECONDS = 1  # An editor's own git commands are over by then.
WAIT_SECONDS = 600


def moved_from_afar(repository: Repository, branch: str, last_seen: str, tip: str) -> str:
    """Describes a move of the branch that the checkout did not follow, if there was one."""
    old = [last_seen, *refs.visited(repository.root)][-1]
    if old in ("", tip) or not (tip and repository.stayed_behind(old, tip)):
        return ""
    if repository.position() != (tip, branch):  # The user has switched, or just moved it.
        return ""
    return (
        f"{branch} went from {old[:9]} to {tip[:9]}, but your checkout did not. An agent "
        "may have moved it from its worktree, with unverified work. To take that back and "
        f"keep your files as they are, run: git reset --soft {old[:9]}"
    )


def lost_work(repository: Repository, branch: str, last_seen: str, tip: str) -> str:
    if not last_seen or (tip and not moves.lacks_work(repository, tip, last_seen)):
        return ""
    return (
        f"{branch} no longer has the commit {last_seen[:9]}, so its history was rewritten "
        "during the run."
    )


def wait_for_user(repository: Repository, control: Control, display: headless.Display) -> None:
    """Waits while the user is in the middle of a commit, a merge or the like."""
    watch, told = clock.Stopwatch(), False
    while repository.unfinished() or repository.is_locked():
        if (waited := watch.read()) > BRIEF_SECONDS:
            if control.stop or waited > WAIT_SECONDS:
                raise StopRun(Status.NEEDS_PERSON, _unfinished_command(repository))
            if not told:
                display.show(notices.Notice("Waiting", _unfinished_command(repository)))
            told = True
        time.sleep(clock.POLL_SECONDS)


def _unfinished_command(repository: Repository) -> str:
    if command := repository.unfinished():
        return f"A {command} is in progress in your checkout. Finish it, or abort it."
    return (
        "A git command is at work in your checkout. Let it finish. If none is running, "
        f"remove {repository.git_dir}/index.lock"
    )
