"""A loop's diff, file by file, within a budget."""

import os
from typing import NamedTuple

from ralph_loop.core.errors import RalphError
from ralph_loop.core.text import clip
from ralph_loop.git import changes
from ralph_loop.runtime import endings
from ralph_loop.ui.report.timeline import Timeline

MAX_FILES, FILE_CHARS, LINE_CHARS = 2000, 100_000, 1000
_MARKUP_CHARS = 20  # The page has this much markup around each line.

_KINDS = {"+": "add", "-": "del", "@": "at"}


class File:
    def __init__(self, path: str, withheld: bool) -> None:
        self.path = path
        self.withheld = withheld
        self.lines: list[tuple[str, str]] = []  # Each line comes with its kind.
        self.added = self.removed = self.left_out = self.chars = 0
        self.note = ""


class Change(NamedTuple):
    files: list[File]
    more_files: int = 0
    error: str = ""


def read(timeline: Timeline, chars: int) -> Change:
    loop, most_files = timeline.loop, min(MAX_FILES, max(5, chars // 300))
    try:
        with endings.change_of(timeline.record, loop) as diff:
            paths = list(dict.fromkeys(path for path, _ in changes.read_diff(diff)))
            folder = loop.root if os.path.isdir(loop.root) else loop.project
            secrets = changes.secrets_among(paths[:most_files], folder)
            files = {path: File(path, path in secrets) for path in paths[:most_files]}
            diff.seek(0)
            in_hunks = False
            for path, raw in changes.read_diff(diff):
                if path not in files:
                    break
                line = raw.decode(errors="replace").rstrip("\r\n")
                if len(line) > LINE_CHARS:  # It is about to be cut, perhaps within a credential.
                    line = timeline.redact(line[: 2 * LINE_CHARS])
                in_hunks = line.startswith("@@") or (in_hunks and not line.startswith("diff "))
                chars -= _add_line(files[path], line, in_hunks, chars)
    except (RalphError, OSError) as error:
        return Change([], error=str(error))
    for file in (file for file in files.values() if file.lines):
        kinds, lines = zip(*file.lines, strict=True)
        file.lines = list(zip(kinds, timeline.redact("\n".join(lines)).split("\n"), strict=True))
    return Change([*files.values()], len(paths) - len(files))


def _add_line(file: File, line: str, in_hunks: bool, room: int) -> int:
    """Adds a line of the diff to `file` if it fits. Returns the characters that it used."""
    if not in_hunks:
        notes = {"new file": "new", "deleted file": "deleted", "Binary files": "binary"}
        file.note = next((notes[start] for start in notes if line.startswith(start)), file.note)
        return 0
    if line.startswith("+"):
        file.added += 1
    elif line.startswith("-"):
        file.removed += 1
    line = clip(line, LINE_CHARS)
    size = len(line) + _MARKUP_CHARS
    if file.withheld or file.left_out or size > min(room, FILE_CHARS - file.chars):
        file.left_out += 1
        return 0
    file.lines.append((_KINDS.get(line[:1], ""), line))
    file.chars += size
    return size
