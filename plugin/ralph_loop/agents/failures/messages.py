"""Gets the provider's own words out of logs, stack traces and JSON that is nested in JSON."""

import json
import re
from itertools import takewhile

from ralph_loop.core.text import headline

SHOWN_CHARS = 300
MOST_OBJECTS, DEEPEST = 40, 8

_NOISE = re.compile(
    r"\x1b\[[\d;]*m"
    r'|^(?=.*rate_limit_event)(?!.*"status":\s*"rejected").*$'  # Claude Code's "all is well".
    r"|^[ \t]+at .*:\d+\)?$",
    re.MULTILINE,
)
_FIELDS = ("metadata", "raw", "error", "data", "message", "detail", "details", "error_description")


def cleaned(output: str) -> str:
    return _NOISE.sub("", output.replace("\r", "")).strip()


def flat(output: str) -> str:
    """Returns one line without JSON's escapes, so that wrapping and nesting hide no words."""
    plain = re.sub(r"\\+([nrt]?)", lambda found: " " if found[1] else "", output)
    return " ".join(plain.replace("’", "'").split())


def own_words(output: str, sign: str) -> str:
    """Returns the message that holds `sign`, or else the likeliest one."""
    prose, quoted = _unwrapped(output, DEEPEST)
    lines = [line.strip() for line in prose.splitlines()]
    for wanted in filter(None, [sign, *quoted[-1:]]):
        if places := [at for at, line in enumerate(lines) if flat(wanted) in flat(line)]:
            said = " ".join(dict.fromkeys(takewhile(bool, lines[places[-1] :])))
            more = [each for each in quoted[-1:] if each not in said]
            return headline(" ".join([said, *more]), SHOWN_CHARS)
    return " ".join((prose.strip() or output).split())[-SHOWN_CHARS:]


def _unwrapped(text: str, depth: int) -> tuple[str, list[str]]:
    """Replaces each JSON object by its message. Also returns those messages."""
    at, quoted = 0, []
    for _ in range(MOST_OBJECTS):
        if (at := text.find("{", at)) < 0:
            break
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, at)
        except (ValueError, RecursionError):
            at += 1
            continue
        said = _message(value, depth)
        # What an object with no message says matters only where it is the rest of a sentence.
        if not said and text[:at].rpartition("\n")[2].strip():
            said = text[at:end]
        elif said:
            quoted.append(said)
        text, at = text[:at] + said + text[end:], at + len(said)
    return text, quoted


def _message(value: object, depth: int) -> str:
    if isinstance(value, str):
        return " ".join((_unwrapped(value, depth - 1)[0] if depth > 0 else value).split())
    if not isinstance(value, dict) or depth <= 0:
        return ""
    found = [*filter(None, (_message(value.get(field), depth - 1) for field in _FIELDS))]
    # A single word is more often a code than the message.
    return next((each for each in found if " " in each), found[0] if found else "")
