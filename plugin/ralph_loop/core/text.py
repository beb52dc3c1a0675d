"""Small operations on users' and agents' text."""

import re

MASK = "█"

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_FENCE = re.compile(r"[ \t]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CONTROLS = [(0, 9), (11, 32), (0x7F, 0xA0), (0x202A, 0x202F), (0x2066, 0x206A), (0xD800, 0xE000)]
_REPLACED = {code: "\ufffd" for span in _CONTROLS for code in range(*span)}


def clip(text: str, limit: int) -> str:
    """Returns the start of `text`, in at most `limit` characters."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def headline(text: str, limit: int = 60) -> str:
    return clip(" ".join(text[: limit * 20].split()), limit)


def listing(items: list[str], most: int = 20) -> str:
    more = [f"and {len(items) - most} more"] if len(items) > most else []
    return ", ".join([*items[:most], *more])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(text: str) -> str:
    """Drops colours, and replaces the other control characters that a terminal would obey."""
    text = re.sub(r"\x1b\[[\d;]{0,30}m", "", text) if "\x1b" in text else text
    return text.replace("\r\n", "\n").translate(_REPLACED)


def mask_fences(text: str) -> str:
    """Overwrites fenced code and keeps the length. An open fence runs to the end."""
    lines, fence = [], ""
    for line in text.split("\n"):
        earlier, fence = fence, fence_after(line, fence)
        lines.append(MASK * len(line) if earlier or fence else line)
    return "\n".join(lines)


def fence_after(line: str, fence: str) -> str:
    """Returns the code fence that is open after `line`, given the one open before it."""
    marks = _FENCE.match(line)
    if marks and not fence:
        return marks[1]
    return "" if marks and marks[1].startswith(fence) and not marks[2].strip() else fence


def duration(seconds: float) -> str:
    minutes, whole = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [f"{hours}h", f"{minutes}m"] if hours else [f"{minutes}m", f"{whole}s"]
    return " ".join(part for part in parts if part[0] != "0") or "0s"


def seconds(typed: object) -> float:
    """Parses a duration such as 90, 45s or 2h. Raises ValueError for anything else."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", str(typed).strip().lower())
    if not match:
        raise ValueError
    return float(match[1]) * _SECONDS[match[2]]
