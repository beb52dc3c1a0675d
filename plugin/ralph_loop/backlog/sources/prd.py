"""Reads and marks `prd.json`, in its common dialects."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from ralph_loop.backlog.sources import Backlog, json_spans, splice, with_ids
from ralph_loop.backlog.sources.json_spans import Span
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import headline, printable

_LISTS = ("userstories", "stories", "tasks", "features", "items", "requirements")
_DONE_FLAGS = ("passes", "passed", "complete", "completed", "done")
_FLAGS = dict.fromkeys(_DONE_FLAGS, TaskStatus.DONE) | {
    "blocked": TaskStatus.BLOCKED,
    "skipped": TaskStatus.SKIPPED,
}
_STATUS_FIELDS = ("status", "state")
_WORDS = {
    word: status
    for status, words in {
        TaskStatus.OPEN: "todo open pending new ready backlog notstarted inprogress doing active"
        " wip review inreview failed failing incomplete",
        TaskStatus.DONE: "passed passing pass done complete completed closed finished",
        TaskStatus.BLOCKED: "blocked onhold",
        TaskStatus.SKIPPED: "skipped skip cancelled canceled deferred dropped wontdo wontfix",
    }.items()
    for word in words.split()
}
_PRIORITIES = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "medium": 2, "low": 3}


def _plain(name: object) -> str:
    """Drops letter case and separators, which differ between dialects."""
    return re.sub(r"[\W_]", "", str(name).lower())


def _texts(value: object) -> object:
    items = value if isinstance(value, list) else [] if value in (None, "") else [value]
    keys = ("text", "title", "description", "criterion", "name", "id")
    texts = (
        next((str(item[key]) for key in keys if key in item), json.dumps(item))
        if isinstance(item, dict)
        else str(item)
        for item in items
    )
    return list(map(printable, texts))  # A NUL, say, could not go into a commit or a variable.


def _priority(value: object) -> object:
    return _PRIORITIES.get(_plain(value), str(value).strip().lstrip("Pp"))


_Text = Annotated[str, BeforeValidator(lambda value: "\n".join(_texts(value)).strip())]
_Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]


class _Story(BaseModel):
    id: _Text = ""
    title: _Text = Field("", validation_alias=AliasChoices("title", "name", "task", "summary"))
    description: _Text = ""
    details: _Text = ""
    notes: _Text = ""
    criteria: _Texts = Field(
        (), validation_alias=AliasChoices("acceptancecriteria", "criteria", "acceptance", "steps")
    )
    subtasks: _Texts = ()
    priority: Annotated[FiniteFloat, BeforeValidator(_priority)] = float("inf")
    needs: _Texts = Field(
        (), validation_alias=AliasChoices("dependson", "dependencies", "blockedby", "deps")
    )


class Prd:
    name = "prd.json"

    def reads(self, path: str, text: str) -> bool:
        return path.lower().endswith(".json") or text.lstrip().startswith("{")

    @staticmethod
    @lru_cache(maxsize=2)  # A run reads the same text several times for each task.
    def read(text: str) -> Backlog:
        try:
            document = json.loads(text)
        except json.JSONDecodeError as error:
            problem = f"{error.msg.removesuffix(' at')} at line {error.lineno}"
            raise Refusal(f"it is not valid JSON: {problem}. Fix that line.") from None
        except ValueError:
            raise Refusal("it has a number too long to read. Put it in quotes.") from None
        tasks = [_task(text, span, number) for number, span in enumerate(stories(text), 1)]
        top = {_plain(key): document[key] for key in document} if isinstance(document, dict) else {}
        about, branch = top.get("description") or "", top.get("branchname") or ""
        runner = _runner(top.get("runner"))
        return Backlog(with_ids(tasks), str(about), printable(str(branch)), runner)

    def done_marks(self, text: str, task: Task) -> dict[str, str]:
        tasks = self.read(text).tasks
        fields = task.marks or next((other.marks for other in tasks if other.marks), {})
        marks = dict(task.marks)
        story = stories(text)[[each.key for each in tasks].index(task.key)]
        no_marks = json_spans.members(text, story).keys() - marks  # One such is "state": {...}.
        for field in (field for field in fields if field not in no_marks):
            if _plain(field) in _DONE_FLAGS:
                marks[field] = "true"
            elif _plain(field) in _STATUS_FIELDS:
                marks[field] = _done_word(field, tasks, text)
        return marks if _status(marks, task.id) is TaskStatus.DONE else marks | {"passes": "true"}

    def mark(self, text: str, marks: dict[int, dict[str, str]]) -> str:
        spans = stories(text)
        edits = [edit for at, new in marks.items() for edit in _edits(text, spans[at], new)]
        return splice(text, edits)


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
def stories(text: str) -> list[Span]:
    """Finds the list of tasks, and returns the span of each task in it."""
    root = json_spans.root(text)
    members = json_spans.members(text, root) if text[root.start] == "{" else {}
    lists = {_plain(key): member.value for key, member in members.items()} or {"tasks": root}
    found = [lists[name] for name in _LISTS if name in lists and text[lists[name].start] == "["]
    filled = [items for span in found if (items := json_spans.elements(text, span))]
    of_objects = [items for items in filled if text[items[0].start] == "{"]
    if len(of_objects) > 1:
        raise Refusal("it has several lists of tasks. Keep them in one, such as userStories.")
    if not filled:
        raise Refusal('it holds no tasks. They go in a list named "userStories" or "tasks".')
    return (of_objects or filled)[0]


def _task(text: str, span: Span, number: int) -> Task:
    item = json.loads(text[span.start : span.end])
    if not isinstance(item, dict):
        raise Refusal(f'task {number} is not an object. Write it as {{"title": "..."}}.')
    fields = {_plain(key): value for key, value in item.items() if value not in (None, "")}
    try:
        story = _Story.model_validate(fields)
    except ValidationError:
        raise Refusal(f"task {number} needs a priority such as 1, P1 or high.") from None
    if not (title := story.title or story.description):
        raise Refusal(f"task {number} has no title or description. Give it one.")
    members = json_spans.members(text, span).items()
    marks = {key: text[slice(*each.value)] for key, each in members if _is_mark(key, text, each)}
    about = dict.fromkeys(filter(None, [story.description, story.details, story.notes]))
    description = "\n\n".join(part for part in about if part != headline(title, 200))
    return Task(
        story.id, "", headline(title, 200), _status(marks, story.id or f"task {number}"), marks,
        description, story.criteria + story.subtasks, story.priority, story.needs,
    )  # fmt: skip


def _is_mark(field: str, text: str, member: json_spans.Member) -> bool:
    simple = text[member.value.start] not in "[{"
    return field == "passes" or (simple and _plain(field) in (*_FLAGS, *_STATUS_FIELDS))


def _status(marks: dict[str, str], name: str) -> TaskStatus:
    said, denied = set(), False
    for field, raw in marks.items():
        word = _plain(json.loads(raw) or "false")
        if _plain(field) in _STATUS_FIELDS and word != "false":
            said.add(_WORDS.get(word))
        elif word in ("false", "no"):
            denied |= _plain(field) in _DONE_FLAGS
        else:
            said.add(_FLAGS.get(_plain(field)) if word in ("true", "yes", "1") else None)
        if None in said:
            raise Refusal(
                f"{name} has {field} {raw}. Use true or false, or todo, done, blocked or skipped."
            )
    if TaskStatus.DONE in said and (denied or len(said) > 1):
        raise Refusal(f"{name} is both done and not done ({', '.join(marks)}). Make them agree.")
    ranked = (TaskStatus.DONE, TaskStatus.SKIPPED, TaskStatus.BLOCKED)
    return next((status for status in ranked if status in said), TaskStatus.OPEN)


def _done_word(field: str, tasks: list[Task], text: str) -> str:
    """Returns the file's own word for done, or else one that goes with its other words."""
    done = [t.marks[field] for t in tasks if t.status is TaskStatus.DONE and field in t.marks]
    if done:
        return Counter(done).most_common(1)[0][0]
    words = "".join(task.marks.get(field, "") for task in tasks)
    word = "passed" if '"userStories"' in text and re.search("todo|in_progress", words) else "done"
    if words.isupper():
        return json.dumps(word.upper())
    return json.dumps(word.title() if words.istitle() else word)


def _runner(runner: Any) -> tuple[str, ...]:
    if runner is None:
        return ()
    if isinstance(runner, dict):
        command, arguments = runner.get("command"), runner.get("args", [])
        if isinstance(command, str) and command.strip() and isinstance(arguments, list):
            return (command, *map(str, arguments))
    raise Refusal('its runner must look like {"command": "claude", "args": ["-p", "{PROMPT}"]}.')
