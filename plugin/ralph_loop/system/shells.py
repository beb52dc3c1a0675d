"""Writes and splits command lines as this platform's shell does."""

import os
import shlex
import sys

IS_POSIX = os.name != "nt"
IS_MACOS = sys.platform == "darwin"
VENV_PROGRAMS = "bin" if IS_POSIX else "Scripts"


def split(command: str) -> list[str]:
    """Splits as a shell would. On Windows a backslash is part of a path, not an escape."""
    return shlex.split(command if IS_POSIX else command.replace("\\", "\\\\"))


def with_streams_apart(line: str) -> list[str] | str:
    """Makes a shell's line keep stderr apart from stdout. cmd.exe's quoting does not allow it."""
    return ["/bin/sh", "-c", line] if IS_POSIX else line


def powershell_line(words: list[str]) -> str:
    return "& " + " ".join("'{}'".format(word.replace("'", "''")) for word in words)


def native_line(words: list[str]) -> str:
    return shlex.join(words) if IS_POSIX else powershell_line(words)
