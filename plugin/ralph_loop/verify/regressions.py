"""The verifier of a loop with no check: the project's own tests may not get worse."""

import re

from ralph_loop.core import results
from ralph_loop.core.loop import Loop
from ralph_loop.core.results import CheckRun, Result
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import TESTS, Finding, Verdict
from ralph_loop.core.text import counted, headline, listing
from ralph_loop.git.copy import NoReplay
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.verify import Claim, running
from ralph_loop.verify.replays import Replays
from ralph_loop.verify.watch import Watch

SECONDS = 120
_OFFLINE = re.compile(
    r"(?i)network is unreachable|name resolution|could(?: not|n't) resolve host|EAI_AGAIN"
    r"|ENETUNREACH|UnknownHost|Unknown host|dial (?:tcp|udp)"
)


class Regressions:
    name = TESTS

    def applies(self, settings: Settings) -> bool:
        return bool(settings.found_tests)

    def verify(self, claim: Claim) -> Finding:
        settings, watched = claim.loop.settings, Watch(claim.history)
        if not watched.changed:
            return Finding(TESTS, Verdict.PASSED)
        remarks = []
        limit = min(settings.check_timeout or SECONDS, SECONDS)
        loop = claim.loop._replace(
            settings=settings._replace(check=settings.found_tests, check_timeout=limit)
        )
        with Replays(loop, watched) as replays:
            for command in settings.found_tests:
                if (finding := _judge(loop, replays, command)).verdict is Verdict.FAILED:
                    return finding
                remarks.append(finding.detail)
        return Finding(TESTS, Verdict.PASSED, " ".join(remarks))


def _judge(loop: Loop, replays: Replays, command: str) -> Finding:
    """Tests that have been dropped once are not tried again."""
    stored = CheckRuns(loop)
    try:
        if not (dropped := stored.load("dropped", command)):
            return _compare(replays, command)
    except NoReplay as why:
        stored.save("dropped", command, dropped := [CheckRun(command, str(why))])
    return Finding(TESTS, Verdict.PASSED, f"`{command}` was dropped: {dropped[0].problem}.")


def _compare(replays: Replays, command: str) -> Finding:
    """The start's files are tested only if something fails today. Raises NoReplay."""

    def run(version: str, label: str = "") -> CheckRun:
        return replays.run(version, {command: ()}, confirm=False, label=label)[command]

    now = run(replays.today)
    if not now.problem:
        return _passed(now, "passes")
    start = replays.version(replays.watched.changed)
    if now.timed_out:
        return _hang(replays, now, start)
    if (before := run(start, "baseline")).timed_out:
        raise NoReplay(f"it {before.problem.partition(' (')[0]}")
    if before.problem and not before.having(Result.PASSED):
        last = headline(before.output.strip().rpartition("\n")[2], 120).rstrip(".")
        raise NoReplay(f"it does not run in a copy with no network ({last or before.problem})")
    if worse := _regressions(before, now):
        check = running.Check(replays.loop, command, copy=replays.checked_out(replays.today))
        now = results.without_flakes(now, check.rerun)
        worse = _regressions(before, now)
    elif results.regressions(before, now):
        return Finding(TESTS, Verdict.PASSED, f"{now.name} was dropped: it needs the network.")
    if not worse:
        return _passed(now, "has no new failure among the tests that passed at the start")
    detail = f"These passed at the start, and do not now: {listing(worse)}."
    described = running.describe(now, last=set(now.failures).difference(worse))
    return Finding(TESTS, Verdict.FAILED, f"{detail}\n\n{described}")


def _hang(replays: Replays, now: CheckRun, start: str) -> Finding:
    """A suite that needed over half the time at the start may merely have grown."""
    how, loop = now.problem.partition(" (")[0], replays.loop
    half = loop.settings._replace(check_timeout=loop.settings.check_timeout / 2)
    copy = replays.checked_out(start)
    before = running.Check(loop._replace(settings=half), now.command, "baseline", copy).run()
    if before.timed_out or (before.problem and not before.having(Result.PASSED)):
        raise NoReplay(f"it {how}")
    detail = f"{now.name} finished on the start's files, and now it {how}.\n\n{now.output}"
    return Finding(TESTS, Verdict.FAILED, detail.strip())


def _regressions(before: CheckRun, now: CheckRun) -> list[str]:
    """Leaves out the tests that now need the network. One with no message goes by the output."""
    output = "" if _OFFLINE.search(before.output) else now.output
    # A test that has moved to another file or class is still the same test.
    gone = {results.title(name) for name in before.having(Result.PASSED) if name not in now.tests}
    moved = [n for n in now.failures if n not in before.tests and results.title(n) in gone]
    worse = [*results.regressions(before, now), *moved]
    return [name for name in worse if not _OFFLINE.search(now.messages.get(name) or output)]


def _passed(run: CheckRun, how: str) -> Finding:
    passing, failing = len(run.having(Result.PASSED)), len(run.failures)
    counts = f"{passing:,} pass, {failing:,} fail" if failing else counted(passing, "test")
    detail = f"{run.name} {how}{f' ({counts})' if passing else ''}."
    flaky = f" Flaky: {listing(list(run.flaky))}." if run.flaky else ""
    return Finding(TESTS, Verdict.PASSED, detail + flaky)
