"""Finds records: by conversation, by project, or all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import Loop
from ralph_loop.store.record import Record, UnreadableRecord
from ralph_loop.system import files, paths


class LoopCache:
    """For one who surveys again and again: only what has changed is read anew."""

    def __init__(self) -> None:
        self._loops: dict[str, tuple[tuple[int, int], Loop]] = {}

    def load(self, record: Record) -> Loop:
        try:
            info = os.stat(record.state_file)
        except OSError:
            return record.load()  # which says what is wrong
        version = info.st_ino, info.st_mtime_ns
        if record.id not in self._loops or self._loops[record.id][0] != version:
            self._loops[record.id] = version, record.load()
        return self._loops[record.id][1]


def create(project: str) -> Record:
    """An empty folder for a new loop. It counts as a loop once it has a state file."""
    folder = os.path.join(private_folder("projects"), project_name(project), os.urandom(4).hex())
    with _named_if_unwritable():
        os.makedirs(folder, mode=0o700)
    return Record(folder)


def of_loop(loop: Loop) -> Record:
    return of_id(loop.project, loop.id)


def of_id(project: str, id: str) -> Record:
    return Record(os.path.join(paths.projects(), project_name(project), id))


def link(host: str, conversation: str, record: Record) -> None:
    private_folder("conversations")
    files.replace_text(
        paths.link_file(host, conversation), os.path.relpath(record.folder, paths.projects())
    )


def of_conversation(host: str, conversation: str) -> Record | None:
    """The loop that last ran in this conversation. It may have moved to another since."""
    try:
        folder = os.path.join(
            paths.projects(), files.read_text(paths.link_file(host, conversation))
        )
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Record(folder) if os.path.isdir(folder) else None


def remove_dead_links() -> None:
    folder = private_folder("conversations")
    for path in (entry.path for entry in os.scandir(folder) if entry.name != ".gitignore"):
        if not os.path.isdir(os.path.join(paths.projects(), files.read_or_empty(path))):
            files.remove_if_exists(path)


def list_loops(
    project: str | None, known: LoopCache | None = None, prefix: str = ""
) -> tuple[list[tuple[Record, Loop]], dict[Record, str]]:
    """A project's loops (None: every project's), newest first, and why any cannot be read."""
    names = _entries(paths.projects()) if project is None else [project_name(project)]
    loops, unreadable = [], {}
    for parent in (os.path.join(paths.projects(), name) for name in names):
        for id in (id for id in _entries(parent) if id.startswith(prefix)):
            record = Record(os.path.join(parent, id))
            try:
                if record.has_begun():
                    loops.append((record, known.load(record) if known else record.load()))
            except UnreadableRecord as error:
                if record.has_begun():  # or it was cleaned away just now
                    unreadable[record] = str(error)
    return sorted(loops, key=lambda found: -found[1].started), unreadable


def private_folder(name: str) -> str:
    """A folder among the records that only this user can read, and that git never lists."""
    folder = os.path.join(paths.records(), name)
    if not os.path.isdir(folder):
        with _named_if_unwritable():
            os.makedirs(paths.records(), mode=0o700, exist_ok=True)
            os.makedirs(folder, mode=0o700, exist_ok=True)
            files.replace_text(os.path.join(folder, ".gitignore"), "*\n")
    return folder


@contextmanager
def _named_if_unwritable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RalphError(
            f"Records cannot be kept in {paths.records()}: {error.strerror}. "
            "Mend that, or set RALPH_LOOP_HOME to a folder that you can write to."
        ) from None


def _entries(folder: str) -> list[str]:
    try:
        return [entry.name for entry in os.scandir(folder) if entry.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def project_name(project: str) -> str:
    return f"{os.path.basename(project)[:40]}-{files.digest(os.fsencode(project))}"
