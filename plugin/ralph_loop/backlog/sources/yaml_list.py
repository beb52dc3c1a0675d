"""Reads and marks a list of tasks in YAML, such as ralphy's. Comments and layout are kept."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ralph_loop.backlog.sources import Backlog, fields, splice
from ralph_loop.core.backlog import Task
from ralph_loop.core.errors import Refusal

MAX_DEPTH = 50
_LIST_AT_TOP = re.compile(r"(?i)(?:(?:#.*|---|[ \t]*)\r?\n)*+tasks:[ \t]*\r?\n\s*- \w+:")


class _Node(NamedTuple):
    value: Any  # It is a text, or a list of nodes. A mapping lists its keys and values in turn.
    start: int
    end: int
    is_mapping: bool = False
    in_line: bool = False

    def members(self) -> dict[str, tuple["_Node", "_Node"]]:
        pairs = zip(self.value[::2], self.value[1::2], strict=True) if self.is_mapping else ()
        found = {}
        for key, value in pairs:
            if (name := str(key.value)) in found:
                raise Refusal(f"it sets {name} twice in one place. Keep one.")
            found[name] = key, value
        return found

    def plain(self) -> Any:
        if self.is_mapping:
            return {name: value.plain() for name, (_, value) in self.members().items()}
        return [each.plain() for each in self.value] if isinstance(self.value, list) else self.value


class YamlList:
    name = "yaml"

    def reads(self, path: str, text: str) -> bool:
        return path.lower().endswith((".yaml", ".yml")) or bool(_LIST_AT_TOP.match(text))

    @staticmethod
    @lru_cache(maxsize=2)  # A run reads the same text several times for each task.
    def read(text: str) -> Backlog:
        root, items = _parse(text)
        tasks = [
            fields.task(item.plain(), _marks(text, item), number)
            for number, item in enumerate(items, 1)
        ]
        return fields.backlog(tasks, root.plain())

    def done_marks(self, text: str, task: Task) -> dict[str, str]:
        tasks = self.read(text).tasks
        own = _parse(text)[1][[each.key for each in tasks].index(task.key)].members()
        return fields.done_marks(task, tasks, own, "done", "completed")

    def mark(self, text: str, marks: dict[int, dict[str, str]]) -> str:
        items = _parse(text)[1]
        edits = [edit for at, new in marks.items() for edit in _edits(text, items[at], new)]
        return splice(text, edits)


@lru_cache(maxsize=2)
def _parse(text: str) -> tuple[_Node, list[_Node]]:
    root = _tree(text)
    named = {fields.plain(name): value for name, (_, value) in root.members().items()}
    lists = [named[name] for name in fields.LISTS if name in named] if root.is_mapping else [root]
    for each in lists:
        if isinstance(each.value, list) and each.value and not each.is_mapping:
            return root, each.value
    raise Refusal('it is YAML with no tasks. They go in a list named "tasks".')


def _tree(text: str) -> _Node:
    """Builds on the parser's events, which say where each value stands and need no recursion."""
    import yaml

    stack = [_Node([], 0, 0)]
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            assert event.start_mark
            assert event.end_mark
            span = event.start_mark.index, event.end_mark.index
            if isinstance(event, yaml.CollectionStartEvent):
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                stack.append(_Node([], *span, is_mapping, bool(event.flow_style)))
            elif isinstance(event, yaml.CollectionEndEvent):
                node = stack.pop()._replace(end=span[1])
                stack[-1].value.append(node)
            elif isinstance(event, yaml.ScalarEvent):
                value = "" if not event.style and event.value in ("~", "null") else event.value
                stack[-1].value.append(_Node(value, *span))
            elif isinstance(event, yaml.AliasEvent):
                line = event.start_mark.line + 1
                raise Refusal(f"line {line} has a YAML alias, which is not read. Write it out.")
            if len(stack) > MAX_DEPTH:
                raise RecursionError
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        where = f" at line {mark.line + 1}" if mark else ""
        raise Refusal(f"it is not valid YAML: {problem}{where}. Fix that.") from None
    if len(documents := [each for each in stack[0].value if each.value]) > 1:
        raise Refusal("it holds several YAML documents. Keep the tasks in one list.")
    return documents[0] if documents else stack[0]


def _marks(text: str, item: _Node) -> dict[str, str]:
    return {
        name: text[value.start : value.end]
        for name, (_, value) in item.members().items()
        if fields.is_mark(name) and isinstance(value.value, str)
    }


def _edits(text: str, item: _Node, marks: dict[str, str]) -> Iterator[tuple[int, int, str]]:
    """Sets the task's marks, drops any other, and adds those that it lacks."""
    members, present = item.members(), _marks(text, item)
    previous = None
    for name, (key, value) in members.items():
        if name in present and (name in marks or not previous):
            new = marks.get(name, "false")
            start = value.start if new and present[name] else text.index(":", key.end) + 1
            yield start, value.end, f" {new}" if new and not present[name] else new
        elif name in present and previous:
            yield previous.end if item.in_line else _line_end_before(text, key), value.end, ""
        previous = value
    first, newline = item.value[0], "\r\n" if "\r\n" in text else "\n"
    indent = " " * len(text[text.rfind("\n", 0, first.start) + 1 : first.start].partition("?")[0])
    for name in (name for name in marks if name not in members):
        if item.in_line:
            yield item.value[1].end, item.value[1].end, f", {name}: {marks[name]}"
        else:
            end = _line_end_before(text, item.value[2]) if item.value[2:] else _end(text, item)
            yield end, end, f"{newline}{indent}{name}: {marks[name]}"


def _line_end_before(text: str, key: _Node) -> int:
    end = text.rfind("\n", 0, key.start)
    return end - (text[end - 1] == "\r")


def _end(text: str, item: _Node) -> int:
    """Returns the end of the line on which the task's only value ends."""
    end = item.value[1].end
    while text[end - 1].isspace():
        end -= 1
    rest = re.compile(r"[^\r\n]*").match(text, end)
    return rest.end() if rest else end
