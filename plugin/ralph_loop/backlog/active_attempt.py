"""Gives access to an attempt's journal entry and task while a run works on it."""

import os

from ralph_loop import prompts
from ralph_loop.backlog import learnings
from ralph_loop.backlog.context import RunContext
from ralph_loop.backlog.errors import CannotLand
from ralph_loop.backlog.results import VANISHED
from ralph_loop.core.attempts import Attempt, WorktreeState
from ralph_loop.core.backlog import Task, TaskStatus, with_key
from ralph_loop.core.events import Said
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Ending, Note
from ralph_loop.git.repository import Commit
from ralph_loop.git.runner import Git
from ralph_loop.runtime import evidence, notices
from ralph_loop.store import records
from ralph_loop.store.record import Record
from ralph_loop.system import files

TASK_BRANCHES = "ralph-task/"


class ActiveAttempt:
    def __init__(self, run: RunContext, task: Task) -> None:
        self.run, self.task, self.workspace = run, task, run.workspace
        self.repository, self.journal = self.workspace.repository, self.workspace.journal
        self.task_file = self.workspace.task_file
        self.left_by_earlier_run = self.journal.attempt(task.key) is not None

    def new_state(self, base: str) -> Attempt:
        branch = TASK_BRANCHES + self.task_file.slug(self.task, self.repository.root)
        own = WorktreeState(branch=branch)
        return Attempt(self.task, self.task_file.path, self.run.target, base, worktree=own)

    @property
    def state(self) -> Attempt:
        state = self.journal.attempt(self.task.key)
        assert state
        return state

    @property
    def digest(self) -> str:
        """Identifies the task's wording, so that held work is not taken for a changed task."""
        return files.digest(task_text(self.task).encode(errors="replace"))

    def was_held(self) -> bool:
        return self.journal.entries.held.get(self.state.worktree.branch) == self.digest

    def inherit_held_work(self) -> None:
        if self.was_held():
            self.save(self.state.inheriting(self.repository.head(self.state.worktree.branch)))

    def save(self, state: Attempt | None) -> None:
        """Writes the attempt to the journal. None removes it."""
        self.journal.put(self.task.key, state)

    def record(self) -> Record:
        return records.of_id(self.repository.root, self.state.loop)

    def listed_task(self) -> Task | None:
        """Returns the task as its file has it now."""
        return with_key(self.run.tasks(), self.task.key)

    def require_task(self) -> Task:
        if (task := self.listed_task()) is None:
            raise CannotLand(VANISHED, Ending.NOT_COMMITTED)
        if task.status in (TaskStatus.BLOCKED, TaskStatus.SKIPPED):
            raise CannotLand(f"It is now marked {task.status}.", Ending.NOT_COMMITTED)
        return task

    def forward_edits(self, before: Task, now: Task | None) -> None:
        """Tells the agent, as `say` would, if the user has reworded the task."""
        if now and task_text(now._replace(id=before.id)) != task_text(before):
            text = prompts.render("reworded", task=task_text(now))
            self.record().apply(Said(Note(os.urandom(6).hex(), text)))
            self.task = now
            self.save(self.state._replace(task=now))
            self.show("Task edited", "The agent gets the new wording.")

    def add_learnings(self, root: str) -> None:
        """Appends what the agent noted in its worktree to the learnings under `root`."""
        if learnt := self.state.worktree.learnt:
            with self.run.checkout_lock:
                learnings.append(os.path.join(root, self.workspace.progress), learnt)

    def commit_message(self, loop: Loop, lands: bool = True) -> str:
        """Writes the message. Only a commit that lands may say that it closes the task."""
        closing = self.task_file.closing(self.task) if lands else ""
        return f"{self.task_file.subject(self.task)}\n\n{evidence.summary(loop)}\n\n{closing}"

    def save_landed_diff(self) -> None:
        """Saves what `diff` shows for the task: exactly what landed, but for the tick."""
        ours = (
            f":(exclude,literal){name}" for name in self.workspace.bookkeeping if name[:3] != "../"
        )
        options = (
            "-r",
            "--patch",
            "--no-commit-id",
            "--no-renames",
            "--no-ext-diff",
            "--no-textconv",
        )
        output, git = f"--output={self.record().change_file}", Git(self.repository.root)
        if git.ask("diff-tree", *options, output, self.state.commit, "--", *ours) is None:
            files.remove_if_exists(self.record().change_file)

    def landing_message(self, made: Commit) -> str:
        """A hook may have added to the message of `made`."""
        return f"{made.message.strip()}\n\n{self.task_file.closing(self.task)}"

    def remark(self, title: str, text: str) -> None:
        self.show(title, text, "warning")
        self.save(self.state._replace(remarks=tuple(dict.fromkeys([*self.state.remarks, text]))))

    def show(self, title: str, text: str, tone: str = "info") -> None:
        self.run.display.show(notices.Notice(f"[{self.task.id}] {title}", text, tone))


def task_text(task: Task) -> str:
    parts = [f"{task.id}: {task.title}", task.description]
    if criteria := "\n".join(f"- {criterion}" for criterion in task.criteria):
        parts.append(prompts.render("criteria", list=criteria))
    return "\n\n".join(filter(None, parts))
