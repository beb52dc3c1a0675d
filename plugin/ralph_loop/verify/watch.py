"""Which files have changed since the start, where an ignore rule must not hide them.

Tests, their configuration, checks' scripts and protected files are followed even when ignored.
"""

import json
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

from ralph_loop.core.settings import Settings
from ralph_loop.git import changes, runner
from ralph_loop.git.checkpoints import Snapshot
from ralph_loop.system import files
from ralph_loop.verify.guard import kinds, scripts

# An ignored folder that is no test folder is searched only this far.
MAX_SEARCHED = 2000


def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Patterns mean what they would in a .gitignore at the project's root."""
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


def begin(snapshot: Snapshot, settings: Settings) -> None:
    def read(path: str) -> str:
        whole = os.path.join(snapshot.root, path)
        with open(whole, encoding="utf-8-sig", errors="replace") as file:
            return file.read(1 << 20)

    named = sorted(scripts.run_by(settings.check, snapshot.root, read))
    present = [path for path in named if os.path.isfile(os.path.join(snapshot.root, path))]
    hidden = _hidden(snapshot, settings.protect) + present
    tree = snapshot.capture(also=hidden) if hidden else snapshot.start
    facts = {"tree": tree, "hidden": hidden, "protect": settings.protect}
    files.replace_text(_facts_file(snapshot), json.dumps(facts))


def not_followed(snapshot: Snapshot, protect: tuple[str, ...]) -> list[str]:
    """The ignored files that `protect` matches, and that the patterns at the start did not."""
    first = tuple(json.loads(files.read_text(_facts_file(snapshot)))["protect"])
    return sorted(set(_hidden(snapshot, protect)).difference(_hidden(snapshot, first)))


class Watch:
    """The followed files at the start, and at the moment that this was made."""

    def __init__(self, snapshot: Snapshot) -> None:
        facts = json.loads(files.read_text(_facts_file(snapshot)))
        self.snapshot = snapshot
        self.before: str = facts["tree"]
        hidden = {*facts["hidden"], *_hidden(snapshot, tuple(facts["protect"]))}
        self.after = snapshot.capture(also=hidden)
        self.all_changes = changes.between(snapshot, self.before, self.after)
        self.changed = {
            path: kind
            for path, kind in self.all_changes
            if kind != "added" or not kinds.is_cache_or_dependency(path)
        }

    @cached_property
    def patches(self) -> dict[str, str]:
        return changes.patches(self.snapshot, self.before, self.after, self.all_changes)

    @cached_property
    def original_paths(self) -> set[str]:
        return set(
            runner.split(self.snapshot.git.run("ls-tree", "-rz", "--name-only", self.before))
        )

    def standing_for(self, path: str) -> str:
        """A change inside a nested repository shows only under the name of its folder."""
        return f"{path}/file" if os.path.isdir(os.path.join(self.snapshot.root, path)) else path

    def originals(self, paths: list[str]) -> dict[str, str]:
        return changes.contents(self.snapshot, self.before, paths)

    def current(self, paths: list[str]) -> dict[str, str]:
        return changes.contents(self.snapshot, self.after, paths)


def _facts_file(snapshot: Snapshot) -> str:
    return os.path.join(snapshot.folder, "watch.json")


def _hidden(snapshot: Snapshot, protect: tuple[str, ...]) -> list[str]:
    protected, found = matcher(protect), []
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    for entry in runner.split(snapshot.git.run(*listing)):
        named = protected(entry) or any(
            pattern.lstrip("/").startswith(entry) for pattern in protect
        )
        if not entry.endswith("/"):
            inside: Iterator[str] = iter([entry])
        elif named or kinds.is_test(f"{entry}file"):
            inside = _walk(snapshot.root, entry)
        elif not kinds.is_built(entry):
            inside = islice(_walk(snapshot.root, entry), MAX_SEARCHED)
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
        folders[:] = sorted(
            name for name in folders if not kinds.is_cache_or_dependency(f"{name}/")
        )
        prefix = os.path.relpath(parent, root).replace(os.sep, "/")
        yield from (f"{prefix}/{name}" for name in sorted(names))
