"""Everything that a backlog run does to the user's repository."""

import os
import re
import tempfile
from collections.abc import Collection
from contextlib import suppress

from ralph_loop import files
from ralph_loop.clock import Stopwatch
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.processes import Process
from ralph_loop.tree import git
from ralph_loop.tree.git import Git, GitError
from ralph_loop.verify.output import Output, telling_part

_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")


class Paths(frozenset[str]):
    """Files, and folders (ending in a slash) with all that is in them."""

    def __contains__(self, path: object) -> bool:
        text = str(path)
        folders = (text[: at + 1] for at, character in enumerate(text) if character == "/")
        return any(map(super().__contains__, [text, *folders]))


class Repository:
    def __init__(self, root: str) -> None:
        self.root = root
        self.git = Git(root, GIT_LITERAL_PATHSPECS="1")
        if self.git.ask("rev-parse", "--show-toplevel") is None:
            raise Refusal(f"A backlog needs a git repository, and {root} is none. Run: git init")

    def head(self) -> str:
        return self.git.ask("rev-parse", "--verify", "--quiet", "HEAD") or ""

    def branch(self) -> str:
        return (self.git.ask("symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")

    def has_branch(self, name: str) -> bool:
        return self.git.ask("show-ref", "--verify", f"refs/heads/{name}") is not None

    def changes(self) -> tuple[list[str], list[str]]:
        """The tracked files with uncommitted changes, and the untracked files."""
        entries = self._status()
        untracked = [entry[3:] for entry in entries if entry[:2] == "??"]
        return [entry[3:] for entry in entries if entry[:2] != "??"], untracked

    def ignored(self) -> list[str]:
        return [entry[3:] for entry in self._status("--ignored=matching") if entry[:2] == "!!"]

    def vet(self, branch: str) -> None:
        if branch and self.git.ask("check-ref-format", "--branch", branch) != branch:
            raise Refusal(f"git does not allow the branch name {branch}. Change branchName.")
        if not branch and not self.branch():
            raise Refusal("HEAD is on no branch, so commits would be lost. Run: git switch -c NAME")
        if self.git.ask("var", "GIT_COMMITTER_IDENT") is None:
            raise Refusal(
                "git does not know who commits. Set user.name and user.email with git config."
            )

    def enter(self, branch: str) -> None:
        if branch and branch != self.branch():
            try:
                self.git.run("switch", *["--create"] * (not self.has_branch(branch)), branch)
            except GitError as error:
                raise Refusal(f"The branch {branch} cannot be checked out. {error}") from None
        if not self.head():  # a rollback needs a commit to go back to
            empty = self.git.text("hash-object", "-w", "-t", "tree", "--stdin")
            self.git.run("update-ref", "HEAD", self.git.text("commit-tree", empty, "-m", "Start"))

    def commit(
        self, message: str, base: str, leave: Paths, marker: str, seconds: float
    ) -> str | None:
        """Commits every change but those to `leave`. Returns what a hook said if it refused."""
        self._stage(self.git, base, leave)
        if self.git.ask("diff", "--cached", "--quiet") is not None:
            return None
        output, watch = Output(), Stopwatch()
        command = ["git", "commit", "--quiet", "--file=-"]
        variables = {"GIT_REFLOG_ACTION": f"ralph-loop {marker}"}
        with Process(
            command, self.root, variables, marker, message.encode(errors="replace")
        ) as process:
            while process.status is None:
                output.add(process.read()[1])
                if 0 < seconds < watch.read():
                    process.stop()
        if process.status == 128:
            raise RalphError(f"git could not commit: {output.text()[-500:]}")
        return (telling_part(output.text()) or "(It gave no reason.)") if process.status else None

    def own_commits(self, base: str, loops: Collection[str]) -> tuple[list[str], bool]:
        """Those since `base` that these loops made, newest first; and whether they may be dropped.

        They may not if anyone else has committed too, or if any has been pushed.
        """
        since = self.git.text("rev-list", f"{base}..HEAD").split()
        unpushed = self.git.text("rev-list", f"{base}..HEAD", "--not", "--remotes").split()
        log = self.git.ask("reflog", "--format=%H %gs", "--max-count=5000", "HEAD") or ""
        # Since HEAD was last at the base, the oldest entry for a commit is the one that made it.
        makers = dict(line.partition(" ")[::2] for line in log.partition(base)[0].split("\n"))
        tags = tuple(f"ralph-loop {loop}" for loop in loops)
        own = [commit for commit in since if makers.get(commit, "").startswith(tags)]
        follows = self.git.ask("merge-base", "--is-ancestor", base, "HEAD") is not None
        return own, follows and own == since == unpushed

    def committed_any(self, base: str, paths: Paths) -> bool:
        listing = self.git.run(
            "log", "-z", "--format=", "--name-only", "--no-renames", f"{base}..HEAD"
        )
        return any(path in paths for path in git.split(listing))

    def uncommit(self, base: str) -> None:
        self.git.run("reset", "--quiet", base, "--")

    def save(self, name: str, message: str, base: str, leave: Paths) -> str:
        """Puts HEAD and every change on a new branch, and returns its name."""
        with tempfile.TemporaryDirectory() as folder:
            scratch = Git(
                self.root, **self.git.variables, GIT_INDEX_FILE=os.path.join(folder, "index")
            )
            scratch.run("read-tree", "HEAD")
            self._stage(scratch, base, leave)
            tree = scratch.text("write-tree")
        commit = self.git.text(
            "commit-tree", tree, "-p", "HEAD", stdin=message.encode(errors="replace")
        )
        branch = "ralph-saved/" + re.sub(r"[^\w-]+", "-", name)
        while self.has_branch(branch):
            branch += "+"
        self.git.run("branch", branch, commit)
        return branch

    def discard(self, saved_on: str, leave: Paths) -> None:
        """Brings the work tree back to HEAD. Only what is on the branch `saved_on` is removed."""
        self.git.run("reset", "--quiet")
        tracked, untracked = self.changes()
        if restore := [path for path in tracked if path not in leave]:
            self.git.run("checkout", "HEAD", *_FROM_STDIN, stdin=git.join(restore))
            untracked = self.changes()[1]
        saved = set(
            git.split(self.git.run("ls-tree", "-rz", "--name-only", f"refs/heads/{saved_on}"))
        )
        for path in (path for path in untracked if path in saved and path not in leave):
            with suppress(FileNotFoundError):
                os.remove(os.path.join(self.root, path))
            files.remove_empty_parents(os.path.join(self.root, path), self.root)

    def revert(self, commits: list[str], loop: str, leave: Paths) -> None:
        tagged = Git(self.root, GIT_REFLOG_ACTION=f"ralph-loop {loop}")
        try:
            if self.committed_any(f"{commits[-1]}^", leave):
                raise GitError("They hold files of yours, which a revert would delete.")
            tagged.run("revert", "--no-edit", *commits)
        except GitError as error:
            self.git.ask("revert", "--abort")
            raise RalphError(
                "A failed task's commits were pushed or built upon, and do not revert cleanly. "
                f"Take them out by hand: {' '.join(commit[:9] for commit in commits)}. {error}"
            ) from None

    def _status(self, *more: str) -> list[str]:
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return git.split(self.git.run("status", *options, *more))

    def _stage(self, index: Git, base: str, leave: Paths) -> None:
        index.run("add", "--update")
        # An entry that ends in a slash is a repository of its own.
        new = git.split(index.run("ls-files", "-z", "--others", "--exclude-standard"))
        if new := [path for path in new if path not in leave and not path.endswith("/")]:
            index.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=git.join(new))
        added = index.run("diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", base)
        if staged := [path for path in git.split(added) if path in leave]:  # by the agent
            index.run("update-index", "--force-remove", "-z", "--stdin", stdin=git.join(staged))
