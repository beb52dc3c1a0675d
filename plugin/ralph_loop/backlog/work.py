"""Sorts what has changed during an attempt into what a commit may hold, and the rest."""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from ralph_loop.backlog import local_files, patched, withheld
from ralph_loop.backlog.active_attempt import ActiveAttempt
from ralph_loop.backlog.local_files import Backup
from ralph_loop.git import restore
from ralph_loop.git.draft import Draft
from ralph_loop.git.objects import EXECUTABLE, FILE
from ralph_loop.git.project import is_repository
from ralph_loop.git.repository import PathSet, Repository
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system import files, threads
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
        options = ("--cached", "-z", "--raw", "--ignore-submodules=none")
        staged = threads.start(lambda: where.git.entries("diff-index", *options, parent, "--"))
        untracked = ("-z", "--others", "--directory", "--exclude-standard")
        self._untracked_tops = threads.start(lambda: where.git.entries("ls-files", *untracked))
        uncommitted = where.uncommitted()
        users = PathSet([*attempt.state.users_files, *backup.stamps])
        self._ignored = PathSet(uncommitted.ignored)
        changes = history.checkpoints.objects.changes(history.start, checkpoint)
        self._changes = changed = {change.path: change for change in changes}
        index = _index_changes(staged.result())
        self.unmerged = [path for path, facts in index.items() if facts[-1] == "U"]
        # Where git overlooks the execute bit on disk, people set it in the index.
        self._staged_modes = {
            path: facts[1]
            for path, facts in index.items()
            if not attempt.repository.trusts_modes
            and facts[0] != facts[1]
            and EXECUTABLE in facts[:2]
            and facts[1] in (FILE, EXECUTABLE)
        }
        self._trusts_modes = attempt.repository.trusts_modes
        self._staged = self._staged_changes(index)
        unseen = PathSet([*attempt.workspace.bookkeeping, *attempt.run.slots.left_out])
        reports = set(watch.reports(history, checkpoint))
        candidates = {
            path
            for path in {*changed, *self._staged, *self._staged_modes} - reports
            if path not in users and path not in unseen and not self._is_new_dependency(path)
        }
        self.nested = self._repositories_holding(candidates)
        self.submodules = [path for path in self.nested if self._can_land(path)]
        inside = PathSet(f"{path}/" for path in self.nested)
        candidates = {path for path in candidates if f"{path}/" not in inside}
        new = [path for path in candidates if not self.at_start(path)]
        local = (os.path.join(attempt.repository.root, name) for name in backup.stamps)
        added = (path for path, kind in self._staged.items() if kind == "A" and path not in inside)
        listing = local_files.scan(where.root, [*local_files.entries(uncommitted, unseen), *added])
        self.local_changes = set(backup.changed(listing.files))
        found = dict.fromkeys(self._moved(new, candidates), withheld.MOVED)
        found |= withheld.among(where, new, local)
        self.withheld = {p: why for p, why in found.items() if not where.has(parent, p)}
        self.paths = sorted(candidates.difference(self.withheld).union(self.submodules))

        lands = PathSet([*self.paths, *(f"{path}/" for path in self.submodules)])
        written = set(history.written_by_checks(checkpoint))
        others = (path for path in changed if path not in backup.stamps)
        # These are the changes that no commit will hold, and that checks might depend on.
        self.extras = sorted(
            path
            for path in {*others, *self.local_changes, *self.withheld} - written
            if path not in lands and path not in unseen and not self._is_by_product(path)
        )
        self._began = began = os.stat(history.start_file).st_mtime_ns
        # These files of the work change what must be installed.
        self.installs = [*filter(kinds.is_lock_file, self.paths)] or patched.manifests_of_install(
            began, where.root, [*attempt.state.users_files, *listing.installed], self.paths
        )
        explained = self.installs or any(path.endswith(".patch") for path in self.paths)
        self.patched = [] if explained else edited_packages  # An install may leave any file new.
        self.extras += [path for path in self.patched if path not in lands]
        edited = self.local_changes.intersection(
            self.extras, backup.stamps, {*changed, *self._staged}
        )
        in_checkout = (path for path in edited if os.path.lexists(attempt.workspace.path(path)))
        self.users_edited = sorted(filter(self.exists, in_checkout))
        # The work has a file where these files of the user's need a folder.
        self.displaced = sorted(
            path
            for path in self.local_changes.intersection(backup.stamps)
            if local_files.obstacle(where.root, path) in self.paths
            and (where is attempt.repository or os.path.lexists(attempt.workspace.path(path)))
        )
        deleted = (path for path in self.paths if self._staged.get(path) == "D")
        self.untracked = {path for path in deleted if path in self._ignored}  # `git rm --cached`

    def tree(self) -> str:
        """Builds the tree of `parent` with the work."""
        with Draft(self.where, self.parent) as draft:
            draft.add(added := set(self.paths) - self.untracked, self.where.root)
            draft.remove(self.untracked)
            if not self._trusts_modes:
                for mode, sign in ((EXECUTABLE, "+"), (FILE, "-")):
                    draft.chmod(sign, [p for p in added if self._new_mode(p) == mode])
            return draft.write()

    def empty_folders(self) -> list[str]:
        """Lists the folders with no file that the agent has made. No commit can hold them."""
        root = self.where.root
        listed = (name for name in self._untracked_tops.result() if name[-1] == "/")
        return [
            f"{os.path.relpath(folder, root)}/".replace(os.sep, "/")
            for name in listed
            if not local_files.is_dependency(root, name)
            for folder in _leaves(os.path.join(root, name))
            if self._began <= os.stat(folder).st_mtime_ns <= self.history.saved_at()
        ]

    def exists(self, path: str) -> bool:
        root = self.where.root
        return os.path.lexists(os.path.join(root, path)) and not local_files.obstacle(root, path)

    def at_start(self, path: str) -> bool:
        return bool(self.history.checkpoints.objects.find(self.history.start, path))

    def keep(self, paths: Collection[str]) -> list[str]:
        """Moves those of the files that exist among the loop's records, and returns them."""
        root = self.where.root
        present = [path for path in paths if self.exists(path)]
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

    def _new_mode(self, path: str) -> str:
        """Some disks call every file executable, so of the new ones only a script is believed."""
        whole = os.path.join(self.where.root, path)
        if os.path.islink(whole) or not os.path.isfile(whole):
            return ""
        if path in self._staged_modes or not (change := self._changes.get(path)):
            return self._staged_modes.get(path, "")
        if not change.after or (change.before and change.before.mode == change.after.mode):
            return ""
        with open(whole, "rb") as file:
            return change.after.mode if change.before or file.read(2) == b"#!" else ""

    def _moved(self, new: list[str], candidates: set[str]) -> list[str]:
        """Finds the user's own files under new names, as after the renaming of their folder."""
        gone = [path for path in self.local_changes if not self.exists(path)]
        changes = {path: self._changes[path] for path in candidates if path in self._changes}
        tracked = {change.before.id for change in changes.values() if change.before}
        renamed = {
            p for p, change in changes.items() if change.after and change.after.id in tracked
        }
        sources = [path for path in gone if not kinds.is_in_built(path)]
        return self.backup.copies_among(set(new) - renamed, sources) if sources else []

    def _staged_changes(self, index: dict[str, list[str]]) -> dict[str, str]:
        """Only the index shows an ignored file that was added by force, or a submodule's commit."""
        staged = {path: facts[-1] for path, facts in index.items()}
        find = self.history.checkpoints.objects.find
        unseen = {p for p in staged if self.exists(p) and not find(self.checkpoint, p)}
        return {path: kind for path, kind in staged.items() if kind == "D" or path in unseen}

    def _is_new_dependency(self, path: str) -> bool:
        return local_files.is_dependency(self.where.root, path) and not self.at_start(path)

    def _is_by_product(self, path: str) -> bool:
        """Checks for a cache, and for an ignored file that the checks wrote after the last turn."""
        if local_files.is_dependency(self.where.root, path):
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


def _index_changes(fields: list[str]) -> dict[str, list[str]]:
    """Maps each staged path to its two modes, its two ids and the kind of change."""
    return {p: facts[1:].split() for facts, p in zip(fields[::2], fields[1::2], strict=True)}


def _leaves(top: str) -> Iterator[str]:
    """Yields the empty folders, apart from those of repositories and dependencies."""
    for folder, folders, names in os.walk(top):
        if not (folders or names):
            yield folder
        folders[:] = (f for f in folders if f != ".git" and not kinds.dependency_folder(f"{f}/"))
