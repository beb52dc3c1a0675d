"""The transitions that wait: after a failure, for a usage limit, and between runs at intervals."""

from collections.abc import Callable

from ralph_loop.core import fallback
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import HEADLESS, Ending, Failure, FailureKind, Now, Phase
from ralph_loop.core.transitions import Step, end, pause, wait

LONGEST_BACKOFF = 15 * 60
UNSTATED_OUTAGE = 5 * 60
MAX_LIMIT_WAITS = 100
FAILED_RUNS_BEFORE_SKIP = 3


def on_failure(loop: Loop, failure: Failure, now: Now) -> Step:
    settings, retries, headless = loop.settings, loop.retries, loop.owner.host == HEADLESS
    giving_up = Ending.FAILED if headless else Ending.INTERRUPTED
    if limit := loop.limit_reached:
        return end(loop, limit)
    if failure.kind is FailureKind.USAGE_LIMIT and retries.limit_waits < MAX_LIMIT_WAITS:
        seconds = _until_reset(loop, failure, now)
        loop = loop._replace(retries=retries._replace(limit_waits=retries.limit_waits + 1))
        return wait(loop, seconds, failure, now)
    if failure.kind is FailureKind.UNKNOWN and headless:
        # The conversation itself may be the cause: it may be too long, or gone.
        loop = loop._replace(owner=loop.owner._replace(conversation=""))
    elif failure.kind is not FailureKind.TRANSIENT:
        return end(loop, giving_up, failure.detail)

    attempts = retries.failed_attempts + 1
    loop = loop._replace(retries=retries._replace(failed_attempts=attempts))
    if attempts < settings.retries:
        return wait(loop, _backoff(settings.retry_delay, attempts - 1), failure, now)
    if loop.interval:
        return wait_for_next_run(loop, now, failure)
    return end(loop, giving_up, f"Gave up after {attempts} attempt(s). {failure.detail}")


def fall_back(
    loop: Loop, failure: Failure, now: Now, go_on: Callable[[Loop, Now], Step]
) -> Step | None:
    """Gives the step to the next agent, or waits for the first that will be back.

    It returns None if the failure is to be handled as it would be with no fallback.
    """
    retries = loop.retries
    if not fallback.applies(loop) or loop.limit_reached or retries.limit_waits >= MAX_LIMIT_WAITS:
        return None
    if failure.kind is FailureKind.USAGE_LIMIT:
        until = now.after(_until_reset(loop, failure, now))
    elif failure.kind is FailureKind.FATAL:
        until = None
    elif fallback.stands_in(loop) and retries.failed_attempts + 1 >= loop.settings.retries:
        until = now.after(LONGEST_BACKOFF)  # A broken fallback must not end a loop that could wait.
    else:
        return None
    retries = retries._replace(failed_attempts=0, limit_waits=retries.limit_waits + 1)
    loop = fallback.with_outage(loop, failure, until)._replace(retries=retries)
    if not (outages := fallback.blocking(loop)):
        if failure.kind is FailureKind.USAGE_LIMIT and not failure.until:
            # An agent may take minutes to give up, so it is not tried again at each turn.
            loop = fallback.with_outage(loop, failure, now.after(UNSTATED_OUTAGE))
        return pause(loop) if loop.pausing and loop.phase is Phase.WORKING else go_on(loop, now)
    if not (limits := [each for each in outages if each.failure.kind is FailureKind.USAGE_LIMIT]):
        return None
    first = min(limits, key=lambda each: each.left(now))
    return wait(loop, min(each.left(now) for each in outages), first.failure, now)


def wait_for_next_run(loop: Loop, now: Now, failure: Failure | None = None) -> Step:
    """Keeps runs to their schedule. After a run that overran, the missed ones are skipped."""
    failed_runs = loop.retries.failed_runs + 1 if failure else 0
    seconds = loop.interval - max(0, now.wall - loop.iteration_started) % loop.interval
    if failed_runs == FAILED_RUNS_BEFORE_SKIP:
        failed_runs, seconds = 0, seconds + loop.interval
    retries = loop.retries._replace(failed_runs=failed_runs, failed_attempts=0)
    return wait(loop._replace(phase=Phase.BETWEEN_TURNS, retries=retries), seconds, failure, now)


def _until_reset(loop: Loop, failure: Failure, now: Now) -> float:
    shortest = _backoff(max(loop.settings.retry_delay, 1), loop.retries.limit_waits)
    return max(failure.until - now.wall, shortest)


def _backoff(first: float, earlier_waits: int) -> float:
    return min(first * 2.0 ** min(earlier_waits, 30), max(first, LONGEST_BACKOFF))
