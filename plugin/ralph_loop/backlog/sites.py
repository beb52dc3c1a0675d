"""Where an attempt at a task takes place, and what all such places do alike.

Each step reads the journal and can be repeated, so a run that is killed anywhere can go on.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from ralph_loop import engine, launch, notices
from ralph_loop.backlog.control import Control, Stop
from ralph_loop.backlog.journal import Attempt
from ralph_loop.backlog.repository import Paths, Repository
from ralph_loop.backlog.results import VANISHED
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core.backlog import Shape, Task
from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Altered, Event, FollowUp, Judged
from ralph_loop.core.options import Settings
from ralph_loop.core.state import Ending, Finding, Loop, Stage, Status, Verdict
from ralph_loop.core.text import listing
from ralph_loop.headless.screen import Screen
from ralph_loop.notices import Notice
from ralph_loop.records import store
from ralph_loop.records.record import Record

Wanted = Callable[[], bool]


class Shared(NamedTuple):
    """What is the same for each task of a run."""

    terms: launch.Terms
    shape: Shape
    target: str
    audits: list[str]
    workspace: Workspace
    control: Control
    screen: Screen
    landing: threading.Lock  # held from a task's rebase until it has landed
    checkout: threading.Lock  # held while the user's checkout, or the list of worktrees, changes


class Unlanded(RalphError):
    """Ends a task's loop from one of its stages."""

    def __init__(self, ending: Ending, why: str) -> None:
        super().__init__(why)
        self.ending = ending


class Site(ABC):
    def __init__(self, shared: Shared, task: Task) -> None:
        self.shared, self.task = shared, task
        self.workspace = shared.workspace
        self.repository, self.journal = self.workspace.repository, self.workspace.journal
        self.task_file = self.workspace.task_file

    @property
    def attempt(self) -> Attempt:
        return next(a for a in self.journal.entries.attempts if a.task.key == self.task.key)

    def is_recorded(self) -> bool:
        return any(each.task.key == self.task.key for each in self.journal.entries.attempts)

    def note(self, **changes: Any) -> None:
        if (attempt := self.attempt._replace(**changes)) != self.attempt:
            self.journal.put(self.task.key, attempt)

    @abstractmethod
    def prepare(self, earlier: Attempt | None) -> None:
        """Records a new attempt and readies the files. `earlier` is this run's last one."""

    @abstractmethod
    def recover(self, loop: Loop) -> None:
        """Readies an attempt that an earlier run left."""

    @abstractmethod
    def take_stage(self, loop: Loop, wanted: Wanted) -> Event:
        """Carries out the loop's stage: commit, ci or merge."""

    @abstractmethod
    def finish(self) -> None:
        """The attempt has its outcome. Leaves nothing of it but what must be kept."""

    @abstractmethod
    def abandon(self) -> None:
        """The attempt was cancelled, or never got a loop."""

    @abstractmethod
    def rest(self) -> None:
        """Its loop has stopped, for whatever reason."""

    def traits(self) -> dict[str, Any]:
        """Further fields of its loop."""
        return {}

    def fit(self, settings: Settings) -> Settings:
        return settings

    def enter(self, loop: str) -> None:
        """Its loop has taken the snapshot."""
        self.note(loop=loop)

    def is_lost(self) -> bool:
        attempt = self.attempt
        if attempt.outcome:
            return False
        return not attempt.loop or self.record().load().status is Status.CANCELLED

    def record(self) -> Record:
        return store.of_id(self.repository.root, self.attempt.loop)

    def vanished(self) -> bool:
        with self.shared.checkout:
            return all(task.key != self.task.key for task in self.task_file.read().tasks)

    def require_task(self) -> None:
        if self.vanished():
            raise Unlanded(Ending.NOT_COMMITTED, VANISHED)

    def tell(self, title: str, text: str, tone: str = "info") -> None:
        self.shared.screen.show(Notice(f"[{self.task.id}] {title}", text, tone))

    def message(self, loop: Loop) -> str:
        return self.task_file.commit_message(self.task, notices.evidence(loop))

    def check_target(self) -> None:
        if (target := self.attempt.target) != self.repository.branch():
            raise Stop(
                Status.NEEDS_PERSON,
                f"{self.task.id} began on the branch {target}, which is no longer checked "
                f"out. Nothing was landed or rolled back. Run: git switch {target}",
            )

    def commit(self, where: Repository, leave: Paths, loop: Loop, wanted: Wanted) -> Event:
        """Makes the task's commit, or brings it up to date."""
        base, message = self.attempt.base, self.message(loop)
        tree, own = where.stage(base, leave), where.tip_if_named(message, base)
        if nested := where.nested_work(leave):
            refusal = (
                f"These are repositories of their own, whose changes would be left out: "
                f"{listing(nested)}. Commit inside a submodule; remove a new folder's .git."
            )
        elif own and own.tree == tree:
            return self.report(Judged, loop, f"Committed as {own.id[:9]}.")
        else:
            refusal = where.commit(message, bool(own and not where.is_pushed(own.id)), loop, wanted)
        if refusal:
            return self.report(FollowUp, loop, refusal)
        if where.stage(base, leave) != tree:
            return self.report(Altered, loop, "A git hook changes the files at each commit.")
        return self.report(Judged, loop, f"Committed as {where.head()[:9]}.")

    def report(self, kind: type[Judged | FollowUp | Altered], loop: Loop, detail: str) -> Event:
        assert loop.stage
        verdict = Verdict.PASSED if kind is Judged else Verdict.FAILED
        tree = loop.tree
        if loop.stage is Stage.COMMIT:
            tree = engine.snapshot_of(store.of_loop(loop), loop).fingerprint()
        return kind(loop.ticket, Finding(loop.stage.step, verdict, detail), tree)
