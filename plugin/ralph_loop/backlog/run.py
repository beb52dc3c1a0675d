"""A whole run: task after task, until none is left that can be done."""

import json
from contextlib import suppress
from typing import NamedTuple

from ralph_loop import launch, processes
from ralph_loop.backlog import runner_field
from ralph_loop.backlog.attempts import Attempts
from ralph_loop.backlog.journal import Attempt, Journal
from ralph_loop.backlog.repository import Repository
from ralph_loop.backlog.sources import Backlog
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.backlog.task_loops import Stop, TaskLoops
from ralph_loop.backlog.workspace import Workspace
from ralph_loop.core import backlog
from ralph_loop.core.backlog import Outcome, Spending, Task, TaskStatus
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.state import Status
from ralph_loop.headless import driver, signals
from ralph_loop.headless.screen import Screen
from ralph_loop.notices import Notice
from ralph_loop.prompts import quoted, render
from ralph_loop.records import store
from ralph_loop.settings import layers


class Row(NamedTuple):
    task: Task
    status: str
    commit: str
    spending: Spending
    remark: str


class Result(NamedTuple):
    status: Status
    why: str
    signal: int | None
    rows: list[Row]
    spending: Spending


def terms_for(project: str, task_file: TaskFile, typed: dict[str, object]) -> launch.Terms:
    """With no checks, the oracle judges every task."""
    runner = _read_despite_agent(task_file, Journal(project)).runner
    from_file = {} if {"agent", "agent_command"} & typed.keys() else runner_field.options(runner)
    terms = launch.terms(project, typed, driver.seat(), layers.BACKLOG, from_file)
    if terms.settings.check or terms.settings.ultrawork:
        return terms
    if not terms.has_oracle:
        raise Refusal(
            "Nothing could prove a task done: there is no check, and an --agent-command cannot "
            "be its own oracle. Add --check CMD, or --oracle AGENT."
        )
    return launch.terms(
        project, typed | {"ultrawork": True}, driver.seat(), layers.BACKLOG, from_file
    )


class Run:
    def __init__(self, terms: launch.Terms, task_file: TaskFile, max_turns: int) -> None:
        self.task_file = task_file
        self.repository, self.journal = Repository(terms.project), Journal(terms.project)
        self.workspace = Workspace(self.repository, task_file, self.journal)
        self.screen = Screen.open(terms.settings.json)
        self.loops = TaskLoops(terms, self.workspace, self.screen, max_turns)
        self.attempts = Attempts(self.workspace, self.loops)
        self.seen: dict[str, Task] = {}
        self.tried: dict[str, list[Outcome]] = {}
        self.latest: dict[str, tuple[str, str]] = {}  # each task's commit, and what to say of it

    def work(self, typed: dict[str, object], only: str | None) -> Result:
        status, why, signal = Status.DONE, "", None
        with self.journal.exclusive():
            key = self._begin(typed, only)
            try:
                with signals.raised():
                    self._take_tasks(typed, key)
            except signals.Signalled as signalled:
                status, why, signal = Status.PAUSED, f"Stopped by {signalled}.", signalled.number
            except Stop as stop:
                status, why = stop.status, str(stop)
            except RalphError as error:
                status, why = Status.FAILED, str(error)
            self.journal.beat(margin=0)
            self.journal.update(last_text=self.workspace.exact_text(self.task_file.path) or "")
        rows = [row for row in self._rows() if key in (None, row.task.key)]
        if status is Status.DONE and any(row.status not in ("done", "skipped") for row in rows):
            status, why = Status.NEEDS_PERSON, "Tasks are left that could not be done."
        return Result(status, why, signal, rows, self.loops.spending)

    def _begin(self, typed: dict[str, object], only: str | None) -> str | None:
        """Refuses what it must, and gets on the branch. Returns the key of the task `only`."""
        left = self._unfinished()
        found = _read_despite_agent(self.task_file, self.journal)
        keys = {task.id.casefold(): task.key for task in found.tasks}
        if only and only.casefold() not in keys:
            raise Refusal(f"There is no task {only}. `ralph-loop tasks --list` shows the ids.")
        key = keys[only.casefold()] if only else None
        if left and (left.file != self.task_file.path or key not in (None, left.task.key)):
            raise Refusal(
                f"{left.task.id} of {left.file} is unfinished. Go on with `ralph-loop resume`, "
                "or drop it with `ralph-loop cancel`."
            )
        if not left:
            self.repository.vet(found.branch)
            self.workspace.sort_uncommitted()
            self.repository.enter(found.branch)
            if archive := self.workspace.archive_if_new(found.branch):
                self.screen.show(Notice("Archived", f"The last branch's files are in {archive}"))
        file, text = self.task_file.path, self.workspace.exact_text(self.task_file.path) or ""
        self.journal.update(
            options=json.dumps(typed),
            only=only,
            last_file=file,
            last_branch=found.branch,
            last_text=text,
        )
        if warnings := self.loops.terms.warnings:
            self.screen.show(Notice("Note", "\n".join(warnings), "warning"))
        return key

    def _unfinished(self) -> Attempt | None:
        """What an earlier run left, unless it had not begun or the user has cancelled it since."""
        left = self.journal.entries.attempt
        if left and (
            not left.loops
            or store.of_id(self.repository.root, left.loops[-1]).load().status is Status.CANCELLED
        ):
            with suppress(Refusal):
                if not left.at_rest:
                    TaskFile(left.file).restore_marks(left.file_text)
            self.journal.update(attempt=None)
        return self.journal.entries.attempt

    def _take_tasks(self, typed: dict[str, object], only: str | None) -> None:
        if left := self.journal.entries.attempt:
            for loop in left.loops:
                processes.sweep(loop)
            self.seen = {task.key: task for task in self.task_file.read(left.file_text).tasks}
            self._record(self.attempts.take_up(typed))
        while task := backlog.next_task(self._read(), self.tried, only):
            earlier = self.latest.get(task.key)
            self._record(
                self.attempts.make(task, render("retry", why=quoted(earlier[1])) if earlier else "")
            )

    def _read(self) -> list[Task]:
        """Afresh each time, for the tasks that the user has added."""
        tasks = self.task_file.read().tasks
        self.seen |= {task.key: task for task in tasks}
        return tasks

    def _record(self, attempt: Attempt) -> None:
        assert attempt.outcome
        task, done = attempt.task, attempt.outcome is Outcome.DONE
        head = self.repository.head()
        commit = head[:9] if done and head != attempt.base else ""
        saved = f" Its work is on the branch {attempt.saved_on}" * bool(attempt.saved_on)
        self.tried.setdefault(task.key, []).append(attempt.outcome)
        self.latest[task.key] = commit, "" if done else attempt.why + saved
        if done:
            self.screen.show(
                Notice(
                    f"{task.id} is done",
                    f"Committed as {commit}" if commit else "Ticked",
                    "success",
                )
            )

    def _rows(self) -> list[Row]:
        try:
            present = {task.key: task for task in listed(self.task_file, self.journal)}
        except Refusal:
            present = self.seen
        done = {task.id for task in present.values() if task.status is TaskStatus.DONE}
        rows = []
        for key, task in (self.seen | present).items():
            status: str = task.status
            commit, remark = self.latest.get(key, ("", ""))
            if key not in present and task.status is not TaskStatus.DONE:
                status, remark = Outcome.VANISHED, remark or "It is no longer in the task file."
            elif task.status is TaskStatus.OPEN and key in self.tried:
                status = self.tried[key][-1]
            elif task.status is TaskStatus.OPEN and (needs := set(task.depends_on) - done):
                status, remark = "waiting", f"It needs {', '.join(sorted(needs))}."
            rows.append(Row(task, status, commit, self.loops.by_task.get(key, Spending()), remark))
        return rows


def listed(task_file: TaskFile, journal: Journal) -> list[Task]:
    """The tasks as they stand. While one is being worked on, the agent's ticks do not count."""
    tasks = _read_despite_agent(task_file, journal).tasks
    if (text := _text_before_agent(task_file, journal)) is None:
        return tasks
    before = {task.key: task.status for task in task_file.read(text).tasks}
    return [task._replace(status=before.get(task.key, TaskStatus.OPEN)) for task in tasks]


def _read_despite_agent(task_file: TaskFile, journal: Journal) -> Backlog:
    """An agent that was killed may have left the file half written."""
    try:
        return task_file.read()
    except Refusal:
        if (text := _text_before_agent(task_file, journal)) is None:
            raise
        return task_file.read(text)


def _text_before_agent(task_file: TaskFile, journal: Journal) -> str | None:
    attempt = journal.entries.attempt
    in_its_hands = attempt is not None and attempt.file == task_file.path and not attempt.at_rest
    return attempt.file_text if attempt and in_its_hands else None
