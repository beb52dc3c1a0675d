"""Tracks the status of each task of a run, for its closing table and for its report."""

import os
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.backlog.control import Control
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core.attempts import Attempt, InPlaceState
from ralph_loop.core.backlog import Outcome, RunSpending, Task, TaskStatus, outcome_of
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Status
from ralph_loop.runtime import notices
from ralph_loop.store.formats import Damaged, Format
from ralph_loop.store.journal import Journal

VANISHED = "It is no longer in the task file."

_FINISHED = (TaskStatus.DONE, TaskStatus.SKIPPED, Outcome.PROPOSED)


class Row(NamedTuple):
    id: str
    title: str
    status: str
    commit: str = ""
    pull: int = 0
    spending: RunSpending = RunSpending()
    remark: str = ""


class Result(NamedTuple):
    run: str
    status: Status
    why: str
    rows: tuple[Row, ...]
    spending: RunSpending

    @property
    def title(self) -> str:
        statuses = [row.status for row in self.rows]
        proposed = statuses.count(Outcome.PROPOSED)
        more = f", {proposed} in open pull requests" if proposed else ""
        return f"{statuses.count(TaskStatus.DONE)} of {len(statuses)} tasks done{more}"


RESULT = Format("result", Result, 1, nested=True)


class Results:
    def __init__(self, task_file: TaskFile, journal: Journal, control: Control) -> None:
        self.task_file, self.journal, self.control = task_file, journal, control
        self.only: str | None = None
        self.tried: dict[str, list[Outcome]] = {}
        self.latest: dict[str, Attempt] = {}
        self._seen: dict[str, Task] = {}

    def remember(self, tasks: list[Task]) -> list[Task]:
        self._seen |= {task.key: task for task in tasks}
        return tasks

    def add(self, attempt: Attempt) -> None:
        assert attempt.outcome
        if not attempt.resolvable:  # Resolving its conflict is part of the same try.
            self.tried.setdefault(attempt.task.key, []).append(attempt.outcome)
        # The bulky fields are dropped, so that memory stays flat.
        slim = attempt._replace(users_files=(), kept={}, in_place=InPlaceState())
        self.latest[attempt.task.key] = slim

    def open(self) -> None:
        self._save(Status.RUNNING, "", self._rows(file_is_ours=False))

    def close(self, file_is_ours: bool) -> Result:
        """Saves the final result. The task file is not ours while another branch is checked out."""
        rows, stop = self._rows(file_is_ours), self.control.stop
        finished = not self.journal.entries.attempts and all(r.status in _FINISHED for r in rows)
        if stop and (stop.status is Status.FAILED or not finished):
            return self._save(stop.status, str(stop), rows)
        if not finished:
            return self._save(Status.NEEDS_PERSON, "Tasks are left that could not be done.", rows)
        return self._save(Status.DONE, "", rows)

    def _save(self, status: Status, why: str, rows: tuple[Row, ...]) -> Result:
        result = Result(self.journal.entries.run, status, why, rows, self.control.spending)
        RESULT.write(path(self.journal, result.run), result)
        return result

    def _rows(self, file_is_ours: bool) -> tuple[Row, ...]:
        present = self._seen
        if file_is_ours:
            with suppress(Refusal):  # The file is broken, so the tasks last seen stand in.
                present = {task.key: task for task in self.task_file.listed(self.journal)}
        done = {task.id for task in present.values() if task.status is TaskStatus.DONE}
        tasks = (task for key, task in (self._seen | present).items() if self.only in (None, key))
        return tuple(self._row(task, task.key in present, done) for task in tasks)

    def _row(self, task: Task, present: bool, done: set[str]) -> Row:
        spending = self.control.by_task.get(task.key, RunSpending())
        row = Row(task.id, task.title, task.status, spending=spending)
        if attempt := self.latest.get(task.key):
            row = row._replace(pull=attempt.pull.number)
            if attempt.outcome is Outcome.DONE:
                remark = "\n".join(attempt.remarks)
                return row._replace(status=Outcome.DONE, commit=attempt.commit[:9], remark=remark)
            row = row._replace(remark=attempt.explanation())
        if not present and task.status is not TaskStatus.DONE:
            return row._replace(status=Outcome.VANISHED, remark=row.remark or VANISHED)
        if task.status is TaskStatus.OPEN and attempt:
            return row._replace(status=str(attempt.outcome))
        if task.status is TaskStatus.OPEN and (needs := set(task.depends_on) - done):
            return row._replace(status="waiting", remark=f"It needs {', '.join(sorted(needs))}.")
        return row


def path(journal: Journal, run: str) -> str:
    return os.path.join(journal.folder, f"run-{run}.json")


def load(journal: Journal, run: str, loops: list[Loop]) -> Result | None:
    """Reads a run's results. If it has not finished, `loops` (newest first) tell how far it is."""
    try:
        result = RESULT.read(path(journal, run))
    except Damaged:  # The loops can be shown without it.
        return None
    if result is None or result.status is not Status.RUNNING:
        return result
    latest = {loop.backlog.id: loop for loop in reversed(loops) if loop.backlog.run == run}
    result = result._replace(rows=tuple(_updated(row, latest.get(row.id)) for row in result.rows))
    if journal.live and journal.entries.run == run:
        return result._replace(why="It is still going on.")
    return result._replace(status=Status.PAUSED, why="The process that drove it is gone.")


def _updated(row: Row, loop: Loop | None) -> Row:
    if loop is None:  # What it waited for at the start may be done by now.
        return row._replace(status=TaskStatus.OPEN, remark="") if row.status == "waiting" else row
    remark = "" if loop.running or loop.status is Status.DONE else notices.reason(loop)
    return row._replace(status=outcome_of(loop) or loop.status, remark=remark)
