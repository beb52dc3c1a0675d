"""Holds what all tasks of one run share."""

import threading
from dataclasses import dataclass, field

from ralph_loop.backlog.control import Control
from ralph_loop.backlog.errors import StopRun
from ralph_loop.backlog.slots import Slots
from ralph_loop.backlog.trial import Trial
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core.backlog import RunOptions, Task
from ralph_loop.core.state import Status
from ralph_loop.runtime import headless, launch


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
            has_moved = self.options.parallel and self.tip not in ("", tip)
            if has_moved and (why := self._wrong_with_move(tip)):
                stop = StopRun(Status.NEEDS_PERSON, f"Nothing more is landed. {why}")
                self.control.end(stop)
                raise stop
            self.tip = tip
        return tip

    def _wrong_with_move(self, tip: str) -> str:
        repository, old = self.workspace.repository, self.tip[:9]
        if self.on_target() and repository.stayed_behind(self.tip, tip):
            return (
                f"{self.target} went from {old} to {tip[:9]}, but your checkout did not. An agent "
                "may have moved it from its worktree, with unverified work. To take that back and "
                f"keep your files as they are, run: git reset --soft {old}"
            )
        if not (self.options.pull_requests or repository.contains(tip, self.tip)):
            return (
                f"{self.target} no longer has the commit {old}, so its history was rewritten "
                "during the run."
            )
        return ""

    def tasks(self) -> list[Task]:
        """Reads the task file afresh, but never that of another branch."""
        with self.checkout_lock:
            self.require_target()
            return self.workspace.task_file.read().tasks
