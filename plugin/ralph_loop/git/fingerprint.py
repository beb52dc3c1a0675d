"""A short name for the content of a work tree, cheap enough to take after every turn."""

import os
import stat

from ralph_loop.git import runner
from ralph_loop.system import files

# Larger files, and any past the total, are told by size and time instead of being read.
FILE_BYTES = 8 << 20
TOTAL_BYTES = 32 << 20


def of_repository(folder: str, index: str | None = None) -> str:
    """HEAD's tree, and the content of each file that differs from it.

    `index` is a private copy of the repository's, in which git may note what it finds unchanged.
    """
    private = {"GIT_INDEX_FILE": index, "GIT_OPTIONAL_LOCKS": "1"} if index else {}
    repository = runner.Git(folder, **private)
    status = repository.start(
        "-c", "core.untrackedCache=true", "-c", "status.showUntrackedFiles=all",
        "-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}",
        "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all",
        "--ignore-submodules=none",
    )  # fmt: skip
    head = repository.ask("rev-parse", "--verify", "--quiet", "HEAD^{tree}")
    paths = [entry[3:] for entry in runner.split(runner.finish(status))]
    return of_files(folder, paths, base=head or "")


def of_files(folder: str, paths: list[str], base: str = "") -> str:
    parts, allowance = [base], TOTAL_BYTES
    for path in sorted(set(paths)):
        content, size = describe(os.path.join(folder, path), min(FILE_BYTES, allowance))
        parts += [path, content]
        allowance -= size
    return files.digest(runner.join(parts))


def describe(path: str, most_bytes: int) -> tuple[str, int]:
    """Words that change when what is at `path` does, and how many bytes were read for them."""
    try:
        info = os.lstat(path)
        if stat.S_ISLNK(info.st_mode):
            return f"a link to {os.readlink(path)}", 0
        if os.path.lexists(os.path.join(path, ".git")):
            return f"a nested repository in state {of_repository(path)}", 0
        if not stat.S_ISREG(info.st_mode):
            return "no file", 0
        if info.st_size > most_bytes:
            return f"a file of {info.st_size} bytes, written at {info.st_mtime_ns}", 0
        with open(path, "rb") as file:
            content = files.digest(file.read())
        return f"{content} {info.st_mode & stat.S_IXUSR}", info.st_size
    except (OSError, runner.GitError):
        return "missing or unreadable", 0
