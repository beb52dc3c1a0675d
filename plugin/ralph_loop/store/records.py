"""Finds records: by conversation, by project, or all."""

import os
import time

from ralph_loop.core.loop import Loop
from ralph_loop.store.formats import Unreadable
from ralph_loop.store.record import Record
from ralph_loop.system import files, paths


class LoopCache:
    """Rereads only the records that have changed, for a view that refreshes often."""

    def __init__(self) -> None:
        self._loops: dict[str, tuple[tuple[int, int], Loop]] = {}

    def load(self, record: Record) -> Loop:
        try:
            info = os.stat(record.state_file)
        except OSError:
            return record.load()  # This says what is wrong.
        version = info.st_ino, info.st_mtime_ns
        if record.id not in self._loops or self._loops[record.id][0] != version:
            self._loops[record.id] = version, record.load()
        return self._loops[record.id][1]


def create(project: str) -> Record:
    """Makes an empty folder for a new loop. It counts as a loop once it has a state file."""
    parent = os.path.join(files.private_folder("projects"), project_name(project))
    folder = os.path.join(parent, os.urandom(4).hex())
    with files.explain_write_errors():
        os.makedirs(folder, mode=0o700)
    return Record(folder)


def of_loop(loop: Loop) -> Record:
    return of_id(loop.project, loop.id)


def of_id(project: str, id: str) -> Record:
    return Record(os.path.join(paths.projects(), project_name(project), id))


def checkpoint_store(project: str) -> str:
    """Returns the folder that holds the content of all of a project's checkpoints."""
    return os.path.join(paths.records(), "checkpoints", project_name(project))


def is_starting(project: str) -> bool:
    """Says whether a loop has its folder but no state yet. One that is a day old was killed."""
    ids = _subfolders(os.path.join(paths.projects(), project_name(project)))
    found, yesterday = (of_id(project, id) for id in ids), time.time() - 86400
    return any(not each.has_begun() and os.path.getmtime(each.folder) > yesterday for each in found)


def link(host: str, conversation: str, record: Record) -> None:
    files.private_folder("conversations")
    relative = os.path.relpath(record.folder, paths.projects())
    files.replace_text(paths.link_file(host, conversation), relative)


def of_conversation(host: str, conversation: str) -> Record | None:
    """Finds the loop that last ran in this conversation. It may have moved to another since."""
    try:
        relative = files.read_text(paths.link_file(host, conversation))
    except (FileNotFoundError, NotADirectoryError):
        return None
    folder = os.path.join(paths.projects(), relative)
    return Record(folder) if os.path.isdir(folder) else None


def remove_dead_links() -> None:
    folder = files.private_folder("conversations")
    for path in (entry.path for entry in os.scandir(folder) if entry.name != ".gitignore"):
        if not os.path.isdir(os.path.join(paths.projects(), files.read_or_empty(path))):
            files.remove_if_exists(path)


def list_loops(
    project: str | None, cache: LoopCache | None = None, prefix: str = ""
) -> tuple[list[tuple[Record, Loop]], dict[Record, str]]:
    """Lists the loops of a project, or of all, newest first. Also says why any is unreadable."""
    names = _subfolders(paths.projects()) if project is None else [project_name(project)]
    loops, unreadable = [], {}
    for parent in (os.path.join(paths.projects(), name) for name in names):
        for id in (id for id in _subfolders(parent) if id.startswith(prefix)):
            record = Record(os.path.join(parent, id))
            try:
                if record.has_begun():
                    loops.append((record, cache.load(record) if cache else record.load()))
            except Unreadable as error:
                if record.has_begun():  # Otherwise `clean` has just removed it.
                    unreadable[record] = str(error)
    return sorted(loops, key=lambda found: -found[1].started), unreadable


def _subfolders(folder: str) -> list[str]:
    try:
        return [entry.name for entry in os.scandir(folder) if entry.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def project_name(project: str) -> str:
    return f"{os.path.basename(project)[:40]}-{files.digest(os.fsencode(project))}"
