"""Finds the headings and the boxes of a Markdown file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from ralph_loop.backlog.sources import titles
from ralph_loop.core.errors import Refusal

BOLD_LEVEL = 7  # A line such as "**Task 1: Door**" is a heading below all others.

_BOX = r"\[([^\S\r\n]{0,3}(?:[xX]|[^\w\s\]\[]\ufe0f?)?[^\S\r\n]{0,3})\](?![(\[])"
_TASK = re.compile(_BOX + r"(\\?\*(?=\s))?(.*)", re.DOTALL)
_TICKED = re.compile(r"(?m)^([ \t>]*(?:[-*+]|\d+[.)])[ \t]+)\[[xX]\](?![(\[])")
_STRAY_BOX = re.compile(r"[\s>]*(?:(?:[-*+•–]|\d+[.)]?)\s*)?\[[ xX]\](?![(\[:])")
_LABEL = re.compile(r"[*_]{2}[^*_\n]{1,60}[*_]{2}(?: \([^\n]{1,40}\))?:?|[^\n]{1,60}:")
_BOLD = re.compile(r"\*\*([^\W_][^*\n]*)\*\*[^\w\n]*$", re.MULTILINE)
_QUOTE_LINES = 20


class Box(NamedTuple):
    span: tuple[int, int]  # This is where its mark stands in the text.
    mark: str
    optional: bool
    text: str
    line: int
    below: range  # These are the lines of what is nested under it.
    label: str  # A line such as "**Files:**" can stand in for a heading.
    inner: list["Box"]  # These are the boxes in those lines, at any depth.


@dataclass(eq=False)
class Section:
    title: str
    level: int
    lines: range
    boxes: list[Box] = field(default_factory=list)  # These are its own outermost boxes.
    sections: list["Section"] = field(default_factory=list)

    def walk(self) -> Iterator["Section"]:
        yield self
        for section in self.sections:
            yield from section.walk()


def parse(text: str) -> tuple[Section, list[str]]:
    """Returns the whole file as a section, and its lines."""
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|\Z)", text)
    starts = [0, *accumulate(map(len, lines))]
    tokens = _tokens(_TICKED.sub(r"\1[ ]", text))
    path, label, inside_until = [Section("", 0, range(len(lines)))], "", 0
    for at, token in enumerate(tokens):
        if not token.map:
            continue
        nested = token.map[0] < inside_until
        first = tokens[at + 2] if token.type == "list_item_open" and at + 2 < len(tokens) else None
        if first and first.type == "inline" and first.map and (box := _TASK.match(first.content)):
            line = next(number for number in range(*first.map) if "[" in lines[number])
            start = starts[line] + lines[line].index("[") + 1
            span, below = (start, start + len(box[1])), range(first.map[1], token.map[1])
            mark = text[slice(*span)]
            found = Box(span, mark, bool(box[2]), box[3], line + 1, below, label, [])
            (path[-1].boxes[-1].inner if nested else path[-1].boxes).append(found)
            if not nested:
                inside_until = token.map[1]
                _refuse_stray_boxes(lines, line + 1, first.map[1])
        elif nested:
            continue
        elif section := _section(token, tokens[at + 1 : at + 2], len(lines)):
            label = ""
            while path[-1].level >= section.level:
                ended = path.pop()
                ended.lines = range(ended.lines.start, token.map[0])
            path[-1].sections.append(section)
            path.append(section)
        elif token.type in ("inline", "code_block", "html_block") and "<!--" not in token.content:
            _refuse_stray_boxes(lines, *token.map)
            last = token.content.rpartition("\n")[2].strip()
            if tokens[at - 1].type == "paragraph_open" and (
                token.level == 1 or _LABEL.fullmatch(last)
            ):
                label = last if _LABEL.fullmatch(last) else ""
    return path[0], lines


@lru_cache(maxsize=1)  # It gets the text with no ticks, which is the same from task to task.
def _tokens(text: str) -> list[Token]:
    # As a link's definition, "- [x]: text" would vanish once it was ticked.
    markdown = MarkdownIt("commonmark", {"maxNesting": 100}).disable(["inline", "reference"])
    markdown.block.ruler.push("end_of_quote", _ends_quote, {"alt": ["blockquote"]})
    return markdown.parse(text)


def _section(token: Token, content: list[Token], end: int) -> Section | None:
    """Returns the section that begins at this token, if one does."""
    if not (token.map and content):
        return None
    if token.type == "heading_open":
        return Section(content[0].content, int(token.tag[1]), range(token.map[1], end))
    bold = token.type == "paragraph_open" and not token.level and _BOLD.match(content[0].content)
    if bold and titles.TASK.match(bold[1]) and re.search(r"\d", bold[1].partition(":")[0]):
        return Section(bold[1], BOLD_LEVEL, range(token.map[0] + 1, end))
    return None


def _ends_quote(state: StateBlock, line: int, end: int, only_asking: bool) -> bool:
    """Limits how far a quote looks ahead for lines without a ">", which would be quadratic."""
    return only_asking and line > state.line + _QUOTE_LINES


def _refuse_stray_boxes(lines: list[str], start: int, end: int) -> None:
    """Refuses a box that Markdown does not take for a list item, since it would never be done."""
    for number in range(start, end):
        if _STRAY_BOX.match(lines[number]):
            raise Refusal(
                f"line {number + 1} has a box but is no list item. Write it as `- [ ] text`, "
                "not indented, after a blank line; or put it in a code fence."
            )
