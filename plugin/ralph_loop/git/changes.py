"""What changed between two of a snapshot's trees, file by file."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ralph_loop.git import runner
from ralph_loop.git.checkpoints import Snapshot

# Of one file's patch, and of all together, no more than this is held in memory.
PATCH_BYTES = 256 << 10
TOTAL_BYTES = 16 << 20
TEXT_BYTES = 2 << 20

_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")
_SECRET = re.compile(
    r"(?:^|/)(?:[^/]*\.env(?:\.(?!example$|sample$|template$)[^/]+)?|\.netrc|\.npmrc|\.pypirc"
    r"|credentials(?:\.json)?|id_(?:rsa|ecdsa|ed25519)|[^/]+\.(?:pem|key|p12|pfx))$",
    re.IGNORECASE,
)
_KINDS = {"A": "added", "D": "deleted", "M": "modified", "T": "retyped"}


class Change(NamedTuple):
    path: str
    kind: str


def between(snapshot: Snapshot, before: str, after: str) -> list[Change]:
    entries = runner.split(snapshot.git.run(*_DIFF, "-z", "--name-status", before, after))
    pairs = zip(entries[::2], entries[1::2], strict=True)
    return [Change(path, _KINDS[letter]) for letter, path in pairs]


def patches(snapshot: Snapshot, before: str, after: str, changes: list[Change]) -> dict[str, str]:
    """The patch of each of `changes`, as `between` gave them. A very long one is cut short."""
    parts = _patch_parts(snapshot, before, after, max(2000, TOTAL_BYTES // max(1, len(changes))))
    found = {}
    for change in changes:
        # git shows a file that became a link, or the reverse, as two patches.
        found[change.path] = next(parts) + (next(parts) if change.kind == "retyped" else "")
    for _ in parts:  # lets git finish, and raises if it failed
        pass
    return found


def write_patch(snapshot: Snapshot, path: str) -> None:
    """All that has changed since the start, as a unified diff."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    snapshot.git.run(*_DIFF, "--patch", f"--output={draft}", snapshot.start, snapshot.capture())
    os.replace(draft, path)


def contents(snapshot: Snapshot, tree: str, paths: list[str]) -> dict[str, str]:
    """The text of those of `paths` that are files in `tree`; of a very long one, its start."""
    if not paths:
        return {}
    found = {}
    with snapshot.git.start("cat-file", "--batch") as process:
        assert process.stdin
        assert process.stdout
        for path in (path for path in paths if "\n" not in path):
            process.stdin.write(os.fsencode(f"{tree}:{path}\n"))
            process.stdin.flush()
            if header := re.fullmatch(rb"\w+ (\w+) (\d+)\n", process.stdout.readline()):
                size = int(header[2]) + 1
                content = process.stdout.read(min(size, TEXT_BYTES))
                for left in range(size - len(content), 0, -TEXT_BYTES):
                    process.stdout.read(min(left, TEXT_BYTES))
                if header[1] == b"blob":
                    found[path] = content[:-1].decode("utf-8-sig", errors="replace")
    return found


def may_hold_secrets(path: str) -> bool:
    return bool(_SECRET.search(path))


def _patch_parts(snapshot: Snapshot, before: str, after: str, share: int) -> Iterator[str]:
    limit = min(PATCH_BYTES, share)
    process = snapshot.git.start(*_DIFF, "--patch", before, after)
    assert process.stdout
    patch, at_line_start = bytearray(), True
    while line := process.stdout.readline(PATCH_BYTES):
        if at_line_start and line.startswith(b"diff --git ") and patch:
            yield _text(patch, limit)
            patch.clear()
        if len(patch) <= limit:
            patch += line
        at_line_start = line.endswith(b"\n")
    runner.finish(process)
    yield _text(patch, limit)


def _text(patch: bytearray, limit: int) -> str:
    return patch[:limit].decode(errors="replace") + ("\n[cut short]\n" * (len(patch) > limit))
