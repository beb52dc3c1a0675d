"""Small operations on users' and agents' text."""

import re

MASK = "█"

_FENCE = re.compile(r"[ \t]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clip(text: str, limit: int) -> str:
    """The start of `text`, in at most `limit` characters."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def headline(text: str, limit: int = 60) -> str:
    return clip(" ".join(text[: limit * 20].split()), limit)


def printable(text: str) -> str:
    """`text` with nothing left that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def mask_fences(text: str) -> str:
    """`text` at the same length, with fenced code overwritten. An open fence runs to the end."""
    lines = text.split("\n")
    opener = ""
    for number, line in enumerate(lines):
        fence = _FENCE.match(line)
        if opener or fence:
            lines[number] = MASK * len(line)
        if fence and not opener:
            opener = fence[1]
        elif fence and fence[1].startswith(opener) and not fence[2].strip():
            opener = ""
    return "\n".join(lines)
