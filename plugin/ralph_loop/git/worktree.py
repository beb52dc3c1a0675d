"""One task's own git worktree and branch. No other worktree or branch is ever touched."""

import os
import shutil
import threading

from ralph_loop.git.repository import PathSet, Repository
from ralph_loop.git.runner import NO_HOOKS, GitError


class Worktree(Repository):
    def __init__(self, main: Repository, root: str, name: str, lock: threading.Lock) -> None:
        """Commands for which git reads every worktree's files will take `lock`."""
        super().__init__(root)
        self.main, self.name, self.lock = main, name, lock

    def exists(self) -> bool:
        return os.path.isfile(os.path.join(self.root, ".git"))

    def add(self, commit: str) -> None:
        with self.lock:
            self.main.git.run("worktree", "add", "--detach", "--no-checkout", self.root, commit)
        self._reset_to(commit)

    def take_branch(self, commit: str) -> None:
        with self.lock:  # git refuses if the user has it checked out.
            self.main.git.run("branch", "--force", "--no-track", self.name, commit)
        if commit != self.head():
            self._reset_to(commit)
        self._attach()

    def may_amend(self, commit: str) -> bool:
        return True  # The branch is only ever one commit, whatever was pushed of it.

    def hook_options(self) -> tuple[str, ...]:
        """Points git at hooks that only the user's checkout has, such as husky's ignored ones."""
        folder = self.git.ask("config", "--type=path", "core.hooksPath")
        if not folder or os.path.isdir(os.path.join(self.root, folder)):
            return ()
        return "-c", f"core.hooksPath={os.path.join(self.main.root, folder)}"

    def end_any_merge(self) -> None:
        """Ends a merge that the agent left open. The files were verified, so they stay."""
        self.git.run("add", "--update")
        self.git.ask("merge", "--quit")
        self.git.ask("cherry-pick", "--quit")

    def uncommit_all(self, base: str) -> None:
        """Returns to its own branch with no commit on it, and keeps the files as they are."""
        self._attach()
        self.git.run("reset", "--quiet", "--soft", base)

    def rebase(self, base: str, onto: str) -> list[str]:
        """Leaves the branch alone, and builds its commit anew. Returns the files in conflict."""
        if self.git.text("rev-parse", f"refs/heads/{self.name}^@") != base:
            raise GitError(f"The branch {self.name} was changed after its work was verified.")
        self.detach()
        if onto == base:
            self._reset_to(f"refs/heads/{self.name}")
            return []
        self._reset_to(onto)
        options = ("--allow-empty", "--keep-redundant-commits", "--no-rerere-autoupdate")
        try:
            self.git.run(*NO_HOOKS, "cherry-pick", *options, f"refs/heads/{self.name}")
        except GitError:
            if unmerged := self.git.entries("diff", "-z", "--name-only", "--diff-filter=U"):
                return unmerged
            raise
        return []

    def detach(self) -> None:
        self.git.run("update-ref", "--no-deref", "HEAD", "HEAD")

    def return_to_branch(self, leave: PathSet) -> None:
        """Checks out its branch, which holds all the work, and removes what the landing left."""
        self._reset_to(f"refs/heads/{self.name}")
        self._attach()
        for path in self.changes()[1]:
            if path not in leave and not path.endswith("/"):
                os.remove(os.path.join(self.root, path))

    def has_nested_work(self, base: str, leave: PathSet) -> bool:
        """Says whether a submodule holds work, which would be deleted with the worktree."""
        moved = self.git.text("diff", "--raw", "--ignore-submodules=none", base, "--")
        moved_submodule = any(line.split()[1] == "160000" for line in moved.splitlines())
        return moved_submodule or bool(self.nested_work(leave))

    def remove(self) -> None:
        gone = f"{self.root}.gone"  # The slow part then needs no lock.
        if os.path.isdir(self.root):
            os.replace(self.root, gone)
        with self.lock:
            self.main.git.ask("worktree", "remove", "--force", "--force", self.root)
        shutil.rmtree(gone, ignore_errors=True)

    def delete_branch(self) -> None:
        with self.lock:
            self.main.git.ask("branch", "--delete", "--force", self.name)

    def _attach(self) -> None:
        self.git.run("symbolic-ref", "HEAD", f"refs/heads/{self.name}")

    def _reset_to(self, commit: str) -> None:
        self.git.run("reset", "--quiet", "--hard", "--no-recurse-submodules", commit)
