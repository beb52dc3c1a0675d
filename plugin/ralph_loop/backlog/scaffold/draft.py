"""Holds what `init` is about to write, and guesses its defaults."""

import heapq
import itertools
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from graphlib import TopologicalSorter
from json import loads
from typing import Any, NamedTuple

from ralph_loop.config import config_file
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.text import printable
from ralph_loop.system import files, paths

Json = dict[str, Any]

# None of these skips the agent's permissions.
RUNNER_ARGUMENTS = {
    "opencode": ["run"], "claude": ["-p"], "codex": ["exec"], "gemini": ["-p"],
    "copilot": ["--prompt"], "amp": ["-x"],
}  # fmt: skip
_STATUSES = {TaskStatus.DONE: "passed", TaskStatus.BLOCKED: "blocked"}
# This is how a checklist's line ends if it states dependencies.
_NEEDS = re.compile(
    r"(?:^| )[(*_]{0,3}(?i:depends(?: on)?|blocked by)[:* ]+([A-Z]+-?[\d.]*\d)"
    r"(?:(?:,| and|, and) *[A-Z]+-?[\d.]+)*[)*_.]{0,4}$"
)


class Proposal(NamedTuple):
    """What an agent has drafted. Nobody has approved its checks."""

    tasks: list[Task]
    description: str
    branch: str
    checks: list[str]


class Draft(NamedTuple):
    agent: str  # It is empty for one that a runner cannot name, which `tasks` must then be given.
    project: str
    description: str
    branch: str
    checks: list[str]
    tasks: list[Task]
    model: str | None = None

    def document(self) -> Json:
        model = ["--model", self.model] if self.model else []
        arguments = [*RUNNER_ARGUMENTS.get(self.agent, []), "{PROMPT}", *model]
        return {
            "project": self.project,
            "branchName": self.branch,
            "description": self.description,
            **({"runner": {"command": self.agent, "args": arguments}} if self.agent else {}),
            "userStories": stories(self.tasks, []),
        }


def guess(root: str) -> Draft:
    name, about = os.path.basename(root), ""
    for file, parse, table in [
        ("Cargo.toml", tomllib.loads, "package"),
        ("pyproject.toml", tomllib.loads, "project"),
        ("package.json", loads, ""),
    ]:
        # A file that is missing or malformed just gives no guess.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            facts: Any = parse(files.read_or_empty(os.path.join(root, file)))
            facts = facts[table] if table else facts
            new_name, new_about = facts["name"].strip(), facts.get("description", "").strip()
            name, about = new_name or name, new_about or about
    readme = files.read_or_empty(os.path.join(root, "README.md"))[:20_000]
    prose = re.search(r"^\w.*(?:\n\w.*)*+(?!\n[=-])", readme, re.MULTILINE)
    about = about or (" ".join(prose[0].split())[:300] if prose else "")
    settings = config_file.read(paths.user_config()) | config_file.read(paths.project_config(root))
    chosen = [name for name in RUNNER_ARGUMENTS if name == settings.get("agent")]
    agent = next(filter(shutil.which, [*chosen, *RUNNER_ARGUMENTS]), "opencode")
    return Draft(agent, name, about, branch_for(name), [], [])


def branch_for(words: str) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", words.lower())[:5])
    return f"ralph/{slug or 'work'}"


def held_back(tasks: list[Task]) -> list[Task]:
    """Marks as blocked each task that depends on a blocked or a skipped one."""
    stuck = {task.id for task in tasks if task.status in (TaskStatus.BLOCKED, TaskStatus.SKIPPED)}
    waiting = set()
    for task in _in_order(tasks):
        if task.status is TaskStatus.OPEN and not stuck.isdisjoint(task.depends_on):
            stuck.add(task.id)
            waiting.add(task.id)
    return [t._replace(status=TaskStatus.BLOCKED) if t.id in waiting else t for t in tasks]


def to_add(tasks: list[Task]) -> list[Task]:
    """Returns the open tasks. They wait for no done one, whose id an old story may have too."""
    done = {task.id for task in tasks if task.status is TaskStatus.DONE}
    return [
        task._replace(depends_on=tuple(id for id in task.depends_on if id not in done))
        for task in held_back(tasks)
        if task.status is TaskStatus.OPEN
    ]


def new_ids(existing: list[Json]) -> Iterator[str]:
    numbers = [story["id"].removeprefix("US-") for story in existing]
    width, last = max(map(len, ["000", *numbers])), max(map(int, ["0", *numbers]))
    return (f"US-{number:0{width}}" for number in itertools.count(last + 1))


def stories(tasks: list[Task], existing: list[Json]) -> list[Json]:
    """Converts tasks to stories in dependency order, and leaves out the skipped ones."""
    ordered = _in_order(tasks)
    ids = {story["id"]: story["id"] for story in existing}
    ids |= {task.id: id for task, id in zip(ordered, new_ids(existing), strict=False)}
    priority = max((story["priority"] for story in existing), default=0)
    return [
        _story(task, ids)
        | {
            "priority": priority + count,
            "status": "todo" if existing else _STATUSES.get(task.status, "todo"),
        }
        for count, task in enumerate(ordered, 1)
    ]


def _story(task: Task, ids: dict[str, str]) -> Json:
    """Gives it its new id, and leaves no old one in its text."""

    def reworded(text: str) -> str:
        if needs and (clause := _NEEDS.search(text)) and clause[1] in task.depends_on:
            text = text.replace(clause[0], "")
        return printable(re.sub(r"\bUS-\d+\b", lambda id: ids.get(id[0], id[0]), text))

    needs = list(dict.fromkeys(ids[id] for id in task.depends_on if id in ids))
    title = reworded(task.title) or task.title
    return {
        "id": ids[task.id],
        "title": title,
        "description": reworded(task.description) or title,
        "acceptanceCriteria": list(filter(None, map(reworded, task.criteria))) or [title],
        **({"dependsOn": needs} if needs else {}),
    }


def _in_order(tasks: list[Task]) -> list[Task]:
    kept = {t.id: (t.priority, at, t) for at, t in enumerate(tasks) if t.status != "skipped"}
    needs = {
        id: kept.keys() & task.depends_on if task.status == "open" else ()
        for id, (*_, task) in kept.items()
    }
    ready: list[tuple[float, int, Task]] = []
    sorter, ordered = TopologicalSorter(needs), []
    sorter.prepare()
    while sorter.is_active():
        for id in sorter.get_ready():
            heapq.heappush(ready, kept[id])
        ordered.append(heapq.heappop(ready)[2])
        sorter.done(ordered[-1].id)
    return ordered
