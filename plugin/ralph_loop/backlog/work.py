"""Sorts what has changed during an attempt into what a commit may hold, and the rest."""

import os
import shutil
from collections.abc import Collection
from pathlib import PurePosixPath

from ralph_loop.backlog import local_files, patched, withheld
from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.local_files import Backup
from ralph_loop.git import restore
from ralph_loop.git.draft import Draft
from ralph_loop.git.project import is_repository
from ralph_loop.git.repository import PathSet, Repository
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import files
from ralph_loop.verify import watch
from ralph_loop.verify.guard import kinds


class Work:
    """The files decide, as the loop's checkpoints have them, whatever the agent did in git."""

    def __init__(
        self, attempt: ActiveAttempt, where: Repository, backup: Backup, history: FileHistory,
        parent: str, edited_packages: list[str], checkpoint: str = "",
    ) -> None:  # fmt: skip
        """`parent` is the commit that the work goes on."""
        self.where, self.backup, self.parent = where, backup, parent
        self.history = history
        self.checkpoint = checkpoint = checkpoint or history.checkpoints.take()
        self.kept_in = attempt.record().path("left-out")
        uncommitted, users = (
            where.uncommitted(),
            PathSet([*attempt.state.users_files, *backup.stamps]),
        )
        self._ignored = PathSet(uncommitted.ignored)
        changed = {c.path for c in history.checkpoints.objects.changes(history.start, checkpoint)}
        self._staged = self._staged_changes()
        unseen = PathSet([*attempt.workspace.bookkeeping, *attempt.run.slots.left_out])
        reports = set(watch.reports(history, checkpoint))
        candidates = {
            path
            for path in changed.union(self._staged) - reports
            if path not in users and path not in unseen and not self._is_new_dependency(path)
        }
        self.nested = self._repositories_holding(candidates)
        self.submodules = [path for path in self.nested if self._can_land(path)]
        inside = PathSet(f"{path}/" for path in self.nested)
        candidates = {path for path in candidates if f"{path}/" not in inside}
        new = [path for path in candidates if not self.at_start(path)]
        local = (os.path.join(attempt.repository.root, name) for name in backup.stamps)
        found = withheld.among(where, new, local)
        self.withheld = {p: why for p, why in found.items() if not where.has(parent, p)}
        self.paths = sorted(candidates.difference(self.withheld).union(self.submodules))

        added = (path for path, kind in self._staged.items() if kind == "A" and path not in inside)
        listing = local_files.scan(where.root, [*local_files.entries(uncommitted, unseen), *added])
        self.local_changes = set(backup.changed(listing.files))
        lands = PathSet([*self.paths, *(f"{path}/" for path in self.submodules)])
        written = set(history.written_by_checks(checkpoint))
        # These are the changes that no commit will hold, and that checks might depend on.
        self.extras = sorted(
            path
            for path in changed.union(self.local_changes, self.withheld) - written
            if path not in lands and path not in unseen and not self._is_by_product(path)
        )
        self.patched = [] if patched.is_explained_by(self.paths) else edited_packages
        self.extras += [path for path in self.patched if path not in lands]
        edited = self.local_changes.intersection(
            self.extras, backup.stamps, {*changed, *self._staged}
        )
        in_checkout = (path for path in edited if os.path.lexists(attempt.workspace.path(path)))
        self.users_edited = sorted(filter(self.exists, in_checkout))

    def tree(self) -> str:
        """Builds the tree of `parent` with the work."""
        deleted = (path for path in self.paths if self._staged.get(path) == "D")
        untracked = {path for path in deleted if path in self._ignored}  # as by `git rm --cached`
        with Draft(self.where, self.parent) as draft:
            draft.add(set(self.paths) - untracked, self.where.root)
            draft.remove(untracked)
            return draft.write()

    def exists(self, path: str) -> bool:
        return os.path.lexists(os.path.join(self.where.root, path))

    def at_start(self, path: str) -> bool:
        return bool(self.history.checkpoints.objects.find(self.history.start, path))

    def keep(self, paths: Collection[str]) -> list[str]:
        """Moves those of the files that exist among the loop's records, and returns them."""
        root = self.where.root
        present = [p for p in paths if self.exists(p) and not files.behind_link(root, p)]
        for path in filter(self.exists, present):
            target = os.path.join(self.kept_in, path)
            while os.path.lexists(target):
                target += "+"
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.move(source := os.path.join(root, path), target)
            files.remove_empty_parents(source, root)
        return present

    def put_back(self, paths: Collection[str], root: str) -> None:
        """Makes those paths under `root` as the attempt found them."""
        checkpoints, start = self.history.checkpoints, self.history.start
        others = [path for path in paths if path not in self.backup.stamps]
        large = {
            p for p in others if checkpoints.is_placeholder(checkpoints.objects.find(start, p))
        }
        restore.put_back(checkpoints, start, [path for path in others if path not in large], root)
        if tracked := [path for path in large if self.where.has(self.parent, path)]:
            with Draft(self.where, self.parent) as draft:
                draft.check_out(tracked, root)
        copied = {*self.backup.stamps, *self.patched}
        self.backup.restore([path for path in paths if path in copied], root)

    def _staged_changes(self) -> dict[str, str]:
        """Only the index shows an ignored file that was added by force, or a submodule's commit."""
        options = ("--cached", "-z", "--name-status", "--ignore-submodules=none")
        fields = self.where.git.entries("diff-index", *options, self.parent, "--")
        staged = dict(zip(fields[1::2], fields[::2], strict=True))
        find = self.history.checkpoints.objects.find
        unseen = {p for p in staged if self.exists(p) and not find(self.checkpoint, p)}
        return {path: kind for path, kind in staged.items() if kind == "D" or path in unseen}

    def _is_new_dependency(self, path: str) -> bool:
        return kinds.is_cache_or_dependency(path) and not self.at_start(path)

    def _is_by_product(self, path: str) -> bool:
        """Checks for a cache, and for an ignored file that the checks wrote after the last turn."""
        if kinds.is_cache_or_dependency(path):
            return True
        output = path in self._ignored and (kinds.may_be_report(path) or kinds.is_in_built(path))
        if not (output and self.exists(path)):
            return False
        return os.lstat(os.path.join(self.where.root, path)).st_ctime_ns > self.history.saved_at()

    def _repositories_holding(self, paths: set[str]) -> list[str]:
        folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]}
        root = self.where.root
        found = [p for p in folders | paths if is_repository(f"{root}/{p}")]
        found = [p for p in found if not os.path.islink(f"{root}/{p}")]
        return sorted(p for p in found if not any(p.startswith(f"{each}/") for each in found))

    def _can_land(self, path: str) -> bool:
        """A fresh clone gets a submodule's files only from a commit that its remote has."""
        inner = Repository(os.path.join(self.where.root, path))
        if path not in self.where.submodules() or not inner.head() or inner.git.status():
            return False
        return inner.is_published("HEAD")
