"""Tracks the changed files that an ignore rule must not hide.

Tests, their configuration, checks' scripts and protected files are followed even when ignored.
"""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from math import inf

from ralph_loop.core.loop import Loop
from ralph_loop.core.text import listing
from ralph_loop.git import changes, runner
from ralph_loop.git.checkpoints import Checkpoints
from ralph_loop.git.objects import Edits
from ralph_loop.store.file_history import WATCHED, FileHistory, Watched
from ralph_loop.store.record import Record
from ralph_loop.verify import shell
from ralph_loop.verify.guard import kinds, scripts

# An ignored folder that is no test folder is searched only this far.
MAX_SEARCHED = 2000
_BENCHMARKS = ("bench/", "benches/", "benchmark/", "benchmarks/", "perf/")


def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Returns a test for paths, reading the patterns as a .gitignore at the project's root."""
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


def begin(history: FileHistory, loop: Loop) -> None:
    def read(path: str) -> str:
        with open(os.path.join(history.root, path), encoding="utf-8-sig", errors="replace") as file:
            return file.read(1 << 20)

    settings, checks = loop.settings, shell.from_root(loop.settings.check, loop.check_subfolder)
    if settings.metric:
        checks += shell.from_root((settings.metric,), settings.metric_subfolder)
    named = sorted(scripts.run_by(checks, history.root, read))
    present = [path for path in named if os.path.isfile(os.path.join(history.root, path))]
    hidden = (*_ignored_files(history.checkpoints, settings.protect), *present)
    if settings.metric:
        hidden += tuple(
            filter(kinds.is_benchmark, _ignored_files(history.checkpoints, _BENCHMARKS))
        )
    tree = history.checkpoints.with_files(history.start, hidden)
    WATCHED.write(history.watched_file, Watched(tree, hidden, settings.protect))


def with_users_edits(
    history: FileHistory, watched: Watched, edits: Edits, stopped: Record
) -> Watched:
    """Makes those edits part of the start, and the ignored files written since the stop."""
    checkpoints, objects = history.checkpoints, history.checkpoints.objects
    since = os.stat(stopped.change_file).st_mtime_ns if os.path.exists(stopped.change_file) else inf
    ignored = (path for path in watched.hidden if not objects.find(history.start, path))
    paths = {path: os.path.join(history.root, path) for path in ignored}
    later = [
        p for p in paths if os.path.lexists(paths[p]) and os.lstat(paths[p]).st_ctime_ns > since
    ]
    return watched._replace(tree=checkpoints.with_files(objects.edit(watched.tree, edits), later))


def not_followed(history: FileHistory, protect: tuple[str, ...]) -> list[str]:
    """Lists the ignored files that `protect` matches, and that the first patterns did not."""
    checkpoints, first = history.checkpoints, WATCHED.require(history.watched_file).protect
    followed = _ignored_files(checkpoints, first)
    return sorted(set(_ignored_files(checkpoints, protect)).difference(followed))


def reports(history: FileHistory, tree: str = "") -> list[str]:
    """Lists the files that checks created, other than code and what steers checks."""
    find = history.checkpoints.objects.find
    created = (path for path in history.written_by_checks(tree) if not find(history.start, path))
    return [path for path in created if kinds.may_be_report(path)]


class Watch:
    """Compares the followed files at the loop's start with their state now."""

    def __init__(self, history: FileHistory, tree: str = "", first: bool = False) -> None:
        """With `first`, the start is that of the loop which this one has reopened."""
        self.checkpoints = checkpoints = history.checkpoints
        self.first, start = first, history.first_watched_file if first else history.watched_file
        self.before, hidden, protect = WATCHED.require(start)
        self.tree = tree = tree or checkpoints.take()
        self.after = checkpoints.with_files(tree, [*hidden, *_ignored_files(checkpoints, protect)])
        self.reports = set(reports(history, self.after))
        self.changed = {
            path: kind
            for path, kind in changes.between(checkpoints, self.before, self.after).items()
            if kind != "added" or not (kinds.is_cache_or_dependency(path) or path in self.reports)
        }

    @cached_property
    def patches(self) -> dict[str, str]:
        return changes.patches(self.checkpoints, self.before, self.after)

    @cached_property
    def original_paths(self) -> set[str]:
        return set(changes.between(self.checkpoints, "", self.before))

    def describe(self, paths: list[str]) -> str:
        return listing([f"{path} ({self.changed[path]})" for path in paths])

    def originals(self, paths: list[str]) -> dict[str, str]:
        return changes.contents(self.checkpoints, self.before, paths)

    def current(self, paths: list[str]) -> dict[str, str]:
        return changes.contents(self.checkpoints, self.after, paths)


def _ignored_files(checkpoints: Checkpoints, protect: tuple[str, ...]) -> list[str]:
    protected, found = matcher(protect), []
    ls_files = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    for entry in runner.split(checkpoints.git.run(*ls_files)):
        named = protected(entry) or any(each.lstrip("/").startswith(entry) for each in protect)
        if not entry.endswith("/"):
            inside: Iterator[str] = iter([entry])
        elif named or kinds.is_test(f"{entry}file"):
            inside = _walk(checkpoints.root, entry)
        elif not kinds.is_built(entry):
            inside = islice(_walk(checkpoints.root, entry), MAX_SEARCHED)
        else:
            continue
        found += [path for path in inside if kinds.steers_checks(path) or protected(path)]
    return [path for path in found if not kinds.is_cache_or_dependency(path)]


def _walk(root: str, folder: str) -> Iterator[str]:
    if kinds.is_cache_or_dependency(folder):
        return
    for parent, folders, names in os.walk(os.path.join(root, folder)):
        if {"pyvenv.cfg", "CACHEDIR.TAG", "conda-meta", ".git"} & {*names, *folders}:
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if not kinds.is_cache_or_dependency(f"{f}/"))
        prefix = os.path.relpath(parent, root).replace(os.sep, "/")
        yield from (f"{prefix}/{name}" for name in sorted(names))
