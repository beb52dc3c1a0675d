"""Runs a program that is no agent to its end: a check, a hook, `gh`."""

import time
from collections.abc import Callable

from ralph_loop.core.errors import RalphError
from ralph_loop.core.text import duration
from ralph_loop.system.clock import POLL_SECONDS, Stopwatch
from ralph_loop.system.supervised import Process


class Unwanted(RalphError):
    def __init__(self) -> None:
        super().__init__("It is no longer needed.")


def follow(
    process: Process, take: Callable[[str, bytes], None], wanted: Callable[[], bool], seconds: float
) -> str:
    """Gives `take` each stream's output. Returns how the program failed, or nothing."""
    watch, last_poll, problem = Stopwatch(), 0.0, ""
    with process:
        while process.status is None:
            stream, chunk = process.read()
            if chunk:
                take(stream, chunk)
            if process.status is None and watch.read() - last_poll > POLL_SECONDS / 2:
                last_poll = watch.read()
                if not wanted():
                    raise Unwanted
                if 0 < seconds < last_poll:
                    problem = f"timed out after {duration(seconds)}"
                    process.stop()
    return problem or (f"failed with exit status {process.status}" if process.status else "")


def sleep(seconds: float, wanted: Callable[[], bool]) -> None:
    watch = Stopwatch()
    while (left := seconds - watch.read()) > 0:
        if not wanted():
            raise Unwanted
        time.sleep(min(left, POLL_SECONDS))
