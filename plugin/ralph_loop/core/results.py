"""The results of a check, test by test, and what comparing two of them shows."""

from collections.abc import Callable, Collection
from enum import StrEnum, auto
from typing import NamedTuple

# Mocha names a hook only while it fails.
_HOOKS = ('"before ', '"after ')


class Result(StrEnum):
    """One test's result, from best to worst."""

    PASSED = auto()
    SKIPPED = auto()
    FAILED = auto()
    BROKEN = auto()  # A file or a package could not be loaded, so its tests have no results.

    @property
    def failed(self) -> bool:
        return self in (Result.FAILED, Result.BROKEN)


class CheckRun(NamedTuple):
    """One run of one check. A check that names no tests counts as one test itself."""

    command: str
    problem: str = ""  # It is empty if the check passed.
    output: str = ""
    tests: dict[str, Result] = {}
    messages: dict[str, str] = {}
    timed_out: bool = False
    stopped_early: bool = False  # A failure kept other tests from running.
    flaky: tuple[str, ...] = ()
    in_copy: bool = False
    collected: bool = True  # It is false for a check that fails whenever results are collected.

    @property
    def name(self) -> str:
        return f"`{self.command}`"

    @property
    def failures(self) -> list[str]:
        return [name for name, status in self.tests.items() if status.failed]

    def having(self, status: Result) -> list[str]:
        return [name for name in self.tests if self.tests[name] is status]

    def passes(self, name: str) -> bool:
        return not self.problem if name == self.name else self.tests.get(name) is Result.PASSED


Rerun = Callable[[Collection[str] | None], CheckRun]


def without_flakes(first: CheckRun, rerun: Rerun) -> CheckRun:
    """Confirms a failure. A test that passes two reruns is flaky, and any other failure stands.

    `rerun` takes the tests to run, none for all of them, or None to collect no results at all. That
    last form is for a failure that no test explains, since collecting may have caused it.
    """
    if not first.problem or first.timed_out:
        return first
    if not (failures := first.failures):
        if rerun(None).problem or (last := rerun(None)).problem:
            return first
        again = rerun(())
        return (
            last._replace(collected=False) if again.problem else again._replace(flaky=(last.name,))
        )
    second = rerun(() if first.having(Result.BROKEN) else failures)
    if set(second.failures) >= set(failures):
        return first
    third = rerun(())

    def recovered(name: str, run: CheckRun) -> bool:
        return run.passes(name) or (first.tests[name] is Result.BROKEN and not run.problem)

    flaky = tuple(name for name in failures if recovered(name, second) and recovered(name, third))
    if len(flaky) == len(failures):
        return third._replace(flaky=flaky)
    return first._replace(tests=first.tests | dict.fromkeys(flaky, Result.PASSED), flaky=flaky)


def old_failures(baseline: CheckRun | None, now: CheckRun) -> list[str]:
    """Lists the tests that fail now, and that failed by name in the baseline too."""
    failed = set(baseline.failures) if baseline and baseline.problem else set()
    return [name for name in now.failures if name in failed]


def only_old_failures(baseline: CheckRun | None, now: CheckRun) -> bool:
    """Whether nothing fails but old failures, in a run that got to its end."""
    complete = not (now.stopped_early or now.timed_out)
    return complete and bool(now.failures) and old_failures(baseline, now) == now.failures


def regressions(before: CheckRun, now: CheckRun) -> list[str]:
    """Lists what passed `before`, and `now` fails or cannot be loaded."""
    if not now.problem:
        return []
    if not before.tests:
        return [] if before.problem else [now.name]
    cannot_load = not now.tests or set(now.having(Result.BROKEN)) - set(before.failures)
    missing = Result.BROKEN if cannot_load else Result.SKIPPED
    return [name for name in before.having(Result.PASSED) if now.tests.get(name, missing).failed]


def fixed(before: CheckRun, now: CheckRun, known: Collection[str] | None = None) -> list[str]:
    """Lists what fails `before`, on the start's code, and passes `now`.

    If `before` has today's tests, `known` are the start's. Those can fail merely because a new test
    beside them does not load.
    """
    if before.timed_out or not before.problem:
        return []
    broken, old_titles = before.having(Result.BROKEN), set(map(title, known or ()))

    def could_not_load(name: str) -> bool:
        if name in before.tests or title(name) in old_titles:
            return False
        if not before.tests:
            return known is not None
        return any(_is_in(name, file) for file in broken)

    failed = before.having(Result.FAILED)
    names = [name for name in [*failed, *filter(could_not_load, now.tests)] if now.passes(name)]
    if names or failed or now.problem:
        return names
    loads_now = any(_is_in(name, file) for name in now.having(Result.PASSED) for file in broken)
    return [now.name] if loads_now or not broken else []


def lost(baseline: CheckRun | None, now: CheckRun) -> list[str]:
    """Lists the baseline's tests and files of tests that are skipped or missing `now`."""
    if baseline is None or baseline.timed_out or not now.collected or now.stopped_early:
        return []

    def ran(run: CheckRun) -> list[str]:
        return [*run.having(Result.PASSED), *run.having(Result.FAILED)]

    before, after = ran(baseline), ran(now)
    missing = set(before).difference(now.tests)
    # A name can hold a parameter that changes from run to run, so a few may just be replaced.
    if len(after) >= len(before) > len(missing):
        missing.intersection_update(baseline.failures)
    missing = {name for name in missing if not title(name).startswith(_HOOKS)}
    never_loaded = [
        file
        for file in baseline.having(Result.BROKEN)
        if not any(_is_in(name, file) for name in [*after, *now.failures])
    ]
    skipped = set(now.having(Result.SKIPPED))
    return [name for name in before if name in skipped or name in missing] + never_loaded


def title(test: str) -> str:
    """Returns the part of a test's name that stays the same when the test is moved."""
    return test.rpartition("::" if "::" in test else ".")[2]


def _is_in(test: str, file: str) -> bool:
    # unittest names a module that does not load by the last part of its name.
    return test.startswith(file) or f"{file.partition('_FailedTest.')[2] or file}." in test
