"""Reads and marks JSON Lines, with one task on each line, as beads exports its issues."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import chain
from typing import Any

from ralph_loop.backlog.sources import Backlog, fields, prd
from ralph_loop.backlog.sources.json_spans import Span
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import listing

MAX_LINKS, MAX_DEPTH = 200_000, 20
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_TWO_OBJECTS = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")


class JsonLines(prd.Prd):
    name = "json lines"

    def reads(self, path: str, text: str) -> bool:
        return path.lower().endswith((".jsonl", ".ndjson")) or bool(_TWO_OBJECTS.match(text))

    def read(self, text: str) -> Backlog:
        return _read(text)

    def spans(self, text: str) -> list[Span]:
        return list(_issues(text))

    def done_word(self, text: str) -> str:
        return '"closed"' if re.search(r'(?i)"open"|"issue_type"', text) else '"done"'


@lru_cache(maxsize=2)
def _issues(text: str) -> dict[Span, dict[str, Any]]:
    """Leaves out the deleted issues, and the records that are no issues."""
    found, number, position = {}, 1, 0
    for line in _LINE.finditer(text):
        number, position = number + text.count("\n", position, line.start()), line.start()
        if not isinstance(item := prd.load(line[0], number), dict):
            raise Refusal(f'line {number} is not an object. Write it as {{"title": "..."}}.')
        item = {fields.plain(key) if key != "_type" else key: item[key] for key in item}
        if (
            fields.plain(item.get("status")) != "tombstone"
            and item.get("_type", "issue") == "issue"
        ):
            found[Span(*line.span())] = item
    if not found:
        raise Refusal('it holds no tasks. Write one on each line, as {"title": "..."}.')
    return found


@lru_cache(maxsize=2)  # A run reads the same text several times for each task.
def _read(text: str) -> Backlog:
    tasks, parents = [], dict[str, str]()
    ids = {str(item.get("id")) for item in _issues(text).values()}
    for number, (span, item) in enumerate(_issues(text).items(), 1):
        links = item.get("dependencies")
        if isinstance(links, list) and all(isinstance(link, dict) for link in links):
            # A link to an issue that is deleted, or in another project, holds nothing up.
            plain = ({fields.plain(key): str(link[key]) for key in link} for link in links)
            typed = (
                (each.get("type", "blocks").lower(), each.get("dependsonid", "")) for each in plain
            )
            known = [(kind, id) for kind, id in typed if id in ids]
            item = item | {"dependencies": [id for kind, id in known if kind == "blocks"]}
            parents |= {str(item.get("id")): id for kind, id in known if kind == "parent-child"}
        tasks.append(fields.task(item, prd.marks_of(text, span), number))
    kinds = (fields.plain(item.get("issuetype")) for item in _issues(text).values())
    with_children = set(parents.values())
    epics = {
        task.id: task
        for task, kind in zip(tasks, kinds, strict=True)
        if kind == "epic" and task.id in with_children and task.status is TaskStatus.OPEN
    }
    notes = [f"Epics are skipped, since their issues are the work: {listing(list(epics), 5)}."]
    found = fields.backlog(_without_epics(tasks, epics, parents), None)
    return found._replace(notes=tuple(notes if epics else ()))


def _without_epics(
    tasks: list[Task], epics: dict[str, Task], parents: dict[str, str]
) -> list[Task]:
    """An epic's work is that of its issues, so they stand in for it and wait for what it needs."""
    above = {task.id: _epics_above(task.id, epics, parents) for task in tasks}
    issues = defaultdict[str, list[str]](list)
    for id in (id for id in above if id not in epics):
        for epic in above[id]:
            issues[epic].append(id)
    outside = {id: [n for n in epics[id].depends_on if id not in above.get(n, ())] for id in epics}
    changed, links = [], 0
    for task in tasks:
        if task.id in epics:
            changed.append(task._replace(status=TaskStatus.SKIPPED, depends_on=()))
            continue
        needs = [*task.depends_on, *(id for epic in above[task.id] for id in outside[epic])]
        groups = [issues[id] if id in epics else [id] for id in needs if id not in above[task.id]]
        if (links := links + len(needs) + sum(map(len, groups))) > MAX_LINKS:
            raise Refusal(f"its epics make over {MAX_LINKS:,} dependencies. Split them.")
        changed.append(task._replace(depends_on=tuple(dict.fromkeys(chain(*groups)))))
    return changed


def _epics_above(id: str, epics: dict[str, Task], parents: dict[str, str]) -> list[str]:
    above: list[str] = []
    while (id := parents.get(id, "")) in epics:
        above.append(id)
        if len(above) > MAX_DEPTH:
            raise Refusal(f"epic {id} is within itself, or {MAX_DEPTH} others. Change its parent.")
    return above
