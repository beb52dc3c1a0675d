"""Turns the snapshot of a loop from format version 1 into its first checkpoint.

Such a snapshot held files as git would commit them, and nothing of a nested repository's content.
A file that has not been written since still shows how it was, and fills those gaps.
"""

import os
import shutil
from pathlib import PurePosixPath

from ralph_loop.git import checkpoint_setup, runner
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.git.objects import SUBMODULE, Entry
from ralph_loop.system import files


def upgrade(
    start_file: str, root: str, store: str, start: str, watched: str, hidden: tuple[str, ...]
) -> tuple[Checkpoints, str]:
    """Returns the checkpoints, and the new form of the tree `watched`."""
    git_dir, began = os.path.dirname(start_file), os.path.getmtime(start_file)
    old = runner.PrivateGit(root, GIT_DIR=git_dir, GIT_WORK_TREE=root)
    sparse = {each[2:] for each in old.entries("ls-files", "-zt") if each[0] == "S"}
    listings = [old.entries("ls-tree", "-rz", tree) for tree in (start, watched)]
    for name in ("config", "project.config"):
        files.remove_if_exists(os.path.join(git_dir, name))
    files.private_folder("checkpoints")
    made = checkpoint_setup.begin(git_dir, root, store)
    objects, skip = os.path.join(git_dir, "objects"), shutil.ignore_patterns("info", "pack")
    shutil.copytree(objects, made.objects.folder, ignore=skip, dirs_exist_ok=True)

    def converted(listing: list[str], now: str) -> str:
        entries = {}
        for line in listing:
            about, _, path = line.partition("\t")
            entries[path] = Entry(*about.split()[::2])
        kept = {p: e for p, e in entries.items() if e.mode != SUBMODULE and p not in sparse}
        for path, before, after in made.objects.changes(made.objects.edit("", kept), now):
            nested = [str(each) for each in PurePosixPath(path).parents if str(each) in entries]
            if after and (before or nested) and os.lstat(os.path.join(root, path)).st_ctime < began:
                kept[path] = after
        return made.objects.edit("", kept)

    now = made.start
    made.start = converted(listings[0], now)
    return made, converted(listings[1], made.with_files(now, hidden))
