"""Cancel tokens.

Slow work runs in the scope of a token. Every process, sleep and lock wait within that scope looks
at it, so no call can forget to. Looking at a token has no side effect.
"""

import time
from _thread import LockType, RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ralph_loop.core.errors import Aborted
from ralph_loop.system.clock import POLL_SECONDS, Stopwatch


class CancelToken:
    def __init__(self) -> None:
        self.cancelled = False  # A signal handler may set this, so it takes no lock.

    def cancel(self) -> None:
        self.cancelled = True

    def check(self) -> None:
        if self.cancelled:
            raise Aborted


_current: ContextVar[CancelToken] = ContextVar("token")


def current() -> CancelToken:
    """Returns the token of the innermost scope in this thread, or one that nobody can cancel."""
    return _current.get(CancelToken())


@contextmanager
def scope(token: CancelToken) -> Iterator[CancelToken]:
    outer = _current.set(token)
    try:
        yield token
    finally:
        _current.reset(outer)


@contextmanager
def watched(token: CancelToken, poll: Callable[[], None]) -> Iterator[CancelToken]:
    """Opens a scope, during which another thread calls `poll` to decide on cancelling it.

    An error in `poll` cancels the token, and is raised when the scope ends.
    """
    import threading  # A plain turn in a hook needs no thread.

    over, errors = threading.Event(), []

    def watch() -> None:
        try:
            while not over.wait(POLL_SECONDS):
                poll()
        except Exception as error:
            errors.append(error)
            token.cancel()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        with scope(token):
            yield token
    finally:
        over.set()
        thread.join()
        if errors:
            raise errors[0]


def sleep(seconds: float) -> None:
    watch = Stopwatch()
    while (left := seconds - watch.read()) > 0:
        current().check()
        time.sleep(min(left, POLL_SECONDS))


@contextmanager
def holding(lock: LockType | RLock) -> Iterator[None]:
    while not lock.acquire(timeout=POLL_SECONDS):
        current().check()
    try:
        yield
    finally:
        lock.release()
