"""Lists, copies and backs up local files: those that git ignores or does not track."""

import filecmp
import glob
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.git import copier
from ralph_loop.git.copier import Copier
from ralph_loop.git.repository import Uncommitted
from ralph_loop.store.formats import Format
from ralph_loop.system import cancel, files, paths
from ralph_loop.verify.guard import kinds

# A folder that holds one of these is written by a package manager or a compiler.
_INSTALLED_SIGNS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "autoload.php", "modules.txt"}
_INSTALLED = re.compile(
    r"(?:^|/)(?:bower_components|Pods|vendor/bundle|_build|__pypackages__"
    r"|\.(?:yarn|pnpm-store|gradle|dart_tool|terraform|pixi|direnv|bundle))/$"
)
# Each of these belongs to a program that is running, and an old copy could do harm.
_VOLATILE = re.compile(r"(?:-wal|-shm|-journal|\.(?:sw[op]|pid|pyc|DS_Store))$")
_COPIED = (stat.S_IFREG, stat.S_IFLNK)


class Listing(NamedTuple):
    files: dict[str, os.stat_result]
    folders: list[str]
    installed: list[str]  # These folders hold dependencies or caches, and were not entered.
    skipped: list[str]  # It is not safe to copy these.


def entries(found: Uncommitted, left_out: Collection[str] = ()) -> list[str]:
    """Returns git's list of local files, with each folder of dependencies as one entry."""
    listed = (kinds.dependency_folder(path) or path for path in [*found.untracked, *found.ignored])
    return [path for path in dict.fromkeys(listed) if path not in left_out]


def scan(root: str, names: Iterable[str], enter_installed: bool = False) -> Listing:
    listing = Listing({}, [], [], [])
    for name, info in _walk(root, names, enter_installed, listing):
        if stat.S_ISDIR(info.st_mode):
            listing.folders.append(name)
        else:
            listing.files[name] = info
    return listing


def too_large(root: str, names: list[str], room: int, with_installed: bool) -> list[str]:
    """Lists the entries to leave out, largest first, so that the rest is within the limits."""
    sizes = {}
    for name in names:
        count = size = 0
        for _, info in _walk(root, [name], with_installed, Listing({}, [], [], [])):
            count, size = count + 1, size + info.st_size
            if count > copier.MAX_FILES or size > room:
                break
        sizes[name] = count / copier.MAX_FILES, size / max(1, room)
    left_out, counts, total = [], 0.0, 0.0
    for name in sorted(names, key=lambda name: max(sizes[name])):
        if max(counts + sizes[name][0], total + sizes[name][1]) > 1:
            left_out.append(name)
        else:
            counts, total = counts + sizes[name][0], total + sizes[name][1]
    return left_out[::-1]


def copy(into: Copier, listing: Listing, names: Iterable[str]) -> None:
    """Copies those of the listed files, and makes all the listed folders."""
    token, made = cancel.current(), set()
    for name in [*listing.folders, *names]:
        token.check()
        folder, target = os.path.dirname(name), os.path.join(into.root, name)
        # It has just gone, cannot be read, or a tracked file is in the way.
        with suppress(OSError):
            if folder not in made and not files.behind_link(into.root, name):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                made.add(folder)
            if folder in made and name in listing.files and not os.path.lexists(target):
                into.copy_file(os.path.join(into.project, name), target, listing.files[name])


class Stamps(NamedTuple):
    files: dict[str, str]


STAMPS = Format("stamps", Stamps, 1)


class Backup:
    """Remembers a folder's local files as a task found them. Dependencies are not included."""

    def __init__(self, root: str, folder: str, origin: str) -> None:
        """A file that is the same in `origin`, the user's checkout, needs no copy of its own."""
        self.root, self.folder, self.origin = root, folder, origin if origin != root else ""
        self._file = f"{folder}.json"
        stored = STAMPS.read(self._file)
        self.is_taken, self.stamps = stored is not None, stored.files if stored else {}

    def take(self, found: dict[str, os.stat_result]) -> None:
        """Backs up exactly these files. Only those that have changed are copied."""
        self.update([name for name in self.stamps if name not in found], found)

    def update(self, gone: Iterable[str], found: dict[str, os.stat_result]) -> None:
        new = [name for name, info in found.items() if self.stamps.get(name) != _stamp(info)]
        if not (outdated := {*gone, *new}) and self.is_taken:
            return
        files.remove_below(self.folder, outdated)
        self.stamps = {name: self.stamps[name] for name in self.stamps if name not in outdated}
        for name in new:
            cancel.current().check()
            with suppress(FileNotFoundError, PermissionError):  # It then has no backup.
                if not (self.origin and is_same(found[name], _lstat(self.origin, name))):
                    copy_exactly(os.path.join(self.root, name), os.path.join(self.folder, name))
                self.stamps[name] = _stamp(found[name])
        os.makedirs(self.folder, exist_ok=True)
        STAMPS.write(self._file, Stamps(self.stamps), durable=False)
        self.is_taken = True

    def changed(self, found: dict[str, os.stat_result]) -> list[str]:
        """Lists the new files of `found`, and the backed up ones that differ or are gone."""
        names = [name for name in found if name not in self.stamps and "/.git/" not in name]
        for name, stamp in self.stamps.items():
            if not (info := found.get(name)) and not obstacle(self.root, name):
                info = _lstat(self.root, name)
            if not info or (_stamp(info) != stamp and not self._has_same_content(name)):
                names.append(name)
        return names

    def restore(self, names: Iterable[str], root: str) -> None:
        for name in names:
            if os.path.lexists(source := self._source(name)) and not obstacle(root, name):
                copy_exactly(source, os.path.join(root, name))

    def copies_among(self, paths: Iterable[str], names: Iterable[str]) -> list[str]:
        """Lists those of `paths` that are the same as one of the backed up files in `names`."""
        by_size: dict[int, list[str]] = {}
        for source in filter(os.path.isfile, map(self._source, names)):
            by_size.setdefault(os.path.getsize(source), []).append(source)
        return [
            path
            for path in paths
            if os.path.isfile(whole := os.path.join(self.root, path))
            and (size := os.path.getsize(whole))
            and any(filecmp.cmp(whole, each, shallow=False) for each in by_size.get(size, ()))
        ]

    def _source(self, name: str) -> str:
        own = os.path.join(self.folder, name)
        return own if os.path.lexists(own) or not self.origin else os.path.join(self.origin, name)

    def _has_same_content(self, name: str) -> bool:
        path, source = os.path.join(self.root, name), self._source(name)
        if "/.git/" in name:  # Even `git status` writes there, in a repository inside the project.
            return True
        if os.path.islink(path) or os.path.islink(source):
            return os.path.realpath(path) == os.path.realpath(source) or (
                all(map(os.path.islink, (path, source)))
                and os.readlink(path) == os.readlink(source)
            )
        return os.path.isfile(source) and filecmp.cmp(path, source, shallow=False)


def obstacle(root: str, name: str) -> str:
    """Finds the file or link that stands where that path needs a folder."""
    for folder in (name[:at] for at, character in enumerate(name) if character == "/"):
        if (info := _lstat(root, folder)) and not stat.S_ISDIR(info.st_mode):
            return folder
    return ""


def is_dependency(root: str, path: str) -> bool:
    """Packages among test data are written by hand, unless a package manager left its dot files."""
    folder = kinds.dependency_folder(path)
    if folder.endswith("/node_modules/") and kinds.is_test(folder):
        return bool(glob.glob(".*", root_dir=os.path.join(root, folder)))
    by_hand = folder.endswith(".cache/") and kinds.is_source(path)  # Any project may use this name.
    return kinds.is_cache_or_dependency(path) and not by_hand


def copy_exactly(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.isdir(target) and not os.path.islink(target):
        files.remove_tree(target)
    files.remove_if_exists(target)
    if not os.path.islink(source) and files.clone(source, target):
        shutil.copystat(source, target)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def is_same(one: os.stat_result, other: os.stat_result | None) -> bool:
    """Compares a file with its copy, whose size differs if a path in it was redirected."""
    return other is not None and (one.st_mtime_ns, one.st_mode) == (
        other.st_mtime_ns,
        other.st_mode,
    )


def _stamp(info: os.stat_result) -> str:
    return f"{info.st_size} {info.st_mtime_ns} {info.st_mode:o}"


def _lstat(root: str, name: str) -> os.stat_result | None:
    try:
        return os.lstat(os.path.join(root, name).rstrip("/"))
    except OSError:
        return None


def _walk(
    root: str, names: Iterable[str], enter_installed: bool, others: Listing
) -> Iterator[tuple[str, os.stat_result]]:
    """Yields files, links and folders. What it passes over is added to `others`."""
    records = os.path.relpath(os.path.realpath(paths.records()), root).replace(os.sep, "/")
    waiting = [name.rstrip("/") for name in names if not name.startswith(f"{records}/")]
    while waiting:
        if not (info := _lstat(root, name := waiting.pop())):
            continue
        if not stat.S_ISDIR(info.st_mode):
            if stat.S_IFMT(info.st_mode) in _COPIED and (
                enter_installed or not _VOLATILE.search(name)
            ):
                yield name, info
            else:
                others.skipped.append(name)
            continue
        inside, whole = [], os.path.join(root, name)
        with suppress(OSError):  # It has just gone, or cannot be read.
            inside = os.listdir(whole)
        if not enter_installed and _is_installed(root, f"{name}/", inside):
            others.installed.append(f"{name}/")
        # A `.git` file would let git commands in a copy act on another worktree of the user's.
        elif name == records or (".git" in inside and os.path.isfile(f"{whole}/.git")):
            others.skipped.append(f"{name}/")
        else:
            yield f"{name}/", info
            waiting += [f"{name}/{each}" for each in inside]


def _is_installed(root: str, folder: str, inside: list[str]) -> bool:
    named = is_dependency(root, folder) or _INSTALLED.search(folder)
    return bool(named or _INSTALLED_SIGNS.intersection(inside))
