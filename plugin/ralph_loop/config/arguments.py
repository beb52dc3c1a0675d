"""Splits what follows a slash command into the task and its options, without a shell."""

import difflib
import re
from typing import NamedTuple

from ralph_loop.config.options import FLAGS, OPTIONS, Kind, Scope, flag
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import headline, mask_fences

MAX_TASK_CHARS = 1_000_000
CONTINUE = "continue"

# In a task's text, a word such as --parallel is more likely another program's option.
_FLAGS = {each: name for each, name in FLAGS.items() if OPTIONS[name].scope is not Scope.BACKLOG}
_CLOSERS = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_QUOTE_IT = "If it is part of the task, put the whole task in quotes."

_NEEDS_ARGUMENTS = re.compile(r"python[\d.]*|node|(?:ba|z)?sh|np[mx]|pnpm|yarn|uv|poetry|cargo|go")
_ANOTHER_CAP = re.compile(r"max-iter\w*|max-(?:turns|loops)")  # Other tools use these names.

_SPACE = re.compile(r"\s*")
_WORD = re.compile(r"\S*")
_DASHED = re.compile(r"([-–—]{1,3})([A-Za-z][\w-]{1,40}+)(=|(?=\s|\Z|:\w))")
_QUOTED_OR_DASHED = re.compile(
    r"""`[^`]*`|(?<!\S)(?:"[^"]*(?<!\s)"(?!\w)|'[^']*(?<!\s)'(?!\w)|“[^“”]*”|(?P<dash>[-–—]))"""
)


class Request(NamedTuple):
    task: str | None  # None asks to continue a stopped loop.
    options: dict[str, object]  # These are checked later, with the values from config files.


def parse(typed: str) -> Request:
    _check_size(typed)
    options: dict[str, object] = {}
    start = _take_options(typed, 0, options)
    closer = _closing_quote(typed, start)
    if closer and _take_options(typed, closer + 1, {}) == len(typed):
        _take_options(typed, closer + 1, options)
        return Request(checked_task(typed[start + 1 : closer]), options)
    end = _first_option(typed, start)
    if _take_options(typed, end, options) < len(typed):
        word = headline(typed[end:].split(None, 1)[0])
        raise Refusal(
            f"{word} is in the middle of the task. Move it before or after the task, "
            f"with quotes around a value that has spaces. {_QUOTE_IT}"
        )
    task = checked_task(typed[start:end].rstrip())
    return Request(None if task.casefold() == CONTINUE else task, options)


def _check_size(text: str) -> None:
    if len(text) > MAX_TASK_CHARS:
        raise Refusal(
            f"The task is longer than {MAX_TASK_CHARS:,} characters. "
            "Save it in a file and name that file in the task."
        )


def checked_task(task: str) -> str:
    _check_size(task)
    if not task.strip():
        raise Refusal('There is no task. Say what to do, such as "Make the tests pass".')
    return task


def _take_options(text: str, position: int, options: dict[str, object]) -> int:
    """Adds the consecutive options at `position` to `options`. Returns where they end."""
    while True:
        position = _end_of(_SPACE, text, position)
        word = _DASHED.match(text, position)
        name = word and _option_name(word)
        if not word or not name:
            return position
        option = OPTIONS[name]
        value: object = True
        position = word.end()
        if word[3] or option.kind is not Kind.SWITCH:
            start = position if word[3] else _end_of(_SPACE, text, position)
            value, position = _take_value(text, start, name)
            if option.kind is Kind.COMMAND and text[start] not in _CLOSERS:
                _check_not_truncated(name, value, text[position : position + 200])
        if option.repeats:
            values = options.setdefault(name, [])
            assert isinstance(values, list)
            values.append(value)
        else:
            options[name] = value


def _take_value(text: str, start: int, name: str) -> tuple[str, int]:
    if text[start : start + 1] in _CLOSERS:
        if closer := _closing_quote(text, start):
            return text[start + 1 : closer].replace("\\" + text[closer], text[closer]), closer + 1
        raise Refusal(f"The quote after {flag(name)} is never closed. Close it.")
    end = _end_of(_WORD, text, start)
    if end == start or text.startswith("--", start):
        raise Refusal(f"{flag(name)} needs a value: {OPTIONS[name].kind.description}. {_QUOTE_IT}")
    return text[start:end], end


def _check_not_truncated(name: str, command: str, rest: str) -> None:
    """Refuses a command cut to its first word: a bare `python` would pass whatever was done."""
    following = "".join(rest.split()[:1])
    is_ours = following.partition("=")[0].lower() in _FLAGS
    if (re.match(r"--?[A-Za-z]", following) and not is_ours) or _NEEDS_ARGUMENTS.fullmatch(command):
        example = f'{flag(name)} "{command} ..."'
        raise Refusal(f"{flag(name)} takes one word, unless you add quotes: {example}")


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _closing_quote(text: str, start: int) -> int | None:
    """Finds where a quote that opens at `start` closes. Quotes nest; an apostrophe is no quote."""
    opener = text[start : start + 1]
    if opener not in _CLOSERS:
        return None
    depth = 1
    for mark in re.compile(rf"(?<!\\)[{opener}{_CLOSERS[opener]}]").finditer(text, start + 1):
        before, after = text[mark.start() - 1], text[mark.end() : mark.end() + 1]
        if before.isalnum() and after.isalnum():
            continue
        opens = (before.isspace() or before in "([{=`" or after.isalnum()) and after.strip()
        depth += 1 if opens else -1
        if not depth:
            return mark.start()
    return None


def _first_option(text: str, start: int) -> int:
    """Returns the position of the first option outside code and quotes, or else the end."""
    prose = " " * start + mask_fences(text[start:])
    text_words = set()
    for found in _QUOTED_OR_DASHED.finditer(prose):
        word = found["dash"] and _DASHED.match(text, found.start())
        if word and word[0] not in text_words:
            if _option_name(word):
                return found.start()
            text_words.add(word[0])
    return len(text)


def _option_name(word: re.Match[str]) -> str | None:
    """Returns the option that a word names, or None for task text. A near miss is refused."""
    dashes, stem = word[1], word[2].lower()
    if dashes + stem in _FLAGS and not word.string.startswith(":", word.end()):
        return _FLAGS[dashes + stem]
    # "-check" may well be another program's flag; "-max-iterations" is not.
    if dashes == "-" and "-" not in stem and stem != "ultrawork":
        return None
    stem = stem.replace("_", "-")
    for known, name in _FLAGS.items():
        if OPTIONS[name].scope is Scope.ANYWHERE and _resembles(stem, known[2:]):
            raise Refusal(f"{dashes}{word[2]} is not an option. Did you mean {known}? {_QUOTE_IT}")
    return None


def _resembles(stem: str, known: str) -> bool:
    if known == "max-iterations" and _ANOTHER_CAP.fullmatch(stem):
        return True
    if len(stem) >= 8 and known.startswith(stem):
        return True
    return abs(len(stem) - len(known)) <= 3 and (
        sorted(stem) == sorted(known) or bool(difflib.get_close_matches(stem, [known], cutoff=0.87))
    )
