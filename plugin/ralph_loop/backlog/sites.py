"""Where an attempt at a task takes place, and what all such places do alike.

Each step reads the journal and can be repeated, so a run that is killed anywhere can go on.
"""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from ralph_loop import prompts
from ralph_loop.backlog.control import Control, Stop
from ralph_loop.backlog.results import VANISHED
from ralph_loop.backlog.task_file import GITHUB
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core.backlog import RunOptions, Task, TaskStatus, with_key
from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Altered, Event, FollowUp, Judged, Said
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Ending, Finding, Loop, Note, Stage, Status, Verdict
from ralph_loop.core.text import listing
from ralph_loop.git.repository import Paths, Repository
from ralph_loop.runtime import engine, launch, notices
from ralph_loop.runtime.notices import Notice
from ralph_loop.store import records
from ralph_loop.store.journal import Attempt
from ralph_loop.store.record import Record
from ralph_loop.ui.screen import Screen

Wanted = Callable[[], bool]


class Shared(NamedTuple):
    """What is the same for each task of a run."""

    terms: launch.ResolvedConfig
    shape: RunOptions
    target: str
    audits: list[str]
    workspace: Workspace
    control: Control
    screen: Screen
    set_aside: dict[str, str]  # the last loop of each task that an earlier run left undone
    landing: threading.Lock  # held from a task's rebase until it has landed
    checkout: threading.Lock  # held while the user's checkout, or the list of worktrees, changes

    def on_target(self) -> bool:
        return self.target == self.workspace.repository.branch()

    def check_target(self) -> None:
        if not self.on_target():
            raise Stop(
                Status.NEEDS_PERSON,
                f"The run began on the branch {self.target}, which is no longer checked out. "
                f"Nothing more is landed or rolled back. Run: git switch {self.target}",
            )

    def tasks(self) -> list[Task]:
        """Read afresh, and never from another branch's task file."""
        with self.checkout:
            self.check_target()
            return self.workspace.task_file.read().tasks


class CannotLand(RalphError):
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

    def reason_to_drop(self) -> str:
        """Why an attempt that an earlier run left is not to be finished, or nothing."""
        attempt = self.attempt
        if attempt.outcome:
            return ""
        if not attempt.loop or self.record().load().status is Status.CANCELLED:
            return "It was cancelled."
        if attempt.file == GITHUB or attempt.target != self.repository.branch():
            return ""
        task = with_key(self.task_file.listed(self.journal), self.task.key)
        if task is None or task.status is TaskStatus.OPEN:
            return ""
        our_tick = task.status is TaskStatus.DONE and attempt.commit
        return "" if our_tick else f"It is now marked {task.status}."

    def record(self) -> Record:
        return records.of_id(self.repository.root, self.attempt.loop)

    def as_listed(self) -> Task | None:
        """The task as its file has it now."""
        return with_key(self.shared.tasks(), self.task.key)

    def require_task(self) -> Task:
        if (task := self.as_listed()) is None:
            raise CannotLand(Ending.NOT_COMMITTED, VANISHED)
        if task.status in (TaskStatus.BLOCKED, TaskStatus.SKIPPED):
            raise CannotLand(Ending.NOT_COMMITTED, f"It is now marked {task.status}.")
        return task

    def earlier_loop(self, earlier: Attempt | None) -> Loop | None:
        """That of the last attempt at this task, in this run or before it."""
        id = (
            earlier.loop
            if earlier
            else self.shared.set_aside.get(wording(self.task).partition("\n")[0])
        )
        return records.of_id(self.repository.root, id).load() if id else None

    def pass_on_edits(self, before: Task, now: Task | None) -> None:
        """What the user changed in the task's wording reaches the agent as a `say` does."""
        if now and wording(now._replace(id=before.id)) != wording(before):
            text = prompts.render("reworded", task=wording(now))
            self.record().apply(Said(Note(os.urandom(6).hex(), text)))
            self.task = now
            self.note(task=now)
            self.tell("Task edited", "The agent gets the new wording.")

    def tell(self, title: str, text: str, tone: str = "info") -> None:
        self.shared.screen.show(Notice(f"[{self.task.id}] {title}", text, tone))

    def message(self, loop: Loop, landing: bool = True) -> str:
        """Only a commit that lands may say that it closes the task."""
        closing = self.task_file.closing(self.task) * landing
        return f"{self.task_file.subject(self.task)}\n\n{notices.evidence(loop)}\n\n{closing}"

    def commit(
        self, where: Repository, leave: Paths, loop: Loop, wanted: Wanted, landing: bool = True
    ) -> Event:
        """Makes the task's commit, or brings it up to date."""
        base, message = self.attempt.base, self.message(loop, landing)
        tree, own = where.stage(base, leave), where.tip_if_named(message, base)
        if nested := where.nested_work(leave):
            refusal = (
                f"These are repositories of their own, whose changes would be left out: "
                f"{listing(nested)}. Commit inside a submodule; remove a new folder's .git."
            )
        elif own and own.tree == tree:
            return self.report(Judged, loop, f"Committed as {own.id[:9]}.")
        else:
            refusal = where.commit(message, bool(own and where.may_amend(own.id)), loop, wanted)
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
            tree = engine.snapshot_of(records.of_loop(loop), loop).fingerprint()
        return kind(loop.ticket, Finding(loop.stage.step, verdict, detail), tree)


def wording(task: Task) -> str:
    criteria = "\n".join(f"- {criterion}" for criterion in task.criteria)
    parts = [f"{task.id}: {task.title}", task.description]
    return "\n\n".join(
        filter(None, [*parts, criteria and prompts.render("criteria", list=criteria)])
    )
