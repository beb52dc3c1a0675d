"""Markdown checklists. The outermost box is the task; what is nested under it, its criteria."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

from ralph_loop.backlog.sources import Backlog, splice, with_ids
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal

_STATUSES = {
    **dict.fromkeys(["", "/"], TaskStatus.OPEN),
    **dict.fromkeys("xX✓✔✅", TaskStatus.DONE),
    "!": TaskStatus.BLOCKED,
    **dict.fromkeys("~-", TaskStatus.SKIPPED),
}
_BOX = r"\[([^\S\r\n]{0,3}(?:[xX]|[^\w\s\]\[]\ufe0f?)?[^\S\r\n]{0,3})\](?![(\[])"
_TASK = re.compile(_BOX + r"(.*)", re.DOTALL)
_STRAY_BOX = re.compile(r"[\s>]*(?:(?:[-*+•–]|\d+[.)]?)\s*)?\[[ xX]\](?![(\[:])")
_ID = r"[A-Z]{1,10}-?\d+(?:\.\d+)*"
_LEADING_ID = re.compile(
    rf"[*\[]{{0,2}}({_ID})[:.]?[*\]]{{0,2}}[:.]?\s+(?:[-–—]\s+)?(.+)", re.DOTALL
)
_NEEDS = re.compile(rf"(?i:depends(?: on)?|blocked by)[:*\s]+({_ID}(?:(?:,| and|, and) *{_ID})*)")
_QUOTE_LINES = 20


class _Item(NamedTuple):
    box: tuple[int, int]  # This is the span of its mark.
    task: Task


class Checklist:
    name = "markdown"

    def reads(self, path: str, text: str) -> bool:
        return True

    @staticmethod
    @lru_cache(maxsize=2)  # A run reads the same text several times for each task.
    def read(text: str) -> Backlog:
        tasks = [item.task for item in _items(text)]
        if not tasks:
            raise Refusal("no checkboxes were found in it. Write each task as: - [ ] Do this")
        # "S3 upload" and "S3 download" begin with a word, not with an id.
        uses = Counter(task.id for task in tasks)
        plain = [
            t._replace(id="", title=f"{t.id} {t.title}") if t.id and uses[t.id] > 1 else t
            for t in tasks
        ]
        return Backlog(with_ids(plain))

    def done_marks(self, text: str, task: Task) -> dict[str, str]:
        return {"box": "X" if "[X]" in text and "[x]" not in text else "x"}

    def mark(self, text: str, marks: dict[int, dict[str, str]]) -> str:
        items = list(_items(text))
        return splice(text, [(*items[at].box, new.get("box", " ")) for at, new in marks.items()])


def _ends_quote(state: StateBlock, line: int, end: int, only_asking: bool) -> bool:
    """Limits how far a quote looks ahead for lines without a ">", which would be quadratic."""
    return only_asking and line > state.line + _QUOTE_LINES


def _items(text: str) -> Iterator[_Item]:
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|\Z)", text)
    starts = [0, *accumulate(map(len, lines))]
    # As a link's definition, "- [x]: text" would vanish once it was ticked.
    markdown = MarkdownIt("commonmark", {"maxNesting": 100}).disable(["inline", "reference"])
    markdown.block.ruler.push("end_of_quote", _ends_quote, {"alt": ["blockquote"]})
    tokens = markdown.parse(text)
    heading, inside_until = "", 0
    for at, token in enumerate(tokens):
        if not token.map or token.map[0] < inside_until:
            continue
        first = tokens[at + 2] if token.type == "list_item_open" and at + 2 < len(tokens) else None
        if first and first.type == "inline" and first.map and (box := _TASK.match(first.content)):
            line = next(number for number in range(*first.map) if "[" in lines[number])
            inside_until = token.map[1]
            start = starts[line] + lines[line].index("[") + 1
            _refuse_stray_boxes(lines, line + 1, first.map[1])
            below = "".join(f"{each.rstrip()}\n" for each in lines[first.map[1] : inside_until])
            nested = textwrap.dedent(below).strip()
            yield _Item((start, start + len(box[1])), _task(box, nested, heading, line + 1))
        elif token.type == "heading_open":
            heading = tokens[at + 1].content
        elif token.type in ("inline", "code_block", "html_block") and "<!--" not in token.content:
            _refuse_stray_boxes(lines, *token.map)


def _task(box: re.Match[str], nested: str, heading: str, line: int) -> Task:
    status = _STATUSES.get(box[1].strip().rstrip("\ufe0f"))
    if status is None:
        raise Refusal(f"line {line} has the mark [{box[1]}]. Use [ ], [x], [/], [!] or [~].")
    title = " ".join(box[2].split())
    if not title:
        raise Refusal(f"the box on line {line} has no text. Say what to do, or remove it.")
    named = _LEADING_ID.fullmatch(title)
    needs = [id for list in _NEEDS.findall(f"{title}\n{nested}") for id in re.findall(_ID, list)]
    criteria = re.split(r"^(?:[-*+]|\d+[.)])\s+(?:\[.\]\s+)?", nested, flags=re.MULTILINE)
    return Task(
        id=named[1] if named else "",
        key="",
        title=named[2] if named else title,
        status=status,
        marks={"box": box[1]},
        description=f"From the section: {heading}" if heading else "",
        criteria=tuple(filter(None, map(str.strip, criteria))),
        depends_on=tuple(needs),
    )


def _refuse_stray_boxes(lines: list[str], start: int, end: int) -> None:
    """Refuses a box that Markdown does not take for a list item, since it would never be done."""
    for number in range(start, end):
        if _STRAY_BOX.match(lines[number]):
            raise Refusal(
                f"line {number + 1} has a box but is no list item. Write it as `- [ ] text`, "
                "not indented, after a blank line; or put it in a code fence."
            )
