"""A loop's checkpoints: its start, the end of each turn, and each ending."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple

from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import HEADLESS
from ralph_loop.git import refs
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.git.objects import Change, Entry, ObjectStore
from ralph_loop.git.project import is_repository
from ralph_loop.git.runner import Git
from ralph_loop.store import records
from ralph_loop.store.formats import Damaged, Format
from ralph_loop.system import files


class Start(NamedTuple):
    tree: str
    objects: str  # This is the hash algorithm, which names the folder of objects.


class Watched(NamedTuple):
    """The first checkpoint, plus the ignored files that the test guard and --protect watch."""

    tree: str
    hidden: tuple[str, ...]
    protect: tuple[str, ...]


class Author(StrEnum):
    """Who made the difference between a checkpoint and the one before it."""

    AGENT = auto()
    USER = auto()  # It was made while the loop was stopped.
    UNDO = auto()


class Saved(NamedTuple):
    iteration: int  # After an undo, this is the iteration that was brought back.
    tree: str
    author: Author = Author.AGENT


class Written(NamedTuple):
    """The files that checks have written, with the ids of their content unless deleted."""

    files: dict[str, str]


_ADVICE = "That loop cannot go on. Start a new one."
START = Format("start", Start, 2, advice=_ADVICE)
WATCHED = Format("watched", Watched, 1, advice=_ADVICE)
SAVED = Format("checkpoint", Saved, 1)
WRITTEN = Format("written", Written, 1, advice="Remove that file.")


class FileHistory:
    def __init__(self, loop: Loop) -> None:
        self.root, self.folder = loop.root, records.of_loop(loop).path("snapshot")
        self.store = records.checkpoint_store(loop.project)
        self.start_file = os.path.join(self.folder, "start.json")
        self.watched_file = os.path.join(self.folder, "watch.json")
        # A reopened loop's doubts go back to the start of the first one.
        self.first_watched_file = os.path.join(self.folder, "watch-first.json")
        self._saved_file = os.path.join(self.folder, "checkpoints.jsonl")
        self._loop = loop
        self._written_file = os.path.join(self.folder, "written.json")

    def begin(self) -> None:
        from ralph_loop.git import checkpoint_setup

        files.private_folder("checkpoints")
        if not self._loop.backlog.run:  # A backlog does it once for all its tasks.
            repair(self._loop.project)
        self.checkpoints = checkpoint_setup.begin(self.folder, self.root, self.store)
        START.write(self.start_file, Start(self.start, self.checkpoints.objects.algorithm))

    @cached_property
    def checkpoints(self) -> Checkpoints:
        if not (start := START.require(self.start_file)).objects:
            start = self._upgrade()
        objects = ObjectStore(os.path.join(self.store, start.objects), start.objects)
        return Checkpoints(self.folder, self.root, objects, start.tree)

    @property
    def start(self) -> str:
        return self.checkpoints.start

    def take(self) -> tuple[str, str]:
        """Returns a checkpoint of the files as they are now, and its fingerprint."""
        checkpoints, committed = self.checkpoints, self._start_reading_head()
        tree = checkpoints.take()
        return tree, files.digest(self.work_in(tree).encode() + committed())

    def fingerprint(self, tree: str = "") -> str:
        """Hashes the state of the files, or of `tree`. Committing them makes it a new state."""
        if not tree:
            return self.take()[1]
        return files.digest(self.work_in(tree).encode() + self._start_reading_head()())

    def save(self, iteration: int, tree: str, author: Author = Author.AGENT) -> None:
        with open(self._saved_file, "a", encoding="utf-8") as log:
            log.write(SAVED.dumps(Saved(iteration, tree, author)) + "\n")

    def save_if_changed(self, iteration: int, tree: str, author: Author = Author.AGENT) -> None:
        if tree != self.last().tree:
            self.save(iteration, tree, author)

    def last(self) -> Saved:
        return [Saved(0, self.start), *self.saved()][-1]

    def saved_at(self) -> int:
        """Returns when the last turn ended or the loop last stopped, by the files' own clock."""
        path = self._saved_file if os.path.exists(self._saved_file) else self.start_file
        return os.stat(path).st_mtime_ns

    def saved(self) -> Iterator[Saved]:
        """Yields the checkpoints after the start, oldest first."""
        for line in files.read_or_empty(self._saved_file).splitlines():
            with suppress(Damaged):  # A kill or a full disk can tear a line.
                yield SAVED.loads(line.encode(), self._saved_file)

    def changed_files(self, tree: str = "") -> list[str]:
        """Lists the files that the agent has changed: by now, or in `tree`."""
        changes = self.checkpoints.objects.changes(self.start, self.work_in(tree))
        return [change.path for change in changes]

    def work_in(self, tree: str = "") -> str:
        """Returns `tree`, or the files as they are now, without what the checks wrote."""
        objects, tree = self.checkpoints.objects, tree or self.checkpoints.take()
        undone = {path: objects.find(self.start, path) for path in self.written_by_checks(tree)}
        return objects.edit(tree, undone) if undone else tree

    def written_by_checks(self, tree: str = "") -> list[str]:
        """Lists the files that are as the checks left them: now, or in `tree`."""
        if not (written := self.ever_written()):
            return []
        find, tree = self.checkpoints.objects.find, tree or self.checkpoints.take()
        return [path for path, content in written.items() if _id(find(tree, path)) == content]

    def ever_written(self) -> dict[str, str]:
        return written.files if (written := WRITTEN.read(self._written_file)) else {}

    def note_written(self, changes: list[Change]) -> None:
        if changes:
            written = self.ever_written() | {change.path: _id(change.after) for change in changes}
            WRITTEN.write(self._written_file, Written(written))

    def changes_since(self, tree: str) -> list[Change]:
        return list(self.checkpoints.objects.changes(tree, self.checkpoints.take()))

    def _upgrade(self) -> Start:
        """Converts the record of format version 1, unless another process has just done so."""
        from ralph_loop.store import snapshot_upgrade
        from ralph_loop.system import identity

        loop = self._loop
        driven_elsewhere = loop.owner.host == HEADLESS and loop.owner.pid != os.getpid()
        if loop.running and driven_elsewhere and identity.alive(loop.owner):
            raise RalphError(f"An earlier ralph-loop is running loop {loop.id}. Stop it first.")
        with files.locked(os.path.join(self.folder, "lock")):
            if not (start := START.require(self.start_file)).objects:
                watched = WATCHED.require(self.watched_file)
                made, tree = snapshot_upgrade.upgrade(
                    self.start_file, self.root, self.store, start.tree, watched.tree, watched.hidden
                )
                WATCHED.write(self.watched_file, watched._replace(tree=tree))
                START.write(self.start_file, start := Start(made.start, made.objects.algorithm))
        return start

    def _start_reading_head(self) -> Callable[[], bytes]:
        """Starts to look up the tree of HEAD, so that this overlaps with other work."""
        if not is_repository(self.root):
            return bytes
        if tree := refs.loose_tree(self.root):
            return lambda: b"%s\n" % tree
        finish = Git(self.root).start("rev-parse", "--verify", "--quiet", "HEAD^{tree}")
        return lambda: finish(b"").stdout


def _id(entry: Entry | None) -> str:
    return entry.id if entry else ""


def repair(project: str) -> None:
    """Readies the project's stored content for new loops, in case the power has failed."""
    for algorithm in ("sha1", "sha256"):
        if os.path.isdir(folder := os.path.join(records.checkpoint_store(project), algorithm)):
            ObjectStore(folder, algorithm).remove_empty_files()


def prune(project: str, before: float) -> None:
    """Removes the stored content from before that time which no loop of the project needs."""
    import shutil

    store, (loops, unreadable) = records.checkpoint_store(project), records.list_loops(project)
    if unreadable or records.is_starting(project):  # Nobody can say what those need.
        return
    needed: dict[str, list[str]] = {}
    for history in (FileHistory(loop) for _, loop in loops):
        if algorithm := START.require(history.start_file).objects:
            checkpoints, watched = history.checkpoints, WATCHED.require(history.watched_file)
            os.utime(checkpoints.objects.path(checkpoints.head))  # No tree leads to this commit.
            trees = [history.start, checkpoints.base, watched.tree]
            trees += [first.tree] if (first := WATCHED.read(history.first_watched_file)) else []
            needed.setdefault(algorithm, []).extend([*trees, *(s.tree for s in history.saved())])
    if not loops:
        shutil.rmtree(store, ignore_errors=True)
    if any(loop.running for _, loop in loops):  # Its latest checkpoints may not be saved yet.
        before = min(before, time.time() - 86400)
    before = min(before, time.time() - 1)
    for algorithm, trees in needed.items():
        ObjectStore(os.path.join(store, algorithm), algorithm).prune(trees, before)
