"""Holds what all tasks of one run share."""

import threading
from dataclasses import dataclass, field

from ralph_loop.backlog.control import Control
from ralph_loop.backlog.errors import StopRun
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
    target: str = ""
    audits: list[str] = field(default_factory=list)
    # This has the last loop of each task that an earlier run left undone, by the task's first line.
    earlier_loops: dict[str, str] = field(default_factory=dict)
    # These are held from a task's rebase until it has landed, while the user's files change, and
    # while git reads or changes the list of worktrees.
    landing_lock: threading.Lock = field(default_factory=threading.Lock)
    checkout_lock: threading.Lock = field(default_factory=threading.Lock)
    worktrees_lock: threading.Lock = field(default_factory=threading.Lock)

    def on_target(self) -> bool:
        return self.target == self.workspace.repository.branch()

    def require_target(self) -> None:
        if not self.on_target():
            raise StopRun(
                Status.NEEDS_PERSON,
                f"The run began on the branch {self.target}, which is no longer checked out. "
                f"Nothing more is landed or rolled back. Run: git switch {self.target}",
            )

    def tasks(self) -> list[Task]:
        """Reads the task file afresh, but never that of another branch."""
        with self.checkout_lock:
            self.require_target()
            return self.workspace.task_file.read().tasks
