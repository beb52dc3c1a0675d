"""Reads JSON that may have comments, and changes it without losing them."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\r\n]*|/\*.*?\*/|^\ufeff', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*[]}])')
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


class _Item(NamedTuple):
    """A member of an object, or an element of an array."""

    key: str | None
    value: Any
    start: int
    value_start: int
    end: int


def without_comments(text: str) -> str:
    """Overwrites comments and a byte order mark with spaces, so that all else keeps its place."""
    return _STRING_OR_COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else " " * len(m[0]), text)


def comments(text: str) -> list[str]:
    return [each for each in _STRING_OR_COMMENT.findall(text) if each[0] == "/"]


def loads(text: str, trailing_commas: bool = True) -> Any:
    plain = without_comments(text).strip() or "{}"
    return json.loads(_STRING_OR_LAST_COMMA.sub(r"\1", plain) if trailing_commas else plain)


def rewritten(text: str, value: dict[str, Any]) -> str:
    """Returns `text` changed to hold `value`. Comments and unchanged parts stay as they are."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not without_comments(text).strip():
        text += ("" if not text or text.endswith("\n") else newline) + "{}" + newline
    editor = _Editor(text, newline)
    start = editor.skip_space(0)
    old, end = _DECODER.raw_decode(editor.plain, start)
    return text[:start] + editor.render(_Item(None, old, start, start, end), value, 0) + text[end:]


class _Editor:
    def __init__(self, text: str, newline: str) -> None:
        self.text, self.plain, self.newline = text, without_comments(text), newline
        indent = re.search(r'\n([ \t]+)"', text)
        self.indent = indent[1] if indent else "  "

    def skip_space(self, at: int) -> int:
        return match.end() if (match := _SPACE.match(self.plain, at)) else at

    def render(self, old: _Item, new: Any, depth: int) -> str:
        if old.value == new:
            return self.text[old.value_start : old.end]
        if type(old.value) is not type(new) or not isinstance(new, dict | list):
            return self._comments_in(old.value_start, old.end) + self._dump(new, depth)
        wanted = list(new.items()) if isinstance(new, dict) else [(None, each) for each in new]
        parts, after, gap = [], old.value_start + 1, ""
        for item in self._items(old):
            gap += self._between(after, item.start)
            after = item.end
            same = (at for at, (key, value) in enumerate(wanted) if _is_same(item, key, value))
            if (at := next(same, None)) is None:
                gap = self._comments_only(gap + self._comments_in(item.start, item.end))
                continue
            key_text = self.text[item.start : item.value_start]
            parts.append(gap + key_text + self.render(item, wanted.pop(at)[1], depth + 1))
            gap = ""
        gap += self._between(after, old.end - 1)
        for key, value in wanted:
            name = "" if key is None else f"{json.dumps(key, ensure_ascii=False)}: "
            parts.append(gap.rstrip() + self._line(depth + 1) + name + self._dump(value, depth + 1))
            gap = ""
        closing = self._line(depth) if wanted else gap
        return self.text[old.value_start] + ",".join(parts) + closing + self.text[old.end - 1]

    def _items(self, parent: _Item) -> Iterator[_Item]:
        at = self.skip_space(parent.value_start + 1)
        while at < parent.end - 1:
            start, key = at, None
            if isinstance(parent.value, dict):
                key, at = _DECODER.raw_decode(self.plain, at)
                at = self.skip_space(self.skip_space(at) + 1)
            value, end = _DECODER.raw_decode(self.plain, at)
            yield _Item(key, value, start, at, end)
            at = self.skip_space(self.skip_space(end) + 1)

    def _between(self, start: int, end: int) -> str:
        """Returns the space and comments between two items, without the comma."""
        comma = self.plain.find(",", start, end)
        if comma < 0:
            return self.text[start:end]
        return self.text[start:comma] + self.text[comma + 1 : end]

    def _comments_in(self, start: int, end: int) -> str:
        return "".join(each + self.newline for each in comments(self.text[start:end]))

    def _comments_only(self, gap: str) -> str:
        return gap.rstrip() + self.newline if gap.strip() else ""

    def _dump(self, value: Any, depth: int) -> str:
        text = json.dumps(value, indent=self.indent, ensure_ascii=False)
        return text.replace("\n", self._line(depth))

    def _line(self, depth: int) -> str:
        return self.newline + self.indent * depth


def _is_same(item: _Item, key: str | None, value: Any) -> bool:
    """Members are matched by their key, and elements by their value."""
    return item.key == key and (key is not None or item.value == value)
