"""Reports what changed between two checkpoints, as diffs and as text."""

import codecs
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from typing import BinaryIO

from ralph_loop.core.secrets import is_secret_name
from ralph_loop.git import restore, runner
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.git.runner import Git

# No more than this is held in memory: of one file's patch, of all together, and of a file's text.
PATCH_BYTES = 256 << 10
TOTAL_BYTES = 16 << 20
TEXT_BYTES = 2 << 20
CUT_SHORT = "\n[cut short]\n"

_HEADER = b"diff --git "
_ENCRYPTING_FILTER = re.compile(r"crypt|sops|secret|vault|gpg|(?<![a-z])age", re.IGNORECASE)


def between(checkpoints: Checkpoints, before: str, after: str) -> dict[str, str]:
    """Maps each path that differs to added, deleted, modified or retyped."""
    return {change.path: change.kind for change in checkpoints.objects.changes(before, after)}


def write_diff(checkpoints: Checkpoints, before: str, after: str, path: str) -> None:
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    options = ("-r", "--patch", "--no-renames", "--no-ext-diff", "--no-textconv")
    checkpoints.git.run("diff-tree", *options, f"--output={temporary}", before, after)
    os.replace(temporary, path)


def read_diff(diff: BinaryIO) -> Iterator[tuple[str, bytes]]:
    """Yields each line of a diff, with the path of its file. A very long line is cut."""
    path = ""
    while line := diff.readline(PATCH_BYTES):
        end = line
        while end and not end.endswith(b"\n"):
            end = diff.readline(PATCH_BYTES)
        if line.startswith(_HEADER):
            both = line[len(_HEADER) : -1]  # With no renames, it names one path twice.
            name = both[: len(both) // 2]
            if name.startswith(b'"'):
                name = codecs.escape_decode(name[1:-1])[0]
            path = os.fsdecode(name)[len("a/") :]
        yield path, line


def patches(checkpoints: Checkpoints, before: str, after: str) -> dict[str, str]:
    """Maps each path that differs to its unified diff. A very long one is cut short."""
    found = {path: bytearray() for path in between(checkpoints, before, after)}
    limit = min(PATCH_BYTES - 1, max(2000, TOTAL_BYTES // max(1, len(found))))
    with tempfile.TemporaryDirectory(dir=checkpoints.git_dir) as folder:
        write_diff(checkpoints, before, after, file := os.path.join(folder, "diff"))
        with open(file, "rb") as diff:
            for path, line in read_diff(diff):
                if len(found[path]) <= limit:
                    found[path] += line
    return {
        path: patch[:limit].decode(errors="replace") + (CUT_SHORT if len(patch) > limit else "")
        for path, patch in found.items()
    }


def contents(checkpoints: Checkpoints, tree: str, paths: Collection[str]) -> dict[str, str]:
    """Returns the text of those of `paths` that are files in `tree`, up to TEXT_BYTES of each."""
    found = {}
    with tempfile.TemporaryDirectory(dir=checkpoints.git_dir) as folder:
        restore.write_files(checkpoints, tree, paths, folder)
        for path in (path for path in paths if checkpoints.objects.find(tree, path)):
            found[path] = ""  # git refuses to write some names.
            if os.path.islink(whole := os.path.join(folder, path)):
                found[path] = os.readlink(whole)
            elif os.path.exists(whole):
                with open(whole, "rb") as file:
                    found[path] = file.read(TEXT_BYTES).decode("utf-8-sig", errors="replace")
    return found


def secrets_among(paths: Collection[str], project: str) -> set[str]:
    """Finds the files that may hold secrets: by their name, or because git encrypts them."""
    answer = Git(project).ask("check-attr", "-z", "--stdin", "filter", stdin=runner.join([*paths]))
    fields = runner.split(answer or "")
    filters = dict(zip(fields[::3], fields[2::3], strict=True))
    return {p for p in paths if is_secret_name(p) or _ENCRYPTING_FILTER.search(filters.get(p, ""))}
