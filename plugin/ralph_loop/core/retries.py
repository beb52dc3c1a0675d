"""The transitions that wait: after a failure, for a usage limit, and between runs at intervals."""

from ralph_loop.core.state import HEADLESS, Ending, Failure, FailureKind, Loop, Now, Phase
from ralph_loop.core.transitions import Step, end, wait

LONGEST_BACKOFF = 15 * 60
MAX_LIMIT_WAITS = 100
FAILED_RUNS_BEFORE_REST = 3


def take_failure(loop: Loop, failure: Failure, now: Now) -> Step:
    settings, headless = loop.settings, loop.owner.host == HEADLESS
    if limit := loop.limit_reached:
        return end(loop, limit)
    if failure.trouble is FailureKind.USAGE_LIMIT and loop.limit_waits < MAX_LIMIT_WAITS:
        soonest = now.wall + _backoff(max(settings.retry_delay, 1), loop.limit_waits)
        loop = loop._replace(limit_waits=loop.limit_waits + 1)
        return wait(loop, max(failure.until, soonest), failure, now)
    if failure.trouble is FailureKind.UNKNOWN and headless:
        # The conversation itself may be the trouble: too long, or gone.
        loop = loop._replace(owner=loop.owner._replace(conversation=""))
    elif failure.trouble is not FailureKind.TRANSIENT:
        return end(loop, Ending.FAILED if headless else Ending.INTERRUPTED, failure.detail)
    delay = _backoff(settings.retry_delay, loop.failed_attempts)
    loop = loop._replace(failed_attempts=loop.failed_attempts + 1)
    if loop.failed_attempts < settings.retries:
        return wait(loop, now.wall + delay, failure, now)
    if loop.interval:
        return await_next_run(loop, now, failure)
    detail = f"Gave up after {loop.failed_attempts} attempt(s). {failure.detail}"
    return end(loop, Ending.FAILED if headless else Ending.INTERRUPTED, detail)


def await_next_run(loop: Loop, now: Now, failure: Failure | None = None) -> Step:
    """Runs keep to their times. One that overruns makes the loop skip those it missed."""
    failed_runs = loop.failed_runs + 1 if failure else 0
    missed = max(0, now.wall - loop.iteration_started) // loop.interval
    until = loop.iteration_started + (missed + 1) * loop.interval
    if failed_runs == FAILED_RUNS_BEFORE_REST:
        failed_runs, until = 0, until + loop.interval
    loop = loop._replace(phase=Phase.BETWEEN_TURNS, failed_runs=failed_runs, failed_attempts=0)
    return wait(loop, until, failure, now)


def _backoff(first: float, earlier_waits: int) -> float:
    return min(first * 2.0 ** min(earlier_waits, 30), max(first, LONGEST_BACKOFF))
