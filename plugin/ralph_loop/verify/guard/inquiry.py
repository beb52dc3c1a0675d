"""What all of the guard's questions about one claim share."""

import os
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ralph_loop.core.loop import Loop
from ralph_loop.core.results import Result
from ralph_loop.core.state import DoubtKind
from ralph_loop.git import changes
from ralph_loop.git.copy import NoReplay
from ralph_loop.system import files, paths
from ralph_loop.verify import shell
from ralph_loop.verify.guard import kinds, plan, scripts, source
from ralph_loop.verify.replays import Replays, Runs, Selection

MAX_TEST_FILES = 5000

Names = dict[str, list[str]]  # It maps a check to some of its tests, or to its own name.


class Doubt(NamedTuple):
    kind: DoubtKind
    files: list[str]
    detail: str


class Inquiry:
    def __init__(self, loop: Loop, replays: Replays, now: Runs) -> None:
        """`now` are the runs in the working folder, which passed."""
        self.loop, self.replays, self.watched, self.now = loop, replays, replays.watched, now
        self.baseline = replays.baseline()
        failed = [command for command, run in self.baseline.items() if run.problem]
        lint_failed = any(scripts.lints(step) for command in failed for step in self.steps(command))
        self.plan = plan.make(self.watched, self.from_root(*now), lint_failed)
        self.code = sorted(set(self.watched.changed).difference(self.plan.all_tests))
        self.flaky = [name for run in now.values() for name in run.flaky]
        # For each check, this says which tests are known to pass in the copy with today's code.
        self.in_copy: dict[str, dict[str, bool]] = {command: {} for command in now}

    def control(self, only: Selection) -> Runs:
        """Runs today's files in the copy, to learn what the copy itself breaks."""
        runs = self.replays.run(self.replays.today, self.with_steps_before(only), confirm=False)
        for command, tests in only.items():
            run = runs[command]
            known = tests or [*self.now[command].having(Result.PASSED), run.name]
            self.in_copy[command] |= {name: run.passes(name) for name in known}
        return runs

    def passing_in_copy(self, found: Names) -> Names:
        """Keeps what passes in the copy with today's files. The copy itself causes the rest."""
        only = {
            command: [] if self.now[command].name in unknown else unknown
            for command, names in found.items()
            if (unknown := [name for name in names if name not in self.in_copy[command]])
        }
        if only:
            with suppress(NoReplay):  # Then none is known to pass.
                self.control(only)
        kept = {c: list(filter(self.in_copy[c].get, names)) for c, names in found.items()}
        return {command: names for command, names in kept.items() if names}

    def with_steps_before(self, only: Selection) -> Selection:
        """Adds the earlier checks that run no tests, since they may build what these need."""
        commands = list(self.now)
        earlier = commands[: max(map(commands.index, only))]
        return {**{command: () for command in earlier if not self.now[command].tests}, **only}

    def from_root(self, *commands: str) -> tuple[str, ...]:
        return shell.from_root(commands, self.loop.check_subfolder)

    def steps(self, command: str) -> list[list[str]]:
        return scripts.steps(command, paths.below(self.loop.root, self.loop.check_subfolder))

    def scripts_of(self, *commands: str) -> set[str]:
        return scripts.run_by(self.from_root(*commands), self.loop.root, self.read)

    @cached_property
    def sources(self) -> list[source.Source]:
        return source.changed_sources(self.watched)

    @cached_property
    def test_files(self) -> dict[str, str]:
        """Maps each source file that may hold tests to its text today."""
        present = changes.between(self.watched.checkpoints, "", self.watched.after)
        run, sources = self.scripts_of(*self.now), filter(kinds.is_source, present)
        tests = [
            path for path in sources if kinds.is_test(path) or path in run or path.endswith(".rs")
        ]
        return {path: self.read(path) for path in tests[:MAX_TEST_FILES]}

    def read(self, path: str) -> str:
        whole = os.path.join(self.loop.root, path)
        small = os.path.isfile(whole) and os.path.getsize(whole) < source.MAX_CHARS
        return files.read_or_empty(whole) if small else ""
