"""Standard output that never holds up a loop.

A reader may stop reading, as a pager does. A write to it would then block, and with it every time
limit, cancel and signal. So one thread does the writing, and everyone else only queues text.
"""

import io
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Full, Queue
from typing import Any, TextIO

from ralph_loop.system import clock, signals

MAX_QUEUED_WRITES = 20_000
SECONDS_AFTER_SIGNAL = 1

_Writes = Queue[tuple[TextIO, str] | None]


@contextmanager
def queued() -> Iterator[None]:
    """Queues stdout and stderr. The end waits for the reader, but only briefly after a signal."""
    writes: _Writes = Queue(MAX_QUEUED_WRITES)
    writer = threading.Thread(target=_write_all, args=[writes], daemon=True)
    writer.start()
    real = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = (_QueuedStream(stream, writes) for stream in real)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = real
        _put(writes, None)
        began = time.monotonic()
        while writer.is_alive():
            writer.join(clock.POLL_SECONDS)
            if signals.received and time.monotonic() - began > SECONDS_AFTER_SIGNAL:
                break


class _QueuedStream(io.TextIOBase):
    def __init__(self, real: Any, writes: _Writes) -> None:
        self._writes = writes
        # Python flushes the real stream at exit, so a blocked writer must hold a copy instead.
        self._copy = os.fdopen(os.dup(real.fileno()), "w", encoding=real.encoding, errors="replace")

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._copy.encoding

    def fileno(self) -> int:
        return self._copy.fileno()

    def isatty(self) -> bool:
        return os.isatty(self.fileno())

    def write(self, text: str) -> int:
        _put(self._writes, (self._copy, text))
        return len(text)


def _put(writes: _Writes, item: tuple[TextIO, str] | None) -> None:
    while True:
        with suppress(Full):  # We wait for room, unless a signal has asked us to leave.
            return writes.put(item, block=not signals.received, timeout=clock.POLL_SECONDS)
        if signals.received:
            return None


def _write_all(writes: _Writes) -> None:
    while item := writes.get():
        stream, text = item
        try:
            stream.write(text)
            stream.flush()
        except OSError:  # A closed pipe or terminal is no reason to stop work that is paid for.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
