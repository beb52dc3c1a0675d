"""The test guard's verdict: the work is shown, not shown, or in doubt."""

from ralph_loop.core.results import Result, title
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import GUARD, KEPT_NAMES, Evidence, Finding, Verdict
from ralph_loop.core.text import listing
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.verify import Claim, checks
from ralph_loop.verify.guard import kinds, originals, runner, shown, special_cases, suppressions
from ralph_loop.verify.guard.inquiry import Doubt, Inquiry
from ralph_loop.verify.replays import Replays
from ralph_loop.verify.watch import Watch


class Guard:
    name = GUARD

    def applies(self, settings: Settings) -> bool:
        return bool(settings.check)

    def verify(self, claim: Claim) -> Finding:
        loop, history = claim.loop, claim.history
        runs, failure = CheckRuns(loop).load("latest", ""), None
        if not runs:  # An earlier version has run the checks, and kept no results.
            runs, failure, _ = checks.run_all(loop, history)
        if failure:
            return failure
        with Replays(loop, watched := Watch(history, history.checkpoints.latest())) as replays:
            others = {*loop.backlog.bookkeeping, *history.written_by_checks(watched.after)}
            paths = set(watched.changed) - others
            changed = sum(not kinds.is_cache_or_dependency(path) for path in paths)
            inquiry = Inquiry(loop, replays, {run.command: run for run in runs})
            doubting = not loop.settings.allow_test_changes
            shows = bool(changed) and not loop.settings.metric
            # A test that the earlier loop added may be changed, but not to get past its failure.
            own = not loop.reopened or any(run.problem for run in inquiry.baseline.values())
            fixed, doubts = _examine(inquiry, shows, doubting and own)
        if doubting and loop.reopened and not doubts:
            with Replays(loop, Watch(history, watched.tree, first=True)) as replays:
                doubts = _examine(Inquiry(loop, replays, inquiry.now), False, True)[1]
        # The guard writes nothing itself, so someone else has edited these.
        changes = history.changes_since(watched.tree)
        if edited := [c.path for c in changes if c.before or not kinds.may_be_report(c.path)]:
            return Finding(GUARD, Verdict.UNCLEAR, f"Files kept changing: {listing(edited)}.")
        evidence = _evidence(inquiry, fixed, doubts, changed)
        if doubts:
            files = sorted({path for doubt in doubts for path in doubt.files})[:KEPT_NAMES]
            detail = "\n\n".join(doubt.detail for doubt in doubts)
            return Finding(GUARD, Verdict.DOUBTFUL, detail, tuple(files), evidence)
        if loop.settings.metric:  # The score is what shows the work.
            return Finding(GUARD, Verdict.PASSED, "It has no doubt.", evidence=evidence)
        if fixed:
            detail = f"These fail on the code as it was, and pass now: {listing(fixed)}."
            return Finding(GUARD, Verdict.PASSED, detail, evidence=evidence)
        why = "Nothing went from failing to passing" if changed else "No file was changed"
        detail = f"{why}, so the checks do not show that the task is done."
        return Finding(GUARD, Verdict.UNPROVEN, detail, evidence=evidence)


def _examine(inquiry: Inquiry, changed: bool, doubting: bool) -> tuple[list[str], list[Doubt]]:
    """Returns what went from failing to passing, and the doubts."""
    doubts = []
    for question in (originals, special_cases, suppressions) if doubting else ():
        doubts += question.doubts(inquiry)
    # The runner is tried once, and only if the claim does not go to a ruling anyway.
    try_runner = doubting and not doubts
    # On the same files, a failure that is gone has only failed to repeat.
    for fixed, from_copy in shown.candidates(inquiry) if changed else ():
        if try_runner:
            doubts, try_runner = runner.doubts(inquiry, fixed, as_control=from_copy), False
        if fixed := inquiry.passing_in_copy(fixed) if from_copy else fixed:
            return [name for names in fixed.values() for name in names], doubts
    return [], runner.doubts(inquiry, {}, as_control=False) if try_runner else doubts


def _evidence(inquiry: Inquiry, fixed: list[str], doubts: list[Doubt], changed: int) -> Evidence:
    now, baseline = inquiry.now.values(), inquiry.baseline.values()
    passing = {name for run in now for name in run.having(Result.PASSED)}
    passed = {title(name) for run in baseline for name in run.having(Result.PASSED)}
    failing = [name for run in now if run.problem for name in run.failures]
    flaky = dict.fromkeys([*inquiry.flaky, *(name for run in baseline for name in run.flaky)])
    return Evidence(
        fixed=tuple(fixed[:KEPT_NAMES]),
        fixed_count=len(fixed),
        still_passing=sum(title(name) in passed for name in passing.difference(fixed)),
        already_failing=tuple(failing[:KEPT_NAMES]),
        flaky=tuple(flaky)[:KEPT_NAMES],
        files_changed=changed,
        passed_before=not any(run.problem for run in baseline) if baseline else None,
        doubts=tuple(dict.fromkeys(doubt.kind for doubt in doubts)),
    )
