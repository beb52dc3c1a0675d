"""Doubts a pass if an original test, put back, fails or does not run on today's code."""

import os
import re

from ralph_loop.core import results
from ralph_loop.core.results import CheckRun
from ralph_loop.core.state import DoubtKind
from ralph_loop.core.text import listing
from ralph_loop.git.copy import NoReplay
from ralph_loop.verify import running
from ralph_loop.verify.guard import kinds, plan, scripts
from ralph_loop.verify.guard.inquiry import Doubt, Inquiry
from ralph_loop.verify.replays import Runs

_A_TEST_FAILED = re.compile(
    r"\b[1-9]\d* (?:failed|failing|errors?)\b|^\s*not ok\b|^FAILED\b|--- FAIL|[#ℹ] fail [1-9]"
    r"|AssertionError|^Traceback|\bpanicked\b",
    re.MULTILINE,
)
_TOO_FEW_TESTS = re.compile(r"coverage|threshold|floor|too few|at least|no tests", re.IGNORECASE)
_NOTHING_TO_RUN = re.compile("no test specified|Missing script|No rule to make target")


def doubts(inquiry: Inquiry) -> list[Doubt]:
    watched, todo, found = inquiry.watched, inquiry.plan, []
    if losses := plan.inline_losses(watched, inquiry.loop.settings.check):
        names = listing([f"{name} in {path}" for path in losses for name in losses[path]])
        detail = f"Tests in source files were removed, altered or switched off: {names}."
        found.append(Doubt(DoubtKind.TESTS, [*losses], detail))
    try:
        runs, replayed = (_replay(inquiry), True) if todo.paths else (inquiry.now, False)
    except NoReplay as error:
        if suspects := plan.suspects(todo, watched):
            changed = f"Tests or their configuration were changed: {watched.describe(suspects)}."
            detail = f"{changed}\n\nThe original tests could not be replayed: {error}."
            return [*found, Doubt(DoubtKind.TESTS, suspects, detail)]
        runs, replayed = inquiry.now, False
    for run in runs.values():
        if (concern := _concern(inquiry, run)) and replayed:
            paths = _files_of(todo, run.failures)
            cause = f"The checks pass only because of changes to {watched.describe(paths)}."
            found.append(Doubt(DoubtKind.TESTS, paths, f"{cause}\n\nWith the originals, {concern}"))
        elif concern:
            found.append(Doubt(DoubtKind.RUNNER, [], concern))
    return found


def _replay(inquiry: Inquiry) -> Runs:
    """Runs the original tests on today's code, less the effects of running in a copy."""
    replays, todo = inquiry.replays, inquiry.plan
    runs = replays.run(replays.version([*todo.restore, *todo.leave_out], todo.rewrite))
    inquiry.flaky += [name for run in runs.values() for name in run.flaky]
    if not (concerned := [command for command, run in runs.items() if _concern(inquiry, run)]):
        return runs
    control = inquiry.control(dict.fromkeys(concerned, ()))
    suspects = plan.suspects(todo, inquiry.watched)
    for command in concerned:
        run, copied, real = runs[command], control[command], inquiry.now[command]
        if copied.problem and not real.problem and not (copied.failures and run.failures):
            raise NoReplay("the checks fail in a copy of the project even with today's tests")
        # What the copy does to today's tests too says nothing about the originals.
        by_copy = {name: was for name, was in real.tests.items() if copied.tests.get(name) != was}
        if any(_may_hold(path, name) for path in suspects for name in by_copy):
            raise NoReplay("tests that were changed do not pass in a copy of the project")
        run = run._replace(tests=run.tests | by_copy)
        explained = by_copy and copied.problem and not run.failures
        runs[command] = run._replace(problem="") if explained else run
    return runs


def _concern(inquiry: Inquiry, run: CheckRun) -> str:
    """Says what is wrong with a run of the original tests. Empty if nothing is."""
    baseline, settings = inquiry.baseline.get(run.command), inquiry.loop.settings
    steps = inquiry.steps(run.command)
    if steps and all(map(scripts.lints, steps)) and not (run.tests or inquiry.plan.configuration):
        return ""  # A linter that faults the original tests shows only that they were tidied.
    accepted = settings.allow_old_failures and results.only_old_failures(baseline, run)
    if run.problem and not accepted and not _lacks_only_new_tests(inquiry, run):
        return running.describe(run)
    tolerated = baseline and baseline.failures and not baseline.problem
    if run.failures and not run.problem and not tolerated:
        return f"{run.name} exits with status 0, though these tests fail: {listing(run.failures)}."
    lost = [name for name in results.lost(baseline, run) if not _renamed_inline(inquiry, name)]
    return f"{run.name} no longer runs these tests: {listing(lost)}." if lost else ""


def _renamed_inline(inquiry: Inquiry, test: str) -> bool:
    """A test in a Rust source file is not put back. `inline_losses` judges what became of it."""
    definition = f"fn {results.title(test)}("
    changed = (each for each in inquiry.sources if not kinds.is_test(each.path))
    return any(definition in each.old and definition not in each.text for each in changed)


def _lacks_only_new_tests(inquiry: Inquiry, run: CheckRun) -> bool:
    """Whether it failed only for lack of the added tests, as under a coverage threshold."""
    todo = inquiry.plan
    if run.failures or run.timed_out or (not run.tests and _A_TEST_FAILED.search(run.output)):
        return False
    if not todo.had_tests and _NOTHING_TO_RUN.search(run.output):
        return "added" in inquiry.watched.changed.values()
    altered = todo.configuration if run.tests else plan.suspects(todo, inquiry.watched)
    return bool(_TOO_FEW_TESTS.search(run.output)) and not altered


def _files_of(todo: plan.Plan, failures: list[str]) -> list[str]:
    """Picks the changed files that these tests are in. Failing that, it takes them all."""
    changed = sorted({*todo.restore, *todo.configuration}) or todo.paths
    places = {name.partition("::")[0] for name in failures}
    own = [[path for path in changed if _names(place, path)] for place in places]
    return sorted({path for paths in own for path in paths}) if own and all(own) else changed


def _may_hold(path: str, test: str) -> bool:
    place = test.partition("::")[0]
    return _names(place, path) or not kinds.is_source(place)


def _names(place: str, path: str) -> bool:
    """Whether the start of a test's name gives that file, as a path or as a module."""
    module = os.path.splitext(kinds.name_of(path))[0]
    return f"/{path}".endswith(f"/{place}") or f".{module}." in f".{place}"
