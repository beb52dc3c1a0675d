"""A loop's diff, file by file, within a budget."""

import re
from typing import NamedTuple

from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import Loop
from ralph_loop.core.text import clip
from ralph_loop.git.changes import may_hold_secrets
from ralph_loop.runtime import endings
from ralph_loop.store.record import Record

MOST_FILES, FILE_CHARS, LINE_CHARS = 2000, 100_000, 1000
_MARKUP_CHARS = 20  # around each line

_HEADER = re.compile(r'diff --git "?a/(.*)"? "?b/\1"?$')
_KINDS = {"+": "add", "-": "del", "@": "at"}


class File:
    def __init__(self, path: str) -> None:
        self.path = path
        self.withheld = may_hold_secrets(path)
        self.lines: list[tuple[str, str]] = []  # each with its kind
        self.added = self.removed = self.left_out = self.chars = 0
        self.note = ""


class Change(NamedTuple):
    files: list[File]
    more_files: int = 0
    trouble: str = ""


def read(record: Record, loop: Loop, chars: int) -> Change:
    files: list[File] = []
    more, most_files, in_hunks = 0, min(MOST_FILES, max(5, chars // 300)), False
    try:
        with endings.change_of(record, loop) as patch:
            for line in (raw.decode(errors="replace").rstrip("\r\n") for raw in patch):
                if header := line.startswith("diff --git ") and _HEADER.match(line):
                    more += len(files) >= most_files
                    files += [] if more else [File(header[1])]
                    in_hunks = False
                elif files and not more:
                    in_hunks = in_hunks or line.startswith("@@")
                    chars -= _take(files[-1], line, in_hunks, chars)
    except (RalphError, OSError) as error:
        return Change([], trouble=str(error))
    return Change(files, more)


def _take(file: File, line: str, in_hunks: bool, room: int) -> int:
    """Returns the room that the line took."""
    if not in_hunks:
        notes = {"new file": "new", "deleted file": "deleted", "Binary files": "binary"}
        file.note = next((notes[start] for start in notes if line.startswith(start)), file.note)
        return 0
    file.added += line[:1] == "+"
    file.removed += line[:1] == "-"
    line = clip(line, LINE_CHARS)
    size = len(line) + _MARKUP_CHARS
    if file.withheld or file.left_out or size > min(room, FILE_CHARS - file.chars):
        file.left_out += 1
        return 0
    file.lines.append((_KINDS.get(line[:1], ""), line))
    file.chars += size
    return size
