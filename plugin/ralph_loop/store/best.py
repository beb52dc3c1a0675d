"""The best files of a loop that optimises, and the switch between those and a turn's."""

import os

from ralph_loop.core.errors import Aborted, RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Phase
from ralph_loop.core.text import listing
from ralph_loop.git import restore
from ralph_loop.git.carry import carry
from ralph_loop.store import records
from ralph_loop.store.file_history import Author, FileHistory
from ralph_loop.system import files


class Best:
    def __init__(self, loop: Loop, history: FileHistory) -> None:
        self.loop, self.history, self.record = loop, history, records.of_loop(loop)
        self.tree = loop.scores.tree or history.start

    def switch(self, tree: str, instead_of: str = "") -> None:
        """Makes the files those of `tree`, unless the loop has moved on.

        What has been edited since the checkpoint `instead_of` stays, where it can be merged.
        """
        checkpoints, objects = self.history.checkpoints, self.history.checkpoints.objects
        with files.locked(self.record.path("files.lock")):
            if self.record.load().ticket != self.loop.ticket:
                raise Aborted
            now = checkpoints.take()
            if instead_of:
                merged, conflicts = carry(checkpoints, instead_of, tree, now)
                tree = objects.edit(merged, {path: objects.find(tree, path) for path in conflicts})
            edited = [c.path for c in objects.changes(now, tree) if c.before and c.after]
            stamps = {path: os.lstat(os.path.join(self.loop.root, path)) for path in edited}
            skipped = restore.restore(checkpoints, tree, now).skipped
            for path, old in stamps.items():
                _outdate(os.path.join(self.loop.root, path), old)
        if stuck := [path for path in skipped if path not in self.history.ever_written()]:
            raise RalphError(
                f"These files cannot be restored, as they are too large or an ignored file is in "
                f"their way: {listing(stuck)}. Put them back, or have git ignore them."
            )

    def restore(self) -> list[str]:
        """Undoes a turn, whose checkpoint keeps what is replaced. Returns the turn's files."""
        history, objects = self.history, self.history.checkpoints.objects
        last, best = history.last(), history.work_in(self.tree)
        # A stop in mid-measurement leaves the best files in place of some of the turn's.
        is_saved = (last.iteration, last.author) == (self.loop.iteration, Author.AGENT)
        turn = last.tree if is_saved else self.tree
        for _ in range(2):  # The turn's ignore rules may hide more of its files.
            if history.work_in(now := history.checkpoints.take()) == best:
                break
            edits = {change.path: change.after for change in objects.changes(self.tree, now)}
            if is_saved and self.loop.phase is Phase.VERIFYING:  # A switch removes, then writes.
                edits = {path: entry for path, entry in edits.items() if entry}
            history.save(self.loop.iteration, turn := objects.edit(turn, edits))
            self.switch(self.tree)
            if not any(os.path.basename(path) == ".gitignore" for path in edits):
                break
        history.save_if_changed(self.loop.scores.iteration, self.tree, Author.UNDO)
        return [change.path for change in objects.changes(best, history.work_in(turn))]


def _outdate(path: str, old: os.stat_result) -> None:
    """Caches go by size and whole seconds, in which two versions of a file can agree."""
    new = os.lstat(path) if os.path.lexists(path) and not os.path.islink(path) else None
    if new and new.st_size == old.st_size and int(new.st_mtime) <= int(old.st_mtime):
        os.utime(path, (new.st_atime, int(old.st_mtime) + 1))
