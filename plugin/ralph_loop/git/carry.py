"""Carries the difference between two checkpoints over to a third, as a merge would."""

import os
import tempfile
from collections.abc import Collection
from typing import NamedTuple

from ralph_loop.git import restore
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.git.objects import LINK, Change, Entry


class Carried(NamedTuple):
    tree: str
    conflicts: list[str]


def carry(
    checkpoints: Checkpoints, before: str, after: str, onto: str, optional: Collection[str] = ()
) -> Carried:
    """A conflict leaves its path as it is. One in an `optional` path is not listed."""
    objects, conflicts = checkpoints.objects, []
    edits: dict[str, Entry | None] = {}
    for change in objects.changes(before, after):
        present = objects.find(onto, change.path)
        if present in (change.before, change.after):
            edits[change.path] = change.after
        elif change.path in optional:
            continue
        elif merged := _merged(checkpoints, change, present):
            edits[change.path] = merged
        else:
            conflicts.append(change.path)
    return Carried(objects.edit(onto, edits), conflicts)


def _merged(checkpoints: Checkpoints, change: Change, present: Entry | None) -> Entry | None:
    if not (present and change.before and change.after):
        return None
    versions = {"ours": present, "base": change.before, "theirs": change.after}
    if any(each.mode == LINK or checkpoints.is_placeholder(each) for each in versions.values()):
        return None
    with tempfile.TemporaryDirectory(dir=checkpoints.git_dir) as folder:
        restore.write_files(checkpoints, checkpoints.objects.edit("", versions), versions, folder)
        paths = (os.path.join(folder, name) for name in versions)
        result = checkpoints.git.call("merge-file", "--quiet", "--stdout", *paths)
    mode = change.after.mode if present.mode == change.before.mode else present.mode
    return None if result.problem else Entry(mode, checkpoints.objects.write("blob", result.stdout))
