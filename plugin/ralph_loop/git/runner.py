"""Runs the git program."""

import os
import subprocess

from ralph_loop.core.errors import RalphError

# Set inside git's own hooks, where they would point us at another repository.
_LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitError(RalphError):
    pass


class Git:
    def __init__(self, folder: str, **variables: str) -> None:
        self.folder = folder
        self.variables = variables

    def start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        inherited = {name: value for name, value in os.environ.items() if name not in _LOCATORS}
        try:
            return subprocess.Popen(
                ["git", "-C", self.folder, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=inherited | {"GIT_OPTIONAL_LOCKS": "0"} | self.variables,
                start_new_session=True,  # a signal to our group would leave git's lock files behind
            )
        except FileNotFoundError:
            raise GitError(
                "git is not on PATH. Install it: it shows what a loop changed."
            ) from None

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return finish(self.start(*arguments), stdin)

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def ask(self, *arguments: str) -> str | None:
        """The answer to a question, or None where git has none."""
        process = self.start(*arguments)
        answer, _ = process.communicate()
        return None if process.returncode else os.fsdecode(answer).removesuffix("\n")


def finish(process: "subprocess.Popen[bytes]", stdin: bytes = b"") -> bytes:
    output, complaint = process.communicate(stdin)
    if process.returncode:
        raise GitError(f"git failed: {complaint.decode(errors='replace').strip()[-500:]}")
    return output


def split(listing: bytes) -> list[str]:
    """The entries of a `-z` listing."""
    return os.fsdecode(listing).split("\0")[:-1]


def join(entries: list[str]) -> bytes:
    return os.fsencode("".join(f"{entry}\0" for entry in entries))
