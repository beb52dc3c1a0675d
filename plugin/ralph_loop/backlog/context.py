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

    def tasks(self) -> list[Task]:
        """Reads the task file afresh, but never that of another branch."""
        with self.checkout_lock:
            self.require_target()
            return self.workspace.task_file.read().tasks
