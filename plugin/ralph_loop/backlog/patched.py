"""Finds the files of installed packages that were edited, as a fresh install would not be."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ralph_loop.verify.guard import kinds

_IN_ENVIRONMENT = ("lib/*/site-packages", "Lib/site-packages")
_MANIFESTS = {"package.json", "pyproject.toml", "setup.cfg", "setup.py", "Pipfile"}


def since(time_ns: int, root: str, installed: Iterable[str]) -> list[str]:
    """An install replaces a whole package. So a file is patched if it is newer than its folder."""
    waiting, found = [(top, True) for top in _package_folders(root, installed)], []
    while waiting:
        folder, is_top = waiting.pop()
        with suppress(OSError):  # A check may be changing it.
            entries = [e for e in os.scandir(folder) if e.name[0] != "." or e.name == ".pnpm"]
            for entry in (e for e in entries if e.is_dir(follow_symlinks=False)):
                if entry.name != "__pycache__":
                    waiting.append((entry.path, False))
            own = [entry for entry in entries if entry.is_file(follow_symlinks=False)]
            new = [entry.path for entry in own if entry.stat().st_mtime_ns > time_ns]
            # An editor that saves by renaming makes the folder new too, but not the other files.
            if new and (
                os.stat(folder).st_mtime_ns <= time_ns or (len(new) < len(own) and not is_top)
            ):
                found += new
    return [os.path.relpath(path, root).replace(os.sep, "/") for path in found]


def manifests_of_install(
    time_ns: int, root: str, installed: Iterable[str], changed: Iterable[str]
) -> list[str]:
    """Lists the changed manifests if packages came or went. Not every project has a lock file."""
    manifests = [path for path in changed if kinds.name_of(path) in _MANIFESTS]
    folders = filter(os.path.isdir, _package_folders(root, installed))
    return manifests if manifests and any(os.stat(f).st_mtime_ns > time_ns for f in folders) else []


def _package_folders(root: str, installed: Iterable[str]) -> Iterator[str]:
    for name in (name for name in installed if name.endswith("/")):
        whole = os.path.join(root, name.rstrip("/"))
        inner = (p for each in _IN_ENVIRONMENT for p in glob.glob(f"{glob.escape(whole)}/{each}"))
        yield from [whole] if "node_modules" in name else inner
