"""Reads what the user gave `init`: tasks that are ready, or prose for an agent to draft from."""

import os
import re
from collections.abc import Sequence

from ralph_loop.backlog.sources import Backlog, NoBoxes
from ralph_loop.backlog.sources.checklist import Checklist
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core import backlog
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import printable

MAX_CHARS = 200_000

_PREAMBLE_CHARS = 1000
_AS_PROSE = 'To have an agent draft from the whole file, add an idea, such as "Build this".'


class Addition(TaskFile):
    """Tasks that may depend on stories of a backlog that exists."""

    def is_markdown(self, text: str) -> bool:
        return self._source(text).name == Checklist.name

    def beside(self, existing: Sequence[str], text: str) -> Backlog:
        try:
            found = self._source(text).read(text)
        except RecursionError:
            raise Refusal("it is nested too deeply. Flatten it.") from None
        check(found.tasks, existing)
        return found


def check(tasks: list[Task], existing: Sequence[str]) -> None:
    others = set(existing) - {task.id for task in tasks}
    backlog.check([*tasks, *(Task(id, id, id, TaskStatus.DONE, {}) for id in others)])


def read(idea: str | None, path: str | None, existing: Sequence[str]) -> Backlog | str:
    """Returns a task file's tasks, or else the prose. With an idea, any file counts as prose."""
    if idea is not None and not idea.strip():
        raise Refusal('The idea is empty. Say what to build, such as "Add URL templates".')
    if path is None:
        return _within_limit(idea or "", "The idea")
    file = Addition(path)
    text = file.text().removeprefix("\ufeff")
    if not text.strip():
        raise Refusal(f"{file.path} is empty. Describe the work in it, or list the tasks.")
    if idea is None and (found := _tasks_in(file, text, existing)):
        for note in found.notes:
            print(printable(note))
        return found
    text = _within_limit(text.replace("\r\n", "\n").strip(), file.path)
    return f"{_within_limit(idea, 'The idea')}\n\n{text}" if idea else text


def names_a_file(idea: str) -> bool:
    """Says whether an idea is a path. A mistyped one must not cost a model call."""
    return os.path.isfile(idea) or bool(re.fullmatch(r"(?i)\S+\.(?:md|txt|json)", idea))


def _tasks_in(file: Addition, text: str, existing: Sequence[str]) -> Backlog | None:
    """Returns None for prose, which may have a few boxes, such as its open questions."""
    try:
        found = file.beside(existing, text)
    except NoBoxes:
        return None
    except Refusal as refusal:
        raise Refusal(f"{file.path}: {refusal}\n{_AS_PROSE}") from None
    taken = sum(len(task.title) + sum(map(len, task.criteria)) for task in found.tasks)
    # A spec whose only boxes are its criteria reads as a single task.
    boxes = file.is_markdown(text) and (len(found.tasks) == 1 or "box" in found.tasks[0].marks)
    if not boxes or len(text) < 2 * taken + _PREAMBLE_CHARS:
        return found
    # An id or a tick shows that somebody keeps it as a task file.
    kept = any(task.key == task.id or task.status is not TaskStatus.OPEN for task in found.tasks)
    if not kept and len(text) > 10 * taken + _PREAMBLE_CHARS:
        return None
    print(f"Only the file's checkboxes are taken.\n{_AS_PROSE}")
    return found


def _within_limit(text: str, name: str) -> str:
    if len(text) > MAX_CHARS:
        raise Refusal(
            f"{name} is longer than {MAX_CHARS:,} characters. "
            "Split it, and add each further part with --amend."
        )
    return text
