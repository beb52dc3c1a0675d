"""Runs the checks on other versions of the files, in a private copy of the project."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Self

from ralph_loop.core.loop import Loop
from ralph_loop.core.results import CheckRun
from ralph_loop.git import restore
from ralph_loop.git.copy import Copy, NoReplay, scratch
from ralph_loop.git.objects import FILE, Entry
from ralph_loop.git.runner import GitError
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.system import files
from ralph_loop.verify import running
from ralph_loop.verify.guard import kinds
from ralph_loop.verify.shell import simple_commands
from ralph_loop.verify.watch import Watch

_REMOTE = ("docker", "docker-compose", "podman", "kubectl", "ssh")

Runs = dict[str, CheckRun]
Selection = Mapping[str, Collection[str]]  # It maps a check to its tests. None named means all.


class Replays:
    """A version is a checkpoint. The copy is made on first use, and no run is ever repeated."""

    def __init__(self, loop: Loop, watched: Watch) -> None:
        self.loop, self.watched, self.objects = loop, watched, watched.checkpoints.objects
        self.today = self._in_copy = watched.after
        self._time = 0.0
        self._stored, self._stack = CheckRuns(loop, watched.first), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def version(self, originals: Iterable[str] = (), texts: Mapping[str, str] = {}) -> str:
        """Returns today's files, but with `originals` as at the start and with those `texts`."""
        edits = {path: self.objects.find(self.watched.before, path) for path in originals}
        for path, text in texts.items():
            mode = (self.objects.find(self.today, path) or Entry(FILE, "")).mode
            edits[path] = Entry(mode, self.objects.write("blob", text.encode(errors="replace")))
        return self.objects.edit(self.today, edits)

    def baseline(self) -> Runs:
        """Returns the baseline, which is taken here if need be. It is empty if it cannot be."""
        commands = self.loop.settings.check
        if not all(map(self._stored.baseline, commands)):
            with suppress(NoReplay):  # With no baseline, nothing is shown.
                for run in self.run(self.version(self.watched.changed), label="baseline").values():
                    if not self._stored.baseline(run.command):
                        self._stored.save_baseline(run)
        return {run.command: run for run in map(self._stored.baseline, commands) if run}

    def run(
        self, version: str, only: Selection | None = None, confirm: bool = True, label: str = ""
    ) -> Runs:
        """Runs all checks, or `only` some. Raises NoReplay. `confirm` reruns what fails."""
        commands = self.loop.settings.check
        only = only or dict.fromkeys(commands, ())
        wanted = {command: sorted(only[command]) for command in commands if command in only}
        # What the checks wrote differs from claim to claim, and must not hide a repeat.
        same_files = self.objects.edit(version, dict.fromkeys(self.watched.reports))
        key = [same_files, wanted, confirm, self.loop.settings.check_timeout]
        if not (runs := self._stored.load("replay", key)):
            copy = self.checked_out(version)
            checks = [running.Check(self.loop, command, label, copy) for command in wanted]
            first = [(check, check.run(wanted[check.command])) for check in checks]
            runs = running.confirmed(first) if confirm else [run for _, run in first]
            self._stored.save("replay", key, runs)
        return {run.command: run for run in runs}

    def checked_out(self, version: str) -> Copy:
        try:
            self._check_out(version)
        except (OSError, GitError) as error:
            raise NoReplay(str(error)) from error
        return self.copy

    @cached_property
    def copy(self) -> Copy:
        made = self._stack.enter_context(scratch(self.loop.root, self.loop.id, self._is_built))
        for line in self.loop.settings.check:
            _require_contained(made.redirected(line), made)
        return made

    def _is_built(self, folder: str) -> bool:
        tracked = self.watched.original_paths
        return kinds.is_built(folder) and not any(path.startswith(folder) for path in tracked)

    def _check_out(self, version: str) -> None:
        checkpoints, root = self.watched.checkpoints, self.copy.root
        changes = list(self.objects.changes(self._in_copy, version))
        for change in (change for change in changes if checkpoints.is_placeholder(change.after)):
            raise NoReplay(f"{change.path} was too large to keep")
        files.remove_below(root, [change.path for change in changes if not change.after])
        written = [change.path for change in changes if change.after]
        restore.write_files(checkpoints, version, written, root)
        # Caches go by size and whole seconds, in which two versions of a file can agree.
        self._time = max(time.time(), self._time) + 1
        for path in filter(os.path.lexists, (os.path.join(root, path) for path in written)):
            self.copy.redirect(path)
            if not os.path.islink(path):
                os.utime(path, (self._time, self._time))
        self._in_copy = version


def _require_contained(line: str, made: Copy) -> None:
    """Raises NoReplay if a check would leave the copy for the real project, and pass there."""
    for words in simple_commands(line):
        if words[0] in _REMOTE and (words[0] == "ssh" or "exec" in words):
            raise NoReplay(f"{words[0]} runs the check where there is no copy")
        for word in words[1:]:
            path = os.path.expanduser(os.path.expandvars(word))
            linked = os.path.isabs(path) and os.path.isdir(path)
            if linked and made.mention.match(os.path.realpath(path)):
                raise NoReplay(f"{word} leads to the project itself")
