"""Reads and marks JSON: `prd.json` in its common dialects, and Task Master's tagged lists."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ralph_loop.backlog.sources import Backlog, fields, json_spans, splice
from ralph_loop.backlog.sources.json_spans import Span
from ralph_loop.core.backlog import Task
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import listing
from ralph_loop.system import files

MAIN_TAG = "master"


class Prd:
    name = "prd.json"

    def __init__(self, tag: str = MAIN_TAG) -> None:
        self.tag = tag

    def reads(self, path: str, text: str) -> bool:
        return path.lower().endswith(".json") or text.lstrip().startswith("{")

    def for_file(self, path: str) -> "Prd":
        """Task Master keeps its current tag in the folder above its tasks."""
        state = files.read_or_empty(os.path.join(os.path.dirname(path), os.pardir, "state.json"))
        current = re.search(r'"currentTag"\s*:\s*"([^"]+)"', state)
        return type(self)(current[1].lower()) if current else self

    def read(self, text: str) -> Backlog:
        return _read(text, self.tag)

    def spans(self, text: str) -> list[Span]:
        return stories(text, self.tag)

    def done_word(self, text: str) -> str:
        passes = '"userStories"' in text and re.search(r'"(?:todo|in_progress)"', text)
        return '"passed"' if passes else '"done"'

    def done_marks(self, text: str, task: Task) -> dict[str, str]:
        tasks = self.read(text).tasks
        own = json_spans.members(text, self.spans(text)[[t.key for t in tasks].index(task.key)])
        return fields.done_marks(task, tasks, own, self.done_word(text), "passes")

    def mark(self, text: str, marks: dict[int, dict[str, str]]) -> str:
        spans = self.spans(text)
        edits = [edit for at, new in marks.items() for edit in _edits(text, spans[at], new)]
        return splice(text, edits)


def load(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        if text.startswith(("//", "/*"), error.pos):
            raise Refusal(f"it is JSON with comments, from line {line}. Remove them.") from None
        problem = f"{error.msg.removesuffix(' at')} at line {line}"
        raise Refusal(f"it is not valid JSON: {problem}. Fix that line.") from None
    except ValueError:
        raise Refusal("it has a number too long to read. Put it in quotes.") from None


def marks_of(text: str, span: Span) -> dict[str, str]:
    members = json_spans.members(text, span) if text[span.start] == "{" else {}
    return {key: text[slice(*m.value)] for key, m in members.items() if _is_mark(key, text, m)}


@lru_cache(maxsize=2)  # A run reads the same text several times for each task.
def _read(text: str, tag: str) -> Backlog:
    document = load(text)
    tasks = []
    for number, span in enumerate(stories(text, tag), 1):
        try:
            tasks.append(_task(text[slice(*span)], number))
        except Refusal:
            marks_of(text, span)  # If the fault is here, this names its line in the whole file.
            raise
    found = fields.backlog(tasks, document)
    if len(tags := _tags(text)) > 1:
        others = listing([each for each in tags if each != tag], 5)
        note = f"Only the current tag, {tag}, is read. Task Master can switch to: {others}."
        # Each tag numbers its tasks from 1.
        tasks = [task._replace(key=f"{tag}/{task.key}") for task in found.tasks]
        return found._replace(tasks=found.tasks if tag == MAIN_TAG else tasks, notes=(note,))
    return found


@lru_cache(maxsize=1 << 15)  # A tick changes one story, and the others need not be read again.
def _task(story: str, number: int) -> Task:
    return fields.task(json.loads(story), marks_of(story, Span(0, len(story))), number)


def _edits(text: str, story: Span, marks: dict[str, str]) -> Iterator[tuple[int, int, str]]:
    """Sets the story's marks, drops any other, and adds those that it lacks in its own style."""
    members = json_spans.members(text, story)
    kept_until = None  # This is the end of the latest member that stays.
    for field, member in members.items():
        if field in marks:
            yield *member.value, marks[field]
        if field in marks or not _is_mark(field, text, member):
            kept_until = member.value.end
        elif kept_until:
            yield kept_until, member.value.end, ""
        else:
            yield story.start + 1, text.index(",", member.value.end) + 1, ""
    last = max(members.values())
    space = json_spans.space_before(text, last.key.start)
    colon = text[last.key.end : last.value.start]
    for field in (field for field in marks if field not in members):
        yield last.value.end, last.value.end, f",{space}{json.dumps(field)}{colon}{marks[field]}"


@lru_cache(maxsize=2)
def stories(text: str, tag: str = MAIN_TAG) -> list[Span]:
    """Finds the list of tasks, and returns the span of each task in it."""
    if len(tags := _tags(text)) > 1 and tag not in tags:
        raise Refusal(f"it has no tag {tag}. Run: task-master use-tag {next(iter(tags))}")
    found = _lists(text, tags.get(tag) or next(iter(tags.values()), json_spans.root(text)))
    filled = [items for span in found if (items := json_spans.elements(text, span))]
    of_objects = [items for items in filled if text[items[0].start] == "{"]
    if len(of_objects) > 1:
        raise Refusal("it has several lists of tasks. Keep them in one, such as userStories.")
    if not filled and len(tags) > 1:
        raise Refusal(f"its tag {tag} holds no tasks. Choose another: task-master use-tag NAME")
    if not filled:
        raise Refusal('it holds no tasks. They go in a list named "userStories" or "tasks".')
    return (of_objects or filled)[0]


def _lists(text: str, holder: Span) -> list[Span]:
    members = json_spans.members(text, holder) if text[holder.start] == "{" else {}
    named = {fields.plain(key): each.value for key, each in members.items()} or {"tasks": holder}
    return [named[n] for n in fields.LISTS if n in named and text[named[n].start] == "["]


@lru_cache(maxsize=2)
def _tags(text: str) -> dict[str, Span]:
    """Finds the objects that each hold a list of tasks, in a file that has none at its top."""
    if text[(root := json_spans.root(text)).start] != "{" or _lists(text, root):
        return {}
    members = {key: each.value for key, each in json_spans.members(text, root).items()}
    return {
        key.lower(): span
        for key, span in members.items()
        if text[span.start] == "{" and _lists(text, span)
    }


def _is_mark(field: str, text: str, member: json_spans.Member) -> bool:
    return field == "passes" or (text[member.value.start] not in "[{" and fields.is_mark(field))
