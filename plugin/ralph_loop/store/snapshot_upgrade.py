"""Turns the snapshot of a loop from format version 1 into its first checkpoint.

Such a snapshot held files as git would commit them, and nothing of a nested repository's content.
A file that has not been written since still shows how it was. Any other is checked out again,
from the snapshot or from the commit that its submodule was at.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import PurePosixPath

from ralph_loop.git import checkpoint_setup, originals, runner
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.git.objects import SUBMODULE, Entry
from ralph_loop.git.project import is_repository
from ralph_loop.system import files

_Entries = dict[str, Entry]


def upgrade(
    start_file: str, root: str, store: str, start: str, watched: str, hidden: tuple[str, ...]
) -> tuple[Checkpoints, str]:
    """Returns the checkpoints, and the new form of the tree `watched`."""
    git_dir, began = os.path.dirname(start_file), os.path.getmtime(start_file)
    old = runner.PrivateGit(root, GIT_DIR=git_dir, GIT_WORK_TREE=root)
    sparse = {each[2:] for each in old.entries("ls-files", "-zt") if each[0] == "S"}
    # Only the index has each file's size on disk, and the commit of a submodule that had edits.
    details = old.text("ls-files", "-z", "--stage", "--debug")
    indexed = re.findall(r"(?s)(\d+) (\w+) \d\t(.*?)\0.*?size: (\d+)[^\n]*\n?", details)
    sizes = {path: int(size) for _, _, path, size in indexed}
    submodules = {path: Entry(mode, id) for mode, id, path, _ in indexed if mode == SUBMODULE}
    trees = [_parse(old.run("ls-tree", "-rz", tree)) | submodules for tree in (start, watched)]
    for name in ("config", "project.config"):
        files.remove_if_exists(os.path.join(git_dir, name))
    files.private_folder("checkpoints")
    made = checkpoint_setup.begin(git_dir, root, store)
    objects, skip = os.path.join(git_dir, "objects"), shutil.ignore_patterns("info", "pack")
    shutil.copytree(objects, made.objects.folder, ignore=skip, dirs_exist_ok=True)

    def converted(entries: _Entries, now: str) -> str:
        kept = {p: e for p, e in entries.items() if e.mode != SUBMODULE and p not in sparse}
        # The agent may have had git ignore a file that is still there.
        now = made.with_files(now, made.objects.removed(made.objects.edit("", kept), now))
        unwritten, blobs = {}, {}
        for path, before, after in made.objects.changes(made.objects.edit("", kept), now):
            whole = os.path.join(root, path)
            nested = any(str(each) in entries for each in PurePosixPath(path).parents)
            if after and (before or nested) and os.lstat(whole).st_ctime < began:
                unwritten[path] = after
            elif before and not made.is_placeholder(before):
                blobs[path] = before
            elif before and is_repository(whole):
                del kept[path]  # This placeholder stood for a whole repository.
        # The project's own blob is better than a placeholder.
        recovered = _recovered(made, now, "", blobs, sizes)
        kept |= {p: e for p, e in recovered.items() if not made.is_placeholder(e)}
        return made.objects.edit("", kept | _in_submodules(made, now, "", entries) | unwritten)

    now = made.start
    made.start = converted(trees[0], now)
    return made, converted(trees[1], made.with_files(now, hidden))


def _in_submodules(made: Checkpoints, now: str, prefix: str, entries: _Entries) -> _Entries:
    """Returns the files of the submodules among `entries`, as their commits have them."""
    found: _Entries = {}
    for path, commit in entries.items():
        folder = f"{prefix}{path}/"
        if commit.mode == SUBMODULE and is_repository(os.path.join(made.root, folder)):
            inside = _parse(_git_in(made, folder).ask("ls-tree", "-rz", commit.id) or "")
            blobs = {}
            for name, entry in inside.items():
                if entry == made.objects.find(now, folder + name):
                    found[folder + name] = entry
                elif entry.mode != SUBMODULE:
                    blobs[name] = entry
            found |= _recovered(made, now, folder, blobs, {})
            found |= _in_submodules(made, now, folder, inside)
    return found


def _recovered(
    made: Checkpoints, now: str, prefix: str, blobs: _Entries, sizes: Mapping[str, int]
) -> _Entries:
    """Returns `blobs` as they were on disk. `prefix` is the folder of their repository."""
    if not blobs:
        return {}
    same, others = originals.recover(made, _git_in(made, prefix), blobs, sizes)
    entries = {**others, **{path: made.objects.find(now, prefix + path) for path in same}}
    return {prefix + path: entry for path, entry in entries.items() if entry}


def _git_in(made: Checkpoints, prefix: str) -> runner.Git:
    """Returns the git of that repository, which has its filters, with the snapshot's objects."""
    if not is_repository(folder := os.path.join(made.root, prefix)):
        return made.git
    borrowed = made.git.variables["GIT_ALTERNATE_OBJECT_DIRECTORIES"]
    return runner.Git(folder, GIT_ALTERNATE_OBJECT_DIRECTORIES=borrowed)


def _parse(listing: bytes | str) -> _Entries:
    lines = (line.partition("\t") for line in runner.split(listing))
    return {path: Entry(*about.split()[::2]) for about, _, path in lines}
