"""Reads and marks JSON Lines, with one task on each line, as beads exports its issues."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

from ralph_loop.backlog.sources import Backlog, fields, prd
from ralph_loop.backlog.sources.json_spans import Span
from ralph_loop.core.backlog import TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import listing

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
    tasks, parent, children = [], {}, defaultdict[str, list[str]](list)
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
            for id in (id for kind, id in known if kind == "parent-child"):
                parent[str(item.get("id"))] = id
                children[id].append(str(item.get("id")))
        tasks.append(fields.task(item, prd.marks_of(text, span), number))
    kinds = (fields.plain(item.get("issuetype")) for item in _issues(text).values())
    epics = {
        task.id: task
        for task, kind in zip(tasks, kinds, strict=True)
        if kind == "epic" and task.id in children and task.status is TaskStatus.OPEN
    }
    # An epic's work is that of its children, so they stand in for it and wait for what it needs.
    for at, task in enumerate(tasks):
        above = epics.get(parent.get(task.id, ""))
        inherited = [id for id in above.depends_on if parent.get(id) != above.id] if above else []
        needs = [id for id in (*task.depends_on, *inherited) if not (above and id == above.id)]
        direct = (each for id in needs for each in (children[id] if id in epics else [id]))
        depends_on = tuple(dict.fromkeys(id for id in direct if id not in epics))
        status = TaskStatus.SKIPPED if task.id in epics else task.status
        tasks[at] = task._replace(depends_on=depends_on, status=status)
    notes = [f"Epics are skipped, since their issues are the work: {listing(list(epics), 5)}."]
    return fields.backlog(tasks, None)._replace(notes=tuple(notes if epics else ()))
