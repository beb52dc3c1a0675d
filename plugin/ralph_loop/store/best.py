"""The best files of a loop that optimises, and the switch between those and a turn's."""

import os

from ralph_loop.core.errors import Aborted, RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import listing
from ralph_loop.git import restore
from ralph_loop.store import records
from ralph_loop.store.file_history import Author, FileHistory
from ralph_loop.system import files


class Best:
    def __init__(self, loop: Loop, history: FileHistory) -> None:
        self.loop, self.history, self.record = loop, history, records.of_loop(loop)
        self.tree = loop.scores.tree or history.start

    def switch(self, tree: str) -> str:
        """Makes the files those of `tree`, unless the loop has moved on. Returns what they were."""
        checkpoints, objects = self.history.checkpoints, self.history.checkpoints.objects
        with files.locked(self.record.path("files.lock")):
            if self.record.load().ticket != self.loop.ticket:
                raise Aborted
            now = checkpoints.take()
            edited = [c.path for c in objects.changes(now, tree) if c.before and c.after]
            stamps = {path: os.lstat(os.path.join(self.loop.root, path)) for path in edited}
            replaced, skipped = restore.restore(checkpoints, tree, now)
            for path, old in stamps.items():
                _outdate(os.path.join(self.loop.root, path), old)
        if stuck := [path for path in skipped if path not in self.history.ever_written()]:
            raise RalphError(
                f"These files cannot be restored, as they are too large or an ignored file is in "
                f"their way: {listing(stuck)}. Put them back, or have git ignore them."
            )
        return replaced

    def restore(self) -> None:
        """Undoes a turn. What is replaced stays in a checkpoint of that turn."""
        history, now = self.history, self.history.checkpoints.take()
        if history.work_in(now) != history.work_in(self.tree):
            history.save(self.loop.iteration, now)
            self.switch(self.tree)
        history.save(self.loop.scores.iteration, self.tree, Author.UNDO)


def _outdate(path: str, old: os.stat_result) -> None:
    """Caches go by size and whole seconds, in which two versions of a file can agree."""
    new = os.lstat(path) if os.path.lexists(path) and not os.path.islink(path) else None
    if new and new.st_size == old.st_size and int(new.st_mtime) <= int(old.st_mtime):
        os.utime(path, (new.st_atime, int(old.st_mtime) + 1))
