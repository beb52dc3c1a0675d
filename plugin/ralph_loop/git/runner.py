"""The git runner. Every call of git goes through it."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ralph_loop.core.errors import CannotStart, RalphError
from ralph_loop.system import processes, programs

if TYPE_CHECKING:
    from ralph_loop.system.sandbox import Confinement

SECONDS = 600
NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")

# These run no hook, filter or other program, so they need no supervisor.
_READ_ONLY = frozenset({
    "cat-file", "check-attr", "check-ignore", "check-ref-format", "config", "diff-index",
    "diff-tree", "for-each-ref", "grep", "ls-files", "ls-tree", "merge-base", "rev-list",
    "rev-parse", "var",
})  # fmt: skip
# Each of these would start a background process, only for the supervisor to end it.
_NO_DAEMONS = ("-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
_NOT_INSTALLED = "git is not on PATH. Install it: it shows what a loop changed."

# Each of these gives the options with which a command is to run its hooks, or its confinement.
Guarding = AbstractContextManager[tuple[tuple[str, ...], "Confinement | None"]]
hook_guards: list[Callable[["Git", tuple[str, ...]], Guarding]] = []


class GitError(RalphError):
    pass


class Git:
    supervised = True

    def __init__(self, folder: str, **variables: str) -> None:
        self.folder = folder
        self.variables = {"GIT_OPTIONAL_LOCKS": "0"} | variables

    def with_variables(self, **variables: str) -> "Git":
        folder = variables.get("GIT_WORK_TREE", self.folder)
        return type(self)(folder, **self.variables | variables)

    def call(self, *arguments: str, stdin: bytes = b"", **options: Any) -> processes.Result:
        """Runs git and returns the result, whatever it is. `options` are the process runner's."""
        if not self.supervised or arguments[0] in _READ_ONLY:
            return self.start(*arguments)(stdin)
        options = {"seconds": SECONDS, "variables": self.variables, "gentle": True, **options}
        # git changes to its folder itself, and reports one that is gone like any other error.
        anywhere = os.path.abspath(os.sep)
        try:
            with ExitStack() as stack:
                ours: tuple[str, ...] = ()
                for guard in [*hook_guards]:
                    words, confinement = stack.enter_context(guard(self, arguments))
                    ours += words
                    options["confinement"] = confinement or options.get("confinement")
                command = self._command((*ours, *arguments))
                return processes.run(command, anywhere, stdin=stdin, **options)
        except CannotStart:
            raise GitError(_NOT_INSTALLED) from None

    def start(self, *arguments: str) -> Callable[[bytes], processes.Result]:
        """Starts a read-only command. The function that it returns takes stdin and waits."""
        try:
            return processes.start_helper(self._command(arguments), SECONDS, self.variables)
        except CannotStart:
            raise GitError(_NOT_INSTALLED) from None

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        result = self.call(*arguments, stdin=stdin)
        if result.problem:
            raise _failed(result)
        return result.stdout

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def ask(self, *arguments: str, stdin: bytes = b"") -> str | None:
        """Returns the output as `text` does, or None if git exits with an error."""
        result = self.call(*arguments, stdin=stdin)
        if result.stopped_for:
            raise _failed(result)
        return None if result.status else os.fsdecode(result.stdout).removesuffix("\n")

    def entries(self, *arguments: str) -> list[str]:
        """Runs a command that has the `-z` option, and returns the entries that it prints."""
        return split(self.run(*arguments))

    def status(self, *more: str) -> list[str]:
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return self.entries("status", *options, *more)

    def update_index(self, entries: list[str], *options: str) -> None:
        self.run("update-index", "-z", *options, stdin=join(entries))

    def _command(self, arguments: tuple[str, ...]) -> list[str]:
        return [_program(os.getenv("PATH")), "-C", self.folder, *_NO_DAEMONS, *arguments]


class PrivateGit(Git):
    """Runs commands for which hooks and filters are turned off, as in our own git directory."""

    supervised = False


@lru_cache(maxsize=1)
def _program(path: str | None) -> str:
    """Searches for git once for each value of PATH."""
    return programs.find("git") or "git"


def _failed(result: processes.Result) -> GitError:
    complaint = result.stderr.decode(errors="replace").strip()[-500:]
    return GitError(f"git {result.stopped_for or 'failed'}: {complaint}".removesuffix(": "))


def split(listing: bytes | str) -> list[str]:
    """Splits the output of a `-z` option into its entries."""
    return os.fsdecode(listing).split("\0")[:-1]


def join(entries: list[str]) -> bytes:
    return os.fsencode("".join(f"{entry}\0" for entry in entries))
