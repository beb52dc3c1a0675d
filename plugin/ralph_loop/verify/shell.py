"""Reads what a check would run, without running it."""

import re
import shlex

from ralph_loop.system import shells

MAX_CHARS = 128 << 10  # Linux gives a shell no longer line, and shlex is slow on a long word.

_PUNCTUATION = "();|&\n"
_ASSIGNMENT = re.compile(r"\w+=")


def simple_commands(line: str) -> list[list[str]]:
    """Splits `line` into commands' words, less leading variables. Returns [] if it cannot."""
    if len(line) > MAX_CHARS:
        return []
    lexer = shlex.shlex(line, posix=shells.IS_POSIX, punctuation_chars=_PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip(_PUNCTUATION):
                commands.append([])
            elif commands[-1] or not _ASSIGNMENT.match(word):
                commands[-1].append(word)
    except ValueError:
        return []
    return [words for words in commands if words]


def from_root(lines: tuple[str, ...], subfolder: str) -> tuple[str, ...]:
    """Rewrites lines that run in `subfolder`, for reading them from the project's root."""
    return tuple(f"cd {shlex.quote(subfolder)} && {line}" for line in lines) if subfolder else lines


def programs(lines: tuple[str, ...]) -> list[str]:
    return [words[0] for line in lines for words in simple_commands(line)]
