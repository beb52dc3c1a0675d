"""Holds what all tasks of one run share."""

import threading
import time
from dataclasses import dataclass, field

from ralph_loop.backlog.control import Control
from ralph_loop.backlog.errors import StopRun
from ralph_loop.backlog.slots import Slots
from ralph_loop.backlog.trial import Trial
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core.backlog import RunOptions, Task
from ralph_loop.core.state import Status
from ralph_loop.git import moves, refs
from ralph_loop.runtime import headless, launch, notices
from ralph_loop.system import clock

BRIEF_SECONDS = 1  # An editor's own git commands are over by then.
WAIT_SECONDS = 600


@dataclass
class RunContext:
    config: launch.ResolvedConfig
    options: RunOptions
    workspace: Workspace
    control: Control
    display: headless.Display
    slots: Slots
    trial: Trial = field(default_factory=Trial)
    target: str = ""
    tip: str = ""  # This is where the target was last seen.
    audits: list[str] = field(default_factory=list)
    # This has the last loop of each task that an earlier run left undone, by the task's first line.
    earlier_loops: dict[str, str] = field(default_factory=dict)
    kept_earlier: set[str] = field(default_factory=set)  # These files' first versions are saved.
    # These are held while a task lands or resolves a conflict, and while the user's files change.
    landing_lock: threading.RLock = field(default_factory=threading.RLock)
    checkout_lock: threading.Lock = field(default_factory=threading.Lock)

    def on_target(self) -> bool:
        return self.target == self.workspace.repository.branch()

    def require_target(self) -> None:
        if not self.on_target():
            raise StopRun(
                Status.NEEDS_PERSON,
                f"The run began on the branch {self.target}, which is no longer checked out. "
                f"Nothing more is landed or rolled back. Run: git switch {self.target}",
            )

    def look_at_target(self) -> str:
        """Returns the target's newest commit. Stops the run if no work should be built on it."""
        with self.checkout_lock:
            tip = self.workspace.repository.head(self.target)
            if self.options.parallel and (why := self._moved_from_afar(tip) or self._lost(tip)):
                stop = StopRun(Status.NEEDS_PERSON, f"Nothing more is landed. {why}")
                self.control.end(stop)
                raise stop
            self.tip = tip
        return tip

    def _moved_from_afar(self, tip: str) -> str:
        repository = self.workspace.repository
        old = [self.tip, *refs.visited(repository.root)][-1]
        if old in ("", tip) or not (tip and repository.stayed_behind(old, tip)):
            return ""
        if repository.position() != (tip, self.target):  # The user has switched, or just moved it.
            return ""
        return (
            f"{self.target} went from {old[:9]} to {tip[:9]}, but your checkout did not. An agent "
            "may have moved it from its worktree, with unverified work. To take that back and "
            f"keep your files as they are, run: git reset --soft {old[:9]}"
        )

    def _lost(self, tip: str) -> str:
        if self.options.pull_requests or not (old := self.tip):
            return ""
        if tip and not moves.lacks_work(self.workspace.repository, tip, old):
            return ""
        return (
            f"{self.target} no longer has the commit {old[:9]}, so its history was rewritten "
            "during the run."
        )

    def wait_for_user(self) -> None:
        """Waits while the user is in the middle of a commit, a merge or the like."""
        repository, watch, told = self.workspace.repository, clock.Stopwatch(), False
        while self.options.parallel and (repository.unfinished() or repository.is_locked()):
            if (waited := watch.read()) > BRIEF_SECONDS:
                if self.control.stop or waited > WAIT_SECONDS:
                    raise StopRun(Status.NEEDS_PERSON, self._unfinished_command())
                if not told:
                    self.display.show(notices.Notice("Waiting", self._unfinished_command()))
                told = True
            time.sleep(clock.POLL_SECONDS)

    def _unfinished_command(self) -> str:
        repository = self.workspace.repository
        if command := repository.unfinished():
            return f"A {command} is in progress in your checkout. Finish it, or abort it."
        return (
            "A git command is at work in your checkout. Let it finish. If none is running, "
            f"remove {repository.git_dir}/index.lock"
        )

    def tasks(self) -> list[Task]:
        """Reads the task file afresh, but never that of another branch."""
        self.wait_for_user()
        with self.checkout_lock:
            self.require_target()
            return self.workspace.task_file.read().tasks
