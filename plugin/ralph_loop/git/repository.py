"""Everything that a backlog run does to the user's repository."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from ralph_loop.core.errors import Refusal
from ralph_loop.git import refs, runner
from ralph_loop.git.objects import SUBMODULE
from ralph_loop.git.project import is_repository
from ralph_loop.git.runner import NO_HOOKS, Git, GitError, PrivateGit
from ralph_loop.system import processes

SAVED = "ralph-saved/"
OWN_MOVE = "ralph-loop task"  # This is in the reflog of each move that a task makes.

# git keeps each of these in its folder while that command is unfinished.
_UNFINISHED = {
    "rebase-merge": "rebase", "rebase-apply": "rebase", "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert", "sequencer": "cherry-pick",
}  # fmt: skip


class PathSet(frozenset[str]):
    """A set of paths, in which a folder that ends in a slash stands for all that it holds."""

    def __contains__(self, path: object) -> bool:
        text = str(path)
        folders = (text[: at + 1] for at, character in enumerate(text) if character == "/")
        return any(map(super().__contains__, [text, *folders]))


class Commit(NamedTuple):
    id: str
    tree: str
    parents: str
    message: str


class Uncommitted(NamedTuple):
    tracked: list[str]
    untracked: list[str]
    ignored: list[str]  # A folder ends in a slash, and stands for all that it holds.


class Repository:
    def __init__(self, root: str) -> None:
        self.root = root
        # The ceiling keeps git from taking a repository further up for one that has gone.
        ceiling = os.path.dirname(root)
        self.git = Git(root, GIT_LITERAL_PATHSPECS="1", GIT_CEILING_DIRECTORIES=ceiling)
        self._tagged = Git(root, GIT_REFLOG_ACTION=OWN_MOVE)

    @staticmethod
    def of(project: str) -> "Repository":
        if Git(project).ask("rev-parse", "--show-toplevel") is None:
            raise Refusal(f"A backlog needs a git repository, and {project} is none. Run: git init")
        return Repository(project)

    @cached_property
    def git_dir(self) -> str:
        return self.git.text("rev-parse", "--absolute-git-dir")

    def head(self, branch: str = "") -> str:
        """Returns the newest commit of `branch`, or of HEAD. Empty if there is none."""
        name = f"refs/heads/{branch}" if branch else "HEAD"
        if found := refs.loose(self.root, name):
            return found[0]
        return self.git.ask("rev-parse", "--verify", "--quiet", name) or ""

    def branch(self) -> str:
        if found := refs.loose(self.root):
            return "" if found[1] == "HEAD" else found[1].removeprefix(refs.BRANCHES)
        name = self.git.start("symbolic-ref", "--quiet", "HEAD")(b"").stdout
        return os.fsdecode(name).removesuffix("\n").removeprefix("refs/heads/")

    def position(self) -> tuple[str, str]:
        """Returns the commit of HEAD, and its branch."""
        return self.head(), self.branch()

    def has_branch(self, name: str) -> bool:
        return bool(self.head(name))

    def last_commit(self) -> Commit:
        shown = self.git.ask("rev-list", "-1", "--format=%T%n%P%n%B", "HEAD", "--") or "\n" * 3
        return Commit(*shown.removeprefix("commit ").split("\n", 3))

    def contains(self, tip: str, commit: str) -> bool:
        return tip == commit or self.git.ask("merge-base", "--is-ancestor", commit, tip) is not None

    def changes_between(self, old: str, new: str) -> dict[str, str]:
        """Maps each path that differs between two trees to A, D, M or T."""
        fields = self.git.entries("diff-tree", "-r", "-z", "--name-status", old, new)
        return dict(zip(fields[1::2], fields[::2], strict=True))

    def stayed_behind(self, old: str, new: str) -> bool:
        """Says whether the index still has `old`'s version of a file that `new` has changed."""
        if self.is_locked():
            return False  # `git commit --all` moves the branch a moment before the index.
        staged = self.git.entries("diff-index", "--cached", "-z", "--name-only", old, "--")
        return bool(self.changes_between(old, new).keys() - set(staged))

    def is_locked(self) -> bool:
        return os.path.exists(os.path.join(self.git_dir, "index.lock"))

    def has(self, tree: str, path: str) -> bool:
        return self.git.ask("cat-file", "-e", f"{tree}:{path}") is not None

    def content(self, tree: str, path: str) -> str | None:
        return self.git.ask("cat-file", "blob", f"{tree}:{path}")

    def uncommitted(self) -> Uncommitted:
        """Lists what is in no commit, inside submodules too."""
        found = Uncommitted([], [], [])
        for entry in self.git.status("--ignored=matching"):
            kind = {"??": found.untracked, "!!": found.ignored}.get(entry[:2], found.tracked)
            kind.append(entry[3:])
        for path in self.submodules():
            inner = Repository(os.path.join(self.root, path)).uncommitted()
            found.untracked.extend(f"{path}/{each}" for each in inner.untracked)
            found.ignored.extend(f"{path}/{each}" for each in inner.ignored)
        return found

    def overlooked(self) -> dict[str, str]:
        """Maps each file that is there, but whose edits git is told to overlook, to its blob."""
        entries = self.git.entries("ls-files", "-z", "-v", "--stage")
        flagged = (entry.partition("\t") for entry in entries if entry[0] in "Ssh")
        present = (each for each in flagged if os.path.isfile(os.path.join(self.root, each[2])))
        return {path: facts.split()[2] for facts, _, path in present if facts[2:5] == "100"}

    def overlooked_edits(self) -> list[str]:
        blobs = {path: blob for path, blob in self.overlooked().items() if "\n" not in path}
        stdin = os.fsencode("".join(f"./{path}\n" for path in blobs))
        now = self.git.text("hash-object", "--stdin-paths", stdin=stdin).split() if blobs else []
        return [path for path, blob in zip(blobs, now, strict=True) if blob != blobs[path]]

    def submodules(self, populated: bool = True) -> dict[str, str]:
        """Maps each submodule to the commit that the index has for it."""
        if not os.path.exists(os.path.join(self.root, ".gitmodules")):
            return {}
        entries = (each.partition("\t") for each in self.git.entries("ls-files", "-z", "--stage"))
        found = {path: facts.split()[1] for facts, _, path in entries if facts[:6] == SUBMODULE}
        return {p: found[p] for p in found if not populated or is_repository(f"{self.root}/{p}")}

    def is_committed(self, name: str) -> bool:
        """Says whether that file is in HEAD just as it is on disk."""
        return self.is_as_in("HEAD", name)

    def is_as_in(self, commit: str, name: str) -> bool:
        blob = self.git.ask("rev-parse", "--verify", "--quiet", f"{commit}:{name}")
        return blob is not None and blob == self.git.ask("hash-object", "--", name)

    def is_published(self, commit: str) -> bool:
        return not self.git.text("rev-list", "-1", commit, "--not", "--remotes")

    def unfinished(self, since: float = 0) -> str:
        """Names a merge or the like that was begun after that time, and is not finished."""
        paths = {os.path.join(self.git_dir, name): each for name, each in _UNFINISHED.items()}
        present = filter(os.path.exists, paths)
        begun = (path for path in present if not since or os.path.getmtime(path) > since)
        return next(map(paths.__getitem__, begun), "")

    def require_settled(self, since: float = 0) -> None:
        if command := self.unfinished(since):
            raise Refusal(
                f"A {command} is in progress, so no task could land. "
                f"Finish it, or run: git {command} --abort"
            )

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
                self.git.run("switch", "--no-overwrite-ignore", *create, branch)
            except GitError as error:
                raise Refusal(f"The branch {branch} cannot be checked out. {error}") from None
        if not self.head():  # A task needs a commit to start from.
            empty = self.git.text("hash-object", "-w", "-t", "tree", "--stdin")
            self.git.run("update-ref", "HEAD", self.commit_tree(empty, [], "Start"))

    def edit_ref(self, *arguments: str) -> None:
        """Runs a command that only moves a ref of ours, which is no business of any hook."""
        PrivateGit(self.root, **self.git.variables).run(*NO_HOOKS, *arguments)

    def reset(self, commit: str) -> None:
        """Moves HEAD and the index to `commit`, and ends any merge. The files stay as they are."""
        if command := self.unfinished():
            self.git.ask(command, "--quit")
        self._tagged.run("reset", "--quiet", commit, "--")

    def set_index(self, tree: str) -> None:
        self.git.run("read-tree", "--reset", "-i", "--no-recurse-submodules", tree)

    def commit(
        self, tree: str, message: str, loop: str, seconds: float, output: Callable[[bytes], None]
    ) -> processes.Result:
        """Commits `tree` through the user's hooks."""
        self.set_index(tree)
        return self._tagged.call(
            "commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-",
            stdin=message.encode(errors="replace"), seconds=seconds, marker=loop,
            on_stdout=output, on_stderr=output,
        )  # fmt: skip

    def commit_tree(self, tree: str, parents: list[str], message: str, sign: bool = True) -> str:
        """Makes a commit that no branch has yet. No hook runs."""
        options = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        options += ["-S"] if sign and self._signs else []
        stdin = f"{message.strip()}\n".encode(errors="replace")
        return self.git.text("commit-tree", *options, tree, stdin=stdin)

    def fast_forward(self, commit: str) -> None:
        """Raises where that would overwrite any file of the user's, even an ignored one."""
        options = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-squash")
        self.git.run("merge", *options, "--no-verify-signatures", commit)  # We made it ourselves.

    def keep(self, name: str, commit: str) -> str:
        """Puts `commit` on a new branch, and returns the branch's name."""
        branch = SAVED + re.sub(r"[^\w-]+", "-", name)
        while self.head(branch) not in ("", commit):
            branch += "+"
        self.git.run("update-ref", f"refs/heads/{branch}", commit)
        return branch

    def attribute(self, name: str, paths: list[str]) -> dict[str, str]:
        stdin = runner.join(paths)
        fields = runner.split(self.git.run("check-attr", "-z", "--stdin", name, stdin=stdin))
        return dict(zip(fields[::3], fields[2::3], strict=True))

    @cached_property
    def trusts_modes(self) -> bool:
        return self.git.ask("config", "--type=bool", "core.fileMode") != "false"

    @cached_property
    def _signs(self) -> bool:
        return self.git.ask("config", "--type=bool", "commit.gpgSign") == "true"
