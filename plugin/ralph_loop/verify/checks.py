"""The verifier that runs the user's checks in the working folder."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ralph_loop.core import results
from ralph_loop.core.loop import Loop
from ralph_loop.core.results import CheckRun
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import CHECKS, KEPT_NAMES, Evidence, Finding, Verdict
from ralph_loop.core.text import listing
from ralph_loop.git.copy import Copy
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.store.file_history import FileHistory
from ralph_loop.verify import Claim, running
from ralph_loop.verify.guard import kinds, scripts
from ralph_loop.verify.replays import Replays
from ralph_loop.verify.watch import Watch

_NO_TESTS_FAILURE = re.compile(
    r"(?im)^.*coverage.*(?:not (?:reached|met)|does not meet|less than).*|^ +Errors +\d+ errors?$"
)
_CUT_SHORT = (
    "--allow-old-failures does not apply, because those failures may have kept other tests or "
    "commands from running. Give each command its own --check, and have it run all its tests, as "
    "`cargo test --no-fail-fast` does."
)


class Checks:
    name = CHECKS

    def applies(self, settings: Settings) -> bool:
        return bool(settings.check)

    def verify(self, claim: Claim) -> Finding:
        loop, history = claim.loop, claim.history
        runs, failure, edited = run_all(loop, history)
        if edited:  # A fixer or an editor has made a new state, and the verdict must be about that.
            runs, failure, others = run_all(loop, history, edited)
            if others:
                detail = f"Files kept changing while they ran: {listing(sorted(others))}."
                return Finding(CHECKS, Verdict.UNCLEAR, detail)
        if failure:
            return failure
        CheckRuns(loop).save("latest", "", runs)
        return Finding(CHECKS, Verdict.PASSED, "\n".join(map(_describe_pass, runs)))


class Outcome(NamedTuple):
    runs: list[CheckRun]
    failure: Finding | None
    edited: set[str]  # These files changed meanwhile, and are no reports.


def run_all(loop: Loop, history: FileHistory, edited_before: Collection[str] = ()) -> Outcome:
    before = history.checkpoints.latest()
    return Outcome(*run_in_order(loop, history), _edited_since(history, before, edited_before))


def run_in_order(
    loop: Loop, history: FileHistory, copy: Copy | None = None
) -> tuple[list[CheckRun], Finding | None]:
    """Stops at the first check that fails, since later ones often depend on it."""
    runs = []
    for command in loop.settings.check:
        check, baseline = running.Check(loop, command, copy=copy), CheckRuns(loop).baseline(command)
        if (run := check.run()).problem and baseline is None and not copy:
            with Replays(loop, Watch(history)) as replays:
                baseline = replays.baseline().get(command)
        if not (loop.settings.allow_old_failures and results.only_old_failures(baseline, run)):
            run = results.without_flakes(run, check.rerun)
        runs.append(run)
        if run.problem and (failure := _failure(loop, check, run, baseline)):
            return runs, failure
    return runs, None


def _failure(
    loop: Loop, check: running.Check, run: CheckRun, baseline: CheckRun | None
) -> Finding | None:
    """Returns the finding on a check that failed, unless --allow-old-failures accepts it."""
    if run.timed_out and baseline and baseline.timed_out:
        return Finding(CHECKS, Verdict.TIMED_OUT, f"{run.name} {run.problem}, as at the start.")
    old = results.old_failures(baseline, run)
    parts = [running.describe(run, last=old)]
    if old:
        parts.append(f"Already failing before this work began: {listing(old)}.")
    if old and old == run.failures and loop.settings.allow_old_failures:
        # A command after the one that failed has not run, and one before it may have failed too.
        *earlier, last = scripts.steps(run.command, check.folder) or [[]]
        ends_with_tests = scripts.runs_tests(last) and not any(map(scripts.runs_tests, earlier))
        if not results.only_old_failures(baseline, run) or (earlier and not ends_with_tests):
            parts.append(_CUT_SHORT)
        elif other := _NO_TESTS_FAILURE.search(run.output):
            parts.append(f"--allow-old-failures does not cover this: {other[0].strip()}")
        else:
            return None
    if note := running.sandbox_note(loop, run):
        parts.append(note)
    evidence = Evidence(
        already_failing=tuple(old[:KEPT_NAMES]),
        flaky=run.flaky[:KEPT_NAMES],
        passed_before=not baseline.problem if baseline else None,
        stopped_by_sandbox=note,
        stopped_before=bool(running.sandbox_note(loop, baseline)),
    )
    return Finding(CHECKS, Verdict.FAILED, "\n\n".join(parts), evidence=evidence)


def _edited_since(history: FileHistory, before: str, earlier: Collection[str]) -> set[str]:
    """Notes what the checks wrote since `before`. Returns those files that are no reports.

    A report is a file that they create, or that they have changed on an `earlier` run too.
    """
    if not (changes := history.changes_since(before)):
        return set()
    known = history.ever_written()
    reports = {
        change.path
        for change in changes
        if change.path in earlier
        or (earlier and not change.before)
        or (kinds.may_be_report(change.path) and (not change.before or change.path in known))
    }
    # What a fixer does to a file that the agent wrote stays the agent's work.
    agents = {p for p in history.changed_files(before) if p not in reports or kinds.is_source(p)}
    history.note_written([change for change in changes if change.path not in agents])
    return {change.path for change in changes} - reports


def _describe_pass(run: CheckRun) -> str:
    if run.problem:
        return f"{run.name} fails only in tests that were already failing: {listing(run.failures)}."
    return running.describe(run)
