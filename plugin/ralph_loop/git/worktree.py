"""A git worktree of our own, which one task after another uses. No other is ever touched."""

import os
import shutil
import threading

from ralph_loop.git.project import is_repository
from ralph_loop.git.repository import Repository
from ralph_loop.git.runner import NO_HOOKS
from ralph_loop.system import files

# All else in a worktree's git folder is left over from a command, such as an unfinished rebase.
_LASTING = (
    "HEAD",
    "commondir",
    "gitdir",
    "config.worktree",
    "index",
    "info",
    "modules",
    "reftable",
)


class Worktree(Repository):
    def __init__(self, main: Repository, root: str, lock: threading.Lock) -> None:
        """Commands for which git reads every worktree's files will take `lock`."""
        super().__init__(root)
        self.main, self.lock = main, lock

    def exists(self) -> bool:
        return os.path.isfile(os.path.join(self.root, ".git"))

    def start_from(self, commit: str) -> None:
        """Makes the worktree if need be, and checks out `commit` whatever was done in it."""
        if self.exists() and _sparse_rules(self) in ("", _sparse_rules(self.main)):
            self._forget_commands()
        else:
            self.remove()
            with self.lock:
                self.main.git.run("worktree", "add", "--detach", "--no-checkout", self.root, commit)
            vars(self).pop("git_dir", None)
        self.check_out(commit)

    def check_out(self, commit: str) -> None:
        """Checks out `commit` on no branch, and drops all changes to tracked files."""
        self.detach(commit)
        _reset(self, self.main)

    def detach(self, commit: str) -> None:
        if self.position() != (commit, ""):
            self.edit_ref("update-ref", "--no-deref", "HEAD", commit)

    def attach(self, branch: str) -> None:
        self.edit_ref("symbolic-ref", "HEAD", f"refs/heads/{branch}")

    def remove(self) -> None:
        gone = f"{self.root}.gone"  # The slow part then needs no lock.
        if os.path.isdir(self.root):
            os.replace(self.root, gone)
        with self.lock:
            self.main.git.ask("worktree", "remove", "--force", "--force", self.root)
        files.remove_tree(gone)

    def _forget_commands(self) -> None:
        for entry in os.scandir(self.git_dir):
            if entry.name not in _LASTING and not entry.name.startswith("sharedindex."):
                (shutil.rmtree if entry.is_dir() else os.remove)(entry.path)
        if flagged := list(self.overlooked()):
            for option in ("--no-skip-worktree", "--no-assume-unchanged"):
                self.git.update_index(flagged, option, "--stdin")


def _sparse_rules(repository: Repository) -> str:
    return files.read_or_empty(os.path.join(repository.git_dir, "info", "sparse-checkout"))


def _reset(copy: Repository, original: Repository) -> None:
    """Resets the files to HEAD, and clones each submodule that the user has checked out."""
    options = ("--quiet", "--hard", "--no-recurse-submodules")
    copy.git.run(*NO_HOOKS, "-c", "core.ignoreStat=false", "reset", *options)
    for path, commit in copy.submodules(populated=False).items():
        inner, source = (Repository(os.path.join(each.root, path)) for each in (copy, original))
        if not is_repository(inner.root) and is_repository(source.root):
            _clone(source, inner)
        if is_repository(inner.root) and inner.git.ask("cat-file", "-e", commit) is not None:
            inner.git.run("update-ref", "--no-deref", "HEAD", commit)
            _reset(inner, source)


def _clone(source: Repository, copy: Repository) -> None:
    files.remove_tree(copy.root)
    source.git.run("clone", "--quiet", "--shared", "--no-checkout", "--", ".", copy.root)
    # Only what the real remote has counts as pushed.
    remotes = "+refs/remotes/origin/*:refs/remotes/origin/*"
    copy.git.run("fetch", "--quiet", "--prune", "--no-recurse-submodules", source.root, remotes)
    copy.git.run("config", "remote.origin.url", source.git.ask("config", "remote.origin.url") or "")
