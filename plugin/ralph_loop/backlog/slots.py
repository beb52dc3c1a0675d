"""Keeps a run's worktrees. Each gets its copy of the dependencies once, and serves many tasks."""

import os
import threading
from contextlib import suppress

from ralph_loop.backlog import local_files
from ralph_loop.backlog.local_files import Backup
from ralph_loop.git.copier import Copier
from ralph_loop.git.repository import Repository, Uncommitted
from ralph_loop.git.worktree import Worktree
from ralph_loop.store.journal import Journal
from ralph_loop.system import files, supervisor

_OTHERS = "others"  # This holds the backups of folders that are not ours, such as the checkout.


class Slots:
    def __init__(self, repository: Repository, journal: Journal) -> None:
        self.repository, self.journal = repository, journal
        self.folder = os.path.join(os.path.realpath(journal.folder), "slots")
        self.lock = threading.Lock()  # It is held while git reads or changes the list of worktrees.
        self.left_out: list[str] = []  # These local files are too large to copy.
        self._idle: list[Worktree] = []
        self._installs: list[str] = []  # These worktrees have landed a change of dependencies.
        self._caught_up: dict[str, int] = {}

    def take(self) -> Worktree:
        with suppress(IndexError):  # No worktree is idle.
            return self._idle.pop()
        name = os.path.basename(self.repository.root)  # Some tools name things after the folder.
        return self.at(os.path.join(self.folder, os.urandom(3).hex(), name))

    def at(self, root: str) -> Worktree:
        return Worktree(self.repository, root, self.lock)

    def release(self, worktree: Worktree) -> None:
        if worktree.root.startswith(self.folder):
            self._idle.append(worktree)
        else:
            worktree.remove()

    def backup_of(self, root: str) -> Backup:
        return Backup(root, self._backup_folder(root), self.repository.root)

    def fill(self, worktree: Worktree, users: Uncommitted) -> list[str]:
        """Makes a worktree's local files like the user's, and lists them. Dependencies stay."""
        project, root = self.repository.root, worktree.root
        wanted = local_files.scan(project, names := local_files.entries(users, self.left_out))
        present = local_files.scan(root, local_files.entries(worktree.uncommitted()))
        same = {
            name
            for name, info in present.files.items()
            if local_files.is_same(info, wanted.files.get(name))
        }
        files.remove_below(root, [name for name in present.files if name not in same])
        for name in sorted(set(present.folders).difference(wanted.folders), reverse=True):
            with suppress(OSError):  # It holds dependencies.
                os.rmdir(os.path.join(root, name))
        copier = Copier(project, root)
        local_files.copy(copier, wanted, [name for name in wanted.files if name not in same])
        missing = [name for name in wanted.installed if not os.path.exists(f"{root}/{name}")]
        installed = local_files.scan(project, missing, enter_installed=True)
        local_files.copy(copier, installed, installed.files)
        self.share_dependencies(worktree)
        return [*names, *(name for name in present.installed if name not in wanted.installed)]

    def note_install(self, worktree: Worktree) -> None:
        self._installs.append(worktree.root)

    def share_dependencies(self, worktree: Worktree) -> None:
        """Copies in what tasks in other worktrees have installed, since their work has landed."""
        root = worktree.root
        sources = self._installs[self._caught_up.get(root, 0) :]
        self._caught_up[root] = self._caught_up.get(root, 0) + len(sources)
        for source in (self.at(each) for each in dict.fromkeys(sources) if each != root):
            names = local_files.entries(source.uncommitted()) if source.exists() else []
            folders = local_files.scan(source.root, names).installed
            theirs = local_files.scan(source.root, folders, enter_installed=True)
            ours = local_files.scan(root, folders, enter_installed=True).files
            newer = [
                name
                for name, info in theirs.files.items()
                if name not in ours or ours[name].st_mtime_ns < info.st_mtime_ns
            ]
            files.remove_below(root, newer)
            local_files.copy(Copier(source.root, root), theirs, newer)

    def remove_unused(self) -> None:
        """Removes each worktree and backup that no unfinished task needs."""
        roots = [
            each.worktree.folder or self.repository.root for each in self.journal.entries.attempts
        ]
        needed = set(map(self._slot_of, roots))
        self._idle.clear()
        for name in os.listdir(self.folder) if os.path.isdir(self.folder) else ():
            if (slot := os.path.join(self.folder, name)) not in needed:
                root = os.path.join(slot, os.path.basename(self.repository.root))
                if name != _OTHERS:
                    supervisor.sweep(root)
                    self.at(root).remove()
                files.remove_tree(slot)

    def _slot_of(self, root: str) -> str:
        own = root.startswith(self.folder)
        return os.path.dirname(root) if own else os.path.join(self.folder, _OTHERS)

    def _backup_folder(self, root: str) -> str:
        return os.path.join(self._slot_of(root), f"backup-{files.digest(os.fsencode(root))}")
