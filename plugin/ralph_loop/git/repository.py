"""Everything that a backlog run does to the user's repository."""

import os
import re
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.state import reflog_tag
from ralph_loop.git import runner
from ralph_loop.git.project import is_repository
from ralph_loop.git.runner import NO_HOOKS, Git, GitError
from ralph_loop.system import files, processes

_COMMIT_OPTIONS = ["--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-"]
_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")


class PathSet(frozenset[str]):
    """A set of paths, in which a folder that ends in a slash stands for all that it holds."""

    def __contains__(self, path: object) -> bool:
        text = str(path)
        folders = (text[: at + 1] for at, character in enumerate(text) if character == "/")
        return any(map(super().__contains__, [text, *folders]))


class Tip(NamedTuple):
    id: str
    tree: str
    parents: str


class Repository:
    def __init__(self, root: str) -> None:
        self.root = root
        # The ceiling keeps git from taking a repository further up for one that has gone.
        ceiling = os.path.dirname(root)
        self.git = Git(root, GIT_LITERAL_PATHSPECS="1", GIT_CEILING_DIRECTORIES=ceiling)

    @staticmethod
    def of(project: str) -> "Repository":
        if Git(project).ask("rev-parse", "--show-toplevel") is None:
            raise Refusal(f"A backlog needs a git repository, and {project} is none. Run: git init")
        return Repository(project)

    def head(self, branch: str = "") -> str:
        """Returns the newest commit of `branch`, or of HEAD. Empty if there is none."""
        name = f"refs/heads/{branch}" if branch else "HEAD"
        return self.git.ask("rev-parse", "--verify", "--quiet", name) or ""

    def branch(self) -> str:
        return (self.git.ask("symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")

    def has_branch(self, name: str) -> bool:
        return bool(self.head(name))

    def changes(self) -> tuple[list[str], list[str]]:
        """Lists the tracked files with uncommitted changes, and the untracked files."""
        entries = self.git.status()
        untracked = [entry[3:] for entry in entries if entry[:2] == "??"]
        return [entry[3:] for entry in entries if entry[:2] != "??"], untracked

    def changed_except(self, leave: PathSet) -> list[str]:
        return [path for paths in self.changes() for path in paths if path not in leave]

    def ignored(self) -> list[str]:
        return [entry[3:] for entry in self.git.status("--ignored=matching") if entry[:2] == "!!"]

    def validate(self, branch: str) -> None:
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
                create = [] if self.has_branch(branch) else ["--create"]
                self.git.run("switch", *create, branch)
            except GitError as error:
                raise Refusal(f"The branch {branch} cannot be checked out. {error}") from None
        if not self.head():  # A rollback needs a commit to go back to.
            empty = self.git.text("hash-object", "-w", "-t", "tree", "--stdin")
            self.git.run("update-ref", "HEAD", self.git.text("commit-tree", empty, "-m", "Start"))

    def stage(self, base: str, leave: PathSet, index: Git | None = None) -> str:
        """Stages every change but those to `leave`. Returns the tree that a commit would have."""
        index = index or self.git
        index.run("add", "--update")
        # An entry that ends in a slash is a repository of its own.
        new = index.entries("ls-files", "-z", "--others", "--exclude-standard")
        if new := [path for path in new if path not in leave and not path.endswith("/")]:
            index.update_index(new, "--add", "--replace", "--stdin")
        changed = index.entries("diff-index", "-z", "--cached", "--name-only", base)
        if staged := [path for path in changed if path in leave]:
            index.run("reset", "--quiet", base, *_FROM_STDIN, stdin=runner.join(staged))
        return index.text("write-tree")

    def nested_work(self, leave: PathSet) -> list[str]:
        """Lists new repositories inside this one, and submodules with uncommitted changes."""
        unstaged = (entry[3:] for entry in self.git.status() if entry[1] != " ")
        return [p for p in unstaged if p not in leave and is_repository(os.path.join(self.root, p))]

    def head_if_named(self, message: str, base: str) -> Tip | None:
        """Returns HEAD, if it was made since `base` and has the subject of `message`."""
        shown = self.git.text("log", "-1", "--no-show-signature", "--format=%H%n%T%n%P%n%s")
        id, tree, parents, subject = shown.split("\n", 3)
        named = id != base and subject.split() == message.partition("\n")[0].split()
        return Tip(id, tree, parents) if named else None

    def is_ignored(self, name: str) -> bool:
        return Git(self.root).ask("check-ignore", "--quiet", name) is not None

    def may_amend(self, commit: str) -> bool:
        return bool(self.git.text("rev-list", "-1", commit, "--not", "--remotes"))

    def hook_options(self) -> tuple[str, ...]:
        return ()

    def contains(self, tip: str, commit: str) -> bool:
        return self.git.ask("merge-base", "--is-ancestor", commit, tip) is not None

    def is_committed(self, name: str) -> bool:
        """Says whether that file is in HEAD just as it is on disk."""
        listed = self.git.ask("status", "--porcelain", "--ignored", "-uall", "--", name)
        return listed == "" and self.git.ask("cat-file", "-e", f"HEAD:{name}") is not None

    def commit(
        self, message: str, amend: bool, loop: str, seconds: float, output: Callable[[bytes], None]
    ) -> processes.Result:
        """Commits what is staged, through the user's hooks."""
        options = [*_COMMIT_OPTIONS, "--amend"] if amend else _COMMIT_OPTIONS
        return Git(self.root, **_tag(loop)).call(
            *self.hook_options(), "commit", *options, stdin=message.encode(errors="replace"),
            seconds=seconds, marker=loop, on_stdout=output, on_stderr=output,
        )  # fmt: skip

    def amend(self, loop: str, closing: str = "") -> None:
        """Adds our own staged bookkeeping to a commit that the hooks have passed."""
        message = self.git.run("cat-file", "commit", "HEAD").partition(b"\n\n")[2]
        git, stdin = self.git.with_variables(**_tag(loop)), message + f"\n{closing}".encode()
        git.run(*NO_HOOKS, "commit", "--amend", *_COMMIT_OPTIONS, stdin=stdin)

    def fast_forward(self, commit: str) -> None:
        """Raises where that would overwrite any file of the user's, even an ignored one."""
        options = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-squash")
        self.git.run("merge", *options, commit)

    def own_commits(self, base: str, loop: str) -> tuple[list[str], bool]:
        """Lists this loop's commits since `base`, newest first. Also says if they may be dropped.

        They may not if anyone else has committed too, or if any has been pushed.
        """
        since = self.git.text("rev-list", f"{base}..HEAD").split()
        unpushed = self.git.text("rev-list", f"{base}..HEAD", "--not", "--remotes").split()
        log = self.git.ask("reflog", "--format=%H %gs", "--max-count=5000", "HEAD") or ""
        # Since HEAD was last at the base, the oldest entry for a commit is the one that made it.
        makers = dict(line.partition(" ")[::2] for line in log.partition(base)[0].split("\n"))
        own = [commit for commit in since if makers.get(commit, "").startswith(reflog_tag(loop))]
        return own, self.contains("HEAD", base) and own == since == unpushed

    def committed_any(self, base: str, paths: PathSet) -> bool:
        options = ("-z", "--format=", "--name-only", "--no-renames")
        return any(path in paths for path in self.git.entries("log", *options, f"{base}..HEAD"))

    def uncommit(self, base: str) -> None:
        self.git.run("reset", "--quiet", base, "--")

    def save(self, name: str, message: str, base: str, leave: PathSet) -> str:
        """Puts HEAD and every change on a new branch, and returns its name."""
        with tempfile.TemporaryDirectory() as folder:
            scratch = self.git.with_variables(GIT_INDEX_FILE=os.path.join(folder, "index"))
            scratch.run("read-tree", self.git.ask("write-tree") or "HEAD")
            tree = self.stage(base, leave, scratch)
        stdin = message.encode(errors="replace")
        return self.keep(name, self.git.text("commit-tree", tree, "-p", "HEAD", stdin=stdin))

    def keep(self, name: str, commit: str) -> str:
        branch = "ralph-saved/" + re.sub(r"[^\w-]+", "-", name)
        while self.has_branch(branch):
            branch += "+"
        self.git.run("update-ref", f"refs/heads/{branch}", commit, "")
        return branch

    def discard(self, saved_on: str, leave: PathSet) -> None:
        """Brings the work tree back to HEAD. Only what is on the branch `saved_on` is removed."""
        self.git.run("reset", "--quiet")
        tracked, untracked = self.changes()
        if restore := [path for path in tracked if path not in leave]:
            self.git.run("checkout", "HEAD", *_FROM_STDIN, stdin=runner.join(restore))
            untracked = self.changes()[1]
        saved = set(self.git.entries("ls-tree", "-rz", "--name-only", f"refs/heads/{saved_on}"))
        for path in (path for path in untracked if path in saved and path not in leave):
            files.remove_if_exists(os.path.join(self.root, path))
            files.remove_empty_parents(os.path.join(self.root, path), self.root)

    def revert(self, commits: list[str], loop: str, leave: PathSet) -> None:
        tagged = Git(self.root, **_tag(loop))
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


def _tag(loop: str) -> dict[str, str]:
    return {"GIT_REFLOG_ACTION": reflog_tag(loop)}
