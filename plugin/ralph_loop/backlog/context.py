"""Holds what all tasks of one run share."""

import threading
from dataclasses import dataclass, field

from ralph_loop.backlog.control import Control
from ralph_loop.backlog.errors import StopRun
from ralph_loop.backlog.slots import Slots
from ralph_loop.backlog.target import lost_work, moved_from_afar, wait_for_user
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
            advice = f"Run: git switch {self.target}"
            if self.workspace.repository.unfinished() == "rebase":
                advice = "Finish the rebase, or run: git rebase --abort"
            raise StopRun(
                Status.NEEDS_PERSON,
                f"The run began on the branch {self.target}, which is no longer checked out. "
                f"Nothing more is landed or rolled back. {advice}",
            )

    def look_at_target(self) -> str:
        """Returns the target's newest commit. Stops the run if no work should be built on it."""
        with self.checkout_lock:
            tip = self.workspace.repository.head(self.target)
            if self.options.parallel and (why := self._wrong_with(tip)):
                stop = StopRun(Status.NEEDS_PERSON, f"Nothing more is landed. {why}")
                self.control.end(stop)
                raise stop
            self.tip = tip
        return tip

    def _wrong_with(self, tip: str) -> str:
        move = self.workspace.repository, self.target, self.tip, tip
        lands_here = not self.options.pull_requests
        return moved_from_afar(*move) or (lost_work(*move) if lands_here else "")

    def wait_for_user(self) -> None:
        if self.options.parallel:
            wait_for_user(self.workspace.repository, self.control, self.display)

    def tasks(self) -> list[Task]:
        """Reads the task file afresh, but never that of another branch."""
        self.wait_for_user()
        with self.checkout_lock:
            self.require_target()
            return self.workspace.task_file.read().tasks
