"""Formats of task files."""

from collections import Counter
from typing import NamedTuple, Protocol

from ralph_loop.core.backlog import Task


class Backlog(NamedTuple):
    tasks: list[Task]
    description: str = ""
    branch: str = ""
    runner: tuple[str, ...] = ()  # a program and its arguments


class TaskSource(Protocol):
    name: str

    def reads(self, path: str, text: str) -> bool: ...

    def read(self, text: str) -> Backlog:
        """Raises Refusal, with the line or the task at fault."""

    def done_marks(self, text: str, task: Task) -> dict[str, str]:
        """How this file would say that the task is done."""

    def mark(self, text: str, marks: dict[int, dict[str, str]]) -> str:
        """`text` with new marks for the tasks at those positions, and every other byte kept."""


def identified(tasks: list[Task]) -> list[Task]:
    """A task with no id gets its position as one, and is known by its title."""
    taken = {task.id for task in tasks}
    seen = Counter[str]()
    named = []
    for position, task in enumerate(tasks, 1):
        seen[task.title] += not task.id
        id = task.id or f"{'#' * (str(position) in taken)}{position}"
        named.append(task._replace(id=id, key=task.id or f"{task.title} ({seen[task.title]})"))
    return named


def splice(text: str, edits: list[tuple[int, int, str]]) -> str:
    """`text` with each (start, end) span replaced."""
    pieces, position = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[position:start], new]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def all_task_sources() -> dict[str, TaskSource]:
    from ralph_loop.plugins import parts

    return parts("task_sources")
