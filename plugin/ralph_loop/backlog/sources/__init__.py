"""Formats of task files."""

from collections import Counter
from typing import NamedTuple, Protocol

from ralph_loop.core.backlog import Task
from ralph_loop.core.errors import Refusal


class NoBoxes(Refusal):
    """The text is Markdown with no task in it."""


class Backlog(NamedTuple):
    tasks: list[Task]
    description: str = ""
    branch: str = ""
    runner: tuple[str, ...] = ()  # This is a program and its arguments.
    notes: tuple[str, ...] = ()  # These say what in the file is not worked on.


class TaskSource(Protocol):
    name: str

    def reads(self, path: str, text: str) -> bool: ...

    def read(self, text: str) -> Backlog:
        """Parses the text, or raises Refusal with the line or the task at fault."""

    def done_marks(self, text: str, task: Task) -> dict[str, str]:
        """Returns the marks by which this file would say that the task is done."""

    def mark(self, text: str, marks: dict[int, dict[str, str]]) -> str:
        """Returns `text` with new marks for the tasks at those positions, and no other change."""


def with_ids(tasks: list[Task]) -> list[Task]:
    """Numbers each task without an id by its position, and keys it by its title."""
    taken = {task.id for task in tasks}
    seen = Counter[str]()
    named = []
    for position, task in enumerate(tasks, 1):
        if not task.id:
            seen[task.title] += 1
        id = task.id or (f"#{position}" if str(position) in taken else str(position))
        named.append(task._replace(id=id, key=task.id or f"{task.title} ({seen[task.title]})"))
    return named


def splice(text: str, edits: list[tuple[int, int, str]]) -> str:
    """Returns `text` with each (start, end) span replaced."""
    pieces, position = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[position:start], new]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def all_task_sources() -> dict[str, TaskSource]:
    from ralph_loop.plugins import parts

    return parts("task_sources")
