"""A loop's checkpoints: its start, the end of each turn, and each ending."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ralph_loop.core.loop import Loop
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.git.objects import ObjectStore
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


class Saved(NamedTuple):
    iteration: int
    tree: str


_ADVICE = "That loop cannot go on. Start a new one."
START = Format("start", Start, 2, advice=_ADVICE)
WATCHED = Format("watched", Watched, 1, advice=_ADVICE)
SAVED = Format("checkpoint", Saved, 1)


class FileHistory:
    def __init__(self, loop: Loop) -> None:
        self.root, self.folder = loop.folder, records.of_loop(loop).path("snapshot")
        self.store = records.checkpoint_store(loop.project)
        self.start_file = os.path.join(self.folder, "start.json")
        self.watched_file = os.path.join(self.folder, "watch.json")
        self._saved_file = os.path.join(self.folder, "checkpoints.jsonl")

    def begin(self) -> None:
        from ralph_loop.git import checkpoint_setup

        files.private_folder("checkpoints")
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
        return tree, files.digest(tree.encode() + committed())

    def fingerprint(self, tree: str = "") -> str:
        """Hashes the state of the files, or of `tree`. Committing them makes it a new state."""
        if not tree:
            return self.take()[1]
        return files.digest(tree.encode() + self._start_reading_head()())

    def save(self, iteration: int, tree: str) -> None:
        with open(self._saved_file, "a", encoding="utf-8") as log:
            log.write(SAVED.dumps(Saved(iteration, tree)) + "\n")

    def saved(self) -> Iterator[Saved]:
        """Yields the checkpoints after the start, oldest first."""
        for line in files.read_or_empty(self._saved_file).splitlines():
            with suppress(Damaged):  # A kill or a full disk can tear a line.
                yield SAVED.loads(line.encode(), self._saved_file)

    def changed_files(self, tree: str = "") -> list[str]:
        """Lists the files that differ from the start: now, or in `tree`."""
        changes = self.checkpoints.objects.changes(self.start, tree or self.checkpoints.take())
        return [change.path for change in changes]

    def _upgrade(self) -> Start:
        """Converts the record of format version 1, unless another process has just done so."""
        from ralph_loop.store import snapshot_upgrade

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
        finish = Git(self.root).start("rev-parse", "--verify", "--quiet", "HEAD^{tree}")
        return lambda: finish(b"").stdout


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
            needed.setdefault(algorithm, []).extend([*trees, *(s.tree for s in history.saved())])
    if not loops:
        shutil.rmtree(store, ignore_errors=True)
    if any(loop.running for _, loop in loops):  # Its latest checkpoints may not be saved yet.
        before = min(before, time.time() - 86400)
    before = min(before, time.time() - 1)
    for algorithm, trees in needed.items():
        ObjectStore(os.path.join(store, algorithm), algorithm).prune(trees, before)
