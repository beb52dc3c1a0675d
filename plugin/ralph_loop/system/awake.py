"""Keeps the computer from idle sleep, with the system's own facility."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_CONTINUOUS, _SYSTEM_REQUIRED = 0x80000000, 1
_LINUX = ["systemd-inhibit", "--what=idle", "--who=ralph-loop", "--why=A loop is running"]


@contextmanager
def kept() -> Iterator[None]:
    """Lasts until the block ends or this process dies."""
    if sys.platform == "win32":
        import ctypes

        set_state = ctypes.windll.kernel32.SetThreadExecutionState
        set_state(ctypes.c_uint(_CONTINUOUS | _SYSTEM_REQUIRED))
        try:
            yield
        finally:
            set_state(ctypes.c_uint(_CONTINUOUS))
        return
    # Either holds on while `cat` runs, which is until our end of its pipe closes.
    command = ["caffeinate", "-i"] if sys.platform == "darwin" else _LINUX
    holder, nowhere = None, subprocess.DEVNULL
    with suppress(OSError):  # A server or a container has no such program, and does not sleep.
        holder = subprocess.Popen(
            [*command, "cat"], stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, cwd="/",
            start_new_session=True,
        )  # fmt: skip
    try:
        yield
    finally:
        if holder and holder.stdin:
            holder.stdin.close()
            holder.kill()
            holder.wait()
