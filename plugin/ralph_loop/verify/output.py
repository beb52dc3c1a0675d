"""Extracts the part of a failed command's output that helps to fix it."""

import re
from collections import deque

from ralph_loop.core.secrets import redact
from ralph_loop.core.text import clip, printable
from ralph_loop.prompts import tokens

BUDGET_TOKENS = 2000

_END_BYTES, _KEPT_CHARS = 256 << 10, 20_000
_LINE_CHARS, _END_CHARS, _FAILURE_CHARS = 400, 2000, 4500
_LINES_BEFORE, _LINES_AFTER = 3, 8

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_WORDS = (b"fail", b"error", b"assert", b"panic", b"not ok", b"traceback", b"exception")
_FAILURE = re.compile(
    r"^E {2,}|^\s*(?:not ok\b|[✖✗●] )|\bFAIL(?:ED|URES?)?\b|\bERROR\b"
    r"|\b(?i:error)(?:\[\w+\]| \w+)?:"
    r"|(?:Error|Exception)\b|\bpanic(?:ked|:)|^Traceback|(?i:assertion.{0,40}fail)"
)
_HEALTHY = re.compile(r"\bPASS(?:ED)?\b|^\s*(?:ok\b|[✔✓] |# Subtest)|\.\.\. ok$")


class Output:
    """Keeps the end of a stream of any length, and the first earlier parts that show a failure."""

    def __init__(self) -> None:
        self._earlier = ""
        self._end: deque[bytes] = deque()
        self._end_bytes = 0

    def add(self, chunk: bytes) -> None:
        self._end.append(chunk)
        self._end_bytes += len(chunk)
        while self._end_bytes > _END_BYTES:
            oldest = self._end.popleft()
            self._end_bytes -= len(oldest)
            if len(self._earlier) < _KEPT_CHARS and any(map(oldest.lower().__contains__, _WORDS)):
                lines = as_shown(oldest).split("\n")
                self._earlier += "".join(f"{lines[n]}\n" for n in _around_failures(lines))

    def text(self) -> str:
        return (self._earlier + as_shown(b"".join(self._end))).strip()


def as_shown(output: bytes) -> str:
    lines = _ESCAPE.sub("", output.decode(errors="replace")).split("\n")
    # Of a line that was redrawn, such as a progress bar, a terminal shows the last form.
    shown = (line.rstrip("\r").rpartition("\r")[2] for line in lines)
    return printable("\n".join(shown))


def _around_failures(lines: list[str]) -> list[int]:
    near = {
        near
        for number, line in enumerate(lines)
        if not _HEALTHY.search(line) and _FAILURE.search(line)
        for near in range(max(0, number - _LINES_BEFORE), min(len(lines), number + _LINES_AFTER))
    }
    return sorted(near)


def failure_excerpt(text: str) -> str:
    """Returns the first failures with the lines around them, and the end of the output."""
    text = redact(text)  # A credential that was cut in two would no longer be recognised.
    if len(text) > _END_CHARS + _FAILURE_CHARS:
        lines = [clip(line, _LINE_CHARS) for line in text.split("\n")]
        end = _within(lines, list(reversed(range(len(lines)))), _END_CHARS)
        around = _around_failures(lines)
        candidates = [number for number in around or range(len(lines)) if number not in end]
        kept = end | _within(lines, candidates, _FAILURE_CHARS)
        text = "\n".join(
            lines[number] if number - 1 in kept or not number else f"[…]\n{lines[number]}"
            for number in sorted(kept)
        )
    return tokens.excerpt(text, BUDGET_TOKENS)


def _within(lines: list[str], candidates: list[int], characters: int) -> set[int]:
    kept = set()
    for number in dict.fromkeys(candidates):
        characters -= len(lines[number]) + 1
        if characters < 0:
            break
        kept.add(number)
    return kept
