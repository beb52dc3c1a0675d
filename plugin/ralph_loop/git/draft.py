"""Builds and merges trees in a scratch index, whatever state the real index is in."""

import os
import tempfile
from collections.abc import Collection
from typing import Self

from ralph_loop.git import runner
from ralph_loop.git.repository import Repository
from ralph_loop.git.runner import NO_HOOKS, Git, GitError, PrivateGit
from ralph_loop.system import files

# Each of these would have git overlook a file, or write beside the real index.
_OFF = ("core.sparseCheckout", "core.splitIndex", "core.ignoreStat", "index.sparse")
_PLAIN = (*NO_HOOKS, *(word for name in _OFF for word in ("-c", f"{name}=false")))


class Draft:
    def __init__(self, repository: Repository, tree: str) -> None:
        self.repository, self.start = repository, tree
        self._scratch = tempfile.TemporaryDirectory(prefix="ralph-loop-")
        self.folder = os.path.join(self._scratch.name, "files")  # Merges write their files here.
        os.mkdir(self.folder)
        # No filter runs for what touches only the index.
        self._index = PrivateGit(self.folder, **self._git(self.folder).variables)
        self._index.run(*_PLAIN, "read-tree", tree)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def add(self, paths: Collection[str], folder: str) -> None:
        """Takes those paths as they are in `folder`, through the project's filters."""
        present = {path for path in paths if _is_entry(folder, path)}
        self.remove([path for path in paths if path not in present])
        if present:
            options = ("--add", "--replace", "-z", "--stdin")
            self._run(folder, "update-index", *options, paths=present)

    def remove(self, paths: Collection[str]) -> None:
        if paths:
            self._run(self.folder, "update-index", "--force-remove", "-z", "--stdin", paths=paths)

    def chmod(self, sign: str, paths: Collection[str]) -> None:
        """Sets or clears the execute bit of files that were added."""
        if paths:
            options = (f"--chmod={sign}x", "-z", "--stdin")
            self._run(self.repository.root, "update-index", *options, paths=paths)

    def check_out(self, paths: Collection[str], folder: str) -> None:
        if paths:
            self._run(folder, "checkout-index", "--force", "-z", "--stdin", paths=paths)

    def merge(self, ancestor: str, other: str, labels: tuple[str, str]) -> list[str]:
        """Adds what `other` changed since `ancestor`. Returns the files that got markers."""
        names = {f"GITHEAD_{self.start}": labels[0], f"GITHEAD_{other}": labels[1]}
        git = self._git(self.folder).with_variables(**names)
        result = git.call(*_PLAIN, "merge-recursive", ancestor, "--", self.start, other)
        if not result.problem:
            return []
        unmerged = {entry.partition("\t")[2] for entry in git.entries("ls-files", "-z", "-u")}
        if not unmerged:
            raise GitError(f"git could not merge: {result.stderr.decode(errors='replace')[-500:]}")
        # Where a file and a folder have one name, git writes the file under another.
        self.add({*unmerged, *git.entries("ls-files", "-z", "--others")}, self.folder)
        return sorted(unmerged)

    def write(self) -> str:
        return self._index.text(*_PLAIN, "write-tree")

    def _git(self, folder: str) -> Git:
        index, git_dir = os.path.join(self._scratch.name, "index"), self.repository.git_dir
        git = self.repository.git
        return git.with_variables(GIT_DIR=git_dir, GIT_WORK_TREE=folder, GIT_INDEX_FILE=index)

    def _run(self, folder: str, *arguments: str, paths: Collection[str] = ()) -> str:
        return self._git(folder).text(*_PLAIN, *arguments, stdin=runner.join(sorted(paths)))


def switch_files(repository: Repository, old: str, new: str, paths: Collection[str] = ()) -> None:
    """Rewrites the files that differ between two trees, or those of them in `paths`."""
    changed = repository.changes_between(old, new)
    changed = {path: changed[path] for path in changed if not paths or path in paths}
    files.remove_below(repository.root, [path for path in changed if changed[path] == "D"])
    with Draft(repository, new) as draft:
        draft.check_out([path for path in changed if changed[path] != "D"], repository.root)


def _is_entry(folder: str, path: str) -> bool:
    """Says whether git could record what is at that path: a file, a link or a submodule."""
    whole = os.path.join(folder, path)
    found = os.path.isfile(whole) or os.path.islink(whole) or os.path.exists(f"{whole}/.git")
    return found and not files.behind_link(folder, path)
