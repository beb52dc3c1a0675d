"""Lets two steps that do not depend on each other wait at the same time."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")
_POOL = ThreadPoolExecutor(64)  # It starts a thread only when none is idle.


def start(work: Callable[[], _Result]) -> Future[_Result]:
    """Runs `work` in another thread, with this one's cancel token and environment."""
    return _POOL.submit(contextvars.copy_context().run, work)
