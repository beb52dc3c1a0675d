"""Locates the parts of a valid JSON text, so that one can be changed and no other byte."""

import json
import re
from typing import NamedTuple

from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import headline

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")


class Span(NamedTuple):
    start: int
    end: int


class Member(NamedTuple):
    key: Span
    value: Span


def root(text: str) -> Span:
    return Span(len(text) - len(text.lstrip()), len(text.rstrip()))


def elements(text: str, container: Span) -> list[Span]:
    found, position = [], container.start + 1
    while (gap := _BETWEEN.match(text, position)) and gap.end() < container.end - 1:
        _, position = _DECODER.raw_decode(text, gap.end())
        found.append(Span(gap.end(), position))
    return found


def members(text: str, container: Span) -> dict[str, Member]:
    parts = elements(text, container)
    found: dict[str, Member] = {}
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        name = json.loads(text[key.start : key.end])
        # One would hide the other, until a change of marks took it out. "//" is only a comment.
        if found.pop(name, None) and name[:1].isalpha():
            line = text.count("\n", 0, key.start) + 1
            raise Refusal(f'line {line} sets "{headline(name)}" a second time. Keep one.')
        found[name] = Member(key, value)
    return found


def space_before(text: str, position: int) -> str:
    """Returns the line break and indentation, if any, before that position."""
    before = text[max(0, position - 200) : position]
    return before[len(before.rstrip()) :]
