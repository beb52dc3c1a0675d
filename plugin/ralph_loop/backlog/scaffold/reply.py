"""Finds the backlog in an agent's reply, whatever its format and whatever is said around it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from ralph_loop.backlog.scaffold import spec
from ralph_loop.backlog.scaffold.draft import Json, Proposal
from ralph_loop.backlog.sources import NoBoxes
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.settings import NO_CHECK
from ralph_loop.core.text import headline, printable
from ralph_loop.verify.commands import AUTO

MAX_STORIES = 200
MAX_LINES = 10_000
MAX_CHECKS = 10
_MAX_PARTS = 500

_FENCE = re.compile(r"^(?:```|~~~)[`~]*+ *+([\w-]*+)[^`\n]*+$", re.MULTILINE)
_JSON_START = re.compile(r"""\{\s*+["']|\[\s*+\{""")
_JSON_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[\[\]{}]|^(?P<fence>```|~~~)', re.MULTILINE)
_ABOUT_TASKS = re.compile(r"""(?:stories|tasks|title|criteria)["']?\s*:""", re.IGNORECASE)
_NEXT_LINE = re.compile(r" *\n\s*(?=\{)")
_YAML = re.compile(r"^(?:[a-z]\w*+:|- \w++:).*+(?:\n++(?:[ \t#]|- |[a-z]\w*+:).*+)*+", re.MULTILINE)
_YAML_TASK = re.compile(r"^ {0,4}- (?:id|title|name|task|summary|description):", re.MULTILINE)
_BOX_ITEM = re.compile(
    r"^[ \t>]*+(?:(?:[-*+•]|\d++[.)]) *+)?\[[ xX/!~-]?\] .*+(?:\n[ \t].*+)*+", re.MULTILINE
)


class _Part(NamedTuple):
    """A part of the reply that may be the backlog."""

    place: int
    size: int
    suffix: str
    text: str


def read(reply: str, existing: list[Json]) -> Proposal:
    """Takes the last of the larger backlogs in it: a draft may be corrected, or summed up after.

    Raises Refusal with what is wrong.
    """
    reply = printable(reply).replace("\ufeff", "")
    if reply.count("\n") > MAX_LINES:
        raise Refusal(f"it has more than {MAX_LINES:,} lines. Say less.")
    found: list[tuple[_Part, Proposal | Refusal]] = []
    values = list(islice(chain(_yaml_lists(reply), _json_values(reply)), _MAX_PARTS))
    for part in sorted([*values, *_fenced(reply), *_checklist(reply, values)]):
        try:
            proposal = _proposal(part, existing)
            # A plan's tasks hold much more than their boxes.
            size = max(part.size, sum(len(task.description) for task in proposal.tasks))
            found.append((part._replace(size=size), proposal))
        except NoBoxes:
            continue
        except Refusal as refusal:
            if _ABOUT_TASKS.search(part.text) or _BOX_ITEM.search(part.text):
                found.append((part, refusal))
    if not found:
        raise Refusal('it holds no stories. They go in a JSON list named "userStories".')
    largest = max(part.size for part, _ in found)
    chosen = [result for part, result in found if 2 * part.size >= largest][-1]
    if isinstance(chosen, Refusal):
        raise chosen
    return chosen


def read_json(text: str, existing: list[Json]) -> Proposal:
    """Reads a draft that the user has edited, where no mistake may be passed over."""
    return _proposal(_Part(0, len(text), "json", text.removeprefix("\ufeff")), existing)


def _json_values(reply: str) -> Iterator[_Part]:
    """Yields each JSON value, broken ones too: no piece of one may pass for the whole."""
    end = 0
    while opening := _JSON_START.search(reply, end):
        start, suffix = opening.start(), "json"
        end = _end_of_value(reply, start)
        in_one_line = reply[start] == "{" and reply.find("\n", start, end) < 0
        while in_one_line and (following := _NEXT_LINE.match(reply, end)):
            end, suffix = _end_of_value(reply, following.end()), "jsonl"
        yield _Part(start, end - start, suffix, reply[start:end])


def _end_of_value(reply: str, start: int) -> int:
    depth = 0
    for token in _JSON_TOKEN.finditer(reply, start):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if not depth or token["fence"]:
            return token.start() if depth else token.end()
    return len(reply)


def _yaml_lists(reply: str) -> Iterator[_Part]:
    blocks = (block for block in _YAML.finditer(reply) if _YAML_TASK.search(block[0]))
    return (_Part(block.start(), len(block[0]), "yaml", block[0]) for block in blocks)


def _fenced(reply: str) -> Iterator[_Part]:
    """Yields the fenced blocks whose format only their language can tell."""
    fences = list(_FENCE.finditer(reply))[:_MAX_PARTS]
    for opening, closing in zip(fences[::2], fences[1::2], strict=False):
        text = reply[opening.end() + 1 : closing.start()]
        if not (_BOX_ITEM.search(text) or _JSON_START.match(text.lstrip())):
            yield _Part(opening.start(), len(text), opening[1].lower(), text)


def _checklist(reply: str, values: list[_Part]) -> Iterator[_Part]:
    """Makes one checklist of all the boxes, fenced or not, so that no task is left behind."""
    if not (items := list(_BOX_ITEM.finditer(reply))):
        yield _Part(-1, 0, "md", reply)  # A plugin may know it by its content.
    elif not any(0 < items[0].start() - each.place < each.size for each in values):
        # Markdown would join the talk right after an item to that item.
        text = _BOX_ITEM.sub("\\g<0>\n", _unwrapped(reply))
        size = sum(len(item[0]) for item in items)
        yield _Part(items[-1].end(), size, "md", f"Backlog\n\n{text}")


def _unwrapped(reply: str) -> str:
    """Takes away the fences around Markdown, and leaves those around its code."""
    in_code = in_wrapper = False

    def kept(fence: re.Match[str]) -> str:
        nonlocal in_code, in_wrapper
        language, following = fence[1].lower(), _FENCE.search(reply, fence.end())
        boxed = _BOX_ITEM.search(reply, fence.end(), following.start() if following else len(reply))
        wraps = language in ("md", "markdown") or (language in ("", "text") and boxed)
        if in_code or not (wraps or (in_wrapper and not language)):
            in_code = not in_code
            return fence[0]
        in_wrapper = bool(language) or not in_wrapper
        return ""

    return _FENCE.sub(kept, reply)


def _proposal(part: _Part, existing: list[Json]) -> Proposal:
    ids = [story["id"] for story in existing]
    found = spec.Addition(f"reply.{part.suffix}").beside(ids, part.text)
    if len(found.tasks) > MAX_STORIES:
        raise Refusal(f"it has more than {MAX_STORIES} stories. Join some, or plan less.")
    listed = found.tasks
    if any(task.key == task.id for task in listed):  # A ticked box with no id is then only talk.
        listed = [x for x in listed if x.key == x.id or x.status is not TaskStatus.DONE]
    # Only evidence ticks a task, and the dependencies of one that was not open are unchecked.
    tasks = [task._replace(status=TaskStatus.OPEN) for task in listed]
    spec.check(tasks, ids)
    for title, uses in Counter(task.title for task in tasks).items():
        if uses > 1:
            raise Refusal(f"two stories are named {headline(title)}. Give each story once.")
    for task in tasks:
        if not re.search(r"\w", task.title):
            raise Refusal(f"{headline(task.id)} has no real title. Say what to do.")
    if not (tasks := _without_repeats(tasks, existing)):
        raise Refusal("all of its stories are in prd.json already. Give the new ones.")
    return Proposal(tasks, printable(found.description), found.branch, _checks(part.text))


def _without_repeats(tasks: list[Task], existing: list[Json]) -> list[Task]:
    """Drops the stories that only repeat existing ones, and points their dependants at those."""
    ids = {story["title"]: story["id"] for story in existing}
    same = {task.id: ids[task.title] for task in tasks if task.title in ids}
    return [
        task._replace(depends_on=tuple(same.get(id, id) for id in task.depends_on))
        for task in tasks
        if task.id not in same
    ]


def _checks(text: str) -> list[str]:
    with suppress(ValueError, LookupError, TypeError):  # Other formats propose no command.
        listed = json.loads(text)["checks"]
        named = (each.strip() for each in listed if isinstance(each, str))
        usable = (x for x in named if x == printable(x) and x.lower() not in ("", NO_CHECK, AUTO))
        return list(dict.fromkeys(usable))[:MAX_CHECKS] if isinstance(listed, list) else []
    return []
