"""Finds out, before any model call, whether the checks fail only because of the worktree."""

import threading

from ralph_loop.core.loop import Loop
from ralph_loop.core.results import CheckRun, Result
from ralph_loop.core.settings import Settings
from ralph_loop.git.repository import Repository
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import cancel, files
from ralph_loop.verify import running


class Trial:
    """The first task's baseline is the run in a new worktree. Only a failure costs another."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._problem: str | None = None

    def problem(self, loop: Loop, settings: Settings, repository: Repository) -> str:
        with cancel.holding(self._lock):
            if self._problem is None:
                self._problem = _compare(loop, settings, repository)
            return self._problem


def _compare(loop: Loop, settings: Settings, repository: Repository) -> str:
    baselines = [CheckRuns(loop).baseline(command) for command in loop.settings.check]
    if not (failed := [at for at, run in enumerate(baselines) if run and run.problem]):
        return ""
    task = loop.backlog._replace(worktree="", environment={})
    in_checkout, before = loop._replace(backlog=task), repository.uncommitted()
    edited = bool(set(before.tracked).difference(task.bookkeeping))
    try:
        for command, there in zip(settings.check[: failed[-1] + 1], baselines, strict=False):
            here = running.Check(in_checkout, command, "trial in your checkout").run()
            if there and there.problem and _goes_better(here, there, edited):
                return _report(there, edited)
    finally:
        new = set(repository.uncommitted().untracked).difference(before.untracked)
        files.remove_below(repository.root, new.intersection(FileHistory(loop).ever_written()))
    return ""


def _goes_better(here: CheckRun, there: CheckRun, edited: bool) -> bool:
    """A check can fail in both places, and in the worktree for more than the backlog's sake."""
    only_here = set(here.having(Result.PASSED)).difference(there.having(Result.PASSED))
    return not here.problem or (bool(only_here) and not edited)


def _report(run: CheckRun, edited: bool) -> str:
    hint = " A worktree lacks your uncommitted changes, so committing may help." if edited else ""
    return (
        f"The checks fail in a new worktree, but not in your checkout. No model was called.\n"
        f"{running.describe(run)}\n"
        f"Add --setup CMD to make what a worktree lacks, or work with --in-place.{hint}"
    )
