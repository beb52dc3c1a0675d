"""Measures time in a way that survives a suspended computer."""

import time

from ralph_loop.core.state import Now

POLL_SECONDS = 0.1
_LONGEST_TICK = 0.6


def now() -> Now:
    return Now(wall=time.time(), awake=time.monotonic())


class Stopwatch:
    """Counts time awake. Read it often, because a long gap is taken for a suspend."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        earlier, self._last = self._last, time.monotonic()
        self._seconds += min(self._last - earlier, _LONGEST_TICK)
        return self._seconds
