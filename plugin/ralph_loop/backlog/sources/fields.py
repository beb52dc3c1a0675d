"""What the fields of a task mean, in JSON, JSON Lines and YAML alike."""

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from ralph_loop.backlog.sources import Backlog, with_ids
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import headline, printable

LISTS = ("userstories", "stories", "tasks", "features", "items", "requirements")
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
        " wip review inreview failed failing incomplete hooked reopened",
        TaskStatus.DONE: "passed passing pass done complete completed closed finished",
        TaskStatus.BLOCKED: "blocked onhold",
        TaskStatus.SKIPPED: "skipped skip cancelled canceled deferred dropped wontdo wontfix"
        " draft pinned",
    }.items()
    for word in words.split()
}
_PRIORITIES = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "medium": 2, "low": 3}


def plain(name: object) -> str:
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


def _with_details(subtasks: object) -> object:
    parts = ("title", "description", "details")
    return [
        "\n  ".join(str(each[part]) for part in parts if each.get(part))
        if isinstance(each, dict) and "title" in each
        else each
        for each in (subtasks if isinstance(subtasks, list) else [subtasks])
    ]


def _priority(value: object) -> object:
    return _PRIORITIES.get(plain(value), str(value).strip().lstrip("Pp"))


_Text = Annotated[str, BeforeValidator(lambda value: "\n".join(_texts(value)).strip())]
_Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]


class _Story(BaseModel):
    id: _Text = ""
    title: _Text = Field("", validation_alias=AliasChoices("title", "name", "task", "summary"))
    description: _Text = ""
    details: _Text = ""
    design: _Text = ""
    notes: _Text = ""
    teststrategy: _Text = ""
    criteria: _Texts = Field(
        (), validation_alias=AliasChoices("acceptancecriteria", "criteria", "acceptance", "steps")
    )
    subtasks: Annotated[_Texts, BeforeValidator(_with_details)] = ()
    priority: Annotated[FiniteFloat, BeforeValidator(_priority)] = float("inf")
    needs: _Texts = Field(
        (), validation_alias=AliasChoices("dependson", "dependencies", "blockedby", "deps")
    )


def task(item: object, marks: dict[str, str], number: int) -> Task:
    if not isinstance(item, dict):
        raise Refusal(f'task {number} is not an object. Write it as {{"title": "..."}}.')
    fields = {plain(key): value for key, value in item.items() if value not in (None, "")}
    try:
        story = _Story.model_validate(fields)
    except ValidationError:
        raise Refusal(f"task {number} needs a priority such as 1, P1 or high.") from None
    if not (title := story.title or story.description):
        raise Refusal(f"task {number} has no title or description. Give it one.")
    testing = story.teststrategy and f"How to test it: {story.teststrategy}"
    about = filter(None, [story.description, story.details, story.design, story.notes, testing])
    description = "\n\n".join(part for part in dict.fromkeys(about) if part != headline(title, 200))
    return Task(
        story.id, "", headline(title, 200), status(marks, story.id or f"task {number}"), marks,
        description, story.criteria + story.subtasks, story.priority, story.needs,
    )  # fmt: skip


def backlog(tasks: list[Task], document: object) -> Backlog:
    top = {plain(key): document[key] for key in document} if isinstance(document, dict) else {}
    about, branch = top.get("description") or "", top.get("branchname") or ""
    ids = {each.id for each in tasks}

    def needs(task: Task) -> tuple[str, ...]:
        """A task that needs subtask 3.2 needs task 3."""
        whole = ((id, id.partition(".")[0]) for id in task.depends_on)
        return tuple(
            top if id not in ids and top in ids and top != task.id else id for id, top in whole
        )

    tasks = [each._replace(depends_on=needs(each)) if each.depends_on else each for each in tasks]
    return Backlog(with_ids(tasks), str(about), printable(str(branch)), _runner(top.get("runner")))


def is_mark(field: str) -> bool:
    return plain(field) in (*_FLAGS, *_STATUS_FIELDS)


def done_marks(
    task: Task, tasks: list[Task], fields: Collection[str], word: str, flag: str
) -> dict[str, str]:
    """`fields` are all of the task's. `word` and `flag` serve where the file shows no style."""
    wanted = task.marks or next((other.marks for other in tasks if other.marks), {})
    marks = dict(task.marks)
    # A field such as "state": {...} is no mark.
    for field in (field for field in wanted if field in marks or field not in fields):
        if plain(field) in _DONE_FLAGS:
            marks[field] = "true"
        elif plain(field) in _STATUS_FIELDS:
            marks[field] = _done_word(field, tasks, word)
    return marks if status(marks, task.id) is TaskStatus.DONE else marks | {flag: "true"}


def status(marks: dict[str, str], name: str) -> TaskStatus:
    said, denied = set(), False
    for field, raw in marks.items():
        word = "false" if plain(raw) in ("", "null", "0") else plain(raw)
        if plain(field) in _STATUS_FIELDS and word != "false":
            said.add(_WORDS.get(word))
        elif word in ("false", "no"):
            denied |= plain(field) in _DONE_FLAGS
        else:
            said.add(_FLAGS.get(plain(field)) if word in ("true", "yes", "1") else None)
        if None in said:
            raise Refusal(
                f"{name} has {field} {raw}. Use true or false, or todo, done, blocked or skipped."
            )
    if TaskStatus.DONE in said and (denied or len(said) > 1):
        raise Refusal(f"{name} is both done and not done ({', '.join(marks)}). Make them agree.")
    ranked = (TaskStatus.DONE, TaskStatus.SKIPPED, TaskStatus.BLOCKED)
    return next((status for status in ranked if status in said), TaskStatus.OPEN)


def _done_word(field: str, tasks: list[Task], word: str) -> str:
    """Returns the file's own word for done, or else `word` in the letter case of its others."""
    done = [t.marks[field] for t in tasks if t.status is TaskStatus.DONE and field in t.marks]
    if done:
        return Counter(done).most_common(1)[0][0]
    words = " ".join(task.marks.get(field, "") for task in tasks)
    return word.upper() if words.isupper() else word.title() if words.istitle() else word


def _runner(runner: Any) -> tuple[str, ...]:
    if runner is None:
        return ()
    if isinstance(runner, dict):
        command, arguments = runner.get("command"), runner.get("args", [])
        if isinstance(command, str) and command.strip() and isinstance(arguments, list):
            return (command, *map(str, arguments))
    raise Refusal('its runner must look like {"command": "claude", "args": ["-p", "{PROMPT}"]}.')
